"""Fits the priors of the default test's parts, and writes them into the parts' files.

It tests each of some 130 problems near the size at which it is just found, and keeps every part's
scores. It then moves the priors and the signs' turns to the highest mean power, with a penalty on
their size. The problems are kinds.py and the tables below, none of which tables.py scores.
Run it as: python -m benchmarks.fit_priors [--trials FILE] [--write]
"""

import argparse
import inspect
import pickle
import re
import subprocess
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

import jts
from benchmarks import kinds, table_problems
from benchmarks.harness import table_head, table_row
from jts.inputs.samples import read_samples
from jts.resampling.engine import relabelling
from jts.resampling.fusion import surprise
from jts.resampling.jobs import run
from jts.resampling.reductions import count, scores_of
from jts.statistics.default import signs
from jts.statistics.default.parts import PARTS

TABLES = [
    "AER/DoctorVisits", "AER/PSID7682", "AER/STAR", "COUNT/rwm1984", "DAAG/monica", "dplyr/storms",
    "Ecdat/Benefits", "Ecdat/HI", "Ecdat/Males", "Ecdat/VietNamI", "ggplot2movies/movies",
    "KMsurv/pneumon", "modeldata/hotel_rates", "modeldata/lending_club", "mosaicData/Weather",
    "nycflights13/flights", "openintro/loans_full_schema", "plyr/baseball", "ratdat/complete",
    "Stat2Data/Kershaw", "survival/rotterdam", "wooldridge/fertil2",
]  # fmt: skip
# Most real differences are a shift, a change of scale, or a share of rows from elsewhere.
EVERYDAY = {
    "all_columns_up", "slower_clocks", "common_cause_up", "mixed_signs", "all_spreads",
    "varying_volume", "stuck_rows", "extra_digit", "extra_large_digit", "other_photograph",
}  # fmt: skip
EVERYDAY_WEIGHT = 4
COLUMNS, MOST_ROWS, PERMUTATIONS, LEVEL = 11, 500, 199, 0.05
TRIALS_OF_A_KIND, TRIALS_OF_A_TABLE = 70, 32
PENALTY, STEPS = 1.2e-4, 300
NAMES, SIGNS = [part.name for part in PARTS], list(signs.TURNS)


def evidence(measured):
    ready = measured.prepared
    parts = scores_of(ready.statistic, ready.state, measured.values, measured.used).parts
    surprises = surprise(parts.scores, parts.errors, measured.used)
    return count(measured).pvalue, dict(zip(parts.names, surprises, strict=True)), ready.state.signs


def staircase(draw, trials, start, limits):
    """Raises the size of the problem after a miss and lowers it after a hit, to about 70% power."""
    size = start
    for trial in range(trials):
        samples = read_samples(
            dict(zip("xy", draw(np.random.default_rng(trial), size), strict=True))
        )
        options = {"n_permutations": PERMUTATIONS, "least_rows": 2 * MOST_ROWS}
        job = relabelling(jax.random.key(trial), samples, jts.Omnibus(), evidence, **options)
        pvalue, surprises, shown = jax.device_get(run(job))
        absent = np.full(PERMUTATIONS + 1, -np.inf, np.float32)
        yield (
            size,
            [surprises.get(name, absent) for name in NAMES],
            [shown.get(s, -1e3) for s in SIGNS],
        )
        step = 0.1 + 0.8 / (1 + trial / 2)
        size = np.clip(size * np.exp(step * (-0.3 if pvalue <= LEVEL else 0.7)), *limits)


def changed_table(problem, rng, share):
    return (problem.frame.iloc[rows] for rows in problem.draw(rng, share))


def all_trials():
    for kind in kinds.PROBLEMS:
        draw = lambda rng, rows, kind=kind: kind(rng, int(rows))  # noqa: E731
        yield "kind", kind.__name__, list(staircase(draw, TRIALS_OF_A_KIND, 110, (20, MOST_ROWS)))
    for name in TABLES:
        frame, split, rng = table_problems.read(name, COLUMNS)
        # With their text first, tables share their compiled programs.
        frame = frame[sorted(frame, key=lambda c: pd.api.types.is_numeric_dtype(frame[c]))]
        problems = {
            f.__name__: table_problems.fault_problem(frame, f, rng) for f in table_problems.FAULTS
        }
        for change, problem in (
            problems | {"subgroup": table_problems.subgroup_problem(frame, split)}
        ).items():
            yield (
                change,
                name,
                list(
                    staircase(partial(changed_table, problem), TRIALS_OF_A_TABLE, 0.25, (0.01, 1))
                ),
            )


