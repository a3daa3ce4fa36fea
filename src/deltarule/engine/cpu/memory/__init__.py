"""The layout of parameters and activations in flat buffers, and views of them."""
