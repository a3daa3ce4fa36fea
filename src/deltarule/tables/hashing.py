"""Pseudorandom assignment that depends on each key alone, and so not on chunk boundaries."""

import numpy as np

from deltarule.array_types import IntArray


def hash_to_buckets(keys: IntArray, bucket_count: int, seed: int) -> IntArray:
    """Return SplitMix64(`keys` + `seed`) mod `bucket_count` (Steele, Lea and Flood, 2014)."""
    bits = keys.astype(np.uint64) + np.uint64(seed)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(multiplier)
    buckets: IntArray = (bits ^ (bits >> 31)) % np.uint64(bucket_count)
    return buckets.astype(np.int64)