def margins(parameters, surprises, shown, kept):
    """How far each trial's fused score is above the one that it takes to reject."""
    priors, centres, log_steepness = parameters
    applies = (surprises[:, :, 0] > -np.inf) & kept
    levels = jax.nn.sigmoid((shown - centres) * jnp.exp(log_steepness))
    weights = jax.nn.softmax(priors[:, 0] + levels @ priors[:, 1:].T, where=applies)
    weights = (1 - signs.FLOOR) * weights + signs.FLOOR * applies / applies.sum(
        axis=1, keepdims=True
    )
    fused = jnp.log(jnp.einsum("tp,tpl->tl", weights, jnp.exp(jnp.minimum(surprises, 30))))
    rivals = jax.lax.top_k(fused[:, 1:], round(LEVEL * (PERMUTATIONS + 1)))[0]
    return fused[:, 0] - rivals[:, -1]


def fit(surprises, shown, shares):
    turns = np.array([signs.TURNS[name] for name in SIGNS], np.float32)
    start = (jnp.zeros((len(NAMES), 1 + len(SIGNS))), turns[:, 0], np.log(turns[:, 1]))
    optimiser = optax.adam(optax.linear_schedule(0.06, 0.0, STEPS))

    def turned(parameters):  # so that a step moves every turn by the same share of its width
        return parameters[0], start[1] + parameters[1] / turns[:, 1], start[2] + parameters[2] / 4

    def loss(parameters, surprises):
        power = shares @ jax.nn.sigmoid(1.5 * margins(turned(parameters), surprises, shown, True))
        sizes = jnp.hypot(parameters[0], 0.05).sum() + sum((p**2).sum() for p in parameters) / 8
        return PENALTY * sizes - power

    @jax.jit
    def step(parameters, state, surprises):
        updates, state = optimiser.update(jax.grad(loss)(parameters, surprises), state)
        return optax.apply_updates(parameters, updates), state

    parameters = jax.tree.map(jnp.zeros_like, start)
    state, surprises = optimiser.init(parameters), jnp.asarray(surprises)
    for _ in range(STEPS):
        parameters, state = step(parameters, state, surprises)
    return jax.device_get(turned(parameters))


def rewrite(owner, start, value):
    path = Path(inspect.getfile(owner))
    path.write_text(re.sub(rf"{start} = \{{[^}}]*\}}", f"{start} = {value}", path.read_text()))
    subprocess.run(["ruff", "format", "-q", path], check=True)


def write(priors, centres, log_steepness):
    for part, row in zip(PARTS, priors, strict=True):
        amounts = dict(zip(["base", *SIGNS], row.astype(float).round(1).tolist(), strict=True))
        rewrite(type(part), "prior: ClassVar", {k: v for k, v in amounts.items() if abs(v) >= 0.2})
    turns = np.c_[centres, np.exp(log_steepness)].astype(float).round(2).tolist()
    rewrite(signs, "TURNS", dict(zip(SIGNS, map(tuple, turns), strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=Path, help="keeps the trials, and reads them if it exists")
    parser.add_argument("--write", action="store_true", help="put the result into the source")
    arguments = parser.parse_args()
    if arguments.trials and arguments.trials.exists():
        studies = pickle.loads(arguments.trials.read_bytes())
    else:
        studies = list(all_trials())
    if arguments.trials:
        arguments.trials.write_bytes(pickle.dumps(studies))
    groups = np.array([group for group, _, trials in studies for _ in trials])
    _, surprises, shown = map(
        np.float32, zip(*(t for *_, trials in studies for t in trials), strict=True)
    )
    # The kinds count for as much as the tables, and the everyday ones for more on top of that.
    shares = np.where(
        groups == "kind", 0.5 / (groups == "kind").sum(), 0.5 / (groups != "kind").sum()
    )
    everyday = [name in EVERYDAY for _, name, trials in studies for _ in trials]
    shares *= np.where(everyday, EVERYDAY_WEIGHT, 1)
    shares /= shares.sum()
    fitted = fit(surprises, shown, shares)
    if arguments.write:
        write(*fitted)

    print("Power on the trials\n", table_head(["parts", "all", *dict.fromkeys(groups)]), sep="\n")
    for left_out in [None, *NAMES]:
        found = np.asarray(margins(fitted, surprises, shown, np.array(NAMES) != left_out) > 0)
        powers = [
            shares @ found,
            *(found[groups == group].mean() for group in dict.fromkeys(groups)),
        ]
        print(table_row([f"without {left_out}" if left_out else "all", *map(float, powers)]))
