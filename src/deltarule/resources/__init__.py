"""The memory and the scratch space that a command may use. This package does not import NumPy."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import IO

from deltarule.resources.memory import MemoryBudget, estimate_prediction_bytes, format_size
from deltarule.resources.scratch import DISK_FULL_ERRNOS, ScratchSpace

__all__ = [
    "DISK_FULL_ERRNOS",
    "MemoryBudget",
    "Resources",
    "ScratchSpace",
    "estimate_prediction_bytes",
    "format_size",
]


@dataclass(frozen=True)
class Resources:
    """A memory budget and a scratch space. The defaults are no limit and the system's directory."""

    memory: MemoryBudget = field(default_factory=MemoryBudget)
    scratch: ScratchSpace = field(default_factory=ScratchSpace)

    def open_spooled_file(self) -> AbstractContextManager[IO[bytes]]:
        """Open a scratch file that stays in memory until it exceeds half of a chunk."""
        return self.scratch.open_file(spool_bytes=self.memory.chunk_bytes // 2)
