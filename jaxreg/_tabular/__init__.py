"""Read data frames and files, and encode their columns as a numeric matrix. No JAX is imported."""
