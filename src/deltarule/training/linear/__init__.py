"""Single-layer models: the perceptron, LMS, least squares and linear separability."""
