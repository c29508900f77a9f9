"""What the reference cases of the relative family cannot show."""

import numpy as np
import pytest
from cases import Case, saved
from models import create, dense, layer

from neuronet import InputError


@pytest.mark.parametrize("name", ["attention-pooling", "motifs", "diffusion", "hyperboloids"])
def test_a_soft_update_with_a_tau_of_1_copies_the_inner_weights(name):
    case = Case(f"2024-11/{name}")
    target, source = case.created(), case.loaded()
    target.WeightsUpdate(source, 1)
    for ours, theirs in zip(target.layers[2].walk(), source.layers[2].walk(), strict=True):
        for member, weights in ours.trainable().items():
            np.testing.assert_array_equal(weights.values.GetData(), theirs.trainable()[member].values.GetData())


def test_a_diffusion_whose_gradient_metatrader_has_cut_loads_and_saves_as_it_is(tmp_path):
    case = Case("2024-11/diffusion")
    cut = case.folder / "step1.nnw"
    assert cut.stat().st_size < case.start.stat().st_size
    assert saved(case.loaded(cut), tmp_path) == cut.read_bytes()


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (layer("AMCT", window=3, window_out=2, units=(2, 2)), "at least 3 units"),
        (layer("Molformer", 2, windows=(3, 4), window_out=2, heads=(2,)), "a motif of 4 units does not fit into 2"),
        (layer("Molformer", 2, windows=(3, 2), window_out=2), "at least 1 values in heads"),
        (layer("Diffusion", 2, window=3, window_out=2, heads=(2,), step=100), "nested blocks at most"),
        (layer("Motifs", 1, window=2, window_out=2), "takes 4 inputs"),
    ],
)
def test_sizes_that_cannot_work_are_refused(description, message):
    with pytest.raises(InputError, match=message):
        create(dense(6), description, release="2024-11")


def test_relative_cross_attention_refuses_a_second_input_of_another_size():
    attention = layer("RelativeCrossAttention", windows=(3, 2), units=(2, 4), window_out=2)
    net = create(dense(6), attention, release="2024-11")
    with pytest.raises(InputError, match="second input of 8 values, and got 9"):
        net.feedForward(np.ones(6), second=np.ones(9))
