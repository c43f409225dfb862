"""Reads stored format 1 with NumPy alone, as docs/stored-format.md describes it."""

import json
import zipfile

import numpy as np

ACTIVATIONS = {
    "elu": lambda v: np.where(v > 0, v, np.expm1(np.minimum(v, 0))),
    "products": lambda v: v[: len(v) // 2] * abs(v[len(v) // 2 :]) / np.sqrt(len(v) // 2),
}


def document(path):
    with zipfile.ZipFile(path) as archive:

        def arrays(entry):
            if "array" not in entry:
                return entry
            values = np.frombuffer(archive.read(entry["array"]), entry["type"])
            return values.reshape(entry["shape"])

        return json.loads(archive.read("jts.json"), object_hook=arrays)


def scaled(scaler, v):
    return (v - scaler["origin"]) / scaler["unit"] - scaler["shift"]


def mlp(network, v, copy=()):
    for layer in network["hidden"]:
        v = ACTIVATIONS[network["activation"]](v @ layer["kernel"][copy] + layer["bias"][copy])
        if network["batch_norm"]:
            norm = {name: array[copy] for name, array in layer["norm"].items()}
            v = (v - norm["mean"]) / np.sqrt(norm["variance"] + 1e-5) * norm["scale"] + norm["bias"]
    return v @ network["output"]["kernel"][copy] + network["output"]["bias"][copy]


def decode(stored, latent):
    """The mean and variance of a Gaussian VAE."""
    scaler, columns = stored["scaler"], stored["columns"]
    mean, log_variance = np.split(mlp(stored["decoder"], latent), 2)
    mean = (mean + scaler["shift"]) * scaler["unit"] + scaler["origin"]
    variance = (stored["variance_floor"] + np.exp(log_variance)) * scaler["unit"] ** 2
    return mean * columns["unit"] + columns["offset"], variance * columns["unit"] ** 2


def score(stored, numbers):
    """A default witness's score of one row that has been through `columns`."""
    bound, summaries = stored["stages"]
    v = scaled(bound["after"], 8 * np.tanh(scaled(bound["before"], numbers) / 8))
    extra = np.append(v @ summaries["directions"], np.sqrt(np.mean(v**2)))
    inputs, network = np.append(v, scaled(summaries["after"], extra)), stored["network"]
    outputs = np.zeros(network["output"]["bias"].shape[:2])
    for copy in np.ndindex(outputs.shape):
        (outputs[copy],) = mlp(network, inputs * stored["gates"][copy[0]], copy)
    experts = stored["experts"]
    seen = view(experts, v, stored["columns"]["kinds"])
    variants = np.vstack([expert(entry, seen) for entry in experts["list"]])
    total = stored["weights"] @ outputs.mean(1) + experts["weights"] @ variants.mean(1)
    return np.tanh((total + experts["offset"]) / 2)


def view(experts, v, kinds):
    w = v @ experts["axes"]
    seen = {"v": v, "w": w, "point": v}
    if experts["lengths"] is not None:
        seen["point"] = w * experts["lengths"] / np.linalg.norm(w * experts["lengths"])
    if (ranking := experts["ranking"]) is None:
        return seen
    runs = [[4 if run.get("ordered") is False else 1] * run["count"] for run in kinds]
    cells = np.split(v, np.cumsum(np.concatenate(runs))[:-1])
    c = np.array([np.mean(own * np.sqrt([1, 1.5, 2.5, 3.5])[: len(own)]) for own in cells])
    knots, (d, n) = ranking["knots"], ranking["knots"].shape
    t = np.maximum((abs(knots - c[:, None]) <= 1e-5).sum(1), 1)
    r = np.minimum((knots < c[:, None] - 1e-5).sum(1), n - t)
    u, line = (r + t / 2) / n, (c - ranking["middle"]) / ranking["unit"]
    z = 4.91 * (u**0.14 - (1 - u) ** 0.14)
    far = 3 * np.sign(line) * (1 + np.log(np.maximum(abs(line), 3) / 3))
    waves = [np.cos(k * np.pi * u) for k in (2, 3, 4)]
    slots = np.array([z, z**2, *waves, np.where(abs(line) > 3, far, line), np.log(t), 0 * u])
    b = np.einsum("kj,klj->lj", slots - ranking["means"], ranking["whitening"]).clip(-6, 6)
    seen |= {"r": r, "t": t, "b": b}
    if (fit := experts["prediction"]) is None:
        return seen
    e = np.einsum("jk,jkl->jl", (b.T.ravel() @ fit["inverse"]).reshape(d, 8), fit["block_inverses"])
    miss, flags = e[:, 0] / fit["bulk"], 8 * np.arange(d) + (8 * u).astype(int)
    ratios = [
        (4 + np.einsum("jk,jkl,jl->j", e, fit["precision"], e)) / (4 + (b**2).sum(0)),
        (4 + miss**2) / (4 + b[0] ** 2),
        fit["rarity"][flags].sum(0)[flags] / (d - 1),
    ]
    each = [1, 0.5, 0.5] @ np.log(ratios)
    return seen | {"miss": miss, "surprise": np.r_[each.sum(), each.max(), each]}


def expert(entry, seen):
    """(variants, members)."""
    if entry["type"] == "trees":
        more = [seen[name] for name in ("r", "t", "surprise", "miss") if name in seen]
        answers = np.r_[seen["v"], seen["w"][:16], *more][entry["asked"]] > entry["thresholds"]
        leaf = np.einsum("tdm,d->tm", answers, 2 ** np.arange(answers.shape[1])[::-1])
        return np.take_along_axis(entry["leaves"], leaf[..., None], 2).sum(0).T
    if entry["type"] == "linear":
        closeness = 1 - ((seen["point"] - entry["centres"]) ** 2).sum(1) / entry["reaches"]
        features = {"components": seen["w"], "bumps": np.maximum(closeness, 0) ** 2}
        if "b" in seen:
            features["basis"] = seen["b"].ravel()
        if "miss" in seen:
            surprise, miss = seen["surprise"], seen["miss"] / (1 + abs(seen["miss"]))
            features["surprise"] = np.r_[surprise, np.tanh(surprise), miss, abs(miss)]
        return np.vstack([own @ features[name] for name, own in sorted(entry["slopes"].items())])
    if entry["type"] == "quadratic":
        a = seen["w"][: entry["forms"].shape[-1]]
        a = a / np.sqrt(1 + np.mean(a**2) / 4)
        sums = (entry["forms"] * (np.outer(a, a) - 0.8 * np.eye(len(a)))).sum((2, 3))
        return sums * np.array([1, np.tanh(a[0]), np.tanh(a[0])])[:, None]
    return entry["effects"][np.arange(len(seen["r"])), seen["r"]][seen["t"] > 1].sum(0)[None]
