"""Which release is this? Every command asks here, and so does CNet.

The user's word counts first, then the code of their copy of the library, and then the file's bytes. The bytes tell the
layout but not the arithmetic, so a choice that rests on them is announced.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from neuronet.errors import InputError, warn
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers import catalogue
from neuronet.model.nnw import Model, as_read, neurons
from neuronet.release import CONSTANTS, OLD_SPELLINGS, RELEASES, Release

if TYPE_CHECKING:
    from neuronet.library.copy import LibraryCopy


class ReleaseChoice:
    """What is known before a model is seen: a release that the user has named, their library, and their constants."""

    def __init__(
        self,
        named: Release | None = None,
        copy: "LibraryCopy | None" = None,
        constants: Mapping[str, float] | None = None,
    ) -> None:
        self.copy = copy
        self.named = named or (copy.release if copy else None)
        self._given = dict(constants or {})
        self._defined = copy.constants(skip=self._given) if copy else {}
        if copy and not copy.is_unedited:
            warn(copy.verdict())
        if copy and not self._defined and not copy.macros.keys() & self._given.keys():
            warn(f"the library in {copy.folder} defines none of the constants, so they are assumed")

    def for_model(self, model: Model, origin: str, likely: str | None = None) -> Release:
        """The release to run the model under. `likely` names the one to take if nothing else decides."""
        if self.named:
            if missing := lacks(self.named, _types_in(model)):
                raise InputError(f"{origin}: release {self.named.name} has no {', '.join(missing)}")
            release, remark = self.named, ""
        elif self.copy and self.copy.nearest and not lacks(self.copy.nearest, _types_in(model)):
            release, remark = self.copy.nearest, ""
        else:
            release, remark = _by_bytes(model, self._suggested_by_constants() or likely)
        if (self.named or self._knows_loader()) and (found := self.obstacles(model, release)):
            remark = f"{self.loader(release)} would not load this file ({'; '.join(found)}); its layout is kept"
        if remark:
            warn(f"{origin}: {remark}")
        return self.with_constants(release)

    def for_new_model(self, usual: str | None = None) -> Release:
        """The release to create a model under. `usual` is the one that its architecture was published with."""
        nearest = self.copy.nearest if self.copy else None
        release = self.named or nearest or RELEASES.get(self._suggested_by_constants() or usual or "")
        if release is None:
            raise InputError(f"name the release that is to load the model: --release {', '.join(RELEASES)}")
        return self.with_constants(release)

    def settle_on(self, release: Release) -> None:
        """Give this release to the models that follow, as the networks of one expert need."""
        self.named = RELEASES[release.name]

    def with_constants(self, release: Release) -> Release:
        defined = {name: value for name, value in self._defined.items() if name in release.constants()}
        return release.with_constants(defined | self._given)

    def obstacles(self, model: Model, release: Release) -> list[str]:
        """Why MetaTrader would not load the model: with the user's own copy if there is one, else with the release."""
        if self.copy and self._knows_loader():
            return obstacles_in_copy(model, self.copy)
        return obstacles(model, release)

    def loader(self, release: Release) -> str:
        """What `obstacles` judges by, in words."""
        if self.copy and self._knows_loader():
            return f"the library in {self.copy.folder}"
        return f"release {release.name}"

    def _knows_loader(self) -> bool:
        return self.copy is not None and self.copy.layout is not None

    def _suggested_by_constants(self) -> str | None:
        """A weak hint, for a folder that holds constants but no code to judge by."""
        if self.copy is None or self._knows_loader():
            return None
        defined = {OLD_SPELLINGS.get(name, name) for name in self.copy.macros} & set(CONSTANTS)
        fitting = (name for name, release in RELEASES.items() if release.constants().keys() == defined)
        return next(fitting, None)


def lacks(release: Release, used: Iterable[Type | Activation | Optimization]) -> list[str]:
    """The names of the classes, activations and optimisers that the release does not have."""
    missing = set()
    for item in used:
        if not isinstance(item, Type):
            missing.update(release.lacks([item]))
        elif not ((kind := catalogue.class_of(item)) and kind.DECLARATION.is_in(release)):
            missing.add(item.label)
    return sorted(missing)


def obstacles(model: Model, release: Release) -> list[str]:
    """Why that release would not load the model, or would take it for another one."""
    found = [f"it has no {name}" for name in lacks(release, _everything_in(model))]
    for code in dict.fromkeys(layer["type"] for layer in model.layers):
        if (kind := catalogue.class_of(code)) and release.name in kind.DECLARATION.inner_only:
            found.append(f"it loads {code.label} only inside another layer")
    if features := model.layout.differences(RELEASES[release.name].layout):
        found.append(f"its layout differs in: {', '.join(features).replace('_', ' ')}")
    return found


def obstacles_in_copy(model: Model, copy: "LibraryCopy") -> list[str]:
    """Why the user's copy of the library would not load the model."""
    return copy.obstacles(as_read(model).layout, _everything_in(model), [layer["type"] for layer in model.layers])


def possible_releases(model: Model) -> list[Release]:
    return [release for release in RELEASES.values() if not obstacles(model, release)]


def _by_bytes(model: Model, likely: str | None) -> tuple[Release, str]:
    """The release that the file suggests, and what the user should be told about that guess."""
    possible = possible_releases(model)
    if len(possible) == 1:
        return possible[0], ""
    if possible:
        taken = next((release for release in possible if release.name == likely), None) or _by_clamp(model, possible)
        names = " and ".join(release.name for release in possible)
        return taken, f"the bytes fit releases {names}, which compute differently; {taken.name} is assumed"

    def distance(release: Release) -> tuple[int, int]:
        return len(model.layout.differences(release.layout)), len(obstacles(model, release))

    taken = min((release for release in RELEASES.values() if not lacks(release, _types_in(model))), key=distance)
    return taken, f"it comes from another release ({model.layout}); it runs under the nearest, {taken.name}"


def _by_clamp(model: Model, possible: list[Release]) -> Release:
    """A weak hint: training leaves no weight beyond the release's MAX_WEIGHT, and the latest one's is tiny."""
    first, latest = model.layers[0], possible[-1]
    if first["has_weights"] and np.abs(first["Weights"]).max(initial=0) <= np.float32(latest.MAX_WEIGHT):
        return latest
    return possible[0]


def _types_in(model: Model) -> list[Type]:
    return [neuron["type"] for neuron in neurons(model.layers)]


def _everything_in(model: Model) -> list[Type | Activation | Optimization]:
    used: list[Type | Activation | Optimization] = []
    for neuron in neurons(model.layers):
        used += [neuron["type"], Activation(neuron["activation"]), Optimization(neuron["optimization"])]
    return used
