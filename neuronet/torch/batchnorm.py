"""The twins of BatchNorm and RevIN. A batch's rows are taken as consecutive inputs, as MetaTrader would see them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neuronet.layers.base.batchnorm import BETA, GAMMA, MEAN, VARIANCE, CNeuronBatchNormOCL, CNeuronRevINDenormOCL
from neuronet.torch.functions import activate, inverse_deviation, recur
from neuronet.torch.part import Part, Pass, array_of

COLUMNS = {"mean": MEAN, "variance": VARIANCE, "gamma": GAMMA, "beta": BETA}


class BatchNorm(Part, of=(CNeuronBatchNormOCL,)):
    """Each row moves the statistics before it is normalised. To its gradient, what earlier rows left is a constant."""

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        options = torch.from_numpy(self._options(layer))
        for name in ("mean", "variance"):
            self.register_buffer(name, options[:, COLUMNS[name]].clone())
        for name in ("gamma", "beta"):
            self.register_parameter(name, nn.Parameter(options[:, COLUMNS[name]].clone()))

    def forward(self, x: Tensor, prev: Part | None, run: Pass) -> Tensor:
        mean, variance = self.mean, self.variance
        if not (self.layer._idle() or run.statistics_frozen):
            mean = self._moved(self.mean, x, run)
            variance = self._moved(self.variance, (x - mean) ** 2, run)
        run.statistics[self.layer.name] = mean, variance, self.gamma, self.beta
        if self.layer._idle():
            return x
        normalised = torch.where(variance > 0, (x - mean) * inverse_deviation(variance), 0.0)
        return activate(self.gamma * normalised + self.beta, self.layer.activation)

    def write_to(self, layer: Any) -> set[str]:
        options, before = layer.getBatchOptions(), self._options(layer)
        for name, column in COLUMNS.items():
            values = array_of(getattr(self, name)).astype(options.dtype)
            options[:, column] = np.where(values == before[:, column], options[:, column], values)
        layer.BatchOptions.AssignArray(options)
        learnt = not np.array_equal(self._options(layer)[:, [GAMMA, BETA]], before[:, [GAMMA, BETA]], equal_nan=True)
        return super().write_to(layer) | ({f"{layer.name}.BatchOptions"} if learnt else set())

    def _moved(self, running: Tensor, values: Tensor, run: Pass) -> Tensor:
        """The running mean of `values` after each row. `running` is left at the last."""
        size = self.layer.iBatchSize
        kept = (size - 1) / size
        with torch.no_grad():
            terms = torch.cat([running[None], run.all_rows(values.detach()) / size])
            history = recur(terms.new_full((len(terms),), kept), terms.T).T
            running.copy_(history[-1])
        return run.own_rows(history[:-1]) * kept + values / size

    @staticmethod
    def _options(layer: Any) -> np.ndarray:
        options = layer.getBatchOptions()
        options[options[:, GAMMA] == 0, GAMMA] = 1  # as the first forward pass does
        return options


class RevIN(Part, of=(CNeuronRevINDenormOCL,)):
    def forward(self, x: Tensor, prev: Part, run: Pass) -> Tensor:
        if self.layer._idle():
            return x
        at = torch.arange(self.layer.Neurons(), device=x.device) % self.layer._options_shape()[0]
        mean, variance, gamma, beta = (values[..., at] for values in run.statistics[str(self.layer.iBatchNormLayer)])
        return variance * inverse_deviation(variance) * (x - beta) / gamma.clamp(min=0.001) + mean
