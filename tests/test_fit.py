"""`fit` and `export`."""

import subprocess
import sys

import numpy as np
import pytest
from cases import CASES, Case, assert_close
from models import create, dense, layer, load

from neuronet.training.log import read_log
from neuronet.training.predict import held_out_error
from neuronet.training.samples import samples_for

pytest.importorskip("torch")

FIT = ["--seed", "1", "--device", "cpu", "--release", "2024-05"]


@pytest.fixture
def model(tmp_path):
    """With all that makes a batch's rows depend on each other or on chance."""
    noisy = layer("DropoutOCL", 8, probability=0.2), layer("BatchNormOCL", 8, batch=20), layer("VAEOCL", 4)
    create(dense(4), dense(8, "TANH"), *noisy, dense(2), path=tmp_path / "m.nnw")
    return tmp_path / "m.nnw"


def test_fit_finds_a_known_linear_map(neuronet, linear_data, tmp_path):
    create(dense(4), dense(2), path=tmp_path / "m.nnw")
    neuronet("fit", "m.nnw", linear_data, "--lr", 0.02, *FIT)
    assert_close(load("m.nnw").layers[0].getWeights(), [[0.5, -0.25, 0, 0.1, 0.2], [0, 0.1, 0.3, 0, -0.1]], 1e-4)


def test_fit_reaches_the_noise_floor_of_a_teacher_network(neuronet, tmp_path):
    layers = dense(8), layer("ConvOCL", 4, "TANH", window=2, step=2, window_out=3), dense(2)
    teacher, random = create(*layers, seed=5, WeightsMultiplier=1), np.random.default_rng(0)
    x = random.normal(size=(3000, 8))
    y = np.array([teacher.feedForward(row, tem=False) or teacher.getResults() for row in x])
    np.savez("data.npz", x=x, y=y + random.normal(0, 0.05, y.shape))
    create(dense(8), layer("ConvOCL", 4, "TANH", window=2, step=2, window_out=8), dense(2), path=tmp_path / "m.nnw")
    neuronet("fit", "m.nnw", "data.npz", "--lr", 0.02, "--epochs", 50, "--batch", 64, *FIT)
    net = load("m.nnw")
    assert y.var() > 20 * 0.05**2
    assert held_out_error(net, samples_for(net, "data.npz"), np.arange(2700, 3000)) < 1.3 * 0.05**2


def test_the_best_weights_are_saved_and_the_engine_finds_their_error(neuronet, bars_file, tmp_path):
    layers = dense(45), layer("BatchNormOCL", 45, batch=30), layer("DropoutOCL", 45), dense(63, "TANH")
    create(*layers, layer("RevInDenormOCL", 63, layers=1), path=tmp_path / "m.nnw")
    done = neuronet("fit", "m.nnw", bars_file, "--lr", 0.05, "--patience", 1, *FIT)
    errors, net = read_log(tmp_path / "m.nnw.log.csv")["held-out error"][:, 1], load("m.nnw")
    samples = samples_for(net, bars_file)
    assert "stopped early" in done.out and errors.argmin() == len(errors) - 2
    assert held_out_error(net, samples, samples.split(0.1)[1]) == pytest.approx(errors.min(), rel=1e-4)
    assert (tmp_path / "m.nnw.bak").exists()


def test_a_resumed_run_ends_where_an_unbroken_one_does(neuronet, refused, model, linear_data, tmp_path):
    neuronet("fit", model, linear_data, "-o", "whole.nnw", "--epochs", 4, *FIT)
    neuronet("fit", model, linear_data, "--epochs", 2, *FIT)
    neuronet("fit", model, linear_data, "--epochs", 4, "--resume", *FIT)
    np.testing.assert_equal(load(model).tensors(), load("whole.nnw").tensors())
    assert len(read_log(tmp_path / "m.nnw.log.csv")["held-out error"]) == 5
    assert "same data and options" in refused("fit", model, linear_data, "--resume", "--batch", 8, *FIT)
    (tmp_path / "m.nnw.fit").write_bytes(b"spoilt")
    assert "is damaged" in refused("fit", model, linear_data, "--resume", *FIT)


def test_two_processes_train_as_one_does(neuronet, model, linear_data, tmp_path):
    neuronet("fit", model, linear_data, "-o", "one.nnw", "--epochs", 3, *FIT)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, "-m", "neuronet", "fit", model, linear_data, "-o", "two.nnw", "--epochs", "3", *FIT]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.count("on cpu x 2") == 1, done.stderr
    one, two = load("one.nnw").tensors(), load("two.nnw").tensors()
    for name in one:
        assert_close(two[name], one[name], name=name)
    assert (one["0.Weights"] != load(model).tensors()["0.Weights"]).all()


