"""Cross-fitted ridge regression on the n-grams of one text column."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import NgramMatrix, NgramRidge, ngrams
from deltarule.futures import wait_for_result
from deltarule.tabular.dataset import Fold

PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1)  # for sample weights whose mean is 1
DEFAULT_PENALTY = 3.0  # if there is no time to choose
PERMUTATION_VARIANCE_FACTOR = 6.0
MIN_TUNING_ROWS = 2000
MAX_EPOCHS = 15
TOLERANCE = 0.01  # an epoch's gain as a fraction of the total
PRIOR_ROW_COUNT, MIN_RELEVANCE = 4, 0.05


class LinearModel(NamedTuple):
    """The `squared_idfs` and the `weights` of an `NgramMatrix`."""

    squared_idfs: FloatArray
    weights: FloatArray


class TargetMoments(NamedTuple):
    """The weighted mean of each target, and the root of the sum of their variances."""

    mean: FloatArray
    deviation: float

    def compute_terms(self, targets: FloatArray, weights: FloatArray) -> FloatArray:
        """Return each row's weight, and then that times each of its centered `targets`."""
        return np.column_stack([weights, weights[:, None] * (targets - self.mean)])


def weight_idfs(squared_idfs: FloatArray, sums: FloatArray, moments: TargetMoments) -> FloatArray:
    """Return each n-gram's squared feature value: its idf times its *relevance*.

    `sums` has the sum of `compute_terms` over its rows. The relevance is the norm of their mean
    standardized target, shrunk toward 0. It makes the penalty stronger for an irrelevant n-gram, as
    do the log-count ratios of NBSVM (Wang and Manning, 2012).
    """
    norms = np.linalg.norm(sums[:, 1:], axis=1) / max(moments.deviation, 1e-15)
    relevances = MIN_RELEVANCE + norms / (sums[:, 0] + PRIOR_ROW_COUNT)
    return np.asarray(np.sqrt(squared_idfs) * relevances, np.float32)


def replace_idfs(matrix: NgramMatrix, squared_idfs: FloatArray) -> NgramMatrix:
    """Return the matrix of the same sets with other idfs."""
    sets = ngrams.NgramSets(matrix.indices.view(np.uint32), matrix.offsets)
    return NgramMatrix.from_sets(sets, squared_idfs, matrix.character_norm)


class _Solver:
    """Trains `model` on the rows `indices` of `problem`. Rows with equal texts are merged."""

    def __init__(self, problem: "RidgeProblem", indices: IntArray) -> None:
        moments, matrix = problem.compute_moments(indices), problem.matrix
        terms = moments.compute_terms(problem.targets[indices], problem.sample_weights[indices])
        rows, inverse = np.unique(problem.codes[indices], return_inverse=True)
        sums = np.column_stack([np.bincount(inverse, column) for column in terms.T]).astype(float)
        idfs = weight_idfs(matrix.squared_idfs, matrix.sum_by_ngram(rows, sums), moments)
        means = sums[:, 1:] / sums[:, :1]
        self._ridge = NgramRidge(replace_idfs(matrix, idfs), rows, means, sums[:, 0])
        self._generator, self._total_gain = np.random.default_rng(0), 0.0
        self.model = LinearModel(idfs, self._ridge.weights)

    def run_epoch(self, penalty: float) -> bool:
        """Improve the weights, and return whether they have converged."""
        gain = self._ridge.run_epoch(penalty, self._generator) / penalty
        self._total_gain += gain
        return gain <= TOLERANCE * self._total_gain


class Agreement(NamedTuple):
    """How out-of-fold scores s agree with the centered targets y, for sample weights w.

    With dᵢ = wᵢ·sᵢ·yᵢ, `explained` is Σd / √(Σw‖s‖²), which does not depend on the scale of s.
    `z_score` is Σd / √(Σd²).
    """

    explained: float
    z_score: float


