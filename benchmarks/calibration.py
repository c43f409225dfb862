"""Null rejection rates at level 0.05, for every statistic on every kind of null data.

A case fails if a one-sided binomial test of its rejections against 0.05 rejects at 0.01 divided by
the number of cases. Run it as: python -m benchmarks.calibration [STATISTIC ...]
"""

import argparse

import jax
import numpy as np
import pandas as pd
from scipy import stats

import jts
from benchmarks.harness import table_head, table_row

LEVEL = 0.05
SUBJECTS = np.repeat(np.arange(20), [2, 8, 5, 3, 7] * 4)


def normal(rng, rows=100, d=4):
    return rng.normal(size=(rows, d))


def table(rng, rows=100):
    """A category, a number with gaps, an id and free text."""
    return pd.DataFrame({
        "level": rng.choice(["a", "b", "c", None], rows, p=[0.6, 0.3, 0.05, 0.05]),
        "amount": np.where(rng.random(rows) < 0.2, np.nan, rng.lognormal(size=rows)),
        "id": rng.permutation(rows),
        "remark": [f"note {k}" for k in rng.integers(10**6, size=rows)],
    })  # fmt: skip


# name: (a function from a generator to pooled rows, the rows that are x, the design)
NULLS = {
    "Gaussian": (normal, 50, None),
    "Cauchy": (lambda rng: rng.standard_cauchy((100, 4)), 50, None),
    "integers": (lambda rng: rng.integers(3, size=(100, 4)), 50, None),
    "2% ones": (lambda rng: rng.random((100, 4)) < 0.02, 50, None),
    "repeated rows": (lambda rng: normal(rng, 15)[rng.integers(15, size=100)], 50, None),
    "constant column": (lambda rng: normal(rng) * [1, 1, 1, 0] + 0.1, 50, None),
    "offset 1.7e9": (lambda rng: normal(rng) + 1.7e9, 50, None),
    "mixed units": (lambda rng: normal(rng) * [1e-3, 1, 1e6, 1], 50, None),
    "uint8": (lambda rng: rng.integers(256, size=(100, 4), dtype=np.uint8), 50, None),
    "10 v 90": (normal, 10, None),
    "1 v 50": (lambda rng: normal(rng, 51), 1, None),
    "d > N": (lambda rng: normal(rng, 60, 80), 30, None),
    "clusters": (
        lambda rng: normal(rng, 20)[SUBJECTS] + 0.3 * normal(rng),
        50,
        jts.Clusters(SUBJECTS[:50], SUBJECTS[50:]),
    ),
    "int64 at 2^40": (lambda rng: 2**40 + rng.integers(1000, size=(100, 4)), 50, None),
    "float16": (lambda rng: np.float16(300 * normal(rng)), 50, None),
    "float64 v float32": (lambda rng: rng.integers(1, 9, size=(100, 4)) / 10, 50, None),
    "129 padded to 384": (lambda rng: normal(rng, 129), 60, None),
    "table": (table, 50, None),
}


def mean_gap(a, b):
    return abs(a.mean(axis=0) - b.mean(axis=0)).max()


SMALL, DROPOUT = jts.vae.MLP((8,)), jts.vae.MLP((8,), batch_norm=True, dropout=0.5)
SMALL_VAE = jts.vae.VAE(latent_size=2, encoder=SMALL, decoder=SMALL, epochs=10)
SMALL_PAPER_VAE = jts.vae.VAE.paper(latent_size=2, encoder=DROPOUT, decoder=DROPOUT, epochs=5)

# name: (statistic, trials, permutations)
STATISTICS = {
    "Omnibus": (jts.Omnibus(), 2000, 39),
    **{
        name: (getattr(jts, name)(), 1000, 39)
        for name in "DDKS VDKS RDKS MarginalKS Hotelling HistogramKL Energy MMD MMDFuse NTK".split()  # noqa: SIM905
    },
    "SlicedWasserstein": (jts.SlicedWasserstein(16), 1000, 39),
    "Energy, landmarks": (jts.Energy(landmarks=16), 1000, 39),
    "Fuse": (jts.Fuse(jts.RDKS(), jts.Energy()), 1000, 39),
    "a function": (mean_gap, 1000, 39),
    "Classifier": (jts.Classifier(epochs=10), 200, 39),
    "Classifier.paper": (jts.Classifier.paper(width=8, epochs=5), 200, 39),
    "VAEDivergence": (jts.VAEDivergence(SMALL_VAE, n_draws=32), 200, 19),
    "VAEDivergence.paper": (jts.VAEDivergence.paper(SMALL_PAPER_VAE, n_draws=32), 200, 19),
}


def null_pvalues(statistic, null, trials, n_permutations):
    """None if the statistic refuses this kind of data."""
    draw, n, design = NULLS[null]
    rng, pvalues = np.random.default_rng(list(NULLS).index(null)), []
    for key in np.asarray(jax.random.split(jax.random.PRNGKey(n), trials)):
        pooled = draw(rng)
        x, y = pooled[:n], pooled[n:]
        if null == "float64 v float32":
            y = y.astype(np.float32)
        try:
            result = jts.permutation_test(
                key, x, y, statistic, n_permutations=n_permutations, design=design
            )
        except ValueError:
            if pvalues:
                raise
            return None
        pvalues.append(result.pvalue)
    return np.array(pvalues, float)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STATISTIC")
    names = parser.parse_args().names or STATISTICS
    print("Percent rejected, with a 95% interval\n", table_head(["", "trials", *NULLS]), sep="\n")
    failures = []
    for name in names:
        statistic, trials, n_permutations = STATISTICS[name]
        cells = [name, trials]
        for null in NULLS:
            pvalues = null_pvalues(statistic, null, trials, n_permutations)
            if pvalues is None:
                cells.append("refused")
                continue
            rejections = int((pvalues <= LEVEL).sum())
            low, high = stats.binomtest(rejections, trials).proportion_ci()
            cells.append(f"{100 * rejections / trials:.1f} ({100 * low:.1f}-{100 * high:.1f})")
            excess = stats.binomtest(rejections, trials, LEVEL, alternative="greater")
            if np.isnan(pvalues).any():  # a fit that diverged, which is no rejection
                cells[-1] += f", {np.isnan(pvalues).sum()} NaN"
            if excess.pvalue <= 0.01 / (len(names) * len(NULLS)):
                failures.append((name, null))
        print(table_row(cells), flush=True)
    if failures:
        raise SystemExit(f"Too many rejections: {failures}")
