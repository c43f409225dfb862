"""The VAE paper's image study: the divergence and the p-value for each pair of classes."""

import argparse
import itertools
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import logit

import jts
import jts.plot
from jts.vae import MLP, VAE, bernoulli_divergence, divergence_samples

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, nargs="?", help="an .npz with arrays x and label")
parser.add_argument("--full", action="store_true", help="all classes, up to 500 images a side")
parser.add_argument("--output", type=Path, default=Path("vae_images.png"))
arguments = parser.parse_args()

if arguments.data is None:
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
else:
    with np.load(arguments.data) as stored:
        images, labels = stored["x"], stored["label"]

classes, counts = np.unique(labels, return_counts=True)
if arguments.full:
    vae, most_rows, n_refits, n_permutations = VAE("bernoulli"), 500, 10, 99
else:
    small = MLP((32,), activation=jax.nn.elu)
    vae, most_rows, n_refits, n_permutations = VAE("bernoulli", 8, small, small), 80, 1, 19
    classes = classes[:3]

# A class is compared with itself on disjoint halves.
rows, rng = min(most_rows, counts.min() // 2), np.random.default_rng(0)
halves = {c: np.split(rng.permutation(images[labels == c])[: 2 * rows], 2) for c in classes}
statistic, samples, pvalues = jts.VAEDivergence(vae), {}, {}
for a, b in itertools.combinations_with_replacement(classes, 2):
    x, y = halves[a][0], halves[b][1]
    keys = jax.random.split(jax.random.key(len(samples)))
    samples[f"{a} and {b}"] = divergence_samples(keys[0], x, y, vae, n_refits=n_refits)
    test = jts.permutation_test(keys[1], x, y, statistic, n_permutations=n_permutations)
    pvalues[a, b] = pvalues[b, a] = float(test.pvalue)

print(f"p-values with {rows} images a side; the floor is {1 / (1 + n_permutations):g}")
print(" " * 10 + "".join(f"{c!s:>10}" for c in classes))
for a in classes:
    print(f"{a!s:>10}" + "".join(f"{pvalues[a, b]:10.2f}" for b in classes))

yardsticks = {
    f"{p} against {q}": float(bernoulli_divergence(logit(p), logit(q)))
    for p, q in ((0.4, 0.6), (0.3, 0.7), (0.2, 0.8))
}
ax = jts.plot.divergences(samples, yardsticks)
ax.set_title("Divergence between classes, and between coins")
plt.savefig(arguments.output, dpi=150, bbox_inches="tight")
print(f"Wrote {arguments.output}")
