"""Generation of a self-contained C99 header from a `Program`."""
