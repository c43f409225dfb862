"""Awkward inputs, and their right answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from scipy import stats
from support import KEY, near, normal_pair

import jts
from jts.numerics.ranks import host_ranks

pytestmark = pytest.mark.usefixtures("optimised")

X, Y = (sample.astype(float) for sample in normal_pair(40, 40, 3, shift=0.5))
UNIT_FREE = [jts.DDKS(), jts.RDKS(), jts.Hotelling(), jts.NTK(), jts.Omnibus()]
CHEAP = [*UNIT_FREE, jts.VDKS(), jts.MarginalKS(), jts.HistogramKL(), jts.SlicedWasserstein()]
CHEAP += [jts.Energy(), jts.MMD(), jts.MMDFuse()]


def name(statistic):
    return statistic.name


def run(x, y, statistic=jts.ddks, **options):
    return jts.permutation_test(KEY, x, y, statistic, n_permutations=99, **options)


@pytest.mark.parametrize("statistic", CHEAP, ids=name)
def test_degenerate_samples(statistic):
    ones = np.ones_like(X)
    assert run(0.1 * ones, 0.1 * ones, statistic).pvalue == 1
    assert run(ones, 0 * ones, statistic).at_floor
    assert run(X, Y + 100, statistic).at_floor
    assert run(X * [1, 1, 0], (Y + 2) * [1, 1, 0], statistic).at_floor
    lonely = ones.copy()
    lonely[7] = 5
    # KL alone is not symmetric: it sees on which side the one odd row is.
    assert run(lonely, ones, statistic).pvalue >= (0.3 if statistic.name == "HistogramKL" else 1)

    expected = run(X, Y, statistic)
    moved = run(X + 1.7e9, Y + 1.7e9, statistic)
    assert moved.statistic == near(expected.statistic, rel=1e-2)
    if statistic in UNIT_FREE:
        scaled = run(X * [1e-3, 1, 1e6], Y * [1e-3, 1, 1e6], statistic)
        assert scaled.statistic == near(expected.statistic, rel=1e-2)


def test_exact_answers_for_tiny_and_tied_samples():
    assert run([0, 0, 0, 1], [0, 0, 0, 0]).pvalue == 1
    assert run([5, 5, 5], [6]).pvalue == 0.25
    assert run([9.0], X[:, 0]).pvalue == pytest.approx(2 / 41, abs=1 / 40)
    copy = run(X.round(), X.round())
    assert copy.statistic == 0 and copy.pvalue == 1
    assert "floor" in repr(run(X, Y + 100)) and "floor" not in repr(copy)


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(np.float16),
        lambda a: jnp.asarray(a, jnp.bfloat16),
        lambda a: a.astype(np.uint8).reshape(-1, 3, 1),
        lambda a: a.tolist(),
        pd.DataFrame,
        pl.DataFrame,
    ],
)
def test_types_act_like_floats(convert):
    x, y = (np.clip(60 * sample + 128, 0, 255).round() for sample in (X, Y))
    for statistic in (jts.ddks, jts.Energy()):
        assert statistic(convert(x), convert(y)) == near(statistic(x, y), rel=1e-5)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int32, np.uint32, np.float16])
def test_traced_types_act_like_floats(dtype):
    x, y = ((sample > 0.2) * 100 for sample in (X, Y))
    x, y = x.astype(dtype), y.astype(dtype)
    for statistic in (jts.MarginalKS(), jts.Energy()):
        assert jax.jit(statistic)(x, y) == near(statistic(x * 1.0, y * 1.0), rel=1e-5)


def test_precision_that_jax_would_drop_is_kept():
    x, y = ((100 * sample).astype(np.int64) for sample in (X, Y))
    for statistic in (jts.ddks, jts.Energy()):
        assert statistic(x + 2**62, y + 2**62) == near(statistic(x, y), rel=1e-5)
    assert (
        jts.ddks(1 + 1e-12 * X, 1 + 1e-12 * Y) == jts.ddks(1e200 * X, 1e200 * Y) == jts.ddks(X, Y)
    )
    tiny = np.float32([[-0.0], [0.0], [1e-44], [2e-44], [-1e-44]])
    expected = reference.ddks(*np.split(tiny.astype(float), [2]))
    assert jax.jit(jts.ddks)(tiny[:2], tiny[2:]) == pytest.approx(expected)


def test_long_columns_are_ranked_in_their_own_precision():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(60_000, 1))
    floats = np.hstack([noise, 1e-13 * noise - 1, noise.round(), noise * 1e300])
    for columns in (floats, rng.integers(-999, 999, noise.shape) + 2**62, noise > 0):
        # Dense codes first, since SciPy would round large integers.
        codes = [np.unique(column, return_inverse=True)[1] for column in columns.T]
        assert (stats.rankdata(codes, "min", axis=1) - 1 == host_ranks(columns).T).all()


def test_a_function_gets_floats_in_the_shape_given():
    def shapes(a, b):
        assert (a.shape, b.shape, a.dtype) == ((5, 2, 2), (4, 2, 2), np.float32)
        return a.mean() - b.mean()

    assert run(np.zeros((5, 2, 2), np.uint8), np.ones((4, 2, 2), np.uint8), shapes).statistic == -1


def with_entry(value):
    y = Y.copy()
    y[7, 2] = value
    return y


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": with_entry(np.nan)}, r"y has a missing value \(NaN\) in row 7, column 2"),
        ({"y": jnp.asarray(with_entry(np.inf))}, "y has an infinity in row 7, column 2"),
        ({"y": np.ma.masked_invalid(with_entry(np.nan))}, "row 7"),
        ({"x": X[:0]}, "x is empty"),
        ({"x": 3.0}, "one row per observation"),
        ({"x": [[1, 2], [3]]}, "x must have rows of one shape"),
        ({"x": X[:, :2]}, "same columns"),
        ({"x": X * 1j}, "x must hold real numbers"),
        ({"x": X[:1], "statistic": jts.MMD()}, "at least 2 rows"),
        ({"n_permutations": 0}, "n_permutations must be at least 1"),
        ({"n_permutations": 10**8}, "n_permutations must be below 89,478,485"),
        ({"n_permutations": 1e3}, "n_permutations must be an integer"),
        ({"batch_size": 0}, "batch_size"),
        ({"key": 0}, "jax.random.key"),
        ({"key": X}, "key must be one JAX key"),
        ({"design": jts.Paired}, "design must be"),
        ({"mesh": 4}, "mesh must be"),
        ({"statistic": jts.DDKS}, r"write DDKS\(\)"),
        ({"statistic": "ddks"}, "statistic must be like"),
        ({"statistic": lambda a, b: a.mean(0) - b.mean(0)}, "one real number"),
        ({"x": X + 1.7e9, "y": Y + 1.7e9, "statistic": lambda a, b: a.sum()}, "offset.*x64"),
        ({"x": X * 1e200, "statistic": jts.Energy()}, "rescale"),
        ({"x": np.zeros((2_000_000, 3), bool)}, "at most 1,000,000 rows.*VDKS"),
        ({"x": np.zeros((300_000, 3), bool), "statistic": jts.Energy()}, "landmarks=256"),
        ({"x": np.eye(11), "y": np.eye(11), "statistic": jts.vdks}, "at most 10 columns.*RDKS"),
    ],
)
def test_errors_name_the_argument_and_the_fix(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jts.permutation_test(**{"key": KEY, "x": X, "y": Y, "statistic": jts.ddks} | arguments)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_align_by_name(frame):
    x, y = (dict(zip("abc", sample.T * [[1], [10], [100]], strict=True)) for sample in (X, Y))
    assert jts.ddks(frame(x), frame(dict(reversed(y.items())))) == jts.ddks(X, Y)
    assert jts.ddks(frame(x)["a"], frame(y)["a"]) == jts.ddks(X[:, 0], Y[:, 0])
    with pytest.raises(ValueError, match=r"Missing: \['c'\]. Extra: \['d'\]"):
        jts.ddks(frame(x), frame({"a": y["a"], "b": y["b"], "d": y["c"]}))
    with pytest.raises(TypeError, match=r"\['kind'\].*get_dummies"):
        jts.ddks(frame(x | {"kind": ["u"] * 40}), frame(y))
    with pytest.raises(ValueError, match="row 1, column 'a'"):
        jts.ddks(frame({"a": [1, None]}), frame({"a": [1, 2]}))


def test_nullable_boolean_and_time_columns():
    def table(sample, unit):
        days = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(sample[:, 2], "D")
        return pd.DataFrame({
            "count": pd.array(sample[:, 0].astype(int), "Int64"),
            "flag": pd.array(sample[:, 1] > 0, "boolean"),
            "when": days.as_unit(unit),
            "lag": pd.to_timedelta(sample[:, 0], "h").as_unit(unit),
        })  # fmt: skip

    x, y = (3 * X).round(), (3 * Y).round()
    plain = [np.c_[s[:, 0], s[:, 1] > 0, s[:, 2], s[:, 0]] for s in (x, y)]
    for statistic in (jts.ddks, jts.Hotelling()):
        assert statistic(table(x, "s"), table(y, "ns")) == near(statistic(*plain), rel=1e-4)
    dates = [pl.Series(sample[:, 2].astype(np.int32)).cast(pl.Date) for sample in (x, y)]
    assert jts.ddks(*dates) == jts.ddks(x[:, 2], y[:, 2])
    with pytest.raises(TypeError, match="times in only one"):
        jts.ddks(dates[0], y[:, 2])
    with pytest.raises(TypeError, match="not numbers"):
        jts.ddks(pd.DataFrame({"a": pd.Categorical([1, 2])}), pd.DataFrame({"a": [1, 2]}))
