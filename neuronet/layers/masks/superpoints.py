"""What SPFormer, MAFT and GRES have in common: their sizes, and the shrinking of the input to superpoints."""

from typing import Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.rmat import CResidualConv
from neuronet.layers.declaration import Argument, Find, Size
from neuronet.layers.masks.blocks import Composite
from neuronet.layers.members import SIZE

SHRINKING_STEPS = 4


def _saved_input_units(saved: Find) -> int:
    """iSPUnits is saved as it is after the shrinking, so the first step has to be undone."""
    units = saved("cSuperPoints.0.Output") // saved("iSPWindow")
    return 2 * units if saved("cSuperPoints.0.type") == Type.defResidualConv else units + 1


SIZES = dict.fromkeys(
    ("iWindow", "iUnits", "iHeads", "iSPWindow", "iSPUnits", "iSPHeads", "iWindowKey", "iLayers", "iLayersSP"), SIZE
)
ARGUMENTS: dict[str, Argument] = {
    "window": Size("windows[0]", "iWindow", "of the queries"),
    "window_key": Size("window_out", "iWindowKey", "key width"),
    "units_count": Size("units[0]", "iUnits", "queries"),
    "heads": Size("heads[0]", "iHeads", "of queries"),
    "window_sp": Size("windows[1]", "iSPWindow", "of the input"),
    "units_sp": Size("units[1]", _saved_input_units, "rows of the input"),
    "heads_sp": Size("heads[1]", "iSPHeads", "of keys"),
    "layers": Size("layers", "iLayers", computed=lambda description: max(description.layers, 1), most=512),
    "layers_to_sp": Size(
        "step", "iLayersSP", "layers that share keys", computed=lambda description: max(description.step, 1)
    ),
}


class QueriesSuperPoints(Composite):
    """A decoder whose `iUnits` queries attend to `iSPUnits` superpoints, which sum up the input.

    It has `iLayers` stages. A `group` is the `iLayersSP` stages that share one set of the superpoints' keys and values.
    """

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        units_count: int,
        heads: int,
        window_sp: int,
        units_sp: int,
        heads_sp: int,
        layers: int,
        layers_to_sp: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window * units_count, optimization, batch)
        self.iWindow, self.iUnits, self.iHeads, self.iWindowKey = window, units_count, heads, window_key
        self.iSPWindow, self.iSPUnits, self.iSPHeads = window_sp, units_sp, heads_sp
        self.iLayers, self.iLayersSP = layers, layers_to_sp
        self._input_units = units_sp
        self._create_layers()
        return self

    def inputs(self) -> int:
        return self.iSPWindow * self._input_units

    def _create_layers(self) -> None:
        """The rest of Init, once the sizes are set."""
        raise NotImplementedError

    def _shrinking_layers(self, activation: Activation = Activation.LReLU) -> list[CNeuronBaseOCL]:
        """Each halves an even number of units, or takes one off an odd number. iSPUnits becomes what is left."""
        layers: list[CNeuronBaseOCL] = []
        window, usual = self.iSPWindow, (self.optimization, self.iBatch)
        for _ in range(SHRINKING_STEPS):
            if self.iSPUnits == 1:
                raise InputError(
                    f"{self.TYPE.name} shrinks the input {SHRINKING_STEPS} times, which leaves nothing of "
                    f"{self._input_units} rows; give it 7 rows, or 9 or more"
                )
            if self.iSPUnits % 2 == 0:
                self.iSPUnits //= 2
                layers.append(CResidualConv(self.OpenCL).Init(0, 2 * window, window, self.iSPUnits, *usual))
            else:
                self.iSPUnits -= 1
                conv = CNeuronConvOCL(self.OpenCL).Init(0, 2 * window, window, window, self.iSPUnits, *usual)
                layers.append(conv.SetActivationFunction(activation))
        return layers

    def _per_query(self, window_out: int) -> CNeuronConvOCL:
        return self._conv(self.iWindow, window_out, self.iUnits)

    def _add_and_normalize(self, a: CNeuronBaseOCL, b: CNeuronBaseOCL, result: CNeuronBaseOCL) -> None:
        self.SumAndNormilize(a.Output, b.Output, result.Output, self.iWindow, multiplyer=1)

    def _starts_group(self, index: int) -> bool:
        return index % self.iLayersSP == 0

    def _gather_group_gradient(self, index: int, shared: CNeuronBaseOCL) -> None:
        """Each stage overwrites the gradient of what its group shares. The first stage leaves the sum there."""
        ends_group = index == self.iLayers - 1 or self._starts_group(index + 1)
        if self._starts_group(index) and ends_group:
            return
        so_far = self._scratch(("group", shared.Gradient), shared.Neurons())
        if ends_group:
            self._copy(shared.Gradient, so_far)
        else:
            self._sum(shared.Gradient, so_far, shared.Gradient if self._starts_group(index) else so_far)
