"""Persistence: the model file and its schema, checkpoints, and atomic file replacement."""
