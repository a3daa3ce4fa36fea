"""The vector registers of the target processor, and the GEMM tile sizes that fit them."""

from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numba import config
from numpy.typing import DTypeLike

CACHE_LINE_BYTES = 64
ARCHITECTURE: str = llvm.get_process_triple().split("-")[0]


class RegisterFile(NamedTuple):
    """The width and number of a processor's vector registers."""

    vector_bytes: int
    register_count: int


def parse_register_file(architecture: str, features: str) -> RegisterFile:
    """Derive the register file from an LLVM feature string, such as "+avx2,-avx512f".

    An incorrect result makes kernels slower but not incorrect.
    """
    feature_flags = features.split(",")
    if "+avx512f" in feature_flags:
        return RegisterFile(64, 32)
    if "+avx" in feature_flags or "+avx2" in feature_flags:
        return RegisterFile(32, 16)
    return RegisterFile(16, 32 if architecture in ("aarch64", "arm64") else 16)


def _get_cpu_features() -> str:
    if config.CPU_FEATURES is not None:
        return str(config.CPU_FEATURES)
    return str(llvm.get_host_cpu_features().flatten()) if config.ENABLE_AVX else ""


REGISTER_FILE = parse_register_file(ARCHITECTURE, _get_cpu_features())
HAS_BFLOAT16 = {"+avx512f", "+avx512bw", "+avx512bf16"} <= set(_get_cpu_features().split(","))
# Processors with the same profile produce bit-identical results.
ARITHMETIC_PROFILE = f"{ARCHITECTURE} with {8 * REGISTER_FILE.vector_bytes}-bit vectors" + (
    " and bfloat16" if HAS_BFLOAT16 else ""
)

# The microkernel's register tile: MR rows by NR columns in BLIS terms, with NR counted in vectors.
# Three quarters of the registers hold its accumulators, and the rest hold its operands.
TILE_ROWS = 6
TILE_VECTORS = REGISTER_FILE.register_count // 8
# A fused multiply-add (FMA) has a latency of four cycles and two issue in each cycle, so it takes
# eight independent accumulators to saturate the pipeline.
FMA_PIPELINE_SLOTS = 8


def get_lane_count(dtype: DTypeLike) -> int:
    """Return the number of `dtype` elements in one vector register."""
    return REGISTER_FILE.vector_bytes // np.dtype(dtype).itemsize
