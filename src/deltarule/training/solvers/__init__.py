"""Full-batch solvers, which share `TrainingState` and `StoppingConfig` with the epoch loop."""
