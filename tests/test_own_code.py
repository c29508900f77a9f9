"""`check --library` with the library's own Load and Save, and the commands under --engine library."""

import json
import re
import shutil

import numpy as np
import pytest
from cases import FIXTURES
from models import create, dense

from neuronet import CNet, InputError

LIBRARY = FIXTURES / "library"


def edited_library(tmp_path, file, old, new):
    copy = shutil.copytree(LIBRARY, tmp_path / "edited")
    text = (copy / file).read_text()
    assert old in text
    (copy / file).write_text(text.replace(old, new))
    return copy


def checked(neuronet, library, status=0):
    (verdict,) = json.loads(neuronet("check", "m.nnw", "--library", library, "--json", status=status).out)["files"]
    return {finding["code"]: finding for finding in verdict["findings"]}, verdict["own_code"]


@pytest.fixture
def model(tmp_path):
    create(dense(4), dense(6, "TANH"), dense(2), path=tmp_path / "m.nnw")
    return tmp_path / "m.nnw"


@pytest.fixture
def gated(tmp_path):
    """A model with a class that only the small library has."""
    net = CNet(library=LIBRARY, seed=1)
    net.Create([{"count": 4}, {"count": 6}, {"type": "defNeuronGateOCL", "count": 6}, {"count": 2, "activation": None}])
    net.Save(tmp_path / "m.nnw")
    return tmp_path / "m.nnw"


def test_a_sound_model_is_shown_to_work(neuronet, model):
    shown = "your library's own code loads it, saves the same bytes and gives our outputs in 3 forward passes"
    assert shown in neuronet("check", model, "--library", LIBRARY).out


def test_a_load_that_fails_is_an_error(neuronet, model, tmp_path):
    findings, shown = checked(neuronet, edited_library(tmp_path, "NeuroNet.mqh", "total > 0 &&", "total > 3 &&"), 1)
    assert findings["library-load"]["severity"] == "error" and shown is None


def test_a_save_that_writes_other_bytes_is_an_error(neuronet, model, tmp_path):
    library = edited_library(
        tmp_path, "NeuroNet.mqh", "layers.Save(file);", "layers.Save(file); FileWriteLong(file, 0);"
    )
    assert f"saves {model.stat().st_size + 8} bytes" in checked(neuronet, library, 1)[0]["library-save"]["message"]


def test_other_arithmetic_is_noticed(neuronet, model, tmp_path):
    findings, shown = checked(neuronet, edited_library(tmp_path, "NeuroNet.cl", "tanh(", "2 * tanh("))
    assert "library-differs" in findings and shown.endswith("loads it and saves the same bytes")


def test_a_stray_write_in_one_model_is_not_blamed_on_the_next(neuronet, tmp_path):
    create(dense(4), dense(6), dense(2), path=tmp_path / "a.nnw")
    create(dense(4), dense(5), dense(2), path=tmp_path / "b.nnw")
    start = "float sum = row[inputs];"
    library = edited_library(tmp_path, "NeuroNet.cl", start, f"{start} if(inputs == 6) out[-1] = 1;")
    first, second = json.loads(neuronet("check", ".", "--library", library, "--json", status=1).out)["files"]
    assert "library-fails" in [finding["code"] for finding in first["findings"]]
    assert second["own_code"].endswith("forward passes")


def test_a_library_that_cannot_run_is_only_read(neuronet, model, tmp_path):
    library = edited_library(tmp_path, "NeuroNet.mqh", "class CArrayLayer", "class class")
    done = neuronet("check", model, "--library", library)
    assert "own Load is not tried" in done.err and "NeuroNet.mqh:" in done.err and "0 errors" in done.out


def test_a_class_of_the_users_own_is_no_error(neuronet, gated):
    findings, shown = checked(neuronet, LIBRARY)
    assert findings.keys() == {"not-ported"} and shown.endswith("saves the same bytes")


def test_inspect_shows_a_class_of_the_users_own(neuronet, refused, gated):
    found = json.loads(neuronet("inspect", gated, "--library", LIBRARY, "--engine", "library", "--json").out)
    assert [layer["class"] for layer in found["layers"]][1:3] == ["CNeuronBaseOCL", "CNeuronGateOCL"]
    assert found["layers"][0]["weights"] == 5 * 6
    assert "CNeuronGateOCL" in neuronet("inspect", gated, "--library", LIBRARY, "--engine", "library").out
    assert "--library" in refused("inspect", gated, "--engine", "library")


def test_train_and_predict_with_a_class_of_the_users_own(neuronet, gated, linear_data, tmp_path):
    own = ["--library", LIBRARY, "--engine", "library", "--seed", 1]
    start = gated.read_bytes()
    out = neuronet("train", gated, linear_data, *own, "--set", "lr=0.05").out
    before, after = map(float, re.search(r"([\d.e-]+) before, ([\d.e-]+) after", out).groups())
    assert after < before / 2 and (tmp_path / "m.nnw.bak").read_bytes() == start
    neuronet("predict", gated, linear_data, "-o", "y.npy", *own)
    assert np.square(np.load("y.npy") - np.load(linear_data)["y"])[-40:].mean() == pytest.approx(after, 1e-3)


def test_the_engines_predict_alike_from_bars(neuronet, bars_file, tmp_path):
    create(dense(24), dense(5, "TANH"), dense(3, "SIGMOID"), path=tmp_path / "m.nnw")
    for engine in ("port", "library"):
        neuronet(
            "predict", "m.nnw", bars_file, "-o", f"{engine}.npy", "--library", LIBRARY, "--engine", engine, "--tem", 0
        )
    np.testing.assert_allclose(np.load("library.npy"), np.load("port.npy"), atol=1e-5)
    assert "class frequencies" in neuronet("train", "m.nnw", bars_file, "--library", LIBRARY, "--engine", "library").out


def test_the_library_engine_refuses_to_cut_a_trained_model(refused, linear_data, tmp_path):
    net = create(dense(4), dense(2))
    net.layers[0].Weights.AssignArray(np.full(10, 500))
    net.Save(tmp_path / "m.nnw", error=1)
    assert "would cut them" in refused("train", "m.nnw", linear_data, "--library", LIBRARY, "--engine", "library")


def test_a_library_takes_no_release():
    with pytest.raises(InputError, match="its own release"):
        CNet("2021", library=LIBRARY)
