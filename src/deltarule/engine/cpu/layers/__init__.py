"""Layer operations that kernels call: the forward pass, the loss, the backward pass and updates.

Notation: x is a layer's input, v = b + x @ W its preactivation, y = φ(v) its output, d the target
and E the loss. δ is ∂E/∂v, the negative of the textbook's, so the weight gradient is xᵀδ.
"""
