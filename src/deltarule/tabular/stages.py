"""The stages of the search: a pilot, a config with constructed features, and the others."""

import contextlib
from collections.abc import Sequence

import numpy as np

from deltarule.tabular.construction.features import Construction, construct_features
from deltarule.tabular.construction.residuals import MAX_ROW_COUNT, Residuals, is_exploratory
from deltarule.tabular.ensemble.hyperparameters import EffortPreset, MemberConfig
from deltarule.tabular.ensemble.member import EnsembleData
from deltarule.tabular.ensemble.search import Search
from deltarule.tabular.ensemble.selection import Candidate, WeightedEnsemble, select_weights
from deltarule.tabular.preparation import PreparedDataset

NO_CONSTRUCTION = Construction()
# The weights, in an ensemble with the pilot, from which the config with constructed features is
# kept as a candidate, and from which the remaining configs take its features.
MIN_CANDIDATE_WEIGHT, MIN_ADOPTION_WEIGHT = 0.2, 0.5


class StagedSearch:
    """Runs `search` on `prepared`. It has one version of the data open at a time, until `close`.

    Attributes
    ----------
    train_row_counts : list of int
        The number of training rows of each fold.
    """

    def __init__(self, prepared: PreparedDataset, search: Search) -> None:
        self._prepared, self._search = prepared, search
        self._stack = contextlib.ExitStack()
        self._open_version: tuple[Construction, EnsembleData] | None = None
        self.train_row_counts: list[int] = []

    def close(self) -> None:
        self._open_version = None
        self._stack.close()

    def find_ensemble(
        self, configs: Sequence[MemberConfig], preset: EffortPreset
    ) -> tuple[WeightedEnsemble, Construction]:
        """Return the selected ensemble of `configs`, and the features that its members take.

        The first config is the pilot, which sets the epochs of the others. The second is augmented
        with any constructed features, and decides whether the rest take them.
        """
        candidates = self._train_configs(configs[:1], NO_CONSTRUCTION)
        [pilot], construction = candidates, NO_CONSTRUCTION
        configs = [preset.scale_epochs(config, pilot.stopping_fraction) for config in configs[1:]]
        proposal = NO_CONSTRUCTION
        if preset.constructs_features and self._search.can_start_config():
            proposal = self._propose_features(pilot)
        if proposal and (augmented := self._train_configs(configs[:1], proposal)):
            configs, weight = configs[1:], self._compute_ensemble_weight(pilot, augmented[0])
            candidates += augmented if weight >= MIN_CANDIDATE_WEIGHT else []
            construction = proposal if weight >= MIN_ADOPTION_WEIGHT else NO_CONSTRUCTION
        candidates = self._train_configs(configs, construction, candidates)
        ensemble = WeightedEnsemble.from_candidates(candidates, self._search.validation_set)
        input_count = max(component[0].network.input_count for component in ensemble.components)
        is_used = input_count > self._prepared.embedding.input_count
        return ensemble, proposal if is_used else NO_CONSTRUCTION

    def _train_configs(
        self,
        configs: Sequence[MemberConfig],
        construction: Construction,
        previous: Sequence[Candidate] = (),
    ) -> list[Candidate]:
        if not (configs and self._search.can_start_config()):
            return list(previous)
        if self._open_version is None or self._open_version[0] is not construction:
            self.close()
            data = self._stack.enter_context(self._prepared.open_data(construction))
            self.train_row_counts = list(map(data.count_train_rows, range(len(data.folds))))
            self._open_version = construction, data
        return self._search.train_configs(self._open_version[1], configs, previous)

    def _propose_features(self, pilot: Candidate) -> Construction:
        """Construct features from the residuals of `pilot` on at most `MAX_ROW_COUNT` rows."""
        prepared, generator = self._prepared, np.random.default_rng(self._prepared.seed)
        ensemble = WeightedEnsemble.from_candidates([pilot], self._search.validation_set)
        max_rows = MAX_ROW_COUNT // len(prepared.folds)
        row_sets = [generator.permutation(indices)[:max_rows] for _, indices in prepared.folds]
        outputs = [
            prepared.build_model(ensemble, NO_CONSTRUCTION, fold_index).compute_outputs(
                prepared.inputs[indices], thread_count=1
            )
            for fold_index, indices in enumerate(row_sets)
        ]
        residuals = Residuals.from_predictions(
            prepared.dataset.sample,
            prepared.head,
            np.concatenate(row_sets),
            np.repeat(np.arange(len(row_sets)), list(map(len, row_sets))),
            prepared.head.decode_outputs(np.concatenate(outputs)),
        )
        return construct_features(
            prepared.dataset.sample,
            prepared.schema,
            prepared.head,
            prepared.trends,
            prepared.cross_fitting.parts,
            residuals,
        )

    def _compute_ensemble_weight(self, pilot: Candidate, augmented: Candidate) -> float:
        """Return the weight of `augmented` beside `pilot`, outside the exploratory folds."""
        folds = self._prepared.plan.folds
        fold_indices = np.repeat(np.arange(len(folds)), [len(indices) for _, indices in folds])
        mask = ~is_exploratory(fold_indices)
        outputs = [[array[mask] for array in candidate.outputs] for candidate in (pilot, augmented)]
        return float(select_weights(self._search.validation_set[mask], outputs)[1].sum())
