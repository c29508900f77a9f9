"""`check` judges by the library that is to load the model, and its advice can be followed."""

import json

import numpy as np
import pytest
from cases import FIXTURES, Case
from libraries import write_copy
from models import create, dense, expert_folder, layer

from neuronet import Type

LAYOUTS = FIXTURES / "layouts"


@pytest.fixture
def check(neuronet):
    """The findings about one model, by their codes."""

    def run(*words, status=0):
        (found,) = json.loads(neuronet("check", *words, "--json", status=status).out)["files"]
        return {finding["code"]: finding for finding in found["findings"]}

    return run


def test_a_class_that_the_library_lacks_is_an_error_and_no_conversion_is_advised(check, tmp_path):
    library = write_copy(tmp_path / "library", without=[Type.defNeuronRMAT])
    finding = check(Case("2024-11/rmat").start, "--library", library, status=1)["release"]
    assert "has no defNeuronRMAT" in finding["message"] and "neuronet convert" not in finding["advice"]


def test_a_library_between_the_releases_is_judged_by_its_own_layout(check, tmp_path):
    library = write_copy(tmp_path / "library", "2024-05", long_gradient=True, train_field=False)
    assert "release" not in check(LAYOUTS / "2022-float32.nnw", "--library", library)
    finding = check(Case("2024-05/dense-adam").start, "--library", library, status=1)["release"]
    assert "neuronet convert" not in finding["advice"]


@pytest.mark.parametrize("by_library", [False, True])
def test_a_conversion_that_is_advised_mends_the_model(by_library, check, neuronet, tmp_path):
    flags = ("--library", write_copy(tmp_path / "library", "2024-05")) if by_library else ("--release", "2024-05")
    model = Case("2021/conv-adam").start
    assert "convert --to 2024-05" in check(model, *flags, status=1)["release"]["advice"]
    neuronet("convert", model, "--to", "2024-05", "-o", "m.nnw")
    assert "release" not in check("m.nnw", *flags)


@pytest.mark.parametrize(
    "words",
    [
        (Case("2021/attention-adam").start, "--release", "2024-05"),
        (Case("2021/dense-sgd").start, "--release", "2024-11"),
        (Case("2021/part8-fractal").start, "--release", "2024-11"),
        (Case("2024-05/dense-adam").start, "--release", "2021"),
        (Case("2024-05/dense-adam").start, "--release", "2024-05", "--set", "MAX_GRAD=1"),
        (LAYOUTS / "2024-11-mamba.nnw", "--release", "2024-05"),
    ],
)
def test_a_sound_file_gets_no_advice_about_damage(words, check):
    said = json.dumps(check(*words, status=1))
    assert "damage" not in said and "restore" not in said and ".bak" not in said


IDLE_LAYERS = {
    "layers 1)": layer("DropoutOCL", 4, probability=0.2),
    "batch of 1 (layers 1)": layer("BatchNormOCL", 4, batch=1),
    "(layers 1.": layer("RMAT", 2, window=2, window_out=2, layers=1, step=1, batch=1),
}


@pytest.mark.parametrize("place", IDLE_LAYERS)
def test_a_stale_buffer_is_warned_of_until_the_library_is_mended(place, check, tmp_path):
    create(dense(4), IDLE_LAYERS[place], dense(2), release="2024-11", path="m.nnw")
    stock, mended = (write_copy(tmp_path / f"{stale}", stale_getters=stale) for stale in (True, False))
    for flags in (("--library", stock), ("--release", "2024-11")):
        finding = check("m.nnw", *flags)["stale-buffer"]
        assert finding["severity"] == "warning" and place in finding["message"] and "const" in finding["advice"]
    assert "stale-buffer" in check("m.nnw")
    assert "stale-buffer" not in check("m.nnw", "--library", mended)


def test_no_stale_buffer_where_layers_are_busy_or_the_release_is_sound(check):
    create(dense(4), layer("BatchNormOCL", 4, batch=2), dense(2), release="2024-11", path="busy.nnw")
    assert "stale-buffer" not in check("busy.nnw", "--release", "2024-11")
    create(dense(4), layer("DropoutOCL", 4, probability=0.2), dense(2), path="older.nnw")
    assert "stale-buffer" not in check("older.nnw", "--release", "2024-05")


@pytest.mark.parametrize(("lots", "buy_share"), [(0.3, 1), (0, 0)])
def test_the_shares_of_trades_are_the_policys_and_not_the_noises(lots, buy_share, neuronet, tmp_path):
    path = expert_folder("samformer-study", tmp_path / "files") / "SAMformerAct.nnw"
    actor = create(dense(12), dense(12), layer("VAEOCL", 6), release="2024-11")
    weights = np.zeros((12, 13))
    weights[:6, -1] = lots, 0.5, 0.5, 0, 0.5, 0.5  # The variances stay at 1, far above these means.
    actor.layers[0].Weights.AssignArray(weights)
    actor.Save(path)
    (found,) = json.loads(neuronet("check", path, "--json").out)["files"]
    assert (found["actions"]["buy_share"], found["actions"]["sell_share"]) == (buy_share, 0)
    assert found["actions"]["with_noise"]["sell_share"] > 0.05
    assert any("VAE layer's noise" in finding["message"] for finding in found["findings"]) == (not buy_share)
