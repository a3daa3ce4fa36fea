"""Schema inference, the encoders that turn columns into features, and drift detection."""
