"""Neural tangent kernels, and the training that they describe in closed form."""

from jts.statistics.ntk.flow import Dynamics, dynamics
from jts.statistics.ntk.kernels import empirical_kernel, relu_kernel

__all__ = ["Dynamics", "dynamics", "empirical_kernel", "relu_kernel"]
