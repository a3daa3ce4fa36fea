"""The compiled entry points that Python calls to train and evaluate multilayer networks."""
