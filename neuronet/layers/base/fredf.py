"""FreDF: a last layer whose loss was meant to compare forecasts in the frequency domain."""

from typing import Self

import numpy as np

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Argument, Declaration, Size
from neuronet.layers.members import FACTOR, FLAG, INTEGER, SIZE
from neuronet.layers.operations import ELEMENT
from neuronet.release import Switch


class CNeuronFreDFOCL(CNeuronBaseOCL):
    """Passes its input through: its output is the previous layer's own buffer."""

    DECLARATION = Declaration(
        Type.defNeuronFreDFOCL,
        since="2024-05",
        saves={"iWindow": SIZE, "iCount": SIZE, "iFFTin": INTEGER, "bTranspose": FLAG, "fAlpha": FACTOR},
        arguments={
            "window": Size("window", "iWindow"),
            "count": Size("count", "iCount"),
            "Alpha": Argument("probability", "fAlpha", "alpha"),
            "need_transpose": Argument("step", "bTranspose", "1 to transpose", computed=lambda d: bool(d.step)),
        },
    )

    # Its own output gradient is in use. Later the method no longer overrides the dense layer's.
    has_frequency_loss = Switch({"2024-05": True, "2024-11": False})

    def Init(
        self,
        numOutputs: int,
        window: int,
        count: int,
        Alpha: float,
        need_transpose: bool,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        self.iWindow, self.iCount, self.bTranspose = window, count, need_transpose
        self.iFFTin = 2 ** ((count if need_transpose else window) - 1).bit_length()
        self.fAlpha = min(max(Alpha, 0), 1)
        return super().Init(numOutputs, window * count, optimization, batch)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self.Output = prev.getOutput()

    def calcOutputGradients(self, target: CBufferFloat, error: CBufferFloat) -> None:
        """In 2024-05, a blend of the difference and of its round trip through the original's Fourier transform.

        A sound transform would give the difference back. This one is defined only for a single series whose length
        is a power of two; for every other shape the gradient is the plain difference.
        """
        if not self.has_frequency_loss:
            super().calcOutputGradients(target, error)
            return
        size = self.Neurons()
        if self.bTranspose or self.iCount > 1 or size & (size - 1):
            self._run("GradientMSA", size, ELEMENT, target, self.Output, self.Gradient)
            return
        difference = self._scratch("difference", size)
        self._run("GradientMSA", size, ELEMENT, target, self.Output, difference)
        arguments = (self._blend(), difference, self.Gradient, size, size, Activation.NONE)
        self._run("FeedForward", -(-size // 4), 4 * size, *arguments)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._deactivate(prev, self.Gradient)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass

    def _blend(self) -> CBufferFloat:
        """All of it is linear, so it is one matrix, laid out as a dense layer's weights."""
        size = self.Neurons()
        weights = self._scratch("blend", size * (size + 1))
        mirrored = [int(f"{index:0{size.bit_length() - 1}b}"[::-1], 2) for index in range(size)]
        taken = np.maximum(np.arange(size), mirrored)  # the transform copies where it should swap
        round_trip = np.fft.fft(np.fft.ifft(np.eye(size)[taken], axis=0)[taken], axis=0).real
        weights.AssignArray(np.pad(self.fAlpha * round_trip + (1 - self.fAlpha) * np.eye(size), ((0, 0), (0, 1))))
        return weights
