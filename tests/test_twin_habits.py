"""The twin of a class that it has never seen. Each habit here replaces the feedForward of a layer of six neurons."""

import inspect

import numpy as np
import pytest
from cases import assert_close
from models import create, dense, layer

from neuronet import CVAE, Activation, CNeuronTransposeOCL, InputError
from neuronet.device.kernels import kernels as signatures

torch = pytest.importorskip("torch")

from neuronet.torch import kernels, to_module  # noqa: E402
from neuronet.torch.export import export  # noqa: E402

X = np.random.default_rng(0).normal(size=(8, 4)).astype(np.float32)


def run(self, kernel, items, *arguments):
    self.OpenCL.Execute(str(self), kernel, items, 1, *arguments)


def unsaved(self, name, size, fill=0):
    """A buffer that no file holds."""
    return vars(self).setdefault(f"_{name}", self.OpenCL.AddBuffer(size, fill))


def adopts_and_changes_in_place(self, prev, second=None):
    self.Output = prev.getOutput()
    run(self, "SumMatrix", 4, self.Output, self.Output, self.Output, 1.5)


def leaves_a_remainder(self, prev, second=None):
    run(self, "SumMatrix", 4, prev.getOutput(), prev.getOutput(), self.Output, 1)


def adds_a_host_filled_constant(self, prev, second=None):
    constant = unsaved(self, "constant", 6)
    constant.AssignArray(np.arange(6))
    run(self, "SumMatrix", 6, prev.getOutput(), constant, self.Output, 1)


def takes_its_input_for_weights(self, prev, second=None):
    run(self, "FeedForward", 1, prev.getOutput(), prev.getOutput(), self.Output, 2, 2, Activation.TANH)


def remembers_its_output(self, prev, second=None):
    mixed = unsaved(self, "mixed", 6)
    run(self, "SumMatrix", 6, prev.getOutput(), self.Output, mixed, 0.5)
    run(self, "SoftMax_FeedForward", 2, mixed, self.Output, 3)


def keeps_a_stack(self, prev, second=None):
    run(self, "ConcatenateBuffers", 6, prev.getOutput(), self.PrevOutput, self.Output, 2)
    run(self, "Copy", 6, self.Output, self.PrevOutput)


def remembers_outside_the_file(self, prev, second=None):
    memory = unsaved(self, "memory", 6)
    run(self, "SumMatrix", 6, prev.getOutput(), memory, memory, 0.5)
    run(self, "Transpose", 6, memory, self.Output, 2, 3)


def swaps_with_its_last_input(self, prev, second=None):
    run(self, "Fill", 6, self.Output, 0.25)
    run(self, "Copy", 4, prev.getOutput(), self.Output)
    run(self, "Swap", 6, self.Output, self.PrevOutput)
    run(self, "SumMatrix", 6, self.Output, self.PrevOutput, self.Output, 0.5)
    run(self, "SumMatrix", 6, self.Output, self.PrevOutput, self.PrevOutput, 0.5)


def computes_a_constant_only_in_training(self, prev, second=None):
    if self.bTrain:
        run(self, "Transpose", 4, self.Weights, self.PrevOutput, 2, 2)
    run(self, "SumMatrix", 6, prev.getOutput(), self.PrevOutput, self.Output, 1)


def draws_on_the_host(self, prev, second=None):
    drawn = unsaved(self, "drawn", 6)
    self.OpenCL.Receive(str(self), drawn, 6, lambda: self.OpenCL.random.MathRand(6) / 32767)
    run(self, "SumMatrix", 6, prev.getOutput(), drawn, self.Output, 1)


SAVED_MEMORY = [remembers_its_output, keeps_a_stack, swaps_with_its_last_input]
MEMORY = [*SAVED_MEMORY, remembers_outside_the_file]
WITHOUT_MEMORY = [
    adopts_and_changes_in_place,
    leaves_a_remainder,
    adds_a_host_filled_constant,
    takes_its_input_for_weights,
    computes_a_constant_only_in_training,
    draws_on_the_host,
]


@pytest.fixture
def net(habit, monkeypatch):
    monkeypatch.setattr(CNeuronTransposeOCL, "feedForward", habit)
    layers = dense(4), dense(6, "TANH"), layer("TransposeOCL", 2, window=3), dense(2)
    return create(*layers, WeightsMultiplier=1)._copy(seed=3)


def engine_outputs(net, rows):
    outputs = []
    for row in rows:
        net.feedForward(row, tem=False)
        outputs.append(net.getResults())
    return outputs


@pytest.mark.parametrize("habit", MEMORY + WITHOUT_MEMORY)
def test_batches_give_what_the_engine_gives_row_by_row(habit, net):
    module = to_module(net, seed=3)
    assert module._remembers_inputs() == (habit in MEMORY)
    for rows, training in ((X[:4], True), (X[4:5], True), (X[5:], False)):
        net.TrainMode(training)
        outputs = module.train(training)(rows)
        outputs.sum().backward()
        assert_close(outputs.detach(), engine_outputs(net, rows))


