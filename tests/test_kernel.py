"""Kernel statistics against dcor and NumPy, and fusion."""

import itertools

import dcor
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from reference import METRICS, gram, unbiased_mmd
from scipy.special import logsumexp
from support import (
    FORMULATIONS,
    KEY,
    holds_level,
    labellings_of,
    many_pvalues,
    near,
    normal_pair,
    scores,
    slow,
)

import jts
from jts.resampling.fusion import surprise
from jts.resampling.labellings import Labellings

pytestmark = pytest.mark.usefixtures("optimised")


@pytest.mark.parametrize("formulation", FORMULATIONS)
@pytest.mark.parametrize("d", [2, 40])
def test_energy_equals_dcor(d, formulation):
    x, y = (sample.astype(float) + 1e6 for sample in normal_pair(350, 211, d, shift=0.1))
    x[:50] = y[:50]
    with jts.formulation(formulation):
        assert float(jts.Energy()(x, y)) == pytest.approx(dcor.energy_distance(x, y), rel=1e-4)


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_label_products_keep_float32_precision_at_any_balance(formulation):
    rng = np.random.default_rng(0)
    matrix = np.float32(5 + rng.normal(size=(7, 3010)))
    labels = np.arange(3000)[:, None] < [1, 37, 1500, 2101, 2999]
    labels = rng.permuted(labels, axis=0)
    padded = Labellings(np.pad(labels, ((0, 10), (0, 0))), labels.sum(axis=0), real=3000)
    with jts.formulation(formulation):
        found = jax.jit(Labellings.gaps)(padded, matrix.T)
    weights = np.where(labels, 1 / labels.sum(axis=0), -1 / (~labels).sum(axis=0))
    np.testing.assert_allclose(found, matrix[:, :3000] @ weights, atol=2e-5)


@pytest.mark.parametrize("formulation", FORMULATIONS)
@pytest.mark.parametrize("landmarks", [None, 9])
def test_every_split_has_dcors_energy(landmarks, formulation):
    x, y = normal_pair(6, 3, 2)
    pooled = np.vstack([x, y]).astype(float)
    sides = (np.isin(range(9), rows) for rows in itertools.combinations(range(9), 6))
    expected = [dcor.energy_distance(pooled[side], pooled[~side]) for side in sides]
    with jts.formulation(formulation):
        result = jts.permutation_test(KEY, x, y, jts.Energy(landmarks=landmarks))
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(expected), rtol=1e-4)


