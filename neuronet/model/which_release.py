"""Which release a model belongs to. The layout can be read from the bytes; the arithmetic cannot."""

import numpy as np

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.model.nnw import Model, neurons
from neuronet.release import RELEASES, Release


def types_used(model: Model) -> list[Type]:
    return [neuron["type"] for neuron in neurons(model.layers)]


def obstacles(model: Model, release: Release) -> list[str]:
    """Why that release would not load the model, or would take it for another one."""
    used: list[Type | Activation | Optimization] = [*types_used(model)]
    for neuron in neurons(model.layers):
        used += [Activation(neuron["activation"]), Optimization(neuron["optimization"])]
    layout = model.layout.differences(RELEASES[release.name].layout)
    return [f"it has no {name}" for name in release.lacks(used)] + (
        [f"its layout differs in: {', '.join(layout).replace('_', ' ')}"] if layout else []
    )


def possible_releases(model: Model) -> list[Release]:
    return [release for release in RELEASES.values() if not obstacles(model, release)]


def choose_release(model: Model, wanted: Release | None, likely: str | None = None) -> tuple[Release, str]:
    """The release to run the model under, and what the user should be told about that choice, if anything.

    `likely` names the release to take if the bytes fit several.
    """
    if wanted is not None:
        if missing := wanted.lacks(types_used(model)):
            raise InputError(f"release {wanted.name} has no {', '.join(missing)}")
        found = obstacles(model, wanted)
        remark = f"release {wanted.name} would not load this file ({'; '.join(found)}); its layout is kept"
        return wanted, remark if found else ""
    possible = possible_releases(model)
    if len(possible) == 1:
        return possible[0], ""
    if possible:
        # A weak hint: training leaves no weight beyond the release's clamp.
        reach = np.abs(model.layers[0]["Weights"] if model.layers[0]["has_weights"] else np.inf).max(initial=0)
        taken = possible[-1] if reach <= np.float32(possible[-1].MAX_WEIGHT) else possible[0]
        taken = next((release for release in possible if release.name == likely), taken)
        names = " and ".join(release.name for release in possible)
        return taken, f"the bytes fit releases {names}, which compute differently; {taken.name} is assumed"
    able = [release for release in RELEASES.values() if not release.lacks(types_used(model))]
    taken = min(
        able, key=lambda release: (len(model.layout.differences(release.layout)), len(obstacles(model, release)))
    )
    return taken, f"it comes from another release ({model.layout}); it runs under the nearest, {taken.name}"
