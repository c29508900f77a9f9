"""How a program's networks are loaded and saved on the port: through its own files, so under the same protection."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import BinaryIO, cast

from neuronet.errors import FormatError, InputError, NotPortedError
from neuronet.model.nnw import Header, Model, read_model, read_model_at, write_model
from neuronet.mql5.runtime import current
from neuronet.mql5.runtime.files import INVALID_HANDLE, FileClose, FileOpen
from neuronet.mql5.runtime.open_files import FILE_BIN, FILE_COMMON, FILE_READ, FILE_SHARE_READ, FILE_WRITE
from neuronet.network.net import CNet
from neuronet.programs.port.state import Port


def read_file(port: Port, owner: object, name: str, common: bool) -> CNet | None:
    """None if there is no such file."""
    host = current()
    if not port.release.layout.float64:
        host.on_print(name)  # The 2024 libraries log each name that they load.
    handle = FileOpen(name, FILE_READ | FILE_SHARE_READ | _binary(common))
    if handle == INVALID_HANDLE:
        port.protection.load_failed(port.protection.last_opened, "it cannot be opened")
        return None
    path = host.files[handle].path
    FileClose(handle)
    return _network(port, owner, path, lambda: read_model(path))


def read_at(port: Port, owner: object, handle: int) -> CNet | None:
    """The network at an open file's position. As in the original, the file is closed afterwards."""
    file = current().files.get(handle)
    if file is None or file.position >= file.size:
        port.protection.load_failed(file.path if file else port.protection.last_opened, "no network is left to read")
        return None
    net = _network(port, owner, file.path, lambda: read_model_at(cast(BinaryIO, file), file.size, str(file.path)))
    FileClose(handle)
    return net


def write_file(net: CNet, name: str, common: bool, header: Header) -> bool:
    model = _model(net, header)
    handle = FileOpen(name, FILE_WRITE | _binary(common))
    if handle == INVALID_HANDLE:
        raise InputError(f"{name} cannot be opened for writing (error {current().last_error}), so it is not saved")
    write_model(cast(BinaryIO, current().files[handle]), model)
    FileClose(handle)
    return True


def write_at(net: CNet, handle: int, header: Header) -> bool:
    file = current().files.get(handle)
    if file is None or not file.flags & FILE_WRITE:
        return False
    write_model(cast(BinaryIO, file), _model(net, header))
    return True


def _model(net: CNet, header: Header) -> Model:
    """A first layer that is borrowed comes from another file, which may have left other fields of the layout open."""
    model = net._model(header)
    known = {name: value for name, value in asdict(net.OpenCL.release.layout).items() if value is not None}
    return replace(model, layout=replace(model.layout, **known))


def _network(port: Port, owner: object, path: Path, read: Callable[[], Model]) -> CNet | None:
    net = port.new_network()
    try:
        model = read()
        if found := port.obstacles(model):
            raise FormatError(f"the program's library would not load it: {'; '.join(found)}")
        net._take(model, port.release, str(path))
    except NotPortedError as error:
        raise NotPortedError(f"{error}\nAdd --engine library to run your own library's classes.") from None
    except FormatError as error:
        port.protection.load_failed(path, str(error).removeprefix(f"{path}: "))
        return None
    port.protection.loaded(owner, path, port.guard_for(net, str(path)))
    return net


def _binary(common: bool) -> int:
    return FILE_BIN | FILE_COMMON if common else FILE_BIN
