"""What the forecasting layers refuse. Their results are held to the cases in fixtures/layers."""

import numpy as np
import pytest

from neuronet import CLayerDescription, CNet
from neuronet.errors import InputError, NonFiniteError


def network(inputs, **layer):
    net = CNet(release="2024-11", seed=1)
    net.Create([CLayerDescription(type="defNeuronBaseOCL", count=inputs), CLayerDescription(**layer)])
    return net


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ({"type": "defNeuronClientOCL", "window": 4, "count": 3, "window_out": 2}, "widths of its linear model"),
        ({"type": "defNeuronTiDEOCL", "window": 4, "count": 3, "window_out": 2, "step": 13}, "13 features"),
        ({"type": "defNeuronSparseTSF", "window": 2, "count": 6, "window_out": 2, "step": 3}, "period of 3"),
        (
            {"type": "defNeuronATFNetOCL", "window": 4, "count": 3, "window_out": 2, "windows": [2, 1]},
            "three positive values",
        ),
        ({"type": "defNeuronATFNetOCL", "window": 4, "count": 3, "window_out": 2, "windows": [9, 1, 8]}, "patch of 9"),
        ({"type": "defNeuronTEMPOOCL", "window": 12, "count": 1, "window_out": 1}, "two points"),
    ],
)
def test_sizes_that_cannot_work_are_refused(layer, words):
    with pytest.raises(InputError, match=words):
        network(12, **layer)


def test_wavelets_that_overflow_are_named_as_the_cause():
    net = network(120, type="defNeuronFEDW", window=120, count=1, window_out=60)
    with pytest.raises(NonFiniteError, match="60 wavelets"):
        net.feedForward(np.ones(120))


def test_a_soft_update_stops_at_fits():
    target, source = (network(12, type="defNeuronFITSOCL", window=4, count=3, window_out=2) for _ in range(2))
    with pytest.raises(InputError, match="soft update stops"):
        target.WeightsUpdate(source, 0.5)
