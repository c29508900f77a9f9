"""The user's own library, run as it is: fixtures/library stands for it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from neuronet import CLayerDescription, CNet, FormatError, InputError, NeuroNetWarning, NonFiniteError, Release
from neuronet.library.errors import LibraryError, NotRunnable
from neuronet.library.kernel_source import KernelSource
from neuronet.library.net import LibraryNet

ROOT = Path(__file__).parents[1]
LIBRARY = ROOT / "fixtures" / "library"
DENSE = [{"count": 3}, {"count": 5}, {"count": 2, "activation": "None"}]
GATED = [{"count": 3}, {"type": "defNeuronGateOCL", "count": 3}, {"count": 2, "activation": "None"}]
X, Y = [0.5, -1, 0.25], [0.3, -0.2]


@pytest.fixture(scope="module", autouse=True)
def one_process_for_all():
    """A library's process lives as long as one of its networks."""
    net = LibraryNet(LIBRARY)
    yield
    net.close()


def created(layers=DENSE, library=LIBRARY, **options):
    net = LibraryNet(library, **{"seed": 3} | options)
    net.Create(layers)
    return net


def trained(net, steps=1):
    for _ in range(steps):
        net.feedForward(X, tem=False)
        net.backProp(Y)
    return net


def edited(folder, *edits):
    """A copy of the library, with each (file, old, new) replaced."""
    library = shutil.copytree(LIBRARY, folder / "library")
    for name, old, new in edits:
        text = (library / name).read_text()
        assert old in text
        (library / name).write_text(text.replace(old, new))
    return library


def straying(folder, statement):
    return edited(
        folder, ("NeuroNet.cl", "const int at = neuron * row + k;", f"int at = neuron * row + k; {statement}")
    )


def test_it_loads_predicts_and_saves_a_file_of_the_port(tmp_path):
    port = CNet(Release.named("2024-11", MAX_WEIGHT=100), seed=1)
    port.Create([CLayerDescription(type="defNeuronBaseOCL", **layer) for layer in DENSE])
    port.Save(tmp_path / "port.nnw", 0.5, 0.25, 0.125, 99)
    net = LibraryNet(LIBRARY)
    net.Load(tmp_path / "port.nnw")
    assert net.to_bytes() == (tmp_path / "port.nnw").read_bytes()
    assert net.header == (0.5, 0.25, 0.125, 99)
    for each in (port, net):
        each.feedForward(X, tem=False)
    np.testing.assert_allclose(net.getResults(), port.getResults(), atol=1e-6)
    np.testing.assert_allclose(net.GetLayerOutput(1), port.GetLayerOutput(1), atol=1e-6)


def test_it_learns_by_its_own_kernels_with_replaced_constants():
    net = created(DENSE[::2], constants={"lr": 0.125, "MAX_WEIGHT": 0.4})
    before = net.tensors()["0.Weights"].reshape(2, 4)
    miss = Y - before @ [*X, 1]
    expected = np.clip(before + 0.125 * np.outer(miss, [*X, 1]), -0.4, 0.4)
    np.testing.assert_allclose(trained(net).tensors()["0.Weights"], expected.ravel(), atol=1e-6)
    assert net.getRecentAverageError() == pytest.approx(np.mean(miss**2))


def test_a_users_own_class_takes_a_second_input_and_survives_a_save(tmp_path):
    net, gradient = created(GATED), np.zeros(3)
    assert [layer.name for layer in net.layers] == ["CNeuronBaseOCL", "CNeuronGateOCL", "CNeuronBaseOCL"]
    net.feedForward(X, second=[1, 2, 3])
    np.testing.assert_allclose(net.GetLayerOutput(1), np.add(X, [1, 2, 3]))
    expected = (Y - net.getResults()) @ net.tensors()["1.Weights"].reshape(2, 4)[:, :3]
    net.backProp(Y, [1, 2, 3], gradient)
    np.testing.assert_allclose(gradient, expected, atol=1e-6)
    net.Save(tmp_path / "gate.nnw")
    again = LibraryNet(LIBRARY)
    again.Load(tmp_path / "gate.nnw")
    np.testing.assert_array_equal(again.tensors()["1.Gains"], net.tensors()["1.Gains"])


