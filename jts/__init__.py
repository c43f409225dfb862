"""Two-sample tests and distances in JAX."""

from jts import problems
from jts.core.designs import Clusters, Paired, Strata
from jts.core.device import formulation
from jts.core.frozen import static
from jts.core.result import TestResult
from jts.core.statistic import Layout, Statistic, Trained, contrast
from jts.orthant.ddks import DDKS, ddks
from jts.permutation import permutation_test
from jts.study.power import PowerResult, SampleSize, min_sample_size, power

__all__ = [
    "DDKS",
    "Clusters",
    "Layout",
    "Paired",
    "PowerResult",
    "SampleSize",
    "Statistic",
    "Strata",
    "TestResult",
    "Trained",
    "contrast",
    "ddks",
    "formulation",
    "min_sample_size",
    "permutation_test",
    "power",
    "problems",
    "static",
]
