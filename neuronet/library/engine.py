"""What an MQL5 program needs in order to run the user's own library: our OpenCL headers, and a guarded device."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from neuronet.device.runtime import devices
from neuronet.errors import InputError
from neuronet.library.copy import LibraryCopy
from neuronet.mql5 import Options
from neuronet.mql5.runtime import FileGuard, Host, current
from neuronet.release import OLD_SPELLINGS

if TYPE_CHECKING:
    from neuronet.library.session import Session

HEADERS = Path(__file__).with_name("headers")
HOST_CONSTANTS = ("lr", "momentum", "b1", "b2", "WeightsMultiplier")  # The rest are defined in NeuroNet.cl.


def with_opencl(options: Options) -> Options:
    """The options, with our COpenCL and CL functions added."""
    return replace(
        options,
        prelude=(*options.prelude, _header("functions.mqh")),
        substitutes={**options.substitutes, "OpenCL/OpenCL.mqh": _header("OpenCL.mqh")},
    )


def _header(name: str) -> str:
    """As text, so that a cached translation does not depend on where neuronet is installed."""
    return (HEADERS / name).read_text(encoding="utf-8")


def checked_constants(copy: LibraryCopy, constants: Mapping[str, float]) -> dict[str, float]:
    """The replacements, under the spellings of this copy."""
    spellings = {OLD_SPELLINGS.get(name, name): name for name in copy.macros}
    checked = {}
    for given, value in constants.items():
        name = OLD_SPELLINGS.get(given, given)
        if name not in spellings:
            raise InputError(f"the library in {copy.folder} defines no constant {given}")
        if not abs(value) < 3e38:
            raise InputError(f"{given}={value} is out of range")
        checked[spellings[name]] = float(value)
    return checked


def _is_float(copy: LibraryCopy, name: str) -> bool:
    return bool(re.search(r"float|[0-9.][fF]", copy.macros[name][-1]))


def host_defines(copy: LibraryCopy, constants: Mapping[str, float]) -> dict[str, str]:
    """The `defines` that replace those constants in the MQL5 sources. A float stays a float."""
    return {
        name: f"{value!r}f" if _is_float(copy, name) else repr(value)
        for name, value in checked_constants(copy, constants).items()
    }


def run_time_defines(copy: LibraryCopy, names: list[str]) -> dict[str, str]:
    """The `defines` under which those constants are asked of the session, so that new values need no new transpile."""
    return {name: f'NeuroNet{"Float" if _is_float(copy, name) else "Double"}Constant("{name}")' for name in names}


class _CheckedGuard(FileGuard):
    """Lets no file be replaced after a kernel has written out of bounds."""

    def __init__(self, guard: FileGuard, session: "Session") -> None:
        self._guard, self._session = guard, session

    def on_open(self, path: Path, flags: int) -> None:
        self._guard.on_open(path, flags)

    def before_replace(self, path: Path, new: Path) -> None:
        self._session.check()
        self._guard.before_replace(path, new)

    def replace(self, path: Path, new: Path) -> None:
        self._guard.replace(path, new)

    def before_delete(self, path: Path) -> None:
        self._guard.before_delete(path)


_attached: "tuple[Host, Session] | None" = None


def attach(
    host: Host, device: str | int | None = None, constants: Mapping[str, float] | None = None, force: bool = False
) -> "Session":
    """Give the host a device, and have the buffers' padding checked before it replaces any file.

    `constants` replace those of the kernels. Call this once the host has its own guard.
    """
    devices()  # This imports pyopencl, with advice if that fails. A transpile alone does not need it.
    from neuronet.library.session import Session

    global _attached
    given = dict(constants or {})
    respelt = {old: given[new] for old, new in OLD_SPELLINGS.items() if new in given}
    session = Session(device, given | respelt, force)
    host.guard = _CheckedGuard(host.guard, session)
    _attached = host, session
    return session


def current_session() -> "Session":
    """That of the running program. One that was transpiled and is run by itself gets the default device."""
    if _attached is not None and _attached[0] is current():
        return _attached[1]
    return attach(current())