def test_each_network_has_its_own_seed_unless_it_shares_one():
    first, second = LibraryNet(LIBRARY, seed=5), LibraryNet(LIBRARY, seed=5)
    follower = LibraryNet(LIBRARY, seed=first)
    for net in (first, second, follower):
        net.Create(DENSE)
    assert first.to_bytes() == second.to_bytes() != follower.to_bytes()


def test_train_mode_and_the_soft_update():
    net, source = created(), trained(created(), 3)
    before = net.tensors()["1.Weights"]
    net.TrainMode(False)
    np.testing.assert_array_equal(trained(net).tensors()["1.Weights"], before)
    net.WeightsUpdate(source, 0.25)
    np.testing.assert_allclose(net.tensors()["1.Weights"], 0.75 * before + 0.25 * source.tensors()["1.Weights"], 1e-6)


def test_a_reloaded_network_goes_its_own_way():
    net = trained(created())
    before, twin = net.to_bytes(), net.reloaded(seed=1)
    assert twin.to_bytes() == before
    assert trained(twin).to_bytes() != before == net.to_bytes()


def test_a_failed_load_leaves_the_network_as_it_was(tmp_path):
    net = created()
    before = net.to_bytes()
    (tmp_path / "cut.nnw").write_bytes(before[:-30])
    with pytest.raises(FormatError, match=r"cut\.nnw: the Load of the library"):
        net.Load(tmp_path / "cut.nnw")
    assert net.to_bytes() == before


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda net: net.feedForward([1, 2]), "has 2 values, and the network takes 3"),
        (lambda net: net.feedForward([1, 2, np.nan]), "NaN"),
        (lambda net: net.backProp(Y), "call feedForward before"),
        (lambda net: net.GetLayerOutput(3), "no layer 3"),
        (lambda net: net.Create([{"count": 2}, {"type": "defNeuronConvOCL"}]), "has no defNeuronConvOCL"),
        (lambda net: net.Create([{"count": 2}, {"type": 0x7885}]), "there is no layer of type"),
        (lambda net: net.Create([{"count": 2}, {"window": 2}]), "has no field window"),
        (lambda net: net.Create([{"count": 2}, {"count": 2.5}]), "count cannot be 2.5"),
        (lambda net: LibraryNet(LIBRARY, constants={"b1": 0.5}), "defines no constant b1"),
    ],
)
def test_misuse_is_named(misuse, words):
    with pytest.raises(InputError, match=words):
        misuse(created())


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("if(at == 0) weights[row * get_global_size(0) + 1] = 1;", "kernel DenseLearn wrote 8 bytes past the end"),
        ("weights[-2] = 1;", "kernel DenseLearn wrote before the start"),
        ("weights[(long)(at + 1) << 40] = 1;", "the process that ran the library ended"),
    ],
)
def test_a_stray_write_or_a_crash_costs_the_run_and_not_the_file(statement, words, tmp_path):
    net = created(library=straying(tmp_path, statement), device="cpu")
    net.Save(tmp_path / "model.nnw")
    before = (tmp_path / "model.nnw").read_bytes()
    with pytest.raises(LibraryError, match=words):
        trained(net)
    with pytest.raises(LibraryError, match=words):
        net.Save(tmp_path / "model.nnw")
    assert (tmp_path / "model.nnw").read_bytes() == before


def test_a_stray_write_late_in_a_run_is_found_before_the_save(tmp_path):
    net = trained(created(library=straying(tmp_path, "if(speed[at] != 0) speed[row * get_global_size(0)] = 1;")), 2)
    with pytest.raises(LibraryError, match="kernel DenseLearn wrote 4 bytes past the end"):
        net.Save(tmp_path / "model.nnw")
    assert not (tmp_path / "model.nnw").exists()


def test_force_goes_on_after_a_write_that_the_padding_caught(tmp_path):
    net = created(library=straying(tmp_path, "weights[row * get_global_size(0)] = 1;"), force=True)
    with pytest.warns(NeuroNetWarning, match="Padding caught it"):
        trained(net, 2)
    assert net.to_bytes() == trained(created(), 2).to_bytes()


def test_a_nan_is_never_saved(tmp_path):
    net = trained(created(library=straying(tmp_path, "speed[at] = NAN;")))
    with pytest.raises(NonFiniteError):
        net.Save(tmp_path / "model.nnw")
    assert not (tmp_path / "model.nnw").exists()


