"""The coarser-scale construction module."""

from collections.abc import Sequence
from typing import Any, Self

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.fields import Record
from neuronet.layers.base.conv import CNeuronConvOCL
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.declaration import Argument, Declaration, Find, Size
from neuronet.layers.members import BUFFER, FLAG, SIZE, Inner
from neuronet.layers.sequence.parts import backward, convolution_by_variable, forward, transposition, variant
from neuronet.layers.sequence.records import SIZES, TYPE_INT, CArrayInt, InnerSeries


def _saved_length(saved: Find) -> int:
    return saved("Output") // saved("i_Variables")


class CNeuronCSCMOCL(CNeuronBaseOCL):
    """Condenses each variable's series through a chain of convolutions, and maps all their results back to a series."""

    DECLARATION = Declaration(
        Type.defNeuronCSCMOCL,
        since="2024-11",
        saves={
            "i_Variables": SIZE,
            "i_Count": SIZE,
            "b_NeedTranspose": FLAG,
            "ia_Windows": SIZES,
            "caTranspose": InnerSeries(lambda fields: 2 if fields.b_NeedTranspose else 0, CNeuronTransposeOCL),
            "iConvolutions": SIZE,
            "caConvolutions": InnerSeries(lambda fields: fields.iConvolutions, CNeuronConvOCL),
            "caMLP0": Inner(CNeuronBaseOCL),
            "caMLP1": Inner(CNeuronConvOCL),
            "caTemp0": BUFFER,
            "caTemp1": BUFFER,
            "caTemp2": BUFFER,
        },
        arguments={
            "windows": Argument("windows", lambda saved: saved("ia_Windows").values, "one for each scale"),
            "variables": Size("window", "i_Variables", "variables"),
            "inputs_count": Size("count", _saved_length, "points"),
            "need_transpose": Argument("step", "b_NeedTranspose", "0 if each series is one row"),
        },
    )

    def Init(
        self,
        numOutputs: int,
        windows: Sequence[int],
        variables: int,
        inputs_count: int,
        need_transpose: bool,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        if not windows or min(windows) < 1 or windows[0] > inputs_count:
            raise InputError(f"CSCM needs positive windows, the first of {inputs_count} at most, not {list(windows)}")
        super().Init(numOutputs, inputs_count * variables, optimization, batch)
        self.ia_Windows, self.b_NeedTranspose = CArrayInt(tuple(windows)), bool(need_transpose)
        self.i_Variables, self.i_Count = variables, inputs_count // windows[0]
        shapes = [(inputs_count, variables), (variables, inputs_count)] if need_transpose else []
        self.caTranspose = [transposition(self, *shape) for shape in shapes]

        conv, units, widths = convolution_by_variable, self.i_Count, self._widths()
        self.caConvolutions = [conv(self, inputs_count, windows[0] * units, 1, variables, Activation.SIGMOID)]
        for window, width in zip(windows, widths, strict=True):
            self.caConvolutions.append(conv(self, window, width, units, variables, Activation.SIGMOID))
        self.iConvolutions = len(self.caConvolutions)

        joined = sum(widths) * units
        self.caMLP0 = self._plain(joined * variables)
        if len(windows) == 1:
            self.caMLP0.Output, self.caMLP0.Gradient = self.caConvolutions[1].Output, self.caConvolutions[1].Gradient
        self.caMLP1 = conv(self, joined, inputs_count, 1, variables, Activation.LReLU)
        self.caTemp0, self.caTemp1, self.caTemp2 = (self.OpenCL.AddBuffer(joined * variables) for _ in range(3))
        last = self._output_chain()[-1]
        self.Output, self.Gradient = last.Output, last.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        forward(prev, *self.caTranspose[:1], *self.caConvolutions)
        self._join_scales()
        forward(*self._output_chain())

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        backward(*self._output_chain())
        finest = self.caConvolutions[1]
        if len(self.ia_Windows.values) == 1:
            self._deactivate(finest, finest.Gradient)
        else:
            self._back_through_scales()
        backward(prev, *self.caTranspose[:1], self.caConvolutions[0], finest)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """The original's loop takes convolution 1 every time: first with the input, and then with its own output."""
        finest = self.caConvolutions[1]
        finest.UpdateInputWeights(self.caTranspose[0] if self.b_NeedTranspose else prev)
        # Its output may have more windows than it has units. The update then reads on through the gradient.
        windows = -(-finest.Neurons() // (self.i_Variables * finest.iWindow))
        gradient = self._readable(finest.Gradient, windows * finest.iWindowOut * self.i_Variables)
        for _ in self.caConvolutions[1:]:
            variant(finest, Output=gradient, Gradient=gradient).UpdateInputWeights(finest)
        self.caMLP1.UpdateInputWeights(self.caMLP0)

    def WeightsUpdate(self, source: Any, tau: float) -> None:
        super().WeightsUpdate(source, tau)
        self._soft_update_inner(source, tau, "caConvolutions", "caMLP1")

    def load_members(self, record: Record) -> None:
        """With a single window, the original's Load leaves the output stage cut off from the convolution."""
        self.caMLP0 = self._plain(self.caMLP0.Neurons())
        made = self.ia_Windows.values
        super().load_members(record)
        found = self.ia_Windows.values
        self._require(found == made, "ia_Windows", f"holds {found}, where the layers' shapes call for {made}")
        self._require(self.b_NeedTranspose == bool(self.caTranspose), "b_NeedTranspose", "contradicts the layers")

    def fault_after_load(self) -> str:
        if len(self.ia_Windows.values) == 1:
            return "with a single window its output no longer depends on its input, there or here"
        if self.ia_Windows.code == TYPE_INT:
            return f"only if MQL5's TYPE_INT is {TYPE_INT}, a guess unless the model came from MetaTrader"
        return ""

    def _widths(self) -> list[int]:
        """How many values each scale gives a unit."""
        return [*self.ia_Windows.values[1:], 1]

    def _output_chain(self) -> list[CNeuronBaseOCL]:
        return [self.caMLP0, self.caMLP1, *self.caTranspose[1:]]

    def _join_scales(self) -> None:
        """Concat takes four parts at most, so further scales are added by way of two spare buffers."""
        parts, widths = [conv.Output for conv in self.caConvolutions[1:]], self._widths()
        rows, spare, other = self.i_Variables * self.i_Count, self.caTemp0, self.caTemp1
        while len(parts) > 4:
            self.Concat(parts[:4], spare, widths[:4], rows)
            parts, widths = [spare, *parts[4:]], [sum(widths[:4]), *widths[4:]]
            spare, other = other, spare
        if len(parts) > 1:
            self.Concat(parts, self.caMLP0.Output, widths, rows)

    def _back_through_scales(self) -> None:
        """Each scale gets its share of the joined gradient, and what comes back from the next scale."""
        scales, widths, rows = self.caConvolutions[1:], self._widths(), self.i_Variables * self.i_Count
        rest, spare, share = self.caTemp0, self.caTemp1, self.caTemp2
        # The coarsest scale's share does not pass through its activation.
        self.DeConcat([rest, scales[-1].Gradient], self.caMLP0.Gradient, [sum(widths[:-1]), 1], rows)
        for index in reversed(range(len(scales) - 1)):
            scale = scales[index]
            scales[index + 1].calcInputGradients(scale)
            self.DeConcat([spare, share], rest, [sum(widths[:index]), widths[index]], rows)
            self.DeActivation(scale.Output, share, share, scale.Activation())
            self._sum(scale.Gradient, share, scale.Gradient)
            rest, spare = spare, rest
