import pickle

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from deltarule.engine import NetworkSpec, StepConfig
from deltarule.training.initialization import initialize_network
from deltarule.training.loop import train_network
from deltarule.training.sources import InMemoryRowSource
from deltarule.training.state import TrainingState
from deltarule.training.stopping import StoppingConfig
from tests.problems import Problem

SPEC = NetworkSpec((5, 9, 3), ("tanh", "softmax"), np.float64)
STEP_CONFIG = StepConfig("cross_entropy", "adam", 16, l2_penalty=0.1)
DATASET = Problem([5, 3], ["softmax"], STEP_CONFIG, 96).dataset


def create_state():
    generator = np.random.RandomState(0)
    return TrainingState(initialize_network(SPEC, generator), generator)


def train_until_epoch(state, source, max_epochs):
    state.stop_reason = None
    stopping = StoppingConfig(max_epochs, max_epochs_without_improvement=np.inf, tolerance=0)
    train_network(state, source, STEP_CONFIG, stopping)
    return state


def test_pickled_state_resumes_to_identical_weights():
    source = InMemoryRowSource(DATASET)
    expected = train_until_epoch(create_state(), source, 6)
    clone = pickle.loads(pickle.dumps(train_until_epoch(create_state(), source, 3)))
    actual = train_until_epoch(clone, source, 6)
    assert (
        actual.network.parameters.to_vector().tobytes()
        == expected.network.parameters.to_vector().tobytes()
    )
    assert actual.history == expected.history


def test_state_with_a_stop_reason_does_not_train():
    state = create_state()
    stopping = StoppingConfig(50, max_epochs_without_improvement=1, tolerance=1e9)
    for _ in range(2):
        train_network(state, InMemoryRowSource(DATASET), STEP_CONFIG, stopping)
        assert (state.stop_reason, len(state.losses)) == ("no_improvement", 3)


def test_chunked_source_gives_the_same_weights():
    class ChunkedSource:
        mean_nonzero_count = None

        def iterate_epoch(self, state):
            return ((DATASET[indices], np.arange(32)) for indices in np.split(np.arange(96), 3))

    expected = train_until_epoch(create_state(), InMemoryRowSource(DATASET, shuffle=False), 2)
    actual = train_until_epoch(create_state(), ChunkedSource(), 2)
    assert_array_equal(actual.network.weights[0], expected.network.weights[0])
    assert_allclose(actual.losses, expected.losses)
