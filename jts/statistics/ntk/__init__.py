"""Neural tangent kernels, their dynamics and their test."""
