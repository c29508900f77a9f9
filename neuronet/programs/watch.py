"""Makes the user's own CNet report to the protection, as the port's does, by wrapping its transpiled methods."""

import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from neuronet.errors import NonFiniteError
from neuronet.format import outputs
from neuronet.library.members import named_buffers
from neuronet.library.net import saved_buffers
from neuronet.mql5.runtime import current
from neuronet.mql5.runtime.files import INVALID_HANDLE
from neuronet.programs.protection import Guard, Protection
from neuronet.training.library import clamp_guard

Method = Callable[..., Any]

# The second and later overloads of a method have an ending after its name.
WATCHED = re.compile(r"(Load|Save|Create|backProp|backPropGradient|WeightsUpdate)(_\w+)?")


class Watch:
    def __init__(self, protection: Protection, max_weight: float | None) -> None:
        self._protection, self._max_weight = protection, max_weight
        self._real = "<f4"

    def install(self, namespace: Mapping[str, Any]) -> None:
        wrappers = {"Load": self._load, "Save": self._save, "Create": self._create}
        self._real = "<f4" if "CBufferFloat" in namespace else "<f8"
        kind = namespace.get("CNet")
        for name, method in list(vars(kind).items()) if isinstance(kind, type) else []:
            if (match := WATCHED.fullmatch(name)) and callable(method):
                setattr(kind, name, _wrapped(method, wrappers.get(match[1], self._train_step)))

    def _load(self, net: Any, method: Method, *arguments: Any) -> Any:
        protection = self._protection
        file = current().files.get(_handle_in(arguments))
        if not file:
            protection.last_opened = None
        succeeded = method(net, *arguments)
        path = file.path if file else protection.last_opened
        if succeeded is False:
            protection.load_failed(path, "your library's own Load failed")
        elif path:
            is_new = not any(outputs.first_bytes(path, outputs.HEADER_BYTES))
            protection.loaded(net, path, self._guard(net, str(path), is_new))
        return succeeded

    def _create(self, net: Any, method: Method, *arguments: Any) -> Any:
        succeeded = method(net, *arguments)
        if succeeded is not False:
            self._protection.created(net, self._guard(net, "a new model", has_empty_header=True))
        return succeeded

    def _save(self, net: Any, method: Method, *arguments: Any) -> Any:
        write = functools.partial(method, net, *arguments)
        return self._protection.save(net, write, _handle_in(arguments), self._refuse_non_finite)

    def _train_step(self, net: Any, method: Method, *arguments: Any) -> Any:
        self._protection.before_training(net)
        return method(net, *arguments)

    def _guard(self, net: Any, name: str, has_empty_header: bool) -> Guard:
        """Just after Load or Create, the buffers' arrays still hold what the device does."""
        tensors = {key: buffer.numpy() for key, buffer in named_buffers(net).items()}
        return clamp_guard(tensors, name, self._max_weight, has_empty_header, self._protection.cut_is_wanted)

    def _refuse_non_finite(self, path: Path, new: Path) -> None:
        if not all(np.isfinite(values).all() for values in saved_buffers(new.read_bytes(), self._real)):
            raise NonFiniteError(f"the library has computed an infinity or a NaN, so {path} is not written")


def _wrapped(method: Method, wrapper: Method) -> Method:
    @functools.wraps(method)
    def watched(net: Any, *arguments: Any) -> Any:
        return wrapper(net, method, *arguments)

    return watched


def _handle_in(arguments: tuple[Any, ...]) -> int:
    return arguments[0] if arguments and isinstance(arguments[0], int) else INVALID_HANDLE
