"""Two-dimensional toy datasets for binary classification. Each function returns (X, y)."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from deltarule.errors import InputError, format_values

__all__ = ["circles", "double_moon", "gate", "spirals"]

Dataset: TypeAlias = tuple[NDArray[np.float64], NDArray[np.int64]]

GATE_INPUTS = (0, 0), (0, 1), (1, 0), (1, 1)
GATES = {
    "AND": (0, 0, 0, 1),
    "OR": (0, 1, 1, 1),
    "NAND": (1, 1, 1, 0),
    "NOR": (1, 0, 0, 0),
    "XOR": (0, 1, 1, 0),
}


def gate(name: str) -> Dataset:
    """Return the truth table of a two-input logic gate.

    Parameters
    ----------
    name : {"AND", "OR", "NAND", "NOR", "XOR"}
        The gate.

    Returns
    -------
    X : ndarray of shape (4, 2)
        The inputs (0, 0), (0, 1), (1, 0) and (1, 1).
    y : ndarray of shape (4,)
        The outputs, 0 or 1.

    Raises
    ------
    InputError
        If `name` is not one of the gates.
    """
    if name not in GATES:
        raise InputError(f"name must be one of {format_values(GATES)}, not {name!r}.")
    return np.array(GATE_INPUTS, np.float64), np.array(GATES[name], np.int64)


def double_moon(
    n_points: int = 400,
    distance: float = 1,
    radius: float = 10,
    width: float = 6,
    seed: int | np.random.Generator = 0,
) -> Dataset:
    """Generate Haykin's double moon: two half rings that face each other.

    Parameters
    ----------
    n_points : int, default=400
        The number of points.
    distance : float, default=1
        The vertical distance between the half rings. Above 0 they are linearly separable, and
        below 0 they interlock.
    radius : float, default=10
        The radius of the center line of each half ring.
    width : float, default=6
        The width of each half ring.
    seed : int or numpy.random.Generator, default=0
        The source of randomness.

    Returns
    -------
    X : ndarray of shape (n_points, 2)
        The points.
    y : ndarray of shape (n_points,)
        +1 for the upper half ring and −1 for the lower one.
    """
    rng = np.random.default_rng(seed)
    y = rng.choice([-1, 1], n_points)
    angles = rng.uniform(0, np.pi, n_points)
    radii = rng.uniform(radius - width / 2, radius + width / 2, n_points)
    X = _to_cartesian(radii, angles)
    X[:, 1] *= y
    return X + np.outer(y < 0, [radius, -distance]), y


def circles(n_points: int = 400, noise: float = 0.15, seed: int = 0) -> Dataset:
    """Generate two concentric circles.

    Parameters
    ----------
    n_points : int, default=400
        The number of points.
    noise : float, default=0.15
        The standard deviation of the Gaussian noise added to each coordinate.
    seed : int, default=0
        The random seed.

    Returns
    -------
    X : ndarray of shape (n_points, 2)
        The points.
    y : ndarray of shape (n_points,)
        1 for the inner circle, of radius 0.7, and 0 for the outer one, of radius 1.6.
    """
    rng, y = np.random.default_rng(seed), np.arange(n_points) % 2
    angles = rng.uniform(0, 2 * np.pi, n_points)
    X = _to_cartesian(np.where(y, 0.7, 1.6), angles)
    return X + rng.normal(0, noise, X.shape), y


def spirals(n_points: int = 400, noise: float = 0.05, seed: int = 0) -> Dataset:
    """Generate two interleaved spirals of 1.5 turns, out to radius 2.

    Parameters
    ----------
    n_points : int, default=400
        The number of points.
    noise : float, default=0.05
        The standard deviation of the Gaussian noise added to each coordinate.
    seed : int, default=0
        The random seed.

    Returns
    -------
    X : ndarray of shape (n_points, 2)
        The points.
    y : ndarray of shape (n_points,)
        The spiral that each point belongs to, 0 or 1.
    """
    rng, y = np.random.default_rng(seed), np.arange(n_points) % 2
    fractions = np.sqrt(rng.uniform(0.01, 1, n_points))  # about uniform in arc length
    X = _to_cartesian(2 * fractions, np.pi * (3 * fractions + y))
    return X + rng.normal(0, noise, X.shape), y


def _to_cartesian(radii: NDArray[np.float64], angles: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
