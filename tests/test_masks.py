"""What the recorded cases of SPFormer, MAFT, GRES and RefMask cannot show."""

import numpy as np
import pytest

from neuronet import CLayerDescription, CNet, InputError, Release

SUPERPOINTS = {"windows": (5, 3, 6), "units": (7, 13), "heads": (3, 2), "window_out": 2, "layers": 2}
SIZES = {
    "defNeuronMAFT": SUPERPOINTS,
    "defNeuronGRES": SUPERPOINTS,
    "defNeuronRefMask": {"windows": (3, 6), "units": (13, 4, 5), "step": 2, "window_out": 2, "layers": 1},
}
INPUTS, SECOND = np.linspace(-1, 1, 39), np.linspace(0, 1, 6)


def created(kind, seed=1, **changes):
    net = CNet(Release.named("2024-11", MAX_WEIGHT=100.0, MAX_GRAD=1.0), seed=seed)
    layer = CLayerDescription(type=kind, **(SIZES[kind] | changes))
    net.Create([dense(len(INPUTS)), layer, dense(2)])
    return net


def dense(count):
    return CLayerDescription(type="defNeuronBaseOCL", count=count, activation=None)


def weights(net):
    return [np.array(each.values) for neuron in net.layers[1].walk() for each in neuron.trainable().values()]


@pytest.mark.parametrize("rows", [1, 6, 8])
def test_an_input_that_shrinks_to_nothing_is_refused(rows):
    with pytest.raises(InputError, match=f"leaves nothing of {rows} rows"):
        created("defNeuronMAFT", units=(7, rows))


@pytest.mark.parametrize("kind", ["defNeuronGRES", "defNeuronRefMask"])
def test_a_second_input_that_is_too_long_is_refused(kind):
    with pytest.raises(InputError, match="second input of 6 values"):
        created(kind).feedForward(INPUTS, 1, False, np.zeros(7))


def test_a_soft_update_by_one_copies_the_inner_layers_weights():
    target, source = created("defNeuronRefMask", seed=1), created("defNeuronRefMask", seed=2)
    target.WeightsUpdate(source, 1.0)
    for ours, theirs in zip(weights(target), weights(source), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_refmask_with_its_gradient_cut_short_loads_and_saves_unchanged(tmp_path):
    fresh, trained, again = (tmp_path / f"{name}.nnw" for name in ("fresh", "trained", "again"))
    net = created("defNeuronRefMask")
    net.Save(fresh)
    net.Load(fresh)
    net.feedForward(INPUTS, 1, False, SECOND)
    net.backProp([1, 0], SECOND, np.zeros(6))
    net.Save(trained)
    net.Load(trained)
    net.Save(again)
    one_unit = 3 * 4  # bytes, in each of the two blocks
    assert fresh.stat().st_size - trained.stat().st_size == 2 * one_unit
    assert again.read_bytes() == trained.read_bytes()
