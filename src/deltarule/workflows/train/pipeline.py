"""The steps of training: ingest, plan memory, hold out, fit, score, refit and save."""

import contextlib
import functools
import logging
from dataclasses import dataclass, replace

from deltarule.evaluation.evaluator import Evaluation
from deltarule.evaluation.scores import Scores
from deltarule.execution import Executor, LocalExecutor, open_executor
from deltarule.model.heads import ClassificationHead
from deltarule.model.model import Model
from deltarule.resources import Resources, format_size
from deltarule.storage.checkpoint import STORAGE_MODE_KEY, Checkpoint
from deltarule.storage.model_file import write_model
from deltarule.storage.schema import Origin
from deltarule.tables.io.formats.libsvm import find_libsvm_non_input_names
from deltarule.tables.io.sources import TableSource, open_table
from deltarule.tabular.diagnostics import log_learned_features
from deltarule.tabular.fit import EnsembleFit, warm_up_engine
from deltarule.tabular.holdout import HoldoutSplit, split_in_memory, split_on_disk
from deltarule.workflows.paths import format_output_path
from deltarule.workflows.progress import ProgressCallback
from deltarule.workflows.reporting import ReportWriter
from deltarule.workflows.train.coefficients import Coefficients
from deltarule.workflows.train.config import ClassicModelConfig, TrainConfig
from deltarule.workflows.train.default_model import EnsembleTrainer, write_out_of_fold_predictions
from deltarule.workflows.train.diagnostics import (
    describe_provenance,
    describe_test_rows,
    describe_validation_bias,
    report_diagnostics,
)
from deltarule.workflows.train.ingest import IngestedTable, TableValidator, ingest_table
from deltarule.workflows.train.memory_plan import (
    MemoryPlan,
    TrainLimits,
    plan_classic_memory,
    plan_memory,
    require_search_memory,
)
from deltarule.workflows.train.result import TrainResult
from deltarule.workflows.train.resume import open_run_checkpoint, prepare_shared_scratch
from deltarule.workflows.train.scoring import SplitScorer, add_importances
from deltarule.workflows.train.validation_file import open_validation_split

IN_MEMORY = "in memory"  # the storage mode, as the checkpoint records it
# The time to predict a row out of fold and write it, relative to the time to score it.
OUT_OF_FOLD_COST = 0.4

logger = logging.getLogger("deltarule")


def run_pipeline(
    config: TrainConfig, resources: Resources, progress: ProgressCallback, start_time: float
) -> TrainResult:
    """Run the steps of `train_model`, which has validated the paths in `config`."""
    report_writer = ReportWriter(config.report_path, config.command_line)
    with open_table(config.table_path, resources) as source:
        run = _TrainingRun(config, source, resources, progress, report_writer)
        if config.classic_model:
            result = run.train_classic_model(config.classic_model)
        else:
            result = run.train_default_model(start_time)
    report_writer.write_page(result.scores)
    return result


