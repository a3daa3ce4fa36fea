"""`Solver`: runs the training algorithm that an `MLPConfig` selects."""

import functools
from collections.abc import Callable

from deltarule.array_types import IntArray
from deltarule.engine import ArrayDataset
from deltarule.estimators.mlp.config import MLPConfig
from deltarule.estimators.mlp.early_stopping import evaluate_network, split_validation_rows
from deltarule.estimators.mlp.reporting import ProgressPrinter
from deltarule.model.heads import Head
from deltarule.training.divergence import DivergenceGuard
from deltarule.training.loop import create_trainer, run_epochs
from deltarule.training.recording import HistoryRecorder, RecordingRowSource, record_iteration
from deltarule.training.solvers.lbfgs import train_lbfgs
from deltarule.training.solvers.levenberg_marquardt import train_levenberg_marquardt
from deltarule.training.sources import InMemoryRowSource, RowSource
from deltarule.training.state import TrainingState
from deltarule.training.stopping import StoppingConfig


class Solver:
    """Trains `state` in place, on datasets with the shape and sparsity of `dataset`.

    The constructor splits off the validation rows and allocates the backend's trainer. That takes
    longer than an epoch on a few rows, so `partial_fit` reuses one instance between calls.
    """

    def __init__(
        self,
        config: MLPConfig,
        state: TrainingState,
        head: Head,
        dataset: ArrayDataset,
        validation_set: ArrayDataset | None = None,
    ) -> None:
        self.config, self._state = config, state
        self._train_indices: IntArray | None = None
        # As in scikit-learn, L-BFGS holds out no rows.
        if config.early_stopping_metric and validation_set is None and config.solver != "lbfgs":
            self._train_indices, validation_indices = split_validation_rows(
                dataset, head, config.validation_fraction, state.generator
            )
            validation_set = dataset[validation_indices]
        row_count = len(dataset if self._train_indices is None else self._train_indices)
        self._step_config = config.build_step_config(head, row_count, state.dropout_seed)
        self._evaluate_network = None
        if validation_set is not None:
            self._evaluate_network = functools.partial(
                evaluate_network,
                dataset=validation_set,
                head=head,
                step_config=self._step_config,
                thread_count=config.thread_count,
            )
        if config.is_stochastic:
            self._trainer = create_trainer(
                state, self._step_config, config.thread_count, dataset.mean_nonzero_count
            )

    def run(
        self,
        dataset: ArrayDataset,
        first_epoch: int,
        max_epochs: int,
        start_time: float,
        recorder: HistoryRecorder | None,
        callback: Callable[[], bool] | None,
    ) -> None:
        """Train until the state has a stop reason.

        Parameters
        ----------
        dataset : ArrayDataset
            All rows, including those split off for validation.
        first_epoch : int
            The value of `state.epoch_count` when this sequence of epochs began. It is less than
            the current count if a fit is being resumed.
        max_epochs : int
            The value of `state.epoch_count` at which to stop.
        start_time : float
            The `time.monotonic` value from which the time limit counts.
        recorder : HistoryRecorder or None
            Receives a row per update or epoch.
        callback : callable or None
            Called after each epoch. It returns True to stop.
        """
        config, state, step_config = self.config, self._state, self._step_config
        is_observed = recorder or callback or config.verbose
        stopping = StoppingConfig(
            max_epochs,
            config.max_epochs_without_improvement,
            config.tolerance,
            self._evaluate_network,
            config.early_stopping_metric if self._evaluate_network else None,
            start_time + config.time_limit,
            self._build_epoch_hook(first_epoch, recorder, callback) if is_observed else None,
        )
        with DivergenceGuard(state, dataset, step_config, stopping):
            if config.solver == "lbfgs":
                train_lbfgs(
                    state,
                    dataset,
                    step_config,
                    stopping,
                    config.max_evaluations,
                    config.thread_count,
                )
            elif config.solver == "lm":
                train_set = dataset if self._train_indices is None else dataset[self._train_indices]
                train_levenberg_marquardt(
                    state, train_set, step_config, stopping, config.estimate_l2_penalty
                )
            else:
                source: RowSource = InMemoryRowSource(dataset, config.shuffle, self._train_indices)
                # The row order is not saved, so a resumed fit replays the earlier shuffles.
                for _ in range(first_epoch, state.epoch_count):
                    list(source.iterate_epoch(state))
                if recorder:
                    source = RecordingRowSource(source, recorder, step_config, max_epochs)
                with self._trainer:
                    run_epochs(state, source, self._trainer, stopping, config.schedule)

    def _build_epoch_hook(
        self,
        first_epoch: int,
        recorder: HistoryRecorder | None,
        callback: Callable[[], bool] | None,
    ) -> Callable[[TrainingState], bool]:
        """Return the function that records, prints and calls `callback` after each epoch."""
        config = self.config
        printer = ProgressPrinter(config, self._state, self._evaluate_network is not None)

        def finish_epoch(state: TrainingState) -> bool:
            if recorder and not config.is_stochastic:  # otherwise the row source records
                record_iteration(recorder, state)
            if config.verbose:
                printer.print_epoch(state.epoch_count - first_epoch)
            return callback is not None and callback()

        return finish_epoch
