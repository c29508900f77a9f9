"""Cross-covariance attention whose values come from a second input."""

from dataclasses import replace
from typing import Self

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.multi_layer_attention import Projection, list_projections
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import BUFFER_LIST, SIZE
from neuronet.layers.vision.stack import Pair, new_pair, new_projection
from neuronet.layers.vision.xcit import Block, CNeuronXCiTOCL


class CNeuronCrossXCiTOCL(CNeuronXCiTOCL):
    """XCiT with the queries and keys of the layer before, and the values of `second`, which CCMR calls the motion."""

    DECLARATION = Declaration(
        Type.defNeuronCrossXCiTOCL,
        since="2024-05",
        saves={"iWindow2": SIZE, "cValue": BUFFER_LIST, "cV_Weights": BUFFER_LIST},
        arguments={
            "window1": Size("windows[0]", "iWindow"),
            "window2": Size("windows[1]", "iWindow2", "of the second input"),
            "lpi_window": Size("window_out", "iLPIWindow", "LPI's window"),
            "heads": Size("step", "iHeads", "heads"),
            "units_count": Size("count", "iUnits", "units"),
            "layers": Size("layers", "iLayers", most=512),
        },
        inner_only=("2024-05", "2024-11"),
    )

    def Init(
        self,
        numOutputs: int,
        window1: int,
        window2: int,
        lpi_window: int,
        heads: int,
        units_count: int,
        layers: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window1, lpi_window, heads, units_count, layers, optimization, batch)
        self.iWindow2, channels = window2, self.iWindowKey * self.iHeads
        # The parent's filters and buffers for queries, keys and values keep their sizes, but serve only the first two.
        self.blocks = [replace(block, qkv=replace(block.qkv, window_out=2 * channels)) for block in self.blocks]
        self.cValue: list[CBufferFloat] = []
        self.cV_Weights: list[CBufferFloat] = []
        self.values: dict[Block, Projection] = {}
        self.cConcat: dict[Block, Pair] = {}
        for block in self.blocks:
            self.values[block] = new_projection(self, window1, channels, weights=(window2 + 1) * channels)
            self.cConcat[block] = new_pair(self, 3 * channels * units_count)
            list_projections([self.values[block]], self.cValue, self.cV_Weights)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        motion = self._given(second)
        self._count_sample()
        for block, inputs in zip(self.blocks, self._forward_inputs(prev), strict=True):
            values, (joined, _) = self.values[block], self.cConcat[block]
            self.ConvolutionForward(block.qkv, inputs)
            self.ConvolutionForward(values, motion.getOutput())
            self.Concat([block.qkv.Output, values.Output], joined, self._widths(), self.iUnits)
            self.XCiT(joined, block.scores, block.attended)
            self._finish_block(block, inputs)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        motion = self._given(second)
        for block, inputs, inputs_gradient in reversed(self._blocks_after(prev)):
            values, (joined, joined_gradient) = self.values[block], self.cConcat[block]
            self._back_to_attended(block, multiplier=1)
            self.XCiTInsideGradients(joined, joined_gradient, block.scores, block.attended_gradient)
            self.DeConcat([block.qkv.Gradient, values.Gradient], joined_gradient, self._widths(), self.iUnits)
            self.ConvolutionInputGradients(block.qkv, inputs, inputs_gradient)
            self._sum(block.attended_gradient, inputs_gradient, inputs_gradient)
            if block is self.blocks[-1]:
                self.ConvolutionInputGradients(values, motion.getOutput(), motion.getGradient())
            else:
                further = self._scratch("TempBuffer", self.second_inputs())
                self.ConvolutionInputGradients(values, motion.getOutput(), further)
                self._sum(further, motion.getGradient(), motion.getGradient(), 0.5)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        """In the original the values' filters learn from the block's input, not from the motion."""
        super().updateInputWeights(prev)
        for block, inputs, _ in self._blocks_after(prev):
            self.ConvolutuionUpdateWeights(self.values[block], inputs)

    def second_inputs(self) -> int:
        return self.iWindow2 * self.iUnits

    def _widths(self) -> tuple[int, int]:
        """Of a unit's queries and keys, and of its values."""
        channels = self.iWindowKey * self.iHeads
        return 2 * channels, channels
