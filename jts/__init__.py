"""Two-sample tests and distances in JAX."""

from jts import problems
from jts.classical.histogram_kl import HistogramKL
from jts.classical.hotelling import Hotelling
from jts.classical.marginal_ks import MarginalKS
from jts.classical.sliced_wasserstein import SlicedWasserstein
from jts.core.designs import Clusters, Paired, Strata
from jts.core.device import formulation
from jts.core.frozen import static
from jts.core.result import TestResult
from jts.core.statistic import Layout, Statistic, Trained, contrast
from jts.orthant.ddks import DDKS, ddks
from jts.orthant.one_sample import ddks_one_sample, one_sample_test
from jts.orthant.rdks import RDKS, rdks
from jts.orthant.significance import Significance, ddks_significance
from jts.orthant.soft import soft_ddks
from jts.orthant.vdks import VDKS, vdks
from jts.permutation import permutation_test
from jts.study.power import PowerResult, SampleSize, min_sample_size, power

__all__ = [
    "DDKS",
    "RDKS",
    "VDKS",
    "Clusters",
    "HistogramKL",
    "Hotelling",
    "Layout",
    "MarginalKS",
    "Paired",
    "PowerResult",
    "SampleSize",
    "Significance",
    "SlicedWasserstein",
    "Statistic",
    "Strata",
    "TestResult",
    "Trained",
    "contrast",
    "ddks",
    "ddks_one_sample",
    "ddks_significance",
    "formulation",
    "min_sample_size",
    "one_sample_test",
    "permutation_test",
    "power",
    "problems",
    "rdks",
    "soft_ddks",
    "static",
    "vdks",
]