@pytest.mark.parametrize(
    ("edit", "error", "words"),
    [
        (("NeuroNet.cl", "float sum = row[inputs];", "float sum = bias;"), NotRunnable, "DenseForward .* line 28:"),
        (("Layers/Dense.mqh", "t++;", "t = ) 1;"), NotRunnable, r"Dense\.mqh:\d+"),
        (("Layers/Dense.mqh", "t++;", "int none[]; none[t] = 0;"), LibraryError, r"Dense\.mqh:\d+: .*out of range"),
        (("Layers/Dense.mqh", "5, momentum)", "5, 0.5)"), LibraryError, "backProp failed .*DenseLearn did not run"),
    ],
)
def test_a_fault_in_the_library_is_shown_with_its_place(edit, error, words, tmp_path):
    with pytest.raises(error, match=words):
        trained(created(library=edited(tmp_path, edit)))


def test_a_float64_copy_with_older_signatures_runs(tmp_path):
    library = edited(
        tmp_path,
        ("NeuroNet.mqh", "bool              Create(CArrayObj *descriptions);", "bool Make(CArrayObj *descriptions);"),
        ("NeuroNet.mqh", "CNet::Create", "CNet::Make"),
        ("NeuroNet.mqh", "CNet(void) : opencl", "CNet(CArrayObj *descriptions) : opencl"),
        ("NeuroNet.mqh", "steps(0) {}", "steps(0) { Make(descriptions); }"),
        ("NeuroNet.mqh", ", int window = 1, bool tem = true, CBufferFloat *second = NULL)", ")"),
        ("NeuroNet.mqh", " || !OnDevice(second))", ")"),
        ("NeuroNet.mqh", "Neuron(i - 1), second))", "Neuron(i - 1), NULL))"),
    )
    for path in [*library.rglob("*.mqh"), library / "NeuroNet.cl"]:
        text = path.read_text().replace("Float", "Double").replace("float", "double")
        path.write_text(re.sub(r"(\.\d+)f", r"\1", text), "utf-16")
    net, again = trained(created(library=library), 2), LibraryNet(library)
    net.Save(tmp_path / "old.nnw")
    again.Load(tmp_path / "old.nnw")
    assert again.getResults().dtype == np.float64
    np.testing.assert_allclose(again.getResults(), trained(created(), 2).getResults(), atol=1e-6)
    with pytest.raises(NotRunnable, match="no CNet::feedForward for these arguments"):
        net.feedForward(X, second=X)


def test_a_kernel_is_cut_out_with_what_it_needs_alone():
    text = (LIBRARY / "NeuroNet.cl").read_text()
    forward = KernelSource(text, {}).excerpt("DenseForward")
    assert "float Activate(" in forward.text and "Slope" not in forward.text and "MAX_WEIGHT" not in forward.text
    assert KernelSource("\n// a remark\n" + text, {"MAX_WEIGHT": 2}).excerpt("DenseForward").text == forward.text
    assert "#define MAX_WEIGHT 2.0f" in KernelSource(text, {"MAX_WEIGHT": 2}).excerpt("DenseLearn").text


def test_the_recorder_writes_what_the_library_computes(tmp_path):
    case = {"seed": 3, "constants": {"lr": 0.05}, "layers": GATED, "second": 3, "tau": 0.5}
    (tmp_path / "case.json").write_text(json.dumps(case))
    command = [sys.executable, ROOT / "tools" / "record_case.py", LIBRARY, tmp_path]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    data, limits = np.load(tmp_path / "data.npz"), json.loads((tmp_path / "tolerance.json").read_text())
    net = LibraryNet(LIBRARY, constants=case["constants"])
    net.Load(tmp_path / "start.nnw")
    net.feedForward(data["x"][0], second=data["second"][0])
    np.testing.assert_array_equal(net.getResults(), data["outputs"][0])
    net.backProp(data["y"][0])
    assert net.to_bytes()[32:] == (tmp_path / "step1.nnw").read_bytes()[32:]
    assert limits["outputs"] == pytest.approx(1e-4 * np.abs(data["outputs"]).max(), rel=0.01)
    assert {"created.nnw", "step5.nnw", "soft.nnw", "predicted", "second_gradient"} < limits.keys()