def test_fit_leaves_frozen_layers_alone_and_warns_of_the_clamp(neuronet, model, linear_data):
    neuronet("edit", model, "--freeze", "1-3")
    done = neuronet("fit", model, linear_data, "-o", "out.nnw", "--epochs", 1, *FIT, "--set", "MAX_WEIGHT=0.01")
    before, after = load(model), load("out.nnw")
    assert "further training under MAX_WEIGHT=0.01 would cut" in done.err
    np.testing.assert_array_equal(after.layers[0].getWeights(), before.layers[0].getWeights())
    assert not after.layers[3].getBatchOptions()[:, 3:].any()
    assert (after.layers[4].getWeights() != before.layers[4].getWeights()).all()


def test_fit_stops_at_a_non_finite_value(refused, tmp_path):
    net = create(dense(4), dense(3), dense(3), dense(2))
    net.layers[1].Weights.AssignArray(np.full(12, 1e30))
    net.Save("m.nnw")
    before = (tmp_path / "m.nnw").read_bytes()
    np.savez("data.npz", x=np.full((50, 4), 1e20), y=np.zeros((50, 2)))
    assert "layer 2 (CNeuronBaseOCL) is not finite" in refused("fit", "m.nnw", "data.npz", *FIT)
    assert (tmp_path / "m.nnw").read_bytes() == before


def test_a_fit_that_turns_non_finite_saves_its_best_epoch_as_a_finished_one(
    neuronet, refused, linear_data, monkeypatch
):
    from neuronet.torch.fit import Fitting

    create(dense(4), dense(2), release="2021", path="m.nnw")
    options = linear_data, "--seed", 1, "--device", "cpu"
    neuronet("fit", "m.nnw", *options, "-o", "finished.nnw", "--epochs", 1)
    step = Fitting._step

    def spoilt_after_an_epoch(fitting, stops):
        if fitting.progress.step == fitting.steps_an_epoch:
            fitting.module.get_parameter("0.Weights").data.fill_(np.nan)
        return step(fitting, stops)

    monkeypatch.setattr(Fitting, "_step", spoilt_after_an_epoch)
    assert "is not finite" in refused("fit", "m.nnw", *options, "-o", "stopped.nnw")
    stopped, finished = load("stopped.nnw"), load("finished.nnw")
    np.testing.assert_equal(stopped.tensors(), finished.tensors())
    assert stopped.header.error == finished.header.error > 0


EXPORTED = [case for case in CASES if not any(word in case.name for word in ("stock", "sgd", "rho0", "-out"))]


@pytest.mark.parametrize("case", EXPORTED, ids=repr)
def test_an_exported_graph_fits_metatraders_runtime_and_gives_the_frozen_twins_outputs(case, neuronet):
    import onnx
    import onnxruntime

    from neuronet.torch import to_module

    window = case.spec["window"] * case.spec["tem"]
    neuronet("export", case.start, "-o", "m.onnx", "--release", case.release.name, "--tem", window)
    model = onnx.load("m.onnx")
    assert model.ir_version == 8 and [(entry.domain, entry.version) for entry in model.opset_import] == [("", 17)]
    for end in (*model.graph.input, *model.graph.output):
        assert end.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        assert all(dimension.dim_value > 0 for dimension in end.type.tensor_type.shape.dim)
    assert all(tensor.data_type != onnx.TensorProto.DOUBLE for tensor in model.graph.initializer)

    module = to_module(case.start, case.release).eval()
    module.statistics_frozen = module.mean_only = True
    inputs = {name: case.data[name][1:2].astype(np.float32) for name in ("x", "second") if name in case.data}
    (got,) = onnxruntime.InferenceSession("m.onnx", providers=["CPUExecutionProvider"]).run(["y"], inputs)
    assert_close(got, module(*inputs.values(), window=window or 1, tem=bool(window)).detach())
    np.testing.assert_equal(dict(np.load("m.npz")), case.loaded().tensors())


def test_export_says_how_far_freezing_moves_the_outputs(neuronet):
    def moved(name):
        case = Case(name)
        out = neuronet("export", case.start, case.folder / "data.npz", "-o", "m.onnx").out
        return float(out.partition("moves the outputs by ")[2].split()[0])

    assert moved("2024-05/dense-adam") == 0 and moved("2024-05/batchnorm") > 1e-3


def test_export_allows_a_gap_past_its_tolerance_only_if_rounding_explains_it(neuronet, refused, tmp_path, monkeypatch):
    from neuronet.torch import export

    model = Case("2024-05/attention-adam").start
    monkeypatch.setattr(export, "TOLERANCE", -1)
    neuronet("export", model, "-o", "kept.onnx")
    monkeypatch.setattr(export, "_rounding", lambda *_: -1)
    assert "so it was not written" in refused("export", model, "-o", "m.onnx")
    assert [path.name for path in tmp_path.glob("*.onnx")] == ["kept.onnx"]


def test_export_does_not_overwrite_a_data_set(refused, model, linear_data):
    before = linear_data.read_bytes()
    assert "is not an export" in refused("export", model, "-o", linear_data.with_suffix(".onnx"))
    assert linear_data.read_bytes() == before