@pytest.mark.parametrize(
    ("paired", "formulation"), [(False, "cpu"), (True, "cpu"), slow(True, "accelerator")]
)
def test_padded_pools_give_each_labelling_its_value(paired, formulation):
    design = jts.Paired() if paired else None
    for n in (193, 512):  # just above one capacity, and at the next
        x, y = (sample.astype(float) for sample in normal_pair(n, n, 2, shift=0.1))
        with jts.formulation(formulation):
            result = jts.permutation_test(
                KEY, x, y, jts.Energy(unbiased=True), n_permutations=9, design=design
            )
        pooled, sides = np.vstack([x, y]), labellings_of(n, n, 9, design)
        expected = [reference.energy(pooled[side], pooled[~side], unbiased=True) for side in sides]
        np.testing.assert_allclose(scores(result), expected, rtol=1e-4, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("landmarks", [6, 30])
def test_the_gradient_with_landmarks_matches_differences_where_rows_coincide(landmarks):
    x, y = normal_pair(8, 7, 2, shift=0.5)

    def loss(move):
        moved = jnp.tile(x * move[0] + move[1], (2, 1))
        return jts.Energy(landmarks=landmarks)(moved, y, key=KEY)

    at, steps = np.array([1.0, 0.0]), 1e-3 * np.eye(2)
    expected = [(loss(at + step) - loss(at - step)) / 2e-3 for step in steps]
    gradient = jax.jit(jax.grad(loss))
    np.testing.assert_allclose(gradient(at), expected, atol=2e-3)
    assert np.isfinite(gradient(0 * at)).all()


def test_energy_has_the_gradient_of_its_definition():
    x, y = normal_pair(5, 4, 1)
    x[0] = x[1]
    gradient = jax.grad(lambda shift: jts.Energy()(x + shift, y))(0.0)
    assert gradient == pytest.approx(2 * np.sign(x - y.T).mean(), abs=1e-5)


@pytest.mark.parametrize("family", METRICS)
@pytest.mark.parametrize("tied", [False, True])
def test_mmd_equals_its_definition(family, tied):
    x, y = ((s > 2) * 1.0 if tied else s for s in normal_pair(200, 131, 20, shift=0.3))
    expected = reference.mmd(x, y, family)
    assert float(jts.MMD(family=family)(x, y)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_mmd_fuse_equals_its_definition():
    x, y = normal_pair(60, 41, 3, shift=0.4)
    expected = reference.mmd_fuse(x, y)
    assert float(jts.MMDFuse()(x, y)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", [jts.Energy, jts.MMD, jts.MMDFuse])
@pytest.mark.slow
def test_landmarks_approach_the_exact_form(kind):
    x, y = normal_pair(90, 60, 2, shift=0.8)
    assert kind(landmarks=150)(x, y, key=KEY) == near(kind()(x, y), rel=2e-3)
    assert kind(landmarks=60)(x, y, key=KEY) == near(kind()(x, y), rel=0.2)


def test_a_bandwidth_sweep_can_be_vmapped():
    x, y = normal_pair(20, 25, 2, shift=1)
    swept = jax.vmap(lambda width: jts.MMD(width)(x, y))(jnp.array([0.5, 2.0]))
    expected = [unbiased_mmd(gram(np.vstack([x, y]), "gaussian", width), 20) for width in (0.5, 2)]
    np.testing.assert_allclose(swept, expected, rtol=1e-4)


def test_ntk_is_the_closed_form_of_training():
    x, y = normal_pair(40, 25, 3, shift=0.5)
    pooled, centring = np.vstack([x, y]), np.eye(65) - 1 / 65
    pooled = (pooled - pooled.mean(0)) / pooled.std(0)
    eigenvalues, modes = np.linalg.eigh(
        centring @ jts.ntk.relu_kernel(pooled, pooled, 2) @ centring
    )
    values = []
    for time in (1.0, 30.0):
        trained = modes * -np.expm1(-time * eigenvalues / eigenvalues[-1]) @ modes.T
        np.fill_diagonal(trained, 0)
        values.append(unbiased_mmd(trained, 40) * 40 * 25 / np.sqrt(2 * (trained**2).sum()))
    found = jts.NTK(times=(1.0, 30.0))(x, y)
    assert found == pytest.approx(logsumexp(values, b=0.5), rel=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "statistic",
    [jts.NTK(), jts.MMD(landmarks=8), jts.Fuse(jts.RDKS(), jts.Energy(), lambda a, b: a.std())],
    ids=lambda statistic: statistic.name,
)
def test_the_level_holds_on_repeated_rows_at_one_against_nine(statistic):
    rng = np.random.default_rng(0)
    pooled = rng.normal(size=(25, 3))[rng.integers(25, size=(600, 70))]
    assert holds_level(many_pvalues(pooled[:, :7], pooled[:, 7:], statistic), cases=3)


@pytest.mark.slow
def test_one_decisive_part_takes_a_fusion_to_the_floor():
    idle = [lambda a, b, j=j: a[:, j].mean() for j in range(1, 9)]
    fused = jts.Fuse(lambda a, b: b[:, 0].mean(), *idle)
    for seed in range(5):
        x, y = normal_pair(60, 60, 9, shift=np.eye(9)[0] * 3, seed=seed)
        result = jts.permutation_test(KEY, x, y, fused)
        assert result.at_floor and result.evidence["lambda 1"] == result.pvalue


@pytest.mark.slow
def test_the_evidence_of_a_part_is_its_own_pvalue():
    parts = (jts.MarginalKS(), jts.Energy())
    for n, decimals in [(30, 6), (30, 0), (5, 0)]:  # the last is enumerated
        x, y = (sample.round(decimals) for sample in normal_pair(n, n, 2, shift=0.3))
        evidence = jts.permutation_test(KEY, x, y, jts.Fuse(*parts)).evidence
        for part in parts:
            assert evidence[part.name] == jts.permutation_test(KEY, x, y, part).pvalue


@pytest.mark.slow
def test_near_ties_do_not_chain_at_very_many_permutations():
    x, y = normal_pair(20, 20, 1, shift=0.3)
    alone, fused = (
        jts.permutation_test(KEY, x, y, statistic, n_permutations=999_999)
        for statistic in (jts.Energy(), jts.Fuse(jts.Energy()))
    )
    assert np.unique(fused.null_distribution, return_counts=True)[1].max() < 1000
    assert fused.evidence["Energy"] == alone.pvalue and fused.pvalue == near(alone.pvalue, rel=1e-3)


def test_surprise_treats_all_labellings_alike():
    rng = np.random.default_rng(0)
    scores = np.stack([rng.normal(size=200), rng.poisson(2, 200), np.arange(200) == 5])
    scores[0, :3] = np.nan, np.inf, -np.inf
    order, errors = rng.permutation(200), np.full_like(scores, 1e-6)
    found = jax.jit(surprise)(scores, errors, 200)
    np.testing.assert_array_equal(jax.jit(surprise)(scores[:, order], errors, 200), found[:, order])
    assert np.isfinite(found).all() and (np.diff(found[1, scores[1].argsort()]) >= 0).all()


def test_a_part_that_holds_rows_out_is_refused():
    with pytest.raises(ValueError, match="held-out"):
        jts.Fuse(jts.DDKS(), jts.Classifier())
