"""Model evaluation and inspection: metrics, permutation importance and partial dependence."""
