"""`monitor`: its rate of false alarms, what it names, and that it keeps no state."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from support import KEY, compilations, holds_level

import jts
from jts.analyses.drift.evidence import BINS, _logistic_ratios

N, M, HORIZON = 900, 40, 52


def series(rng, rows, correlation):
    noise = rng.normal(size=(rows + 200, 3)) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=0)[200:]


def table(rows, correlation=0.0):
    a, b, c = series(np.random.default_rng(0), rows, correlation).T
    kind = np.array([*"abc"])[np.digitize(c, [0, 1])]
    return pd.DataFrame({"size": a, "price": 1e4 * np.exp(a + 0.1 * b), "kind": kind})


@jax.jit
def traced(reference, batches):
    return jts.monitor(KEY, reference, batches, horizon=HORIZON).pvalues


@pytest.mark.slow
def test_it_keeps_its_rate_over_the_horizon_and_alerts_on_a_short_batch(optimised):
    rng = np.random.default_rng(0)
    for correlation in (0, 0.8):
        runs = [series(rng, N + HORIZON * M, correlation) for _ in range(30)]
        streams = [(run[:N], run[N:].reshape(HORIZON, M, 3)) for run in runs]
        assert holds_level([HORIZON * np.min(traced(*stream)) for stream in streams], cases=2)
        reference, batches = streams[0]
        assert (np.asarray(traced(reference, batches + np.array([0, 4, 0]))) < 0.05 / HORIZON).all()
    assert np.isnan(traced(reference, batches * np.nan)).all()


def test_it_names_each_fault_and_keeps_no_state():
    rows = table(N + 80)
    reference, good = rows[:N], rows[N:]
    batches = {
        "fine": good,
        "unit": good.assign(price=100 * good.price)[:30],
        "gaps": good.assign(size=good["size"].where(good.index % 3 > 0)),
        "level": good.assign(kind=good.kind.replace("b", "B")),
        "join": good.assign(price=good.price.to_numpy()[::-1]),
    }
    found = jts.monitor(KEY, reference, batches)
    assert found.alerts.tolist() == [False, True, True, True, True]
    assert found.changed[:4] == [[], ["price"], ["size"], ["kind"]]
    assert {*found.changed[4]} <= {"size", "price"} and found.changed[4]
    assert found.unusual[1] and found.out_of_range[1][0] == "price"
    assert found.to_frame().batch.tolist() == list(batches)
    with compilations() as compiled:
        nights = [jts.monitor(KEY, reference, [batch]) for batch in batches.values()]
        assert "4 of 5 batches alert" in repr(found)
    assert not compiled
    for field in ("alerts", "pvalues", "distances", "usual_ranges"):
        together = np.concatenate([getattr(night, field) for night in nights])
        np.testing.assert_array_equal(together, getattr(found, field))


def test_a_slow_column_is_noted_and_alerts_only_far_out_of_range():
    rows = table(N + 40).assign(size=np.arange(N + 40.0) ** 0.5)
    batches = [rows[N:], rows[N:].assign(size=-9999.0)]
    found = jts.monitor(KEY, rows[:N], batches)
    assert found.changed == [[], ["size"]] and "['size']" in found.notes[-1]


def test_groups_lose_their_key_in_the_reference_too_but_a_missing_column_is_refused():
    rows = table(N + 120).assign(week=np.arange(N + 120) // 60)
    found = jts.monitor(KEY, rows[:N], rows[N:].groupby("week"), horizon=2)
    assert found.labels == (15, 16) and found.columns == ("size", "price", "kind")
    assert found.thresholds.tolist() == pytest.approx([0.025] * 2)
    with pytest.raises(ValueError, match="price"):
        jts.monitor(KEY, rows[:N], rows[N:].drop(columns="price").groupby("week"))


def test_thresholds_without_a_horizon_never_spend_more_than_the_rate():
    from jts.analyses.drift.monitor import _thresholds

    assert 0.0499 < _thresholds(0.05, None, 10**5).sum(dtype=float) <= 0.05


def test_the_likelihood_ratio_of_a_flag_is_the_g_tests():
    tables = np.array([[[900, 30], [50, 20]], [[900, 0], [0, 40]], [[5000, 9], [1, 1]]])
    counts = np.zeros((3, BINS, 2), np.float32)
    counts[:, [0, -1]] = tables
    g = [stats.chi2_contingency(t, False, "log-likelihood").statistic / 2 for t in tables]
    np.testing.assert_allclose(jax.jit(_logistic_ratios)(counts), g, rtol=5e-3)


@pytest.mark.parametrize(
    ("batches", "options", "error", "words"),
    [
        (table(50), {}, TypeError, r"pass \[batch\]"),
        ([], {}, ValueError, "batches is empty"),
        ([table(50)] * 3, {"horizon": 2}, ValueError, "less than the 3 batches"),
        ([table(50)], {"false_alarms": 5}, ValueError, "false_alarms must be"),
        ([table(50)], {"design": jts.Paired()}, TypeError, "design must be Blocks"),
        ([table(50)], {"statistic": jts.Energy()}, ValueError, "for independent rows"),
    ],
)
def test_refusals(batches, options, error, words):
    with pytest.raises(error, match=words):
        jts.monitor(KEY, table(100), batches, **options)
