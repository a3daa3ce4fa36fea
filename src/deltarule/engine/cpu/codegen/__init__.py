"""SIMD code generation through LLVM, and the compilation and caching of kernels."""
