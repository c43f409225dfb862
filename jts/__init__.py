"""Two-sample tests and distances in JAX."""

from jts.core.designs import Clusters, Paired, Strata
from jts.core.device import formulation
from jts.core.frozen import static
from jts.core.result import TestResult
from jts.core.statistic import Layout, Statistic, Trained, contrast
from jts.orthant.ddks import DDKS, ddks
from jts.permutation import permutation_test

__all__ = [
    "DDKS",
    "Clusters",
    "Layout",
    "Paired",
    "Statistic",
    "Strata",
    "TestResult",
    "Trained",
    "contrast",
    "ddks",
    "formulation",
    "permutation_test",
    "static",
]