@pytest.mark.parametrize("habit", [*SAVED_MEMORY, computes_a_constant_only_in_training])
def test_state_goes_back_with_the_model_and_restarts_no_optimiser(net):
    net.layers[2].t = 7
    module = to_module(net)
    module(X[:4])
    returned = module.to_net()
    returned.TrainMode(False)
    assert_close(module.eval()(X[4:]).detach(), engine_outputs(returned, X[4:]))
    assert returned.layers[2].t == 7


@pytest.mark.parametrize("habit", MEMORY)
def test_the_gradient_reaches_earlier_rows_through_the_state(net):
    def last_row(x):
        return to_module(net).double()(x)[-1]

    x = torch.tensor(X[:3], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.grad(last_row(x).sum(), x)[0][0].abs().max() > 1e-4
    assert torch.autograd.gradcheck(last_row, [x], fast_mode=True)


@pytest.mark.parametrize("habit", MEMORY)
def test_frozen_state_gives_each_row_the_saved_memory(net):
    module = to_module(net)
    module.statistics_frozen = True
    assert_close(module(X[:3]).detach(), [engine_outputs(net._copy(), [row])[0] for row in X[:3]])


@pytest.mark.parametrize("habit", MEMORY + WITHOUT_MEMORY)
def test_each_habit_can_be_exported(habit, net):
    exported = export(net, {"x": X}, window=1, tem=False)
    assert exported.runtime_gap < 1e-5 and (exported.freezing_gap > 0) == (habit in MEMORY)


@pytest.mark.parametrize("habit", [draws_on_the_host])
def test_without_a_seed_draws_follow_torchs_generator(net):
    def outputs(seed):
        torch.manual_seed(seed)
        return to_module(net)(X[:1].repeat(2, axis=0))

    assert torch.equal(outputs(1), outputs(1)) and not torch.equal(outputs(1), outputs(2))
    assert not torch.equal(*outputs(1))


def samples_in_an_inner_layer(self, prev, second=None):
    if "_vae" not in vars(self):
        vars(self)["_vae"] = CVAE(self.OpenCL).Init(0, 3, self.optimization, 1)
    self._vae.feedForward(prev)
    run(self, "Copy", 3, self._vae.Output, self.Output)


@pytest.mark.parametrize("habit", [samples_in_an_inner_layer])
def test_mean_only_reaches_an_inner_layer(net):
    module = to_module(net)
    assert not torch.equal(module(X), module(X))
    module.mean_only = True
    _, hidden, sampled, _ = module._outputs(X, None, 1, False)
    assert torch.equal(sampled[:, :3], hidden[:, :3])


@pytest.mark.parametrize("habit", [remembers_outside_the_file])
def test_a_function_may_carry_state_through_a_whole_batch_and_write_at_indices(net, monkeypatch):
    calls = []

    def SumMatrix(task, a, b, out, multiplier):
        calls.append(task.rows)
        values = [b.carried()]
        for row in a.read():
            values.append((row + values[-1]) * multiplier)
        out.write(torch.stack(values[1:]))

    def Transpose(task, in_, out, rows, columns):
        out.write_at(task.arange(task.items).reshape(columns, rows).T, in_.read())

    monkeypatch.setitem(kernels.functions(), "SumMatrix", SumMatrix)
    monkeypatch.setitem(kernels.functions(), "Transpose", Transpose)
    module = to_module(net)
    assert_close(torch.cat([module(X[:5]), module(X[5:])]).detach(), engine_outputs(net, X))
    assert calls[-2:] == [5, 3] and module._remembers_inputs()


def test_a_kernel_that_runs_while_a_layer_is_loaded_fills_a_constant(monkeypatch):
    def load_members(self, record):
        super(CNeuronTransposeOCL, self).load_members(record)
        run(self, "Fill", 4, unsaved(self, "constant", 6), 0.5)

    def adds_it(self, prev, second=None):
        run(self, "SumMatrix", 6, prev.getOutput(), self._constant, self.Output, 1)

    monkeypatch.setattr(CNeuronTransposeOCL, "load_members", load_members, raising=False)
    monkeypatch.setattr(CNeuronTransposeOCL, "feedForward", adds_it)
    module = to_module(create(dense(6), layer("TransposeOCL", 2, window=3)))
    assert module(torch.ones(1, 6)).tolist() == [[1.5, 1.5, 1.5, 1.5, 1, 1]]


def test_a_kernel_without_a_function_is_refused_by_name(monkeypatch):
    monkeypatch.delitem(kernels.functions(), "Transpose")
    with pytest.raises(InputError, match=r"layer 1 \(CNeuronTransposeOCL\) has no PyTorch twin.* kernel Transpose "):
        to_module(create(dense(6), layer("TransposeOCL", 2, window=3)))


@pytest.mark.parametrize("name", [name for name in kernels.functions() if not name.startswith("draw_")])
def test_a_function_has_its_kernels_arguments(name):
    """The last of them may be gathered, as in `*widths`."""
    function = inspect.getfullargspec(kernels.functions()[name])
    ours = [argument.removesuffix("_") for argument in function.args]
    theirs = ["task", *(parameter.name for parameter in signatures()[name].parameters)]
    assert ours == (theirs[: len(ours)] if function.varargs else theirs)
