"""HiVT's encoder of how the variables bear on each other."""

from dataclasses import dataclass

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Activation, Type
from neuronet.format.fields import Record
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.multi_layer_attention import Projection, Stage, list_projections
from neuronet.layers.base.multivariate_attention import CNeuronMVMHAttentionMLKV
from neuronet.layers.declaration import Declaration


@dataclass(frozen=True)
class Gate:
    """What follows the attention in one stage. Its two projections stand in the place of the feed-forward block's."""

    joined: CBufferFloat  # W0's output and the stage's input, side by side
    joined_gradient: CBufferFloat
    share: Projection  # of `joined`: how much of `own` goes into the output
    own: Projection  # of the stage's input
    out: CBufferFloat
    out_gradient: CBufferFloat


class CNeuronHiVTAAEncoder(CNeuronMVMHAttentionMLKV):
    """Each stage blends its attention with a projection of its input, by a gate. It has no feed-forward block.

    It keeps its parent's type code, and its parent's Load. That Load takes two wrong buffers of the list for the
    layer's output and gradient, so a loaded encoder hands on one of its gradients instead of its result.
    """

    DECLARATION = Declaration(Type.defNeuronMVMHAttentionMLKV, since="2024-11", inner_only=("2024-11",))

    was_loaded = False

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        # This waits for the first pass, so that a file that is only loaded and saved keeps its bytes.
        if self.was_loaded:
            self.Output, _ = self._buffers_after_load()
        super().feedForward(prev)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        super().calcInputGradients(prev)
        if prev.Activation() != Activation.NONE:
            self._deactivate(prev, prev.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        super().updateInputWeights(prev)
        for stage, inputs, _ in self._stages_after(prev):
            self.ConvolutuionUpdateWeights(self.gates[stage].own, inputs)

    def getGradient(self) -> CBufferFloat:
        if self.was_loaded:
            _, self.Gradient = self._buffers_after_load()
        return self.Gradient

    def load_members(self, record: Record) -> None:
        """A file that has been through Load before has the wrong buffers' values as its output and gradient."""
        _, adopted = self._buffers_after_load()
        is_adopted = len(record["Gradient"]) == adopted.Total()
        self.Output = self.OpenCL.AddBuffer(self.Neurons())
        self.Gradient = self.OpenCL.AddBuffer(adopted.Total() if is_adopted else self.Neurons())
        super().load_members(record)
        self.was_loaded = True

    def _buffers_after_load(self) -> tuple[CBufferFloat, CBufferFloat]:
        """The parent has six buffers for each stage, where this class has ten."""
        return self.FF_Tensors[6 * self.iLayers - 4], self.FF_Tensors[6 * self.iLayers - 1]

    def _create_stages(self, key_window: int, key_rows: int) -> None:
        self.gates: dict[Stage, Gate] = {}
        super()._create_stages(key_window, key_rows)

    def _add_stage(self, qkv: Projection, scores: int, w0_weights: int | None = None) -> None:
        window, keys, units = self.iWindow, self.iWindowKey * self.iHeads, self.iUnits * self.iVariables
        w0 = self._new_projection(keys, window, units, heads=1)
        share = self._new_projection(2 * window, window, units, heads=1, fan=2 * window + 1, moments=2 * window)
        own = self._new_projection(window, window, units, heads=1)
        is_last = len(self.stages) == self.iLayers - 1
        results = (self.Output, self.Gradient) if is_last else self._pair(window * units)
        gate = Gate(*self._pair(2 * window * units), share, own, *results)
        stage = Stage(qkv, *self._pair(scores), *self._pair(keys * units), w0, share, own)
        self.stages.append(stage)
        self.gates[stage] = gate

        list_projections([qkv], self.QKV_Tensors, self.QKV_Weights)
        self.S_Tensors += [stage.scores, stage.scores_gradient]
        self.AO_Tensors += [stage.attended, stage.attended_gradient]
        self.FF_Tensors += [w0.Output, gate.joined, share.Output, own.Output, gate.out]
        self.FF_Tensors += [w0.Gradient, gate.joined_gradient, share.Gradient, own.Gradient, gate.out_gradient]
        list_projections([w0, share, own], [], self.FF_Weights)

    def _pair(self, size: int) -> tuple[CBufferFloat, CBufferFloat]:
        return self.OpenCL.AddBuffer(size), self.OpenCL.AddBuffer(size)

    def _stages_after(self, prev: CNeuronBaseOCL) -> list[tuple[Stage, CBufferFloat, CBufferFloat]]:
        inputs = [(prev.getOutput(), prev.getGradient())]
        inputs += [(self.gates[stage].out, self.gates[stage].out_gradient) for stage in self.stages[:-1]]
        return [(stage, *buffers) for stage, buffers in zip(self.stages, inputs, strict=True)]

    def _after_attention(self, stage: Stage, inputs: CBufferFloat, hidden: Activation) -> CBufferFloat:
        """The original joins only the first `iUnits` rows. For the other variables the gate sees zeros."""
        gate = self.gates[stage]
        self.ConvolutionForward(stage.w0, stage.attended)
        self.Concat([stage.w0.Output, inputs], gate.joined, [self.iWindow] * 2, self.iUnits)
        self.ConvolutionForward(gate.share, gate.joined, Activation.SIGMOID)
        self.ConvolutionForward(gate.own, inputs)
        self.GateElementMult(gate.own.Output, stage.w0.Output, gate.share.Output, gate.out)
        return gate.out

    def _back_to_queries(
        self,
        index: int,
        stage: Stage,
        inputs: CBufferFloat,
        inputs_gradient: CBufferFloat,
        activation: Activation = Activation.NONE,
    ) -> None:
        gate, w0 = self.gates[stage], stage.w0
        gradient = self.getGradient() if stage is self.stages[-1] else gate.out_gradient
        blended = (gate.own.Output, gate.own.Gradient, w0.Gradient, gate.share.Output, gate.share.Gradient)
        self.GateElementMultGrad(*blended, gradient, Activation.NONE, Activation.NONE)
        self.ConvolutionInputGradients(gate.own, inputs, inputs_gradient)
        self.ConvolutionInputGradients(gate.share, gate.joined, gate.joined_gradient)
        # Past the first `iUnits` rows, Temp still holds an earlier gradient, which the sum takes in too.
        self.DeConcat([w0.Gradient, self.Temp], gate.joined_gradient, [self.iWindow] * 2, self.iUnits)
        self._sum(self.Temp, inputs_gradient, inputs_gradient)
        self.ConvolutionInputGradients(w0, stage.attended, stage.attended_gradient)
        self._attention_gradients(index, stage)
        self._add_gradient(stage.qkv, inputs, inputs_gradient, self.iWindow)

    def _update_after_attention(self, stage: Stage) -> None:
        self.ConvolutuionUpdateWeights(stage.w0, stage.attended)
        self.ConvolutuionUpdateWeights(self.gates[stage].share, self.gates[stage].joined)
