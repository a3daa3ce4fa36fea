"""The scikit-learn interface: parameters, input validation and class labels."""
