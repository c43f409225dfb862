"""The models in this folder, and the rows that they are tried on.

The files were written once, by the release that introduced their format, and are never written
again: `python tests/stored/make.py` only adds those that are missing.
"""

import json
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pandas as pd

import jts
from jts.vae import MLP, VAE

FOLDER = Path(__file__).parent
OWN_DECODER = nn.Dense(6)
OWN_NETWORK = nn.Sequential([nn.Conv(2, (2,)), lambda units: units.mean(axis=1), nn.Dense(1)])


def table(rows, offset=0):
    """Every kind of column, and gaps. It takes no random numbers, which a release could change."""
    k = np.arange(rows) + offset
    grades = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    return pd.DataFrame({
        "size": np.where(k % 7 == 3, np.nan, 1e6 + np.sin(k) + offset / 1000),
        "heat": (np.sin(k) * np.cos(3 * k + offset)).astype(np.float32),
        "count": 2**40 + k * k % 11,
        "städte": np.array(["a", "b", "<c>", "東京", "e", "f", None])[k * k % 13 % 7],
        "grade": pd.Categorical.from_codes(k % 3, dtype=grades),
        "day": (np.datetime64("2024-01-01") + k * 5 % 90).astype("M8[s]"),
        "wait": (k % 17).astype("m8[s]"),
    })  # fmt: skip


def new_table():
    """Other rows, in another order of columns, with a level and a gap that were never seen."""
    rows = table(8, 500)
    rows.loc[0, "städte"], rows.loc[1, "heat"] = "unseen", np.nan
    return rows[rows.columns[::-1]]


def images(rows, offset=0):
    return ((np.arange(6 * rows) + offset) ** 2 % 251).astype(np.uint8).reshape(rows, 2, 3)


def vae_on_table():
    decoder = VAE.paper().decoder.clone(widths=(4, 3))
    vae = VAE(latent_size=2, encoder=MLP((4,)), decoder=decoder, epochs=6)
    return jts.vae.fit(jax.random.key(0), table(100), vae)


def vae_on_images():
    vae = VAE("bernoulli", 2, MLP((3,), activation=jax.nn.gelu), OWN_DECODER, epochs=3)
    return jts.vae.fit(jax.random.key(0), images(40), vae)


def witness_on_table():
    y = table(40, 300)
    return evened(jts.Classifier().fit(jax.random.key(0), table(40), y.assign(heat=y.heat**2)))


def witness_on_wide_rows():
    return evened(jts.Classifier().fit(jax.random.key(0), waves(40), 1.3 * waves(40, 99)))


def evened(witness):
    """Gives every part some weight, so that a change to any of them shows in the scores."""
    ensemble, panel = witness.ensemble, witness.ensemble.panel
    rows = np.random.default_rng(0).normal(size=(50, len(witness.unit))).astype(np.float32)

    def variants(rows):
        view = panel.viewer(ensemble.stages[0](rows))
        return jax.numpy.concatenate([expert(view).mean(axis=1) for expert in panel.experts])

    spreads = np.asarray(jax.jit(variants)(rows)).std(axis=1)
    panel = panel.updated(weights=0.1 / np.where(spreads > 0, spreads, 1))
    weights = np.full_like(ensemble.weights, 0.2)
    return witness.updated(ensemble=ensemble.updated(panel=panel, weights=weights))


def waves(rows, offset=0):
    return np.sin((np.arange(66 * rows) + offset) ** 1.5).astype(np.float32).reshape(rows, 66)


def witness_of_own_network():
    classifier = jts.Classifier(OWN_NETWORK, loss="logit", epochs=9, standardise=False)
    return classifier.fit(jax.random.key(0), images(40) / 255, images(40, 7) / 400)


# name: how it was fitted, the rows to try it on, and what `load` needs
MODELS = {
    "vae-table-1": (vae_on_table, new_table(), {}),
    "vae-images-1": (vae_on_images, images(4, 9), {"decoder": OWN_DECODER}),
    "witness-table-1": (witness_on_table, new_table(), {}),
    "witness-wide-1": (witness_on_wide_rows, waves(8, 7), {}),
    "witness-own-1": (witness_of_own_network, images(4, 9) / 255, {"network": OWN_NETWORK}),
}


def outputs(model, rows):
    if isinstance(model, jts.Witness):
        return {"scores": model(rows)}
    posterior = model.encode(rows)
    laws = {"posterior": posterior, "law": model.decode(posterior.mean)}
    found = {f"{name} {k}": v for name, law in laws.items() for k, v in vars(law).items()}
    return found | {"losses": model.losses, "latent signal": model.latent_signal}


if __name__ == "__main__":
    for name, (fit, rows, _) in MODELS.items():
        if not (FOLDER / f"{name}.jts").exists():
            jts.save(FOLDER / f"{name}.jts", model := fit())
            found = {key: np.asarray(value).tolist() for key, value in outputs(model, rows).items()}
            (FOLDER / f"{name}.json").write_text(json.dumps(found) + "\n")
