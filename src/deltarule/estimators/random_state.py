"""A pool of random generators.

Constructing a `RandomState` takes as long as a small fit, whereas reseeding one is cheap.
"""

import contextlib
from collections.abc import Iterator

import numpy as np
from sklearn.utils import check_random_state

_idle_generators: list[np.random.RandomState] = []


@contextlib.contextmanager
def acquire_generator(
    random_state: int | np.random.RandomState | None,
) -> Iterator[np.random.RandomState]:
    """Yield the equivalent of `check_random_state(random_state)`, valid only inside the block."""
    if not isinstance(random_state, int):
        yield check_random_state(random_state)
        return
    try:
        generator = _idle_generators.pop()
    except IndexError:
        generator = np.random.RandomState()
    generator.seed(random_state)
    yield generator
    _idle_generators.append(generator)
