"""Neural tangent kernels, and the training that they describe in closed form."""

from jts.ntk.flow import Dynamics, dynamics
from jts.ntk.kernels import empirical_kernel, relu_kernel

__all__ = ["Dynamics", "dynamics", "empirical_kernel", "relu_kernel"]
