"""The result of every training algorithm: a `Model`, which holds encoders, networks and a head."""
