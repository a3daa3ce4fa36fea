"""Learning rate schedules, which are evaluated once per epoch."""

import math
import time
from dataclasses import dataclass
from typing import Literal, TypeAlias

from deltarule.training.state import TrainingState

ScheduleKind: TypeAlias = Literal["constant", "invscaling", "adaptive", "cosine", "triangle"]

ADAPTIVE_DIVISOR = 5
MIN_ADAPTIVE_LEARNING_RATE = 1e-6
WARMUP_FRACTION = 0.1


@dataclass(frozen=True)
class Schedule:
    """The factor that multiplies the base learning rate, which depends on `kind`:

    - "constant": 1.
    - "invscaling": 1 / (1 + processed rows)^`power`.
    - "adaptive": divided by 5 whenever training would otherwise stop for lack of improvement, until
      the learning rate reaches 1e-6.
    - "cosine": half a cosine period from 1 toward 0, over `epoch_count` epochs.
    - "triangle": a linear warmup from 0 to 1 over the first tenth, then a linear decay to 0, at
      `epoch_count` epochs or `time_limit` seconds from `start_time`, whichever is earlier.
    """

    kind: ScheduleKind = "constant"
    power: float = 0.5
    epoch_count: int = 1
    start_time: float = 0.0  # from `time.monotonic`
    time_limit: float = math.inf

    def compute_learning_rate_scale(self, state: TrainingState) -> float:
        """Return the factor for the next epoch."""
        if self.kind == "cosine":
            progress = min(state.epoch_count, self.epoch_count - 1) / self.epoch_count
            return (1 + math.cos(math.pi * progress)) / 2
        if self.kind == "triangle":
            time_progress = (time.monotonic() - self.start_time) / self.time_limit
            progress = max(state.epoch_count / self.epoch_count, time_progress)
            midpoint = min(progress, 1 - 1 / self.epoch_count) + 0.5 / self.epoch_count
            return min(midpoint / WARMUP_FRACTION, (1 - midpoint) / (1 - WARMUP_FRACTION))
        if self.kind == "invscaling" and state.epoch_count:
            return float((1 + state.processed_row_count) ** -self.power)
        return state.learning_rate_scale if self.kind == "adaptive" else 1.0

    def reduce_on_plateau(
        self, state: TrainingState, base_learning_rate: float, max_epochs_without_improvement: float
    ) -> None:
        """Apply the "adaptive" schedule to `state` after an epoch. Other kinds do nothing."""
        if (
            self.kind == "adaptive"
            and state.epochs_without_improvement > max_epochs_without_improvement
            and base_learning_rate * state.learning_rate_scale > MIN_ADAPTIVE_LEARNING_RATE
        ):
            state.learning_rate_scale /= ADAPTIVE_DIVISOR
            state.epochs_without_improvement = 0


CONSTANT_SCHEDULE = Schedule()
