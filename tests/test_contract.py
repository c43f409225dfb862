"""What every statistic promises. A new statistic is one new row in STATISTICS."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import KEY, normal_pair

import jts
from jts.resampling.engine import run_test
from jts.statistics.function import as_statistic


def mean_gap(a, b):
    return jnp.abs(a.mean(axis=0) - b.mean(axis=0)).max()


TINY = jts.vae.MLP((4,), batch_norm=True, dropout=0.5)
TINY_PAPER = jts.vae.VAE.paper(latent_size=2, encoder=TINY, decoder=TINY, epochs=3)

# name: (a function that makes a fresh, equal statistic; columns)
STATISTICS = {
    "function": (lambda: mean_gap, 2),
    "ddks": (jts.DDKS, 2),
    "ddks, occupied orthants": (lambda: jts.DDKS(combine="max"), 7),
    "vdks": (lambda: jts.VDKS(bins=4, refine=12), 2),
    "rdks": (jts.RDKS, 3),
    "marginal KS": (jts.MarginalKS, 3),
    "hotelling": (jts.Hotelling, 3),
    "histogram KL": (jts.HistogramKL, 2),
    "sliced wasserstein": (lambda: jts.SlicedWasserstein(8), 3),
    "energy": (jts.Energy, 20),
    "mmd, landmarks": (lambda: jts.MMD(landmarks=10), 3),
    "mmd-fuse": (jts.MMDFuse, 3),
    "fuse": (lambda: jts.Fuse(jts.MarginalKS(), mean_gap), 3),
    "ntk": (jts.NTK, 3),
    "classifier": (lambda: jts.Classifier(epochs=5), 3),
    "classifier, poster": (lambda: jts.Classifier.paper(width=8, epochs=3), 3),
    "vae": (jts.VAEDivergence, 3),
    "vae, paper": (lambda: jts.VAEDivergence.paper(TINY_PAPER, n_draws=50), 3),
    "omnibus": (jts.Omnibus, 3),
}


def run(key, x, y, statistic, **options):
    return jts.permutation_test(key, x, y, statistic, n_permutations=19, **options)


@pytest.fixture(scope="module", params=STATISTICS)
def case(request):
    make, d = STATISTICS[request.param]
    x, y = normal_pair(24, 31, d, shift=0.3)
    return make, x, y, run(KEY, x, y, make())


def assert_same(result, expected):
    scale = np.abs(expected.null_distribution).max()
    for field in ("statistic", "null_distribution"):
        np.testing.assert_allclose(
            getattr(result, field), getattr(expected, field), rtol=1e-3, atol=1e-3 * scale
        )
    assert result.pvalue == expected.pvalue


def test_equal_settings_trace_once(case):
    make, x, y, expected = case
    compiled = run_test._cache_size()
    assert_same(run(KEY, x, y, make()), expected)
    assert run_test._cache_size() == compiled
    assert np.ptp(expected.null_distribution) > 0


def test_jit_and_vmap_with_a_nan_lane(case):
    make, x, y, expected = case
    xs = np.stack([x, x])
    xs[1, 3, 0] = np.nan
    lanes = jax.jit(jax.vmap(lambda x: run(KEY, x, y, make())))(xs)
    assert_same(jax.tree.map(lambda leaf: leaf[0], lanes), expected)
    assert np.isnan(lanes.statistic[1]) and np.isnan(lanes.pvalue[1])


def test_batch_size_changes_no_labelling(case):
    make, x, y, expected = case
    assert_same(run(KEY, x, y, make(), batch_size=7), expected)


def test_calling_it_gives_the_observed_value_in_the_other_formulation(case):
    make, x, y, expected = case
    statistic = as_statistic(make())
    if expected.evidence:
        with pytest.raises(TypeError, match="no value outside a test"):
            statistic(x, y, key=KEY)
        return
    if not statistic.random:
        x, y = x[::-1], y[::-1]
    with jts.formulation("accelerator"):
        value = statistic(x, y, key=KEY)
    np.testing.assert_allclose(value, expected.statistic, rtol=1e-3, atol=1e-6)


def test_exports_for_accelerators_without_a_callback(case):
    make, x, y, _ = case
    test = jax.jit(lambda key, x, y: run(key, x, y, make()).pvalue)
    with jts.formulation("accelerator"):
        exported = jax.export.export(test, platforms=["cuda", "tpu"])(KEY, x, y)
    assert exported.platforms == ("cuda", "tpu")
    assert "callback" not in str(jax.make_jaxpr(test)(KEY, x, y))


def test_traces_where_pairs_of_rows_outnumber_int32(case):
    make, x, _, _ = case
    rows = jax.ShapeDtypeStruct((70_001, x.shape[1]), x.dtype)
    assert jax.eval_shape(lambda x, y: run(KEY, x, y, make()), rows, rows).pvalue.shape == ()
