"""Training of each member config on every fold, one member per core, within a deadline."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from deltarule.execution import Executor
from deltarule.futures import wait_for_result
from deltarule.storage.checkpoint import Checkpoint
from deltarule.tabular.ensemble.hyperparameters import MemberConfig
from deltarule.tabular.ensemble.member import (
    EnsembleData,
    Member,
    MemberTask,
    Snapshot,
    train_member,
)
from deltarule.tabular.ensemble.selection import Candidate, prune_candidates
from deltarule.tabular.ensemble.validation import ValidationSet

MAX_RETAINED_CONFIGS = 20
MIN_REMAINING_SECONDS = 1e-3  # keeps time limits positive once the deadline has passed


@dataclass(frozen=True)
class SearchLimits:
    """Limits on the work that an interruption can lose, and on the memory of a search.

    Attributes
    ----------
    time_slice : float
        The seconds that a member trains before it is saved, or returned from a remote worker.
    checkpoint_delay : float
        The seconds of searching before anything is saved, so that a short fit writes nothing.
    max_retained_configs : int
        Once more configs than this have been trained, only the best half stay in memory.
    """

    time_slice: float = 5.0
    checkpoint_delay: float = 1.0
    max_retained_configs: int = MAX_RETAINED_CONFIGS


DEFAULT_SEARCH_LIMITS = SearchLimits()


@dataclass
class Search:
    """Trains `config_count` configs, in stages that share one `deadline` and one `checkpoint`.

    `deadline` is a `time.monotonic` value, and the time recorded in `checkpoint` counts against it.
    If it is infinite, the result depends neither on `executor` nor on interruptions.
    """

    validation_set: ValidationSet
    config_count: int
    seed: int
    deadline: float
    executor: Executor
    checkpoint: Checkpoint
    on_progress: Callable[[float], None] | None
    limits: SearchLimits

    def __post_init__(self) -> None:
        previous_seconds = self.checkpoint.elapsed_seconds
        self._start_time = time.monotonic() - previous_seconds
        self.deadline -= previous_seconds
        self._trained_count = 0

    def can_start_config(self, config_index: int | None = None) -> bool:
        """Return whether to start a config, by default the next. The first always runs.

        It is started if half the mean time per config remains, or if it is being resumed.
        """
        index, now = self._trained_count if config_index is None else config_index, time.monotonic()
        if index == 0 or self.deadline - now > (now - self._start_time) / index / 2:
            return True
        return any(self.checkpoint.list_records(f"{index}-*"))

    def train_configs(
        self,
        data: EnsembleData,
        configs: Sequence[MemberConfig],
        previous: Sequence[Candidate] = (),
    ) -> list[Candidate]:
        """Train `configs` in order while time remains. Return them after `previous`, pruned."""
        fold_count, core_count = len(data.folds), self.executor.count_cores()
        worker_count = min(core_count, fold_count * len(configs))
        thread_count = 1 if self.executor.is_remote else core_count // worker_count
        is_sliced = self.executor.is_remote or self.checkpoint.directory
        time_slice = self.limits.time_slice if is_sliced else math.inf
        configs_by_index = dict(enumerate(configs, self._trained_count))
        stop_event = threading.Event()
        is_started: dict[int, bool] = {}  # a config's first member decides for all its folds

        def train_fold(config_index: int, fold_index: int) -> tuple[Snapshot, Snapshot] | None:
            if not is_started.setdefault(config_index, self.can_start_config(config_index)):
                return None
            record_name = f"{config_index}-{fold_index}{data.record_suffix}"
            member = self.checkpoint.load_record(record_name, Member) or Member()
            # The remaining time is divided among this config's folds that this worker will train.
            remaining_seconds = max(self.deadline - time.monotonic(), MIN_REMAINING_SECONDS)
            time_limit = remaining_seconds / math.ceil((fold_count - fold_index) / worker_count)
            task = MemberTask(
                configs_by_index[config_index],
                fold_index,
                seed=[self.seed, config_index, fold_index],
                time_limit=time_limit + sum(run.elapsed_seconds for run in member.runs),
                thread_count=thread_count,
                time_slice=time_slice,
            )
            while not member.is_finished:
                member = run_task(train_member, member, task)
                if stop_event.is_set():
                    return None
                self._save_member(record_name, member)
            return member.snapshots

        candidates = list(previous)
        with self.executor.share_data(data, stop_event) as run_task:
            pool = ThreadPoolExecutor(worker_count, "deltarule")
            try:
                # Each config's futures are popped, so that pruned networks can be freed.
                pending = deque(
                    [pool.submit(train_fold, config_index, index) for index in range(fold_count)]
                    for config_index in configs_by_index
                )
                for config_index in configs_by_index:
                    snapshots = []
                    for future in pending.popleft():
                        snapshots.append(wait_for_result(future))
                        self._report_progress(config_index + len(snapshots) / fold_count)
                    if not is_started[config_index]:
                        break
                    self._trained_count += 1
                    candidates.append(Candidate(*zip(*filter(None, snapshots), strict=True)))
                    if len(candidates) > self.limits.max_retained_configs:
                        count = self.limits.max_retained_configs // 2
                        candidates = prune_candidates(candidates, self.validation_set, count)
            finally:
                stop_event.set()
                pool.shutdown(cancel_futures=True)
        return candidates

    def _save_member(self, record_name: str, member: Member) -> None:
        if (elapsed_seconds := time.monotonic() - self._start_time) > self.limits.checkpoint_delay:
            self.checkpoint.save_record(record_name, member)
            self.checkpoint.save_elapsed_seconds(elapsed_seconds)

    def _report_progress(self, finished_configs: float) -> None:
        if self.on_progress:
            total_seconds = max(self.deadline - self._start_time, MIN_REMAINING_SECONDS)
            time_fraction = (time.monotonic() - self._start_time) / total_seconds
            self.on_progress(max(finished_configs / self.config_count, time_fraction))
