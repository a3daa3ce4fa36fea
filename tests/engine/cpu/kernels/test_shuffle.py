"""The compiled shuffle against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from deltarule.engine import shuffle_indices


@pytest.mark.parametrize("bit_generator", [np.random.MT19937, np.random.PCG64])
@pytest.mark.parametrize("length", [0, 1, 2, 2000, 2001, 2047, 2048, 2049, 4097, 65_537, 300_000])
def test_permutation_and_generator_state_match_numpy(length, bit_generator):
    actual_state, expected_state = (np.random.RandomState(bit_generator(length)) for _ in range(2))
    actual, expected = np.arange(length), np.arange(length)
    for _ in range(2):
        shuffle_indices(actual, actual_state)
        expected_state.shuffle(expected)
        assert_array_equal(actual, expected)
    assert actual_state.randint(2**31) == expected_state.randint(2**31)
