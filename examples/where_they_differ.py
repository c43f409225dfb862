"""From a p-value to an answer, on scikit-learn's wine table: three cultivars, 13 measurements."""

import argparse

import jax
import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

import jts
import jts.plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", default="where_they_differ.png")
arguments = parser.parse_args()

wines = load_wine(as_frame=True)
cultivars = {f"cultivar {kind + 1}": wines.data[wines.target == kind] for kind in range(3)}
x, y = cultivars["cultivar 1"], cultivars["cultivar 2"]
key = jax.random.key(0)

result = jts.permutation_test(key, x, y, jts.RDKS())
explanation = jts.explain(key, x, y)
print(result, explanation, sep="\n\n")
print("\nThe wines that least belong to x:", y.iloc[explanation.top_rows()[:3], :4], sep="\n")

figure = plt.figure(figsize=(11, 7.5), layout="constrained")
upper, lower = figure.subfigures(2)
axes = upper.subplots(1, 2, width_ratios=[2, 3])
jts.plot.null_distribution(result, axes[0]).set_title("Do they differ?")
jts.plot.explanation(explanation, axes[1]).set_title("Where?", pad=22)
jts.plot.columns(explanation, figure=lower, top=3)
figure.savefig(arguments.output, dpi=100)
