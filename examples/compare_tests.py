"""Power curves of two tests on one problem, and all pairs of three samples."""

import argparse

import jax
import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

import jts
import jts.plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", default="compare_tests.png")
arguments = parser.parse_args()

key = jax.random.key(0)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for statistic in (jts.Energy(), jts.Hotelling()):
    studies = [jts.power(key, jts.problems.GVS(), statistic, n, n_trials=200) for n in (10, 25, 50)]
    jts.plot.power_curve(studies, left, label=statistic.name)

iris = load_iris()
species = {str(name): iris.data[iris.target == kind] for kind, name in enumerate(iris.target_names)}
table = jts.pairwise(key, species, jts.Energy())
print(table)
jts.plot.pairwise(table, right)
left.set_title("A change of spread")
figure.savefig(arguments.output, dpi=120)
