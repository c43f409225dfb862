"""Do malignant and benign tumours look alike? Data: Wolberg, Street and Mangasarian, 1995."""

import jax
from sklearn.datasets import load_breast_cancer

import jts

tumours = load_breast_cancer()
malignant, benign = (tumours.data[tumours.target == kind] for kind in (0, 1))
key = jax.random.key(0)

print("Malignant against benign:", jts.permutation_test(key, malignant, benign), sep="\n")
print(
    "\nThe most changed column, from 0 to 1:",
    jts.distance(key, malignant, benign, jts.MarginalKS()),
)
print("\nTwo halves of the benign:", jts.permutation_test(key, benign[::2], benign[1::2]), sep="\n")
