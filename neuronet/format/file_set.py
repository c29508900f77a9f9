"""Replacing several files as one, so that an expert never finds a new actor beside an old encoder.

Each file is written as NAME.new, and its present contents are copied to NAME.replaced. Then the mark
LABEL.written appears. From that moment the new set counts: if the run dies, the next one completes the renaming.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

from neuronet.errors import NeuroNetError, warn
from neuronet.format.backups import same_bytes
from neuronet.format.files import HELD_OPEN, Writer, beside, copy_file, discard, rename, rescue_name, write_whole


def is_half_replaced(folder: Path, label: str) -> bool:
    return (folder / f"{label}.written").exists()


class FileSet:
    """The files in `folder` whose names begin with `label`. The caller holds their locks."""

    def __init__(self, folder: Path, label: str) -> None:
        self.folder, self.label = folder, label
        self._mark = folder / f"{label}.written"

    def draft(self, writers: Mapping[Path, Writer]) -> None:
        for path, write in writers.items():
            write_whole(_new(path), write, like=path)

    def commit(self, paths: list[Path]) -> None:
        """Rename every draft, or none. After an OSError the drafts are still there."""
        for path in filter(Path.exists, paths):
            copy_file(path, _old(path))
        write_whole(self._mark, lambda _: None)
        for done, path in enumerate(paths):
            try:
                rename(_new(path), path)
            except OSError:
                self._roll_back(paths[:done])
                raise
        discard(self._mark)

    def rescue(self, paths: Iterable[Path], folder: Path) -> None:
        """Move the drafts to another folder, under their proper names."""
        folder.mkdir(exist_ok=True)
        for path in paths:
            rename(_new(path), folder / path.name)

    def tidy(self, paths: Iterable[Path]) -> None:
        """Remove the working files, unless the mark says that the next run needs them."""
        if not self._mark.exists():
            for path in paths:
                discard(_new(path))
                discard(_old(path))

    def members(self) -> list[Path]:
        """The files that an interrupted save left a working file of."""
        leftovers = [path for path in self.folder.iterdir() if path.name.startswith(self.label)]
        paths = {path.with_suffix("") for path in leftovers if path.suffix in (".new", ".replaced")}
        return sorted(path for path in paths if path.suffix == ".nnw")

    def recover(self) -> None:
        """Complete or undo a save that an earlier run did not live to finish."""
        paths = self.members()
        waiting = [path for path in paths if _new(path).exists()]
        if self._mark.exists():
            changed = list(filter(self._has_changed, waiting))
            if changed:
                rescue = rescue_name(self.folder / self.label)
                self.rescue(changed, rescue)
                names = ", ".join(path.name for path in changed)
                warn(f"{names} changed after an interrupted save and stays; that save's version is in {rescue}")
            for path in waiting:
                if path not in changed:
                    rename(_new(path), path)
            discard(self._mark)
            warn(f"an interrupted save in {self.folder} had written all its files; it is now completed")
        elif waiting:
            warn(f"an interrupted save in {self.folder} was incomplete; the models from before it stay in use")
        self.tidy(paths)

    def _has_changed(self, path: Path) -> bool:
        """Whether someone has written the file since the interrupted save."""
        if not path.exists():
            return False
        if _old(path).exists():
            return not same_bytes(path, _old(path))
        return path.stat().st_mtime_ns > self._mark.stat().st_mtime_ns

    def _roll_back(self, renamed: list[Path]) -> None:
        try:
            for path in renamed:
                copy_file(path, _new(path))
                if _old(path).exists():
                    rename(_old(path), path)
                else:
                    path.unlink()
        except OSError as error:
            problem = HELD_OPEN if isinstance(error, PermissionError) else error.strerror
            raise NeuroNetError(
                f"{path}: {problem}, and the set is half replaced; run `study` there again, which completes it"
            ) from None
        discard(self._mark)


def _new(path: Path) -> Path:
    return beside(path, ".new")


def _old(path: Path) -> Path:
    return beside(path, ".replaced")
