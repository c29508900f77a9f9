"""CNet's methods for the layers that draw or remember, and what those layers refuse.

fixtures/methods holds what the original gave for the two scenarios here.
"""

import numpy as np
import pytest
from cases import FIXTURES, Case

from neuronet import CLayerDescription, CNet, InputError

RELEASES = ["2024-05", "2024-11"]


def soft_actor_critic(load):
    """The calls of a step of SAC. Any network with a gradient in its last layer will do for the critic."""
    actor, critic = load("soft-actor-critic"), load("fqf")
    results = []
    for x, y, actions in np.random.default_rng(3).uniform(0.4, 0.6, size=(4, 3, 5)):
        actor.feedForward(x, 1, False)
        results += [actor.getResults(), actor.GetLogProbs(), actor.CalcLogProbs(actions[:3])]
        results.append(actor.CalcLogProbs(actor.getResults() + 1e-3))
        critic.feedForward(x, 1, False)
        critic.backProp(y[:3])
        critic.AlphasGradient(actor)
        results.append(actor.tensors()["2.cAlphas.Gradient"])
        actor.SetResult(actor.getResults() - 1e-3)
        results.append(actor.GetLogProbs())
        actor.backProp(y[:3])
    return [*results, actor.tensors()["2.cAlphas.ConcWeights"], actor.tensors()["2.cQuantile1.Weights"]]


def clearing(load):
    results = []
    for net in (load("lstm"), load("embedding")):
        for step, x in enumerate(np.random.default_rng(3).normal(size=(5, 5))):
            if step == 3:
                net.Clear()
            net.feedForward(x, 1, False)
            net.backProp(x[:3])
            results.append(net.GetLayerOutput(2))
        results.append(net.tensors()["0.Weights"])
    return results


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("scenario", [soft_actor_critic, clearing])
def test_methods_give_the_originals_numbers(scenario, release):
    with np.load(FIXTURES / "methods" / f"{scenario.__name__}-{release}.npz") as archive:
        expected = list(archive.values())
    for got, wanted in zip(scenario(lambda name: Case(f"{release}/{name}").loaded()), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=4e-4 * np.abs(wanted).max())


def created(*layers, release="2024-11", seed=1):
    net = CNet(release, seed)
    net.Create([CLayerDescription(**layer) for layer in layers])
    return net


def test_log_probs_need_a_soft_actor_critic_layer_and_enough_actions():
    plain, actor = Case("2024-11/fqf").loaded(), Case("2024-11/soft-actor-critic").loaded()
    with pytest.raises(InputError, match="ends in a SoftActorCritic"):
        plain.GetLogProbs()
    with pytest.raises(InputError, match="has 3 outputs"):
        actor.CalcLogProbs([0.5])


def test_no_dense_layer_can_follow_an_ensemble():
    with pytest.raises(InputError, match="put another class between"):
        created({"count": 6}, {"type": "defNeuronMultiModels", "count": 4, "window": 3, "step": 2}, {"count": 1})


def test_concatenate_does_not_train_after_least_squares():
    joining = {"type": "defNeuronConcatenate", "count": 2, "window": 3, "step": 1}
    net = created({"count": 3, "optimization": "LS"}, joining)
    net.feedForward([1, 2, 3], second=[4])
    with pytest.raises(InputError, match="optimiser LS"):
        net.backProp([0, 0])


@pytest.mark.parametrize("name", ["2024-11/patching", "2024-11/relative-attention"])
def test_a_soft_update_that_the_original_only_declares_copies_every_weight(name):
    case = Case(name)
    target, source = case.created(), case.loaded()
    target.WeightsUpdate(source, 1)
    ours, theirs = target.tensors(), source.tensors()
    weights = [key for key in ours if key.endswith(("Weights", "WeightsConv"))]
    differing = [key for key in weights if not np.array_equal(ours[key], theirs[key])]
    assert len(weights) > 2 and not differing
