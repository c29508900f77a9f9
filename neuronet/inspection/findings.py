"""What could go wrong with one model in MetaTrader, and what to do about each."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Literal, NamedTuple

import numpy as np

from neuronet.format.codes import Activation, Optimization, Type
from neuronet.inspection.trial import ACTIONS, Trial, layer_outputs
from neuronet.layers.base.attention import CNeuronAttentionOCL
from neuronet.layers.base.batchnorm import GAMMA, CNeuronBatchNormOCL
from neuronet.layers.base.conformer import CNeuronConformer
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.model.nnw import Model
from neuronet.model.which_release import obstacles
from neuronet.network.net import CNet
from neuronet.network.weights import neurons, weights
from neuronet.training import guards

STUCK_SHARE = 0.05  # of a buffer's weights
DEAD_SHARE = 0.9  # of a layer's neurons
SATURATED_SHARE = 0.5  # of a layer's outputs
WORN_SCALE = 0.01  # of a BatchNorm layer, which starts at 1
POINTS = 1000  # the experts' MaxTP and MaxSL


class Finding(NamedTuple):
    """An error stops the model from working; a warning is worth a look."""

    severity: Literal["error", "warning", "note"]
    code: str
    message: str
    advice: str


class Broker(NamedTuple):
    """What an order has to clear."""

    min_lot: float
    stops: float  # in points


def of_release(model: Model, net: CNet, cross_attention_mended: bool) -> Iterator[Finding]:
    name = net.release.name
    if found := obstacles(model, net.release):
        message = f"release {name} would not load it, and the expert would start a random model: {'; '.join(found)}"
        yield Finding("error", "release", message, f"run `neuronet convert --to {name}`, or name your own --release")
    for layer in net.layers:
        if layer.TYPE == Type.defNeuronConcatenate and layer.optimization == Optimization.SGD:
            message = f"{layer} was saved with SGD, which MetaTrader cannot load"
            yield Finding(
                "error", "concatenate-sgd", message, "rebuild it with ADAM: `neuronet edit --keep N --append`"
            )
    crossing = [layer.name for layer in net.layers if layer.TYPE == Type.defNeuronCrossAttenOCL]
    if crossing and not cross_attention_mended:
        message = f"release {name} loads CrossAttention (layers {', '.join(crossing)}) but cannot run it afterwards"
        advice = "make your library's Load give MHAttentionOut and AttentionOut their sizes (docs/round-trip.md)"
        yield Finding("error", "cross-attention", message, f"{advice}, and check with --library")


def of_values(net: CNet, is_critic: bool) -> Iterator[Finding]:
    buffers = (
        (f"{neuron.name}.{name}", values) for neuron in neurons(net) for name, values in neuron.buffers().items()
    )
    if spoilt := [name for name, values in buffers if not np.isfinite(values).all()]:
        message = f"infinities or NaNs in {_some(spoilt)}"
        if not all(name.endswith(".Gradient") for name in spoilt):
            yield Finding("error", "non-finite", message, "go back to the .bak, or use `neuronet edit --reinit`")
            return
        advice = "it still predicts, but its last training step went wrong; see whether weights are stuck at the clamp"
        yield Finding("warning", "non-finite-gradient", message, advice)
    if frozen := guards.frozen_layers(net):
        message = f"layers {_some([str(index) for index in frozen])} are frozen, and will not learn"
        if is_critic:
            yield Finding("note", "frozen", message, "nothing: Study saves every critic so, and frees it itself")
        else:
            yield Finding("warning", "frozen", message, "unless that is meant, run `neuronet edit --unfreeze all`")
    for layer in (layer for layer in net.layers if type(layer) is CNeuronBatchNormOCL):
        if 0 < (scale := np.median(np.abs(layer.getBatchOptions()[:, GAMMA]))) < WORN_SCALE:
            message = (
                f"l1 has worn the scale of {layer} down to {scale:.2g}, so the layers after it see next to nothing"
            )
            advice = f"run `neuronet edit --reinit {layer.name}`, and train with l1=0"
            yield Finding("warning", "worn-scale", message, advice)
    limit = net.OpenCL.real.type(net.release.MAX_WEIGHT)
    advice = "raise MAX_WEIGHT in your NeuroNet.cl, and name the value with --library or --set"
    if stuck := [name for name, values in weights(net) if np.mean(np.abs(values) == limit) > STUCK_SHARE]:
        yield Finding("warning", "clamp", f"weights are stuck at MAX_WEIGHT={limit:g} in {_some(stuck)}", advice)
    if guards.would_be_cut(net):
        message = f"weights reach {guards.largest_weight(net):.3g}; one training step cuts them to MAX_WEIGHT={limit:g}"
        yield Finding("warning", "beyond-clamp", message, f"before any further training, {advice}")


def of_running(net: CNet, trial: Trial) -> tuple[list[np.ndarray], list[Finding]]:
    """Each layer's outputs on the trial's inputs, and what they show."""
    underflowed: set[str] = set()

    def visit(layer: CNeuronBaseOCL) -> None:
        if isinstance(layer, CNeuronConformer) and layer._underflowed_rows():
            underflowed.add(layer.name)

    outputs = layer_outputs(net, trial, visit=visit)
    found = list(_of_outputs(net, outputs, trial.origin))
    if underflowed:
        message = f"attention scores underflow in layers {_some(sorted(underflowed, key=int))} on {trial.origin}"
        advice = "it predicts in MetaTrader as here, but a training step there would ruin those layers: train it here"
        found.append(Finding("warning", "underflow", message, advice))
    return outputs, found


def _of_outputs(net: CNet, outputs: list[np.ndarray], origin: str) -> Iterator[Finding]:
    dead = [np.mean(np.ptp(rows, axis=0) <= 1e-6 * np.abs(rows).max(axis=0)) for rows in outputs]
    for layer, rows, share, before in zip_longest(net.layers[1:], outputs[1:], dead[1:], dead[:-1]):
        if share > DEAD_SHARE >= before:  # the layers after it only follow
            message = f"{layer} is dead: {share:.0%} of its neurons give one value on {origin}"
            advice = f"look at MAX_WEIGHT and the inputs' scale, then `neuronet edit --reinit {layer.name}` and train"
            yield Finding("warning", "dead", message, advice)
        activated = layer.DECLARATION.takes_activation and not isinstance(layer, CNeuronAttentionOCL)
        if activated and layer.activation in (Activation.TANH, Activation.SIGMOID):
            centred = rows if layer.activation == Activation.TANH else 2 * rows - 1
            if (share := np.mean(np.abs(centred) > 0.99)) > SATURATED_SHARE:
                message = f"{layer} is saturated: {share:.0%} of its outputs are at the ends of the range on {origin}"
                advice = f"scale the inputs or lower lr, then `neuronet edit --reinit {layer.name}` and train"
                yield Finding("warning", "saturated", message, advice)


def trading(means: np.ndarray, drawn: np.ndarray, broker: Broker, profit_stops: int) -> dict[str, object]:
    """How an actor's mean actions vary with the market, and what share of its drawn actions would open a trade."""
    lots, profit, loss = drawn.reshape(-1, 2, 3).T
    netted = lots - lots[::-1]
    opens = (
        (netted >= broker.min_lot) & (POINTS * profit > profit_stops * broker.stops) & (POINTS * loss > broker.stops)
    )
    return {
        "steps": len(drawn),
        "mean": dict(zip(ACTIONS, means.mean(axis=0).tolist(), strict=True)),
        "deviation": dict(zip(ACTIONS, means.std(axis=0).tolist(), strict=True)),
        "buy_share": float(opens[0].mean()),
        "sell_share": float(opens[1].mean()),
        "trade_share": float(opens.any(axis=0).mean()),
    }


def of_trading(figures: dict, broker: Broker) -> Iterator[Finding]:
    if (spread := max(figures["deviation"].values())) < 1e-3:
        message = f"the actor does the same on every bar: its mean actions vary by {spread:.2g} at most"
        advice = "train it longer or with `study --fix critic-gradient`, and see whether a layer is dead or clamped"
        yield Finding("warning", "constant-actions", message, advice)
    if figures["trade_share"] < 0.01:
        limits = f"{broker.min_lot:g} lots after netting, and stops over {broker.stops:g} points"
        message = f"{figures['trade_share']:.1%} of the actions would open a trade, which takes {limits}"
        yield Finding("warning", "no-trades", message, "train on trajectories that trade; Research makes new ones")


def _some(names: list[str]) -> str:
    return ", ".join(names[:6]) + f" and {len(names) - 6} more" * (len(names) > 6)
