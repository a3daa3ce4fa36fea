"""Activations, losses, embedding bases and optimizers, each defined once for all backends.

A formula is a plain function of `ops` and its operands. It uses only arithmetic operators and the
primitives of `Ops`, so the same code computes values when `ops` is NumPy and emits machine code
when `ops` is the CPU backend's `VectorOps`.
"""
