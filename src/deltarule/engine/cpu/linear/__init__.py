"""The perceptron and LMS: one layer, trained one row at a time by the delta rule Δw = η·e·x.

Each update depends on the previous one, so training uses one thread, and vectors run along the
inputs instead of the units. A layer is a float64 matrix with one row for each unit, which holds
the unit's weights followed by its bias.
"""
