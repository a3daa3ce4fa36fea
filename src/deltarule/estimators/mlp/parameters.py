"""The constructor parameters that the MLP estimators share: defaults, constraints and docs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from deltarule.estimators.base import ArrayEstimator
from deltarule.estimators.constraints import (
    BOOLEAN,
    FRACTION,
    NON_NEGATIVE_NUMBER,
    NONE,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    RANDOM_STATE,
    RECORD,
    THREAD_COUNT,
    TIME_LIMIT,
    TOLERANCE,
    WEIGHTS_AND_BIASES,
    Constraint,
    ConstraintTable,
    allow_any,
    allow_instances,
    allow_integers,
    allow_numbers,
    allow_per_layer,
    allow_strings,
)
from deltarule.formulas.activations import ACTIVATIONS, SOFTMAX
from deltarule.model.network import Network

SolverName: TypeAlias = Literal["adam", "sgd", "lbfgs", "lm"]
ScheduleName: TypeAlias = Literal["constant", "invscaling", "adaptive", "cosine"]
PrecisionName: TypeAlias = Literal["auto", "float64", "float32", "bfloat16"]
BatchSize: TypeAlias = int | Literal["auto", "all"]
InitialWeights: TypeAlias = float | Network | Sequence[Sequence[ArrayLike]] | None

STOCHASTIC_SOLVERS = ("sgd", "adam")

SHARED_PARAMETERS_DOC = """
hidden_layer_sizes : int or sequence of int, default=(100,)
    Number of units in each hidden layer.
activation : str or sequence of str, default="relu"
    Activation of the hidden layers: "identity", "logistic", "tanh", "relu", "leaky_relu",
    "gelu", "silu" or "softplus". A sequence has one name per hidden layer, optionally followed
    by one for the output layer.
solver : {"adam", "sgd", "lbfgs", "lm"}, default="adam"
    Optimization algorithm. "lm" is Levenberg-Marquardt, which requires squared error.
alpha : float or "bayes", default=0.0001
    L2 penalty: each batch adds ½·alpha·‖W‖² to its summed loss. With solver="lm", "bayes"
    estimates it from the data.
batch_size : int, "auto" or "all", default="auto"
    Rows per step of "sgd" and "adam". "auto" is min(200, n_samples).
learning_rate : {"constant", "invscaling", "adaptive", "cosine"}, default="constant"
    Learning rate schedule. "invscaling" and "adaptive" apply only to "sgd". "cosine" decays
    toward 0 over `max_iter` epochs.
learning_rate_init : float or sequence of float, default=0.001
    Initial learning rate η, or one per layer, including the output layer.
power_t : float, default=0.5
    Exponent of the "invscaling" schedule.
max_iter : int, default=200
    Maximum number of epochs or, for "lbfgs" and "lm", iterations.
shuffle : bool, default=True
    Whether to shuffle the rows in each epoch.
random_state : int, RandomState or None, default=None
    Seed of the initial weights, the validation split, the row order and dropout.
tol : float or None, default=1e-4
    Minimum improvement per epoch; see `n_iter_no_change`. None runs all `max_iter` epochs.
verbose : bool or int, default=False
    Whether to print the loss after each epoch.
warm_start : bool, default=False
    Whether `fit` starts from the current weights.
momentum : float, default=0.9
    Momentum of "sgd".
nesterovs_momentum : bool, default=True
    Whether "sgd" uses Nesterov's momentum.
early_stopping : bool or "loss", default=False
    Whether to measure improvement on validation rows and keep the best weights. True uses the
    validation score, and "loss" the validation loss.
validation_fraction : float, default=0.1
    Fraction of the rows held out for `early_stopping`, unless `fit` receives `X_val`.
beta_1 : float, default=0.9
    Decay rate of Adam's first moment estimate.
beta_2 : float, default=0.999
    Decay rate of Adam's second moment estimate.
epsilon : float, default=1e-8
    Constant added to Adam's denominator for numerical stability.
n_iter_no_change : int, default=10
    Training stops after more than this many consecutive epochs that improve by less than `tol`.
max_fun : int, default=15000
    Maximum number of loss evaluations by "lbfgs".
dropout : float, default=0.0
    Probability of dropping each hidden unit, independently for each row.
weight_decay : float, default=0.0
    Decoupled weight decay, as in AdamW: each step subtracts η·weight_decay·W from W.
time_limit : float or None, default=None
    Seconds after which a training call stops.
callback : callable or None, default=None
    Called with the estimator after each epoch. Training stops if it returns True.
output_activation : str or None, default=None
    Activation of the output layer. None selects the one that matches `loss`.
