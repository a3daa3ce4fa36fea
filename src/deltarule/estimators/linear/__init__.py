"""Single-layer estimators: `Perceptron`, `LMS` and `LeastSquares`."""
