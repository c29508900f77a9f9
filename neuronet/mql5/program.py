"""A transpiled file, loaded: Python calls its functions and classes, and its errors point at the MQL5."""

import linecache
import marshal
import numbers
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any

from neuronet.errors import InputError
from neuronet.mql5 import limits, runtime
from neuronet.mql5.errors import RunError, located
from neuronet.mql5.preprocessing.files import HEADERS
from neuronet.mql5.translation import Signature, Translation

_WRAPPERS = {
    **{"char": runtime.i8, "uchar": runtime.u8, "short": runtime.i16, "ushort": runtime.u16},
    **{"int": runtime.i32, "uint": runtime.u32, "color": runtime.u32},
    **{"long": runtime.i64, "datetime": runtime.i64, "ulong": runtime.u64},
}
_ALGEBRA_CLASSES = {
    "vector<double>": "vector",
    "vector<float>": "vectorf",
    "matrix<double>": "matrix",
    "matrix<float>": "matrixf",
}


class Module:
    """Python that runs on the MQL5 runtime. Making one runs the initialisers of its global variables."""

    def __init__(self, code: CodeType) -> None:
        self.namespace: dict[str, Any] = {"__name__": "mql5_program"}
        self._file = code.co_filename
        with self.guarded():
            exec(code, self.namespace)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["namespace"][name]
        except KeyError:
            raise AttributeError(f"the program has no '{name}'") from None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turns what would be a critical error in MetaTrader into a RunError that names the line."""
        try:
            with limits.deep_recursion():
                yield
        except RunError:
            raise
        except Exception as error:
            frames = traceback.walk_tb(error.__traceback__)
            lines = [line for frame, line in frames if frame.f_globals is self.namespace]
            # An error inside one of our standard classes is shown at the line that called it.
            lines = [line for line in lines if not Path(self._place(line)[0]).is_relative_to(HEADERS)] or lines
            message = _critical_error(error)
            if message and lines:
                raise RunError(*self._place(lines[-1]), message) from error
            if lines:
                error.add_note(located(*self._place(lines[-1]), "the program was here"))
            raise

    def _place(self, python_line: int) -> tuple[str, int]:
        return self._file, python_line


class Program(Module):
    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        code = marshal.loads(translation.bytecode)
        text = translation.python
        linecache.cache[code.co_filename] = (len(text), None, text.splitlines(keepends=True), code.co_filename)
        super().__init__(code)

    @staticmethod
    def from_python(path: str | os.PathLike[str]) -> Module:
        """Loads a file that `transpile` wrote and that may have been edited. Its errors name its own lines."""
        return Module(compile(Path(path).read_bytes(), os.fspath(path), "exec", dont_inherit=True))

    def _place(self, python_line: int) -> tuple[str, int]:
        return self.translation.places[python_line - 1] or (str(self.translation.path), 0)

    def overloads(self, name: str) -> list[Signature]:
        """The forms of "Function" or "Class::Method", without those of the class's bases."""
        return self.translation.signatures.get(name, [])

    def call(self, name: str, *arguments: Any) -> Any:
        """Calls a function or a static method. The Python values choose the overload; pass a Ref for `&`."""
        signature, values = self._choose(name, [self.overloads(name)], arguments)
        owner = name.rpartition("::")[0]
        function = (
            getattr(self._class(owner), signature.python_name) if owner else self.namespace[signature.python_name]
        )
        with self.guarded():
            return function(*values)

    def call_method(self, instance: Any, name: str, *arguments: Any) -> Any:
        levels = [self.overloads(f"{class_name}::{name}") for class_name in self._lineage(instance)]
        signature, values = self._choose(f"{type(instance).__name__}::{name}", levels, arguments)
        with self.guarded():
            return getattr(instance, signature.python_name)(*values)

    def create(self, class_name: str, *arguments: Any) -> Any:
        """Makes an object as `new` does. End it with the runtime's `delete`."""
        cls = self._class(class_name)
        constructor = f"{class_name}::{class_name.partition('<')[0]}"
        signature, values = self._choose(constructor, [self.overloads(constructor)], arguments)
        with self.guarded():
            return runtime.new(runtime.construct(cls, getattr(cls, signature.python_name), *values))

    def _class(self, name: str) -> Any:
        python_name = self.translation.classes.get(name, name)
        if not isinstance(self.namespace.get(python_name), type):
            raise InputError(f"{self.translation.path.name} has no class '{name}'")
        return self.namespace[python_name]

    def _lineage(self, instance: Any) -> list[str]:
        source_names = {python_name: name for name, python_name in self.translation.classes.items()}
        return [source_names.get(cls.__name__, cls.__name__) for cls in type(instance).__mro__]

    def _choose(
        self, name: str, levels: list[list[Signature]], arguments: tuple[Any, ...]
    ) -> tuple[Signature, list[Any]]:
        for signatures in levels:
            fits = []
            for signature in signatures:
                pairs = list(zip(arguments, signature.kinds, strict=False))
                costs = [self._cost(argument, kind) for argument, kind in pairs]
                if signature.required <= len(arguments) <= len(signature.kinds) and None not in costs:
                    fits.append((sum(filter(None, costs)), signature, pairs))
            if fits:
                _, signature, pairs = min(fits, key=lambda fit: fit[0])
                return signature, [_converted(argument, kind) for argument, kind in pairs]
        if not any(levels):
            raise InputError(f"{self.translation.path.name} has no '{name}'")
        given = ", ".join(type(argument).__name__ for argument in arguments)
        forms = "; ".join(", ".join(type_ for type_, _ in each.parameters) for level in levels for each in level)
        raise InputError(f"no form of '{name}' takes ({given}). It takes: {forms}")

    def _cost(self, argument: Any, kind: str) -> int | None:
        """How poorly a Python value fits a parameter, or None if it does not."""
        if kind == "alias":
            return 0 if hasattr(argument, "value") else None
        if kind in ("string", "array"):
            return 0 if isinstance(argument, str if kind == "string" else runtime.Array) else None
        if kind in _WRAPPERS or kind in ("bool", "float", "double"):
            return _number_cost(argument, kind)
        if argument is None or kind == "pointer":
            return 1 if argument is None or isinstance(argument, runtime.Object) or callable(argument) else None
        lineage = self._lineage(argument)
        wanted = _ALGEBRA_CLASSES.get(kind, kind)
        return lineage.index(wanted) if wanted in lineage else None


def _number_cost(argument: Any, kind: str) -> int | None:
    if isinstance(argument, bool):
        return 0 if kind == "bool" else 3
    if isinstance(argument, numbers.Integral):
        if kind in _WRAPPERS:
            return (0 if kind == "int" else 1) if _WRAPPERS[kind](int(argument)) == argument else None
        return 3 if kind == "bool" else 2
    return {"double": 0, "float": 1}.get(kind) if isinstance(argument, numbers.Real) else None


def _converted(argument: Any, kind: str) -> Any:
    if kind in _WRAPPERS:
        return int(argument)
    if kind == "float":
        return runtime.f32(float(argument))
    return bool(argument) if kind == "bool" else float(argument) if kind == "double" else argument


def _critical_error(error: Exception) -> str | None:
    if isinstance(error, runtime.Stop):
        return str(error)
    if isinstance(error, ZeroDivisionError):
        return "zero divide"
    if isinstance(error, RecursionError):
        return f"stack overflow: calls are nested deeper than the limit of {limits.CALL_DEPTH:,}"
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, AttributeError | TypeError) and str(error).startswith("'NoneType' object"):
        return "invalid pointer access"
    if isinstance(error, NameError):
        return "a variable is used before it is initialised"
    return None
