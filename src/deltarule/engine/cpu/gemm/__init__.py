"""General matrix multiplication (GEMM), in the blocked structure and terminology of BLIS."""
