"""The sampling layer of a variational autoencoder."""

from typing import Self

import numpy as np

from neuronet.format.codes import Optimization, Type
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import FACTOR
from neuronet.layers.operations import ELEMENT


class CVAE(CNeuronBaseOCL):
    """Draws from the normal distributions whose means and log-variances are the two halves of its input.

    It samples whatever the train flag says. With `mean_only` set, which is not saved, it gives the means.
    """

    DECLARATION = Declaration(
        Type.defNeuronVAEOCL,
        since="2024-05",
        saves={"m_fKLD_Mult": FACTOR},
        arguments={"numNeurons": Size("count", "Output", "half of the inputs")},
    )

    mean_only = False

    def Init(self, numOutputs: int, numNeurons: int, optimization: Optimization, batch: int) -> Self:
        self.m_fKLD_Mult = 0.01
        return super().Init(numOutputs, numNeurons, optimization, batch)

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        total, noise = self.Neurons(), self._scratch("noise", self.Neurons())
        self._draw(noise, self.draw_noise)
        self._run("VAE_FeedForward", total, ELEMENT, prev.getOutput(), noise, self.Output, total)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        total, noise = self.Neurons(), self._scratch("noise", self.Neurons())
        buffers = (prev.getOutput(), prev.getGradient(), noise, self.Gradient)
        self._run("VAE_CalcHiddenGradient", total, ELEMENT, *buffers, total, self.m_fKLD_Mult)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        pass

    def inputs(self) -> int:
        return 2 * self.Neurons()

    def draw_noise(self) -> np.ndarray:
        return np.zeros(self.Neurons()) if self.mean_only else self.OpenCL.random.normal(self.Neurons())
