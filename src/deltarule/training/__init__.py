"""Training algorithms: the epoch loop and its state, full-batch solvers, and linear models."""
