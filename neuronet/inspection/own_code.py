"""A model in the hands of the user's own library: its Load, its Save, and a few of its forward passes beside ours."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from neuronet.errors import DeviceError, FormatError, NeuroNetError, warn
from neuronet.format.codes import Type
from neuronet.format.outputs import HEADER_BYTES
from neuronet.inspection import trial
from neuronet.inspection.findings import Finding
from neuronet.library.errors import LibraryError, NotRunnable
from neuronet.library.net import LibraryNet
from neuronet.network.net import CNet
from neuronet.training.predict import as_tested, each_row

PASSES = 3
TOLERANCE = 1e-3  # of the largest output
SEED = 0  # Both engines draw the same numbers from it, so a VAE layer can be compared too.


class OwnCode:
    """Tries models on one copy of the library. If that cannot be run, it says why once and finds nothing."""

    def __init__(self, folder: Path, device: str | int | None) -> None:
        self._folder, self._device = folder, device
        self._can_run = True
        self._last: LibraryNet | None = None  # While one network lives, the library stays loaded for the next.

    def examine(self, path: Path, ours: CNet | None) -> tuple[list[Finding], str | None]:
        """The findings, and what was shown to work. `ours` is None for a model that the port cannot open."""
        if not self._can_run:
            return [], None
        try:
            theirs = LibraryNet(self._folder, SEED, self._device)
        except NeuroNetError as error:
            return self._give_up(error)
        if self._last:
            self._last.close()
        self._last = theirs
        try:
            theirs.Load(path)
        except (NotRunnable, DeviceError) as error:
            return self._give_up(error)
        except (FormatError, LibraryError) as error:
            if isinstance(error, LibraryError):
                theirs.end_process()
            problem = str(error).removeprefix(f"{path}: ")
            advice = "use the library that made the model, or restore a copy; an expert overwrites what it cannot load"
            return [Finding("error", "library-load", problem, advice)], None

        findings, shown = [], ["loads it"]
        for step, success in (
            (self._save_again(theirs, ours, path), "saves the same bytes"),
            (self._compare_passes(theirs, ours), f"gives our outputs in {PASSES} forward passes" if ours else None),
        ):
            found = _collect(step)
            findings += found
            if success and not found:
                shown.append(success)
        if any(finding.code == "library-fails" for finding in findings):
            theirs.end_process()
        return findings, f"your library's own code {_listed(shown)}"

    def _give_up(self, error: NeuroNetError) -> tuple[list[Finding], None]:
        warn(f"your library's own Load is not tried, so its sources are only read: {error}")
        self._can_run = False
        return [], None

    @staticmethod
    def _save_again(theirs: LibraryNet, ours: CNet | None, path: Path) -> Iterator[Finding]:
        saved, stored = np.frombuffer(theirs.to_bytes(), np.uint8), np.fromfile(path, np.uint8)
        advice = "compare your library's Save and Load for this model's classes with those that made the file"
        if saved.size != stored.size:
            message = f"your library loads it, but saves {saved.size} bytes where the file has {stored.size}"
            yield Finding("error", "library-save", message, advice)
        elif (unlike := np.flatnonzero((saved != stored) & _kept_by_load(ours, stored.size))).size:
            place = f"the first at offset {unlike[0]}"
            message = f"your library loads it, but saves {unlike.size} of its bytes differently, {place}"
            yield Finding("warning", "library-save", message, advice)

    @staticmethod
    def _compare_passes(theirs: LibraryNet, ours: CNet | None) -> Iterator[Finding]:
        if ours is None:
            return
        rows = trial.made_up(ours, PASSES).rows
        ours = as_tested(ours, SEED)
        if ours.release.layout.train_field:
            theirs.TrainMode(False)
        for x, _, second in each_row(rows):
            ours.feedForward(x, 1, False, second)
            expected = ours.getResults()
            theirs.feedForward(x, 1, False, second)
            gap = np.abs(theirs.getResults() - expected).max() / max(np.abs(expected).max(), 1e-30)
            if gap > TOLERANCE:
                message = f"your library's outputs differ from the port's by {gap:.2g} of the largest"
                advice = "mend what else is reported here; if you changed a layer, train with --engine library"
                yield Finding("warning", "library-differs", message, advice)
                return


def _kept_by_load(ours: CNet | None, size: int) -> np.ndarray:
    """Which bytes a sound Load keeps. The header passes through float variables, and RevIN's buffers start afresh."""
    kept = np.ones(size, bool)
    kept[:HEADER_BYTES] = False
    layers = ours.layers if ours else []
    starts = [layer._offsets["activation"] for layer in layers]
    for layer, start, end in zip(layers, starts, [*starts[1:], size], strict=False):
        if layer.TYPE == Type.defNeuronRevInDenormOCL and not layer.has_weights:
            kept[start:end] = False
    return kept


def _collect(step: Iterator[Finding]) -> list[Finding]:
    """A step's findings, with its failure as one of them."""
    try:
        return list(step)
    except (NotRunnable, DeviceError) as error:
        return [Finding("note", "library-not-run", f"your library could not be tried further: {error}", "nothing")]
    except LibraryError as error:
        advice = "mend your library; the expert would fail in the same way"
        return [Finding("error", "library-fails", f"your library loads it, but then: {error}", advice)]
    except NeuroNetError as error:
        return [Finding("warning", "library-not-run", f"the two could not be compared: {error}", "mend that first")]


def _listed(phrases: list[str]) -> str:
    return phrases[0] if len(phrases) == 1 else f"{', '.join(phrases[:-1])} and {phrases[-1]}"