@dataclass(frozen=True)
class RidgeProblem:
    """Row i has the text `codes[i]` of `matrix`, `targets[i]` and `sample_weights[i]`.

    After `deadline`, a model gets one epoch. The results do not depend on the threads of `pool`.
    """

    matrix: NgramMatrix
    codes: IntArray
    targets: FloatArray
    sample_weights: FloatArray
    pool: Executor
    deadline: float

    def compute_moments(self, indices: IntArray) -> TargetMoments:
        """Return the moments of the rows `indices`, which are 0 if there are none."""
        targets, weights = self.targets[indices], self.sample_weights[indices, None]
        fractions = weights / (weights.sum() or 1)
        mean = (fractions * targets).sum(axis=0)
        return TargetMoments(mean, math.sqrt((fractions * (targets - mean) ** 2).sum()))

    def choose_penalty(self, parts: Sequence[Fold]) -> float:
        """Descend `PENALTIES` while the scores of the parts with the most training rows improve."""
        parts = sorted(parts, key=lambda part: -len(part.train_indices))
        row_counts = np.cumsum([len(part.validation_indices) for part in parts])
        parts = parts[: row_counts.searchsorted(MIN_TUNING_ROWS) + 1]
        solvers = self._create_solvers([part.train_indices for part in parts])
        best_penalty, best_explained = DEFAULT_PENALTY, -math.inf
        for penalty in PENALTIES:
            if time.monotonic() > self.deadline:
                break
            scores = self.compute_scores(parts, self._run_solvers(solvers, penalty))
            explained = self.measure_agreement(parts, scores).explained
            if explained <= best_explained:
                break
            best_penalty, best_explained = penalty, explained
        return best_penalty

    def fit_models(self, row_sets: Sequence[IntArray], penalty: float) -> list[LinearModel]:
        """Return a model for each of `row_sets`."""
        return self._run_solvers(self._create_solvers(row_sets), penalty)

    def compute_scores(self, parts: Sequence[Fold], models: Sequence[LinearModel]) -> FloatArray:
        """Return the concatenated scores of each part's own rows by its entry of `models`."""

        def score_part(part: Fold, model: LinearModel) -> FloatArray:
            matrix = replace_idfs(self.matrix, model.squared_idfs)
            return matrix.multiply(model.weights, self.codes[part.validation_indices])

        return np.concatenate(list(self.pool.map(score_part, parts, models)))

    def measure_agreement(self, parts: Sequence[Fold], scores: FloatArray) -> Agreement:
        """Compare the result of `compute_scores` with the targets."""
        part_rows = [part.validation_indices for part in parts]
        targets = np.concatenate(
            [self.targets[i] - self.compute_moments(i).mean for i in part_rows]
        )
        weights = self.sample_weights[np.concatenate(part_rows)]
        products = weights * (scores * targets).sum(axis=1)
        # The sum of squares caps the z-score of a class with n rows at √n, however well it is
        # predicted. The variance under permutation does not, but its tails are heavier than normal.
        permuted = np.sum((weights[:, None] * scores) ** 2 * np.mean(targets**2, axis=0))
        variance = min((products**2).sum(), PERMUTATION_VARIANCE_FACTOR * permuted)
        norms = np.sqrt([(weights[:, None] * scores**2).sum(), variance])
        return Agreement(*(products.sum() / np.maximum(norms, 1e-30)))

    def _create_solvers(self, row_sets: Sequence[IntArray]) -> list[_Solver]:
        return list(self.pool.map(partial(_Solver, self), row_sets))

    def _run_solvers(self, solvers: Sequence[_Solver], penalty: float) -> list[LinearModel]:
        """Continue `solvers` with `penalty`, one epoch at a time so that Ctrl-C is prompt."""
        active = solvers
        for _ in range(MAX_EPOCHS):
            futures = [self.pool.submit(solver.run_epoch, penalty) for solver in active]
            pairs = zip(active, map(wait_for_result, futures), strict=True)
            active = [solver for solver, has_converged in pairs if not has_converged]
            if not active or time.monotonic() > self.deadline:
                break
        return [solver.model for solver in solvers]
