"""Training, selection and calibration of the networks in a table model."""