@dataclass
class _TrainingRun:
    """The state that the steps of one run share."""

    config: TrainConfig
    source: TableSource
    resources: Resources
    progress: ProgressCallback
    report_writer: ReportWriter

    @property
    def limits(self) -> TrainLimits:
        """The thresholds of `config`, or the defaults."""
        return self.config.limits or TrainLimits()

    def train_default_model(self, start_time: float) -> TrainResult:
        """Fit and score an ensemble, and save one that was fitted to all rows."""
        config = self.config
        with contextlib.ExitStack() as stack:
            executor = stack.enter_context(open_executor(config.scheduler))
            checkpoint = stack.enter_context(open_run_checkpoint(config, self.source))
            scratch = prepare_shared_scratch(self.resources.scratch, checkpoint, executor.is_remote)
            self.resources = replace(self.resources, scratch=scratch)
            require_memory = functools.partial(require_search_memory, memory=self.resources.memory)
            table = stack.enter_context(self._ingest_table(require_memory))
            plan = self._plan_memory(table, executor, checkpoint)
            if not executor.is_remote:
                executor = LocalExecutor(plan.thread_count)
            split = self._split_table(table, plan, checkpoint)
            report_diagnostics(table, split, self.progress)
            split = stack.enter_context(self._add_validation_rows(table, split, plan, checkpoint))

            start_time += warm_up_engine(split.schema)
            trainer = EnsembleTrainer(
                table.config, executor, checkpoint, self.limits.search, self.progress, start_time
            )
            fit, scores = self._fit_and_score(trainer, table, split)
            log_learned_features(fit.model)
            is_classifier = isinstance(split.head, ClassificationHead)
            estimator_name = "TableClassifier" if is_classifier else "TableRegressor"
            origin = Origin(estimator_name, table.config.to_parameters())
            # The model must be saved before the checkpoint closes, which deletes its records.
            result = self._save_model(fit.model, origin, scores, table, split)
            if config.predictions_path:
                write_out_of_fold_predictions(
                    config.predictions_path, fit, split.full, table.record_index_map, self.resources
                )
            return result

    def train_classic_model(self, classic: ClassicModelConfig) -> TrainResult:
        """Fit, score and save a classic estimator. Only a cross-validation refits it."""
        from deltarule.workflows.train import classic_models  # a slow import

        with contextlib.ExitStack() as stack:
            table = stack.enter_context(self._ingest_table())
            plan = plan_classic_memory(
                table.store, table.config, classic.name, self.resources.memory, self.limits
            )
            split = split_in_memory(
                table.store.load_table(), table.config, classic.name, classic.is_textbook
            )
            trainer = classic_models.ClassicTrainer(table, classic, self.resources, self.progress)
            saved_split = replace(split, train=split.full, folds=()) if split.folds else split
            split = replace(split, schema=trainer.infer_schema(saved_split))
            report_diagnostics(table, split, self.progress)
            split = stack.enter_context(self._add_validation_rows(table, split, plan, Checkpoint()))

            scorer = SplitScorer(LocalExecutor(), table.store.objects)
            evaluation = scorer.evaluate_split(split, trainer.fit_fold) if split.folds else None
            model, origin, history = trainer.fit_saved_model(saved_split, split.schema)
            evaluation = evaluation or scorer.evaluate_model(model, split)
            scores = self._report_scores(evaluation, table, split)
            result = self._save_model(model, origin, scores, table, split)
        classic_models.write_history(history, classic, self.resources)
        is_mlp = classic.name == "mlp"
        return result if is_mlp else replace(result, coefficients=Coefficients.from_model(model))

    def _ingest_table(
        self, validate_partial_table: TableValidator | None = None
    ) -> contextlib.AbstractContextManager[IngestedTable]:
        config = self.config
        return ingest_table(
            self.source,
            config.read_options,
            replace(config.table, holdout="none") if config.validation_path else config.table,
            self.resources,
            self.progress,
            validate_partial_table,
        )

    def _plan_memory(
        self, table: IngestedTable, executor: Executor, checkpoint: Checkpoint
    ) -> MemoryPlan:
        is_libsvm = bool(find_libsvm_non_input_names(table.layout.column_names))
        memory = self.resources.memory.reserve_libraries(sklearn=is_libsvm)
        self.resources = replace(self.resources, memory=memory)
        was_on_disk = checkpoint.settings.get(STORAGE_MODE_KEY, IN_MEMORY) != IN_MEMORY
        core_count = executor.count_cores()
        return plan_memory(table.store, table.config, memory, core_count, self.limits, was_on_disk)

    def _split_table(
        self, table: IngestedTable, plan: MemoryPlan, checkpoint: Checkpoint
    ) -> HoldoutSplit:
        """Return the split, in memory or on disk."""
        store, config, resources = table.store, table.config, self.resources
        if plan.sample_size is None:
            checkpoint.validate_settings({STORAGE_MODE_KEY: IN_MEMORY})
            return split_in_memory(store.load_table(), config)
        storage_mode = f"on disk with a sample of {plan.sample_size:,} rows"
        checkpoint.validate_settings({STORAGE_MODE_KEY: storage_mode})
        logger.info(
            f"Training out of core to stay within {format_size(resources.memory.limit_bytes)} of "
            f"memory. The rows are stored in {resources.scratch.directory}."
        )
        return split_on_disk(store, config, plan.sample_size, resources, self.limits.bucket_bytes)

    def _add_validation_rows(
        self, table: IngestedTable, split: HoldoutSplit, plan: MemoryPlan, checkpoint: Checkpoint
    ) -> contextlib.AbstractContextManager[HoldoutSplit]:
        return open_validation_split(
            self.config,
            table,
            split,
            plan.validation_size,
            self.resources,
            self.progress,
            checkpoint,
        )

    def _fit_and_score(
        self, trainer: EnsembleTrainer, table: IngestedTable, split: HoldoutSplit
    ) -> tuple[EnsembleFit, Scores]:
        """Return the fit to all rows, and the scores. One model is in memory at a time."""
        scorer = SplitScorer(trainer.executor, table.store.objects)
        if split.validation_name:
            fit = trainer.fit_with_validation(split.full, split.test.sample)
            scores = self._report_scores(scorer.evaluate_model(fit.model, split), table, split)
            return fit, replace(scores, caveat=describe_validation_bias(table.config))
        scores = self._report_scores(scorer.evaluate_split(split, trainer.fit_fold), table, split)
        reserved_seconds = 0.0
        if self.config.predictions_path:
            reserved_seconds = OUT_OF_FOLD_COST * scorer.seconds_per_row * split.full.row_count
        return trainer.fit_all_rows(split.full, reserved_seconds), scores

    def _report_scores(
        self, evaluation: Evaluation, table: IngestedTable, split: HoldoutSplit
    ) -> Scores:
        """Render the report of `evaluation`, and return its scores with any importances."""
        classic = self.config.classic_model
        scores = replace(evaluation.scores, weight_column=table.config.weight)
        evaluation = replace(evaluation, scores=scores)
        description = self._describe_test_rows(table, split)
        provenance = describe_provenance(self.source.name, split, description, bool(classic))
        self.report_writer.render_page(evaluation, provenance, split.seed)
        is_linear = classic and classic.name != "mlp"  # its coefficients are shown instead
        return scores if is_linear else add_importances(evaluation, split.seed)

    def _describe_test_rows(self, table: IngestedTable, split: HoldoutSplit) -> str:
        return self.config.format_message(describe_test_rows(split, table.config))

    def _save_model(
        self,
        model: Model,
        origin: Origin,
        scores: Scores,
        table: IngestedTable,
        split: HoldoutSplit,
    ) -> TrainResult:
        """Write `model` with the file's layout, so that later files are parsed the same way."""
        names, weight = table.layout.column_names, table.config.weight
        input_names = [encoder.name for encoder in model.columns]
        model = replace(
            model,
            column_names=tuple(
                name for name in names if name not in table.config.non_input_columns
            ),
            weight_column=weight,
            file_layout=table.layout.restrict_to_inputs(input_names).with_weight(weight),
        )
        write_model(self.config.model_path, model, origin)
        logger.info(f"Saved the model to {format_output_path(self.config.model_path)}.")
        return TrainResult(
            model,
            scores.with_saved_head(model.head),
            table.store.row_count,
            len(names),
            split.is_held_out,
            self._describe_test_rows(table, split),
            split.latest_by,
            split.validation_name,
        )
