"""Run-time tuning of the number of active threads. Results do not depend on it.

A short step spends much of its time moving weights between cores. That cost cannot be estimated in
advance: it differs severalfold between cores that share a cache and cores that do not.
"""

# In the work units of `call_size.py`.
PROBE_WORK = 5_000_000
SUFFICIENT_WORK_PER_THREAD = 2_000_000  # Per step. This much always justifies a thread.
# A probe is adopted if it takes less than this fraction of the current setting's time.
ADOPTION_THRESHOLD = 0.95


class ThreadCountTuner:
    """Chooses `worker_count` from measured durations.

    It starts at `thread_count`, and probes half or twice the current count at exponentially growing
    intervals.
    """

    def __init__(self, thread_count: int, microbatch_work: int) -> None:
        self.worker_count = self._max_count = self._best_count = thread_count
        self._min_count = max(1, min(thread_count, microbatch_work // SUFFICIENT_WORK_PER_THREAD))
        self._probe_size = max(1, PROBE_WORK // microbatch_work)
        self._call_count = 0
        self._probe_downward = True
        self._recent_durations = [0.0, 0.0]

    def limit_call_size(self, microbatch_count: int) -> int:
        """Return `microbatch_count`, reduced if the next call is a probe, which may be slow."""
        if self.worker_count == self._best_count:
            return microbatch_count
        return min(microbatch_count, self._probe_size)

    def record_call(self, seconds_per_row: float) -> None:
        """Record the duration of the last call, and set `worker_count` for the next one."""
        if self._min_count == self._max_count:
            return
        if self.worker_count != self._best_count:
            if seconds_per_row < ADOPTION_THRESHOLD * min(self._recent_durations):
                self._best_count, self._call_count = self.worker_count, 0
            else:
                self.worker_count, self._probe_downward = self._best_count, not self._probe_downward
            return
        self._call_count += 1
        self._recent_durations = [self._recent_durations[1], seconds_per_row]
        if self._call_count > 1 and self._call_count.bit_count() == 1:
            lower_count = max(self._best_count // 2, self._min_count)
            higher_count = min(2 * self._best_count, self._max_count)
            self._probe_downward = higher_count == self._best_count or (
                self._probe_downward and lower_count < self._best_count
            )
            self.worker_count = lower_count if self._probe_downward else higher_count
