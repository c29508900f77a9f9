"""RefMask: an encoder and a decoder that are both guided by a content, which is the second input."""

from typing import Self

from neuronet.format.codes import Optimization, Type
from neuronet.format.fields import Record
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.diversity import diversity_loss
from neuronet.layers.masks.blocks import Composite, forward_through
from neuronet.layers.masks.gegwa import CNeuronGEGWA
from neuronet.layers.masks.lpc import CNeuronLPC
from neuronet.layers.masks.ocm import CNeuronOCM
from neuronet.layers.members import Inner, InnerList

BACKGROUND_UNITS = 3
INNER_LAYERS = 2  # of each stack of attention in the encoder and in the primitives


class CNeuronRefMask(Composite):
    """Primitives made from the content attend to each scale of the encoder. Then the content attends to them."""

    DECLARATION = Declaration(
        Type.defNeuronRefMask,
        since="2024-11",
        saves={
            "cGEGWA": Inner(CNeuronGEGWA),
            "cContentEncoder": InnerList(CNeuronBaseOCL),
            "cBackGround": InnerList(CNeuronBaseOCL),
            "cLPC": Inner(CNeuronLPC),
            "cDecoder": InnerList(CNeuronOCM),
            "cOCM": Inner(CNeuronOCM),
        },
        arguments={
            "window": Size("windows[0]", "cOCM.iContWindow"),
            "window_key": Size("window_out", "cOCM.iWindowKey", "key width"),
            "units_count": Size("units[0]", "cGEGWA.cCrossAttention.iUnits", "rows of the input"),
            "heads": Size("step", "cOCM.iContHeads", "heads"),
            "content_size": Size("windows[1]", "cContentEncoder.0.Output", "size of the second input"),
            "content_units": Size("units[1]", "cOCM.iContUnits", "rows of the output"),
            "primitive_units": Size("units[2]", "cOCM.iPrimUnits", "primitives"),
            "layers": Argument("layers", lambda saved: saved("cDecoder") - 1, "nested blocks"),
        },
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        units_count: int,
        heads: int,
        content_size: int,
        content_units: int,
        primitive_units: int,
        layers: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        super().Init(numOutputs, window * content_units, optimization, batch)
        usual, joined_units = (optimization, batch), content_units + BACKGROUND_UNITS

        def dense(units: int) -> list[CNeuronBaseOCL]:
            return [self._plain(content_size, outputs=window * units), self._plain(window * units)]

        def decoder(asked_units: int, asking_units: int) -> CNeuronOCM:
            sizes = (window, window_key, asked_units, heads, window, asking_units, heads)
            return CNeuronOCM(self.OpenCL).Init(0, *sizes, *usual)

        self.cGEGWA = CNeuronGEGWA(self.OpenCL).Init(
            0, window, window_key, heads, units_count, window, heads, joined_units, INNER_LAYERS, layers, *usual
        )
        # Only this block adds to its neck's gradient, so the deeper necks lose what their decoders give them.
        self.cGEGWA.AddNeckGradient(True)
        self.cContentEncoder = [*dense(content_units), self._plain(window * joined_units)]
        self.cBackGround = dense(BACKGROUND_UNITS)
        self.cLPC = CNeuronLPC(self.OpenCL).Init(
            0, window, window_key, heads, heads, primitive_units, content_units, INNER_LAYERS, 1, *usual
        )
        self._scales = [self.cGEGWA, *(self.cGEGWA.GetInsideLayer(depth) for depth in range(layers))]
        self.cDecoder = [decoder(scale.Neurons() // window, primitive_units) for scale in self._scales]
        self.cOCM = decoder(primitive_units, content_units)
        self.Output, self.Gradient = self.cOCM.Output, self.cOCM.Gradient
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        source, content, joined = self.cContentEncoder
        background = self.cBackGround[-1]
        source.Output = self._exact_second(second).getOutput()
        content.feedForward(source)
        if self.bTrain:
            forward_through(self.cBackGround)
        self.Concat([content.Output, background.Output], joined.Output, [content.Neurons(), background.Neurons()], 1)

        self.cGEGWA.feedForward(prev, joined)
        self.cLPC.feedForward(content)
        for decoder, primitives, context in self._decoding_steps():
            decoder.feedForward(primitives, context)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        source, content, joined = self.cContentEncoder
        background, second = self.cBackGround[-1], self._exact_second(second)
        source.Gradient = second.getGradient()
        source.SetActivationFunction(second.Activation())
        for decoder, primitives, context in reversed(self._decoding_steps()):
            decoder.calcInputGradients(primitives, context)

        # The original calls cLPC's FeedForward where it means its backward pass. So it adds what the spare buffer
        # still holds: ones at first, and later the encoder's gradient from the step before.
        spare = self.PrevOutput
        self._sum(content.Gradient, spare, content.Gradient)

        self.cGEGWA.calcInputGradients(prev, joined)
        window = self.cOCM.GetContextWindow()
        diversity_loss(self, joined, units=window, dimension=joined.Neurons() // window, add=True)
        self.DeConcat([spare, background.Gradient], joined.Gradient, [content.Neurons(), background.Neurons()], 1)
        self.DeActivation(content.Output, spare, spare, content.Activation())
        self._sum(content.Gradient, spare, content.Gradient)
        content.calcInputGradients(source)
        self._deactivate(background, background.Gradient)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        source, content, joined = self.cContentEncoder
        content.UpdateInputWeights(source)
        forward_through(self.cBackGround)  # So the background never learns.
        self.cGEGWA.UpdateInputWeights(prev, joined)
        self.cLPC.UpdateInputWeights(content)
        for decoder, primitives, context in self._decoding_steps():
            decoder.updateInputWeights(primitives, context)

    def load_members(self, record: Record) -> None:
        """The original loads into a layer of its own making, which already has the two outermost blocks."""
        super().load_members(record)
        for block in self._scales[:2]:
            if isinstance(block, CNeuronGEGWA):
                block.was_loaded_over_another = True

    def inputs(self) -> int:
        return self.cGEGWA.Neurons()

    def second_inputs(self) -> int:
        return self.cContentEncoder[0].Neurons()

    def _decoding_steps(self) -> list[tuple[CNeuronOCM, CNeuronBaseOCL, CNeuronBaseOCL]]:
        """Each block with its primitives and its context, in the order of the forward pass."""
        by_scale = zip(self.cDecoder, self._scales, [self.cLPC, *self.cDecoder[:-1]], strict=True)
        return [*by_scale, (self.cOCM, self.cDecoder[-1], self.cContentEncoder[1])]
