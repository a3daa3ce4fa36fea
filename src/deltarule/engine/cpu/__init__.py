"""The CPU backend: Python compiled by Numba.

Each subpackage imports only from those listed after it:

- `linear`: the perceptron and LMS, which train one row at a time
- `kernels`: the compiled entry points for multilayer networks
- `parallel`: partitioning a step into tasks, and the threads that run them
- `layers`: activations, losses, propagation and optimizer updates
- `gemm`: matrix multiplication
- `memory`: the layout of parameters and activations in flat buffers
- `codegen`: SIMD code generation and the kernel cache
"""
