"""Compiles the engine in a subprocess, because the compiler never releases its memory."""

import logging
import subprocess
import sys

from deltarule.resources.memory import MB, MemoryBudget

# From this limit up, the 130 MB that the compiler retains do not matter.
MIN_IN_PROCESS_LIMIT_BYTES = 1000 * MB
SCRIPT = """
import logging, signal
signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that Ctrl-C prints no traceback
logging.basicConfig(format="%(message)s")
logging.getLogger("deltarule").setLevel(logging.INFO)
from deltarule.tables.features.encoders import TextEncoder
from deltarule.tables.features.schema import Schema
from deltarule.tabular.fit import warm_up_engine
print(warm_up_engine(Schema((TextEncoder(""),), {})))  # the unread table may have text
"""

logger = logging.getLogger("deltarule")


def precompile_engine(memory: MemoryBudget) -> float:
    """Fill the kernel cache if `memory` is tight, and return the seconds spent compiling."""
    if memory.limit_bytes >= MIN_IN_PROCESS_LIMIT_BYTES:
        return 0.0
    with subprocess.Popen(
        [sys.executable, "-P", "-c", SCRIPT],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,  # not inherited, because descriptor 2 may be an output file
        text=True,
        errors="replace",
    ) as process:
        assert process.stdout
        assert process.stderr
        try:
            for line in process.stderr:
                logger.info(line.rstrip())
            return float(process.stdout.read() or 0)
        except BaseException:  # a SIGINT sent to this process alone must not orphan the child
            process.kill()
            raise
