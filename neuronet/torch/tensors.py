"""The twin's parameters and buffers: what they are called, and how they go back into a network."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from neuronet.device.buffer import CBufferFloat, Storage
from neuronet.layers.base.batchnorm import BETA, GAMMA, MEAN, VARIANCE, CNeuronBatchNormOCL
from neuronet.layers.base.conformer import CNeuronConformer
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.vision.xcit import CNeuronXCiTOCL
from neuronet.network.net import CNet
from neuronet.network.weights import neurons
from neuronet.torch.buffers import tensor_of

COLUMNS = {"mean": MEAN, "variance": VARIANCE, "gamma": GAMMA, "beta": BETA}  # in the order of buffers.BatchOptions


class Layer(nn.Module):
    """Holds one layer's tensors and inner layers, under the names of the layer's own members. It computes nothing."""

    def __init__(self, description: str = "") -> None:
        super().__init__()
        self.description = description

    def extra_repr(self) -> str:
        return self.description


@dataclass(eq=False)
class Held:
    """A tensor of the module, and the buffer that it stands for."""

    storage: Storage  # as the passes know it, with the values that it had in the file
    module: nn.Module
    name: str
    saved_as: list[str]  # its names in CNet.tensors(): none if no file holds it, several if layers share it
    places: slice  # within that saved buffer
    skipped: int = 0  # the buffer's first values, which the tensor leaves out

    @property
    def tensor(self) -> Tensor:
        return getattr(self.module, self.name)

    def values(self) -> Tensor:
        """The whole buffer."""
        return nn.functional.pad(self.tensor, (self.skipped, 0)) if self.skipped else self.tensor

    def restart(self) -> None:
        """Go back to the values that the buffer had after Load."""
        self.tensor.copy_(tensor_of(self.storage)[self.skipped :])

    def store(self, saved: dict[str, CBufferFloat]) -> bool:
        """Write the values that are no longer the file's into a network's buffers. Tells whether there were any."""
        before = self.storage.on_host()[self.skipped :]
        tensor = self.tensor.detach().cpu()
        now = (tensor.double() if tensor.element_size() < 4 else tensor).numpy().astype(before.dtype, copy=False)
        changed = now != before
        if not changed.any():
            return False
        for name in self.saved_as:
            values = saved[name].GetData()
            np.copyto(values[self.places], now, where=changed)
            saved[name].AssignArray(values)
        return True


class Tensors:
    """Gives `root` a child for each layer of `net`, with its weights as parameters and its statistics as buffers."""

    def __init__(self, root: nn.Module, net: CNet) -> None:
        self.held: dict[Storage, Held] = {}
        self.columns: dict[Storage, tuple[Storage, ...]] = {}  # for each BatchOptions
        self._root = root
        self._names: dict[Storage, list[str]] = {}
        for name, buffer in saved_buffers(net).items():
            self._names.setdefault(buffer.storage, []).append(name)
        for neuron in neurons(net):
            self._add_layer(neuron)

    def add(self, storage: Storage, is_written: bool) -> None:
        """Any other buffer that a pass reads before writing it. Only state that a file holds joins the state_dict."""
        if storage in self.held:
            return
        if is_written and storage in self._names:
            self._hold(storage, self._names[storage][0], self._names[storage])
            return
        name = f"_unsaved_{len(self.held)}"
        self._root.register_buffer(name, tensor_of(storage), persistent=False)
        self.held[storage] = Held(storage, self._root, name, [], slice(None))

    def _add_layer(self, neuron: CNeuronBaseOCL) -> None:
        parent, _, member = neuron.name.rpartition(".")
        self._module(parent, nn.ModuleList).add_module(
            member, Layer(f"{type(neuron).__name__}, {neuron.Neurons()} neurons")
        )
        for member, weights in neuron.trainable().items():
            if (storage := weights.values.storage) not in self.held:
                self._hold(storage, f"{neuron.name}.{member}", self._names[storage], learnt=True)
        if isinstance(neuron, CNeuronBatchNormOCL) and neuron.BatchOptions.storage not in self.columns:
            self._split_options(neuron.name, neuron.BatchOptions, neuron.stride)
        if isinstance(neuron, CNeuronXCiTOCL):
            for member, options in neuron.statistics().items():
                self._split_options(f"{neuron.name}.{member}", options, neuron.stride)
        if isinstance(neuron, CNeuronConformer):
            # Its sums stop at the last whole key, and the rest of its output is handed on from pass to pass.
            # OUT.fit files hold that rest under this name, even where it is empty.
            output, summed = neuron.Output.storage, neuron.Neurons() - neuron.Neurons() % neuron.iDimension
            self._hold(output, f"{neuron.name}.remainder", self._names[output], slice(summed, None), skipped=summed)

    def _split_options(self, owner: str, buffer: CBufferFloat, stride: int) -> None:
        """One buffer holds both statistics and weights, which PyTorch has to keep apart."""
        storage, options = buffer.storage, buffer.GetData().reshape(-1, stride)
        options[options[:, GAMMA] == 0, GAMMA] = 1  # as the first forward pass does
        columns = []
        for name, index in COLUMNS.items():
            column, places = CBufferFloat.holding(options[:, index].copy()).storage, slice(index, None, stride)
            self._hold(column, f"{owner}.{name}", self._names[storage], places, learnt=index in (GAMMA, BETA))
            columns.append(column)
        self.columns[storage] = tuple(columns)

    def _hold(
        self,
        storage: Storage,
        dotted_name: str,
        saved_as: list[str],
        places: slice = slice(None),
        learnt: bool = False,
        skipped: int = 0,
    ) -> None:
        parent, _, name = dotted_name.rpartition(".")
        module, tensor = self._module(parent, Layer), tensor_of(storage)
        if learnt:
            module.register_parameter(name, nn.Parameter(tensor))
        else:
            module.register_buffer(name, tensor[skipped:].clone())
        self.held[storage] = Held(storage, module, name, saved_as, places, skipped)

    def _module(self, dotted_name: str, kind: type[nn.Module]) -> nn.Module:
        """The module of that name. A member that is a list gets a new one of this `kind` when it is first named."""
        module = self._root
        for name in filter(None, dotted_name.split(".")):
            if name not in module._modules:
                module.add_module(name, kind())
            module = module.get_submodule(name)
        return module


def saved_buffers(net: CNet) -> dict[str, CBufferFloat]:
    """Under the names of CNet.tensors(). XCiT's count of samples is among them, though it is saved as a number."""
    saved: dict[str, CBufferFloat] = {}
    for neuron in neurons(net):
        saved |= {f"{neuron.name}.{member}": buffer for member, buffer in neuron.buffers().items()}
        if isinstance(neuron, CNeuronXCiTOCL):
            saved[f"{neuron.name}.iBatchCount"] = neuron.batch_count
    return saved