logistic_slope : float, default=1.0
    The slope a in the logistic function 1 / (1 + exp(−a·v)).
batch_error : {"mean", "sum"}, default="mean"
    How "sgd" reduces the loss over a batch. With "sum", `loss_curve_` also holds sums.
start : float, Network, (weights, biases) or None, default=None
    Initial weights. None is scikit-learn's Glorot initialization, and a number r is uniform in
    [−r, r]. A pair has the shapes of `coefs_` and `intercepts_`.
record : {"update", "epoch"} or None, default=None
    Interval at which to add a row to `history_`.
precision : {"auto", "float64", "float32", "bfloat16"}, default="auto"
    Floating-point type. "auto" is float32 if X is float32 and the solver is "sgd" or "adam", and
    otherwise float64. "bfloat16" is float32 with rounded operands during training, on processors
    where that is faster.
n_threads : int or None, default=None
    Maximum number of threads. None uses the cores available to this process. Results do not
    depend on it.
"""


@dataclass(eq=False, repr=False)
class MLPParameters(ArrayEstimator):
    """The constructor parameters, stored unmodified as scikit-learn requires."""

    loss: str = "squared_error"
    hidden_layer_sizes: Sequence[int] | int = (100,)
    activation: str | Sequence[str] = "relu"
    _: KW_ONLY
    solver: SolverName = "adam"
    alpha: float | Literal["bayes"] = 0.0001
    batch_size: BatchSize = "auto"
    learning_rate: ScheduleName = "constant"
    learning_rate_init: float | Sequence[float] = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float | None = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool | Literal["loss"] = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float = 0.0
    weight_decay: float = 0.0
    time_limit: float | None = None
    callback: Callable[[Any], object] | None = None
    output_activation: str | None = None
    logistic_slope: float = 1.0
    batch_error: Literal["mean", "sum"] = "mean"
    start: InitialWeights = None
    record: str | None = None
    precision: PrecisionName = "auto"
    n_threads: int | None = None

    # Each subclass adds the constraint on `loss`.
    _constraints: ClassVar[ConstraintTable] = {
        "hidden_layer_sizes": Constraint(
            "integers >= 1", lambda sizes: all(map(POSITIVE_INTEGER.accepts, np.ravel(sizes)))
        ),
        "activation": allow_per_layer(allow_strings(*ACTIVATIONS)),
        "solver": allow_strings(*get_args(SolverName)),
        "alpha": allow_any(NON_NEGATIVE_NUMBER, allow_strings("bayes")),
        "batch_size": allow_any(allow_strings("auto", "all"), POSITIVE_INTEGER),
        "learning_rate": allow_strings(*get_args(ScheduleName)),
        "learning_rate_init": allow_per_layer(POSITIVE_NUMBER),
        "power_t": NON_NEGATIVE_NUMBER,
        "max_iter": POSITIVE_INTEGER,
        "shuffle": BOOLEAN,
        "random_state": RANDOM_STATE,
        "tol": TOLERANCE,
        "verbose": allow_any(BOOLEAN, allow_integers(0)),
        "warm_start": BOOLEAN,
        "momentum": allow_numbers("a number in [0, 1]", lambda value: 0 <= value <= 1),
        "nesterovs_momentum": BOOLEAN,
        "early_stopping": allow_any(BOOLEAN, allow_strings("loss")),
        "validation_fraction": FRACTION,
        "beta_1": FRACTION,
        "beta_2": FRACTION,
        "epsilon": POSITIVE_NUMBER,
        "n_iter_no_change": allow_any(
            POSITIVE_INTEGER, allow_numbers("infinity", lambda value: value == math.inf)
        ),
        "max_fun": POSITIVE_INTEGER,
        "dropout": FRACTION,
        "weight_decay": NON_NEGATIVE_NUMBER,
        "time_limit": TIME_LIMIT,
        "callback": allow_any(NONE, Constraint("a callable", callable)),
        "output_activation": allow_any(NONE, allow_strings(*ACTIVATIONS, SOFTMAX)),
        "logistic_slope": POSITIVE_NUMBER,
        "batch_error": allow_strings("mean", "sum"),
        "start": allow_any(
            NONE, NON_NEGATIVE_NUMBER, WEIGHTS_AND_BIASES, allow_instances("a Network", Network)
        ),
        "record": RECORD,
        "precision": allow_strings(*get_args(PrecisionName)),
        "n_threads": THREAD_COUNT,
    }

    @property
    def _loss_parameter(self) -> float:
        """The Huber delta or the quantile, for a loss that has one."""
        return 0.0
