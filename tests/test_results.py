"""What all results and settings share: pickles, strict JSON and tables."""

import datetime as dt
import json
import pickle
import uuid

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from stored.make import FOLDER
from support import KEY, normal_pair

import jts
from jts.analyses.distances.result import Distance
from jts.analyses.generators.closer import Closer
from jts.analyses.generators.copying import Copying
from jts.numerics.frozen import Frozen
from jts.resampling import noted
from jts.resampling.noted import Noted, Tabular, plain

X, Y = normal_pair(60, 50, 3, shift=1)
IDS = ["a", "b", "a"], ["b", "c", "c"]


def study(n=20, power=0.5):
    return jts.PowerResult(np.float32(power), (np.float32(0.25), np.float32(1)), np.ones(8), n)


def exported(base):
    """An instance of each public class that needs no argument."""
    found = []
    for kind in (getattr(jts, name) for name in jts.__all__):
        if isinstance(kind, type) and issubclass(kind, base):
            try:
                found.append(kind())
            except TypeError:
                continue
    return found


SETTINGS = [
    *exported(jts.Statistic),
    *exported(jts.Design),
    jts.Strata(*IDS),
    jts.Clusters(*IDS),
    jts.Fuse(jts.DDKS(), jts.Energy()),
    jts.Classifier.paper(),
    jts.VAEDivergence.paper(),
    jts.vae.VAE(),
    jts.problems.GVM(),
]
RESULTS = {
    "compare": lambda: jts.compare(KEY, X, Y),  # with a test, a separation and an explanation
    "significance": lambda: jts.significance(KEY, X[:3], Y[:3], jts.Hotelling()),
    "ddks_significance": lambda: jts.Significance(*np.array([1, 0, -np.inf]), "binomial"),
    "k_sample_test": lambda: jts.k_sample_test(KEY, {"a": X, (1, 2): Y}, jts.Hotelling()),
    "monitor": lambda: jts.monitor(KEY, X, [Y], design=None),
    "distance": lambda: Distance(np.float32(1), np.array([0, np.inf]), np.float32(0.95)),
    "closer": lambda: Closer(np.float32(0.5), np.ones(2)),
    "copying": lambda: Copying(*np.full(3, 0.5), np.arange(4), np.ones(4)),
    "pairwise": lambda: jts.PairwiseResult(*np.ones((3, 2, 2)), (dt.date(2024, 1, 1), 2), "d"),
    "power": study,
    "min_sample_size": lambda: jts.SampleSize(20, (study(10), study(20))),
    "curves": lambda: jts.TrainingCurves(*np.full((5, 4), np.nan)),
    "dynamics": lambda: jts.ntk.dynamics([0.0, 1.0], [2.0, 3.0]),
    "vae": lambda: jts.load(FOLDER / "vae-table-1.jts"),
    "witness": lambda: jts.load(FOLDER / "witness-table-1.jts"),
}


@pytest.mark.parametrize("given", [*SETTINGS, *RESULTS], ids=lambda g: RESULTS.get(g) and g)
def test_it_pickles_and_a_result_has_strict_json(given):
    value = RESULTS[given]() if isinstance(given, str) else given
    copy = pickle.loads(pickle.dumps(value))
    assert isinstance(value, Frozen) and jax.tree.structure(copy) == jax.tree.structure(value)
    jax.tree.map(np.testing.assert_array_equal, copy, value)
    if isinstance(given, str):
        entries = value.to_dict()
        assert json.loads(json.dumps(entries, allow_nan=False)) == entries == copy.to_dict()
        assert entries["notes"] == list(value.notes)
    if isinstance(value, Tabular):
        shapes = {value.to_frame(backend).shape for backend in noted.BACKENDS}
        assert len(shapes) == 1 and min(*shapes) > 0


def test_plain_values():
    given = [
        *(np.float32(0.5), jnp.ones(1, jnp.bfloat16), np.longdouble("inf"), np.uint64(2**63)),
        *(np.str_("a"), np.datetime64("NaT", "s"), np.timedelta64(3, "s"), uuid.UUID(int=1)),
    ]
    expected = [0.5, [1.0], "Infinity", 2**63, "a", None, "3 seconds", str(uuid.UUID(int=1))]
    assert repr(plain(given)) == repr(expected)


def test_the_rows_of_tables():
    distance = np.array([[0, 1, 2], [1, 0, 3], [2, 3, 0]])
    table = jts.PairwiseResult(distance, distance / 8, distance / 4, ("a", "b", 3), "d").to_frame()
    assert table.iloc[2].tolist() == ["b", "3", 3, 3 / 8, 3 / 4] and len(table) == 3
    sizes = jts.SampleSize(20, (study(10, 0.25), study(20))).to_frame()
    assert sizes.to_numpy().tolist() == [[10, 0.25, 0.25, 1, 8], [20, 0.5, 0.25, 1, 8]]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), study(), study(power=1))
    assert batch.to_frame().power.tolist() == [0.5, 1]


def test_what_has_no_table_says_why(monkeypatch):
    for method in (Noted.to_dict, Tabular.to_frame):
        with pytest.raises(TypeError, match="call it outside"):
            jax.jit(method)(study())
    with pytest.raises(ValueError, match="backend must be 'pandas' or"):
        study().to_frame("excel")
    monkeypatch.setattr(noted, "find_spec", lambda name: name == "pyarrow")
    assert type(study().to_frame()).__module__.startswith("pyarrow")
    with pytest.raises(ImportError, match="needs pandas"):
        study().to_frame("pandas")
