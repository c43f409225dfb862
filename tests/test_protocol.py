"""Statistics that users write, and the slips that they make."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import KEY, Moments, labellings_of, near, normal_pair, scores, slow

import jts

X, Y = normal_pair(20, 25, 2, shift=1)


def run(statistic, **options):
    return jts.permutation_test(KEY, X, Y, statistic, n_permutations=19, **options)


class MeanGap(jts.Statistic):
    def evaluate(self, state, labels):
        return abs(state[:, 0] @ jts.contrast(labels))


def test_a_simple_statistic_gets_exact_sizes():
    expected = abs(X[:, 0].mean() - Y[:, 0].mean())
    assert MeanGap()(X, Y) == near(expected, rel=1e-5) == run(MeanGap()).statistic


def test_the_gaps_of_a_feature_statistic_equal_their_definition():
    pooled = np.vstack([X, Y]).astype(float)
    features = np.c_[pooled, pooled**2]
    variances = features.var(axis=0, ddof=1) * (1 / 20 + 1 / 25)
    expected = [
        ((features[side].mean(0) - features[~side].mean(0)) ** 2 / variances).sum()
        for side in labellings_of(20, 25, 19)
    ]
    np.testing.assert_allclose(scores(run(Moments())), expected, rtol=1e-4)


class Reporter(jts.Statistic):
    """Its value is the largest entry that it was given, plus 1,000 for each row it was bound to."""

    rows: int = jts.static(default=0)

    def bind(self, layout):
        return self.updated(rows=layout.rows)

    def evaluate(self, state, labels):
        return jnp.full(labels.shape[1], 1000 * self.rows + state.max())


class RankReporter(Reporter):
    reads = "ranks"


class Spender(jts.Trained):
    result: type = jts.static()

    def training_rows(self, layout):
        return 5, 10

    def train(self, key, rows, labels):
        assert rows.shape == (15, 2) and labels.shape == (15,)
        return self.result()


class RankSpender(Spender):
    reads = "ranks"


def test_what_training_returns_is_bound_and_reads_what_it_asks_for():
    assert run(Spender(RankReporter)).statistic == 30_029  # the top rank among the 30 that are left
    assert run(RankSpender(Reporter)).statistic == 30_029
    assert 30_000 < run(Spender(Reporter)).statistic < 30_000 + Y.max() + 0.01
    with pytest.raises(TypeError, match="must return a Statistic"):
        run(Spender(dict))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [jts.VDKS, jts.MMDFuse, jts.NTK, Moments])
def test_training_may_return_a_built_in(kind):
    result = jts.permutation_test(KEY, X, Y + 9, Spender(kind), n_permutations=19)
    assert result.at_floor


def test_a_misspelt_view_is_refused():
    class Misspelt(MeanGap):
        reads = "centered"

    for statistic in (Misspelt(), jts.Fuse(Misspelt()), Spender(Misspelt)):
        with pytest.raises(ValueError, match=r"reads must be one of.*not 'centered'"):
            run(statistic)


def test_a_statistic_that_uses_its_key_without_saying_so_needs_one():
    class Forgetful(MeanGap):
        def prepare(self, key, pooled):
            return pooled * jax.random.uniform(key)

    with pytest.raises(TypeError, match="key=key"):
        Forgetful()(X, Y)
    assert Forgetful()(X, Y, key=KEY) != Forgetful()(X, Y, key=jax.random.key(1))


BUILT_IN = [jts.MarginalKS, jts.Hotelling, *map(slow, (jts.VDKS, jts.MMDFuse, jts.NTK, Moments))]


@pytest.mark.parametrize("kind", BUILT_IN)
def test_a_subclass_of_a_built_in_keeps_its_own_methods(kind):
    class Edited(kind):
        name = "edited"

        def prepare(self, key, pooled):
            assert len(pooled) == 45
            return super().prepare(key, pooled[:, :1])

        def evaluate(self, state, labels):
            return super().evaluate(state, labels), labels.sum(axis=0)

        def finish(self, state, values):
            return super().finish(state, values[0]) + values[1]

    found = run(Edited())
    expected = jts.permutation_test(KEY, X[:, :1], Y[:, :1], kind(), n_permutations=19)
    np.testing.assert_allclose(scores(found), scores(expected) + 20, atol=2e-3)
    assert found.name == "edited"


@pytest.mark.parametrize("method", ["prepare", "evaluate", "finish"])
@pytest.mark.parametrize(
    ("kind", "arguments"), [(jts.Energy, ()), slow(jts.Fuse, (jts.Hotelling(),))]
)
def test_one_overridden_method_is_enough_to_be_called(kind, arguments, method):
    def blanked(self, *given):
        if method == "prepare":
            return kind.prepare(self, given[0], jax.tree.map(jnp.zeros_like, given[1]))
        return jax.tree.map(jnp.zeros_like, getattr(kind, method)(self, *given))

    assert run(type("Edited", (kind,), {method: blanked})(*arguments)).pvalue == 1


def test_finish_sees_each_enumerated_split_once():
    class Ranked(jts.MarginalKS):
        def finish(self, state, values):
            return (values[:, None] > values).sum(axis=1)

    found, plain = (
        jts.permutation_test(KEY, X[:4], Y[:4], kind()) for kind in (Ranked, jts.MarginalKS)
    )
    assert (scores(found) == stats.rankdata(scores(plain), "min") - 1).all()


def test_values_of_the_wrong_shape_are_refused():
    class Summed(MeanGap):
        def evaluate(self, state, labels):
            return super().evaluate(state, labels).sum()

    with pytest.raises(ValueError, match="one value for each"):
        run(Summed())


@pytest.mark.parametrize(("offset", "unit"), [(2000, 1), (0, 1e-12), (0, 1e12)])
def test_a_features_offset_and_unit_hide_no_gap(offset, unit):
    x, y = normal_pair(40, 50, 3, shift=2)
    moved = (np.float32(rows * unit + offset) for rows in (x, y))
    assert jts.permutation_test(KEY, *moved, Moments()).at_floor
