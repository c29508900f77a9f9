"""What a user's copy of the library is: its constants, its files, and how it differs from our releases."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path

from neuronet.errors import FormatError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.files import AnyPath
from neuronet.format.layout import Layout
from neuronet.library import traits
from neuronet.library.fingerprints import Fingerprint, fingerprint_of, of_releases
from neuronet.library.outline import Outline, read_outline
from neuronet.release import CONSTANTS, OLD_SPELLINGS, RELEASES, Release

NUMBER = re.compile(r"\(?(?:\((?:float|double)\))?\(?([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)[fF]?\)*")
MOST_OWN_CLASSES = 10  # A copy that adds more is a later one, and not a release with its user's additions.


@dataclass(frozen=True, kw_only=True)
class LibraryCopy:
    """Get one from `read_copy`. If the sources hold no OpenCL layers, `nearest`, `layout` and `loads` are None."""

    folder: Path
    sources: tuple[Path, ...]
    unread: tuple[str, ...]  # included, but not found
    macros: dict[str, list[str]] = field(repr=False)
    numbers: dict[str, int] = field(repr=False)  # its type codes, activations and the like, by name

    release: Release | None  # the one whose layout and classes it has
    nearest: Release | None
    evidence: tuple[str, ...]
    differences: tuple[str, ...]  # from the nearest release
    edited: tuple[str, ...]  # definitions unlike the nearest release's, apart from constants and the two mends

    layout: Layout | None
    loads: frozenset[int] | None  # the type codes that it can load as a layer
    classes: dict[int, str]  # by type code, with those that only occur inside another layer
    activations: frozenset[int]
    optimizations: frozenset[int]

    mends_cross_attention: bool
    stale_getters: tuple[str, ...]  # classes that hand on a stale buffer for want of a `const`

    @property
    def is_unedited(self) -> bool:
        """Whether it is a release apart from its constants and the two mends, so that the port may stand in for it."""
        return self.release is not None and not self.edited

    def constants(self, skip: Collection[str] = ()) -> dict[str, float]:
        """The constants that it defines, apart from those in `skip`."""
        found: dict[str, float] = {}
        for spelling in (*CONSTANTS, *OLD_SPELLINGS):
            name = OLD_SPELLINGS.get(spelling, spelling)
            if name in skip:
                continue
            advice = f"give it with --set {name}=..."
            for text in self.macros.get(spelling, ()):
                if not (number := NUMBER.fullmatch("".join(text.split()))):
                    raise FormatError(f"{self.folder}: {spelling} is defined as {text!r}, not as a number; {advice}")
                if found.setdefault(name, float(number[1])) != float(number[1]):
                    raise FormatError(f"{self.folder}: {spelling} is defined twice, differently; {advice}")
        return found

    def numeric_constants(self) -> dict[str, float]:
        """Those that are plain numbers. When the library itself runs, it works out the others."""
        found: dict[str, float] = {}
        for name in CONSTANTS:
            with suppress(FormatError):
                found |= self.constants(skip=set(CONSTANTS) - {name})
        return found

    def obstacles(
        self, layout: Layout, used: Iterable[Type | Activation | Optimization] = (), top: Iterable[int] = ()
    ) -> list[str]:
        """Why it would not load a file of that layout, which uses those things and has those top-level layers."""
        if self.layout is None or self.loads is None:
            return []
        if Type.defNeuronBaseOCL not in self.loads:
            return ["it cannot load OpenCL layers"]
        known = {
            Type: self.classes.keys() | self.loads,
            Activation: self.activations,
            Optimization: self.optimizations,
        }
        lacking = {item.label for item in used if known[type(item)] and item not in known[type(item)]}
        lacking |= {_label(code) for code in top if code not in self.loads}
        unlike = [traits.in_words(self.layout, feature) for feature in self.layout.differences(layout)]
        return [f"it has no {name}" for name in sorted(lacking)] + unlike

    def verdict(self) -> str:
        """What it is and on what evidence, as a sentence without its full stop."""
        subject = f"the library in {self.folder}"
        if self.nearest is None:
            return f"{subject} holds no OpenCL layers, so its release cannot be told"
        if self.is_unedited:
            return f"{subject} is release {self.nearest.name}: {self.evidence[0]}"
        differences = "; ".join(self.differences)
        if self.release:
            return f"{subject} has the classes and file layout of release {self.release.name}, but {differences}"
        return f"{subject} is none of the known releases; the nearest is {self.nearest.name}, but {differences}"


def read_copy(folder: AnyPath) -> LibraryCopy:
    """Read NeuroNet.mqh in that folder, what it includes, and its kernels. Nothing is compiled or run."""
    outline = read_outline(Path(folder))
    layout, fingerprint = traits.layout_of(outline), fingerprint_of(outline)
    nearest = _Comparison.nearest(outline, layout, fingerprint) if layout else None
    return LibraryCopy(
        folder=Path(folder).parent if Path(folder).is_file() else Path(folder),
        sources=tuple(outline.sources),
        unread=tuple(outline.unread),
        macros=dict(outline.macros),
        numbers=traits.named_numbers(outline),
        release=nearest.release if nearest and not nearest.decisive else None,
        nearest=nearest.release if nearest else None,
        evidence=nearest.evidence() if nearest else (),
        differences=nearest.differences() if nearest else (),
        edited=tuple(nearest.edited) if nearest else (),
        layout=layout,
        loads=fingerprint.loads if layout else None,
        classes=traits.classes_of(outline),
        activations=frozenset(traits.enumeration(outline, "ENUM_ACTIVATION").values()),
        optimizations=frozenset(traits.enumeration(outline, "ENUM_OPTIMIZATION").values()),
        mends_cross_attention=traits.mends_cross_attention(outline),
        stale_getters=traits.stale_getters(outline),
    )


class _Comparison:
    """A copy beside one release."""

    def __init__(self, outline: Outline, layout: Layout, copy: Fingerprint, release: Release) -> None:
        self.release, self._layout, self._copy = release, layout, copy
        self._stock = stock = of_releases()[release.name]
        self._unlike = layout.differences(release.layout)
        self._lacking, self._added = sorted(stock.loads - copy.loads), sorted(copy.loads - stock.loads)
        names = list(copy.hashes)
        if not outline.unread:  # Otherwise what seems to be missing may be in the file that was not found.
            names += [name for name in stock.hashes if name not in copy.hashes]
        self.edited = [name for name in names if copy.hashes.get(name) != stock.hashes.get(name)]
        self.decisive = self._decisive()

    @staticmethod
    def nearest(outline: Outline, layout: Layout, copy: Fingerprint) -> "_Comparison":
        return min((_Comparison(outline, layout, copy, release) for release in RELEASES.values()), key=_Comparison._gap)

    def _gap(self) -> tuple[bool, bool, float]:
        """The number type counts first. Then comes the share of definitions that differ, and of layout features."""
        share = len(self.edited) / len(self._copy.hashes.keys() | self._stock.hashes.keys())
        return bool(self.decisive), "float64" in self._unlike, share + len(self._unlike) / len(fields(Layout))

    def _decisive(self) -> list[str]:
        """The differences that make it another library than the release, and not just an edited one."""
        found = [traits.in_words(self._layout, feature) for feature in self._unlike]
        if self._lacking:
            found.append(f"it cannot load {_some([_label(code) for code in self._lacking])}")
        published = {code for stock in of_releases().values() for code in stock.loads}
        if len(self._added) > MOST_OWN_CLASSES or published.intersection(self._added):
            newest = self.release.name == max(RELEASES)
            age = "it is newer than every release" if newest else "it is later"
            found.append(f"{age}, and adds {_some([_label(code) for code in self._added])}")
        return found

    def differences(self) -> tuple[str, ...]:
        edits = [f"its code differs in {_some(self.edited)}"] if self.edited else []
        return (*self.decisive, *edits)

    def evidence(self) -> tuple[str, ...]:
        same = sum(self._stock.hashes.get(name) == value for name, value in self._copy.hashes.items())
        decided = [item.name for item in fields(Layout) if getattr(self._layout, item.name) is not None]
        return (
            f"{same} of its {len(self._copy.hashes)} classes, methods and kernels are the same as in that release",
            f"it loads {len(self._copy.loads)} kinds of layer",
            *(traits.in_words(self._layout, feature) for feature in decided),
        )


def _label(code: int) -> str:
    return next((member.name for member in Type if member == code), f"type {code:#x}")


def _some(names: Sequence[str], most: int = 3) -> str:
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"
