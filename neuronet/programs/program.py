"""An MQL5 file as a Python object: its functions, classes and variables are attributes."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from neuronet import mql5
from neuronet.errors import InputError
from neuronet.format.files import AnyPath
from neuronet.mql5 import runtime
from neuronet.mql5.runtime.array_functions import ArrayCopy, ArrayResize
from neuronet.mql5.runtime.numbers import convert
from neuronet.programs.engines import prepare
from neuronet.programs.session import Session
from neuronet.programs.settings import Settings

ALGEBRA: dict[str, Any] = {
    "vector<double>": runtime.vector,
    "vector<float>": runtime.vectorf,
    "matrix<double>": runtime.matrix,
    "matrix<float>": runtime.matrixf,
}
KINDS_BY_TYPE = {
    **{"int8": "char", "uint8": "uchar", "int16": "short", "uint16": "ushort", "int32": "int", "uint32": "uint"},
    **{"int64": "long", "uint64": "ulong", "float32": "float", "float64": "double", "bool": "bool"},
}


class Program:
    """Translates a script, an expert or a header, and initialises its globals. Use it in a `with`, or `close` it.

    The keywords are the options of `neuronet run`: inputs, defines, include, set_file, files, common, bars, symbol,
    seed, engine, library, release, constants, device and force.
    """

    def __init__(self, path: AnyPath, **options: Any) -> None:
        settings = Settings(**options)
        self._plan, translation = prepare(Path(path), settings, entries=())
        with ExitStack() as exits:
            self._session = exits.enter_context(Session(Path(path), self._plan.engine, settings))
            self._session.load(lambda: mql5.Program(translation))
            self._exits = exits.pop_all()
        self._loaded: mql5.Program = self._session.program
        self._is_closed = False

    def run(self, seconds: float | None = None) -> int:
        """Call OnStart, or OnInit, the events and OnDeinit, and then close. Gives what OnStart returns."""
        self._expect_open()
        with self:
            self._plan.translate(entries=None)  # This refuses, before anything runs, what the handlers cannot do.
            return self._session.run(seconds)

    def close(self) -> None:
        """Destroy the global objects, close the program's files and free their locks."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        was_open, self._is_closed = not self._is_closed, True
        if error[0]:
            self._exits.__exit__(*error)
        elif was_open:
            with self._exits, self._session.running():
                self._session.host.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        loaded = self._loaded
        if forms := loaded.overloads(name):
            return partial(self._call, partial(loaded.call, name), forms)
        if name in loaded.translation.classes:
            return partial(self._call, partial(loaded.create, name), loaded.overloads(f"{name}::{name}"))
        for names in (loaded.namespace, loaded.translation.macros, *loaded.translation.enums.values()):
            if name in names:
                return self._to_python(names[name])
        raise AttributeError(f"{self._plan.path.name} has no function, class, variable or constant {name}")

    def _call(self, function: Callable[..., Any], forms: Sequence[mql5.Signature], *arguments: Any) -> Any:
        self._expect_open()
        fitting = [form for form in forms if form.required <= len(arguments) <= len(form.parameters)]
        values = [
            _to_mql5(argument, [form.parameters[position][0] for form in fitting])
            for position, argument in enumerate(arguments)
        ]
        with self._session.running():
            result = function(*values)
        for argument, value in zip(arguments, values, strict=True):
            if isinstance(argument, runtime.Ref):
                argument.value = self._to_python(value.value)
            elif isinstance(argument, list | np.ndarray):
                _write_back(argument, self._to_python(value))
        return self._to_python(result)

    def _to_python(self, value: Any) -> Any:
        if isinstance(value, runtime.vector | runtime.vectorf | runtime.matrix | runtime.matrixf):
            return value.numpy().copy()
        if isinstance(value, runtime.Array):
            if value.kind in (None, "pointer", "string"):
                return [self._to_python(value[index]) for index in range(len(value))]
            return value.numpy().copy()
        return Instance(self, value) if isinstance(value, runtime.Object | runtime.Struct) else value

    def _expect_open(self) -> None:
        if self._is_closed:
            raise InputError(f"{self._plan.path.name} has ended; make another Program to run it again")


class Instance:
    """An object or a structure of a program, with its methods and fields as attributes."""

    _program: Program
    _object: Any

    def __init__(self, program: Program, thing: Any) -> None:
        vars(self).update(_program=program, _object=thing)

    def __getattr__(self, name: str) -> Any:
        program, loaded = self._program, self._program._loaded
        forms = [form for kind in type(self._object).__mro__ for form in loaded.overloads(f"{kind.__name__}::{name}")]
        if forms:
            return partial(program._call, partial(loaded.call_method, self._object, name), forms)
        return program._to_python(getattr(self._object, name))

    def __setattr__(self, name: str, value: Any) -> None:
        owners = (vars(kind).get("_fields_", {}) for kind in type(self._object).__mro__)
        kind = next((fields[name] for fields in owners if name in fields), None)
        if kind is None:
            raise AttributeError(f"{type(self._object).__name__} has no field {name}")
        old = getattr(self._object, name)
        if kind == "array":
            ArrayCopy(old, _to_mql5(value, [f"{old.kind}&[]"]))
        elif kind == "object":
            runtime.assign(old, type(old).of(value) if isinstance(value, list | np.ndarray) else _to_mql5(value, []))
        else:
            setattr(self._object, name, _to_mql5(value, []) if kind == "pointer" else _as_kind(kind, value))

    def __repr__(self) -> str:
        return f"<MQL5 {type(self._object).__name__}>"


def _to_mql5(value: Any, wanted: Sequence[str]) -> Any:
    """`wanted` are the types that the overloads have in that place. One of the value's own precision is preferred."""
    if isinstance(value, Instance):
        return value._object
    if isinstance(value, runtime.Ref):
        return runtime.Ref(_to_mql5(value.value, []))
    if not isinstance(value, list | tuple | np.ndarray):
        return value.item() if isinstance(value, np.generic) else value
    numbers = np.asarray(value)
    own = KINDS_BY_TYPE.get(numbers.dtype.name, "string")
    for written in sorted(wanted, key=lambda written: own not in written):
        name = written.removeprefix("const ").partition("&")[0].strip()
        if name in ALGEBRA and "[" not in written and numbers.ndim == (1 if "vector" in name else 2):
            return ALGEBRA[name].of(numbers)
        if "[" in written and name in (*KINDS_BY_TYPE.values(), "datetime", "string"):
            array = runtime.Array(name)
            ArrayResize(array, numbers.size)
            for index, item in enumerate(numbers.ravel().tolist()):
                array[index] = _as_kind(name, item)
            return array
    raise InputError(
        f"a {type(value).__name__} of shape {numbers.shape} does not fit the parameter {' or '.join(wanted)}"
    )


def _as_kind(kind: str, value: Any) -> Any:
    if isinstance(value, str) != (kind == "string"):
        raise InputError(f"{value!r} is no {kind}")
    return value if kind == "string" else convert(kind, _to_mql5(value, []))


def _write_back(argument: list[Any] | np.ndarray, values: Any) -> None:
    """A list takes the new length too. An array of numpy can only take values of its own size."""
    values, given = np.asarray(values), np.asarray(argument)
    if values.size == given.size and np.array_equal(values.ravel(), given.astype(values.dtype).ravel()):
        return
    if isinstance(argument, list):
        argument[:] = values.tolist()
    elif values.size == argument.size:
        argument[...] = values.reshape(argument.shape)
    else:
        raise InputError(f"the function resized an array from {argument.size} to {values.size}; pass a list instead")
