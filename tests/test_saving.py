"""Files of fitted models: those that are kept for good, new ones, and bad ones."""

import datetime as dt
import enum
import json
import os
import pickle
import uuid
import zipfile
from decimal import Decimal

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
import pytest
from stored import reader
from stored.make import FOLDER, MODELS, OWN_DECODER, images, outputs, vae_on_images
from support import KEY, normal_pair

import jts
from jts.inputs.new_rows import read_new_rows
from jts.storage.names import read_name, write_name

TABLE, IMAGES = FOLDER / "vae-table-1.jts", FOLDER / "vae-images-1.jts"


def kept(name):
    return jts.load(FOLDER / f"{name}.jts", **MODELS[name][2])


def edited(source, target, edit):
    """A sound archive with another document."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        document = json.loads(old.read("jts.json"))
        edit(document)
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "jts.json" else old.read(name))
    return target


@pytest.mark.parametrize("name", MODELS)
def test_a_kept_file_gives_the_outputs_of_the_model_that_was_saved(name, tmp_path):
    _, rows, networks = MODELS[name]
    model, expected = kept(name), json.loads((FOLDER / f"{name}.json").read_text())
    jts.save(tmp_path / "again", model)
    for own in (model, jts.load(tmp_path / "again", **networks)):
        found = outputs(own, rows)
        for field, values in expected.items():
            np.testing.assert_allclose(found[field], values, rtol=2e-4, atol=1e-5, err_msg=field)
    json.dumps(model.to_dict(), allow_nan=False)


def test_every_kept_file_is_tried():
    assert {path.stem for path in FOLDER.glob("*.jts")} == set(MODELS)


def test_the_documented_format_is_enough_to_decode():
    latents, stored = np.linspace(-1, 1, 16).reshape(8, 2), reader.document(TABLE)
    means, variances = zip(*(reader.decode(stored, latent) for latent in latents), strict=True)
    law = jts.load(TABLE).decode(latents)
    np.testing.assert_allclose([law.mean, law.variance], [means, variances], rtol=1e-4)


@pytest.mark.parametrize("name", ["witness-table-1", "witness-wide-1"])
def test_the_documented_format_is_enough_to_score(name):
    witness, stored = kept(name), reader.document(FOLDER / f"{name}.jts")
    rows = read_new_rows(witness.header, MODELS[name][1], witness.offset, witness.unit)
    expected = json.loads((FOLDER / f"{name}.json").read_text())["scores"]
    found = [reader.score(stored, row) for row in np.asarray(rows, float)]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.slow
def test_a_new_witness_comes_back_exactly(tmp_path):
    x, y = normal_pair(60, 60, 3, shift=0.5)  # the shapes of the snippet in docs/saving.md
    witness = jts.Classifier().fit(KEY, x, y)
    ensemble = witness.ensemble  # every expert must count
    panel = ensemble.panel.updated(weights=np.full_like(ensemble.panel.weights, 1e-3))
    witness = witness.updated(ensemble=ensemble.updated(panel=panel))
    jts.save(tmp_path / "model", witness)
    np.testing.assert_array_equal(jts.load(tmp_path / "model")(x), witness(x))


def test_a_new_fit_comes_back_exactly(tmp_path):
    fitted = vae_on_images().updated(remarks=("A note.",))
    jts.save(str(tmp_path / "model"), fitted)
    loaded = jts.load(tmp_path / "model", decoder=OWN_DECODER)
    assert loaded.to_dict() == fitted.to_dict() and loaded.notes == ("A note.",)
    assert loaded.to_frame().loss.tolist() == fitted.losses.tolist()
    np.testing.assert_array_equal(loaded.encode(images(4)).mean, fitted.encode(images(4)).mean)
    np.testing.assert_array_equal(loaded.sample(KEY, 9), fitted.sample(KEY, 9))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


class Squashed(nn.Dense):
    def __call__(self, rows):
        return jax.numpy.tanh(super().__call__(rows))


@pytest.mark.parametrize(
    ("networks", "message"),
    [
        ({}, r"your own decoder.*jts.load\(path, decoder=...\)"),
        ({"decoder": nn.Dense(5)}, r"params/bias is \(5,\), and the file's is \(6,\)"),
        ({"decoder": Squashed(6)}, "it gives other outputs"),
        ({"decoder": OWN_DECODER, "encoder": OWN_DECODER}, "needs no encoder="),
    ],
)
def test_a_users_network_must_be_passed_again_and_be_the_same(networks, message):
    with pytest.raises(ValueError, match=message):
        jts.load(IMAGES, **networks)


@pytest.mark.parametrize(
    "name",
    [
        *("a", "\ud800", None, True, 2**70, 0.1, -np.inf, b"\xff", ("a", (1, 2.5)), np.int8(3)),
        *(dt.date(2024, 2, 29), dt.time(1, 2), dt.timedelta(1, 2, 3), Decimal("0.10")),
        *(pd.Timestamp("2024-01-01", tz="Asia/Tokyo"), pd.Period("2024Q1"), uuid.UUID(int=5)),
        *(pd.Interval(0, 2.5), pd.Interval(*pd.to_datetime(["2024", "2025"]), "left")),
    ],
    ids=ascii,
)
def test_a_name_is_found_again(name):
    assert read_name(json.loads(json.dumps(write_name(name, "it"), allow_nan=False))) in {name}


@pytest.mark.parametrize("name", [enum.Enum("Side", "left").left, pd.Timestamp(1)], ids=str)
def test_a_name_that_would_not_be_found_again_is_refused(name):
    with pytest.raises(TypeError, match="Convert it to text"):
        write_name(name, "it")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    (path := tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        jts.save(path, jts.load(TABLE))
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_damage_anywhere_is_reported_or_harmless(tmp_path):
    sound, path, refused = TABLE.read_bytes(), tmp_path / "model", 0
    for at in range(0, len(sound), 41):
        path.write_bytes(sound[:at])
        with pytest.raises(ValueError, match="damaged or cut short"):
            jts.load(path)
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 0x11]) + sound[at + 1 :])
        try:
            jts.save(path, jts.load(path))
        except ValueError as error:
            refused += "damaged" in str(error) or "not a file that" in str(error)
        else:
            jts.save(tmp_path / "sound", jts.load(TABLE))
            assert path.read_bytes() == (tmp_path / "sound").read_bytes()
    assert refused > len(sound) / 41 / 2


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(version=2, columns={"array": 0}), "format 2.*up to format 1. Upgrade"),
        (lambda d: d.pop("version"), "damaged"),
        (lambda d: d.update(format="other"), "not a file that jts.save wrote"),
        (lambda d: d.update(kind="os.system"), "damaged"),
        (lambda d: d["encoder"].update(activation="builtins.print"), "damaged"),
        (lambda d: d["encoder"].update(widths=[5]), "damaged"),
        (lambda d: d["scaler"]["unit"].update(type="object"), "damaged"),
        (lambda d: d["scaler"]["unit"].update(shape=[10**12]), "damaged"),
        (lambda d: d["columns"]["kinds"][0].update(count=10**12), "damaged"),
    ],
)
def test_a_newer_or_unsound_document_is_refused(edit, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        jts.load(edited(TABLE, tmp_path / "model", edit))


def test_foreign_files_and_wrong_arguments(tmp_path):
    fitted = jts.load(TABLE)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(fitted))
    np.savez(tmp_path / "a.npz", np.ones(3))
    batch = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), fitted)
    for call, error, message in [
        (lambda: jts.load(tmp_path / "a.pkl"), ValueError, "a.pkl' is not a file that jts.save"),
        (lambda: jts.load(tmp_path / "a.npz"), ValueError, "not a file that jts.save"),
        (lambda: jts.load(tmp_path / "none"), FileNotFoundError, "none"),
        (lambda: jts.save(tmp_path / "no" / "a", fitted), FileNotFoundError, "The folder of"),
        (lambda: jts.save(tmp_path, fitted), ValueError, "is a folder"),
        (lambda: jts.save(fitted, "a"), TypeError, "path must be"),
        (lambda: jts.save(tmp_path / "a", jts.Classifier()), TypeError, "fitted must come from"),
        (lambda: jts.save(tmp_path / "a", batch), ValueError, "holds many"),
        (lambda: jax.jit(lambda f: jts.save(tmp_path / "a", f))(fitted), TypeError, "inside jit"),
    ]:
        with pytest.raises(error, match=message):
            call()
