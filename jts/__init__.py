"""Two-sample tests and distances in JAX."""

from importlib import import_module
from types import ModuleType

from jts import ntk, problems, vae
from jts.classical.histogram_kl import HistogramKL
from jts.classical.hotelling import Hotelling
from jts.classical.marginal_ks import MarginalKS
from jts.classical.sliced_wasserstein import SlicedWasserstein
from jts.core.contrast import contrast
from jts.core.designs import Clusters, Paired, Strata
from jts.core.device import formulation
from jts.core.frozen import static
from jts.core.result import TestResult
from jts.core.statistic import Layout, Statistic, Trained
from jts.explanation.explain import explain
from jts.explanation.result import Explanation, Region
from jts.fusion.fuse import Fuse
from jts.kernel.energy import Energy
from jts.kernel.mmd import MMD, MMDFuse
from jts.neural.classifier import Classifier
from jts.ntk.statistic import NTK
from jts.omnibus.statistic import Omnibus
from jts.orthant.ddks import DDKS, ddks
from jts.orthant.one_sample import ddks_one_sample, one_sample_test
from jts.orthant.rdks import RDKS, rdks
from jts.orthant.significance import Significance, ddks_significance
from jts.orthant.soft import soft_ddks
from jts.orthant.vdks import VDKS, vdks
from jts.permutation import permutation_test
from jts.study.pairwise import PairwiseResult, pairwise
from jts.study.power import PowerResult, SampleSize, min_sample_size, power
from jts.vae import VAEDivergence

__all__ = [
    "DDKS",
    "MMD",
    "NTK",
    "RDKS",
    "VDKS",
    "Classifier",
    "Clusters",
    "Energy",
    "Explanation",
    "Fuse",
    "HistogramKL",
    "Hotelling",
    "Layout",
    "MMDFuse",
    "MarginalKS",
    "Omnibus",
    "Paired",
    "PairwiseResult",
    "PowerResult",
    "Region",
    "SampleSize",
    "Significance",
    "SlicedWasserstein",
    "Statistic",
    "Strata",
    "TestResult",
    "Trained",
    "VAEDivergence",
    "contrast",
    "ddks",
    "ddks_one_sample",
    "ddks_significance",
    "explain",
    "formulation",
    "min_sample_size",
    "ntk",
    "one_sample_test",
    "pairwise",
    "permutation_test",
    "power",
    "problems",
    "rdks",
    "soft_ddks",
    "static",
    "vae",
    "vdks",
]


def __getattr__(name: str) -> ModuleType:
    """Imports `jts.plot` on first use, since Matplotlib is an extra."""
    if name == "plot":
        return import_module("jts.plot")
    raise AttributeError(f"module 'jts' has no attribute {name!r}")
