"""Which engine runs a program, and the program's translation for that engine."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from neuronet.errors import InputError, warn
from neuronet.format.codes import Type
from neuronet.format.text import read_text
from neuronet.layers.catalogue import class_of
from neuronet.library import engine as library_engine
from neuronet.library.copy import LibraryCopy, read_copy
from neuronet.model.which_release import ReleaseChoice
from neuronet.mql5 import CompileError, Options, Translation, preprocess, transpile
from neuronet.mql5.source import Source
from neuronet.programs.port.header import HOST_CONSTANTS, header_for
from neuronet.programs.settings import Settings
from neuronet.release import CONSTANTS, OLD_SPELLINGS, RELEASES, Release

PORT, LIBRARY = ENGINES = ("port", "library")
LIBRARY_FILE = "NeuroNet.mqh"
CLASS = re.compile(r"\bclass\s+(\w+)")
NEEDS_THE_LIBRARY = "the program needs more of the library than the port has"


@dataclass(frozen=True)
class Engine:
    """All that a run needs to know of the user's library. A transpiled script holds the same."""

    name: str | None = None  # None for a program that has no networks
    release: str | None = None  # under the port
    constants: dict[str, float] = field(default_factory=dict)  # as the user's copy defines them
    copy: LibraryCopy | None = None  # A transpiled script goes without it.

    def release_with(self, given: dict[str, float]) -> Release:
        release = RELEASES[self.release or ""]
        known = {name: value for name, value in self.constants.items() if name in release.constants()}
        return release.with_constants(known | given)

    def refuse_compiled_constants(self, given: dict[str, float]) -> None:
        """A transpiled library has the constants of NeuroNet.mqh written into its text."""
        if self.name == LIBRARY and (names := [name for name in given if name in HOST_CONSTANTS]):
            raise InputError(f"{names[0]} is a part of this script; edit it there, or transpile with --set {names[0]}=")


@dataclass(frozen=True)
class Plan:
    """A program with its engine, and the options that it is translated under."""

    path: Path
    engine: Engine
    options: Options
    reason: str = ""

    def translate(self, **changes: Any) -> Translation:
        return transpile(self.path, replace(self.options, **changes))


def given_constants(settings: Settings) -> dict[str, float]:
    """The library's constants that the user has typed, with --set or with --define."""
    given = {}
    for spelling, value in {**settings.defines, **settings.constants}.items():
        if (name := OLD_SPELLINGS.get(spelling, spelling)) in CONSTANTS:
            try:
                given[name] = float(str(value).rstrip("fF"))
            except ValueError:
                raise InputError(f"{spelling} must be a number, not {value!r}") from None
        elif spelling in settings.constants:
            raise InputError(f"the library has no constant {spelling}; choose from {', '.join(CONSTANTS)}")
    return given


def survey(path: Path, settings: Settings) -> Source:
    """The program's own tokens, without its library's."""
    return preprocess(path, replace(_plain_options(settings), substitutes={LIBRARY_FILE: ""}))


def prepare(path: Path, settings: Settings, **changes: Any) -> tuple[Plan, Translation]:
    """Choose the engine, and translate the program for it. `changes` are made to the transpiler's options."""
    if settings.engine not in (None, *ENGINES):
        raise InputError(f"unknown engine {settings.engine!r}; choose from {', '.join(ENGINES)}")
    chooser = _Chooser(path.absolute(), settings, changes)
    plan = chooser.first_choice()
    try:
        translation = plan.translate()
    except CompileError as error:
        plan = chooser.second_choice(plan, error)
        translation = plan.translate()
    for name in translation.unused_defines:
        if name in settings.defines and OLD_SPELLINGS.get(name, name) not in CONSTANTS:
            warn(f"--define {name} changes nothing, because {path.name} never uses that name")
    for warning in translation.warnings:
        warn(warning)
    return plan, translation


class _Chooser:
    def __init__(self, path: Path, settings: Settings, changes: dict[str, Any]) -> None:
        self._path, self._settings = path, settings
        self._options = replace(_plain_options(settings), **changes)
        self._source = survey(path, settings)
        self._is_the_library = path.name.casefold() == LIBRARY_FILE.casefold()
        self._included = path if self._is_the_library else self._source.substituted.get(LIBRARY_FILE)
        self._has_networks = self._is_the_library or LIBRARY_FILE in self._source.substituted
        location = settings.library or self._included
        self._copy: LibraryCopy | None = read_copy(location) if location and self._has_networks else None
        self._given = given_constants(settings) if self._has_networks else {}
        self._constants = self._copy.constants(skip=self._given) if self._copy else {}

    def first_choice(self) -> Plan:
        copy, asked = self._copy, self._settings.engine
        if not self._has_networks:
            uses_opencl = any(token.text in ("COpenCL", "CLContextCreate") for token in self._source.tokens)
            engine = Engine(LIBRARY if uses_opencl else None)
            return Plan(self._path, engine, library_engine.with_opencl(self._options))
        if asked == LIBRARY or self._is_the_library:
            return self.library("it was asked for")
        if asked == PORT or self._settings.release:
            return self._port("it was asked for")
        if copy is None:
            return self._port(f"the program's {LIBRARY_FILE} was not found")
        if not copy.is_unedited:
            return self.library(copy.verdict()) if self._declares("CNet") else self._port(copy.verdict())
        if unported := self._unported_layers():
            return self.library(f"the program describes layers that are not ported: {', '.join(unported)}")
        return self._port(copy.verdict())

    def library(self, reason: str) -> Plan:
        if self._copy is None:
            raise InputError(f"the {LIBRARY_FILE} that {self._path.name} includes is not there; name it with --library")
        defines = {**self._options.defines, **library_engine.host_defines(self._copy, self._given)}
        options = replace(self._options, defines=defines)
        if self._settings.library:
            options = replace(options, redirects={LIBRARY_FILE: self._copy.sources[0]})
        return Plan(self._path, Engine(LIBRARY, None, self._constants), library_engine.with_opencl(options), reason)

    def second_choice(self, plan: Plan, error: CompileError) -> Plan:
        """The library, for a program that uses a part of it which our header lacks. Any other error stands."""
        if plan.engine.name != PORT or not self._concerns_the_library(error):
            raise error
        if self._settings.engine:
            raise InputError(f"{error}\nThat part of your library is not in the port; use --engine library.")
        return self.library(f"{NEEDS_THE_LIBRARY} ({error})")

    def _concerns_the_library(self, error: CompileError) -> bool:
        """Whether the error quotes a name of the user's library, or stands on a line with a class that we lack."""
        quoted = re.findall(r"\w+", " ".join(re.findall(r"'(.*?)'", error.message)))
        line = [token.text for token in self._source.tokens if (token.file, token.line) == (error.file, error.line)]
        lacking = set(CLASS.findall(self._library_text)) - set(CLASS.findall(header_for(self._release())))
        return any(map(self._declares, quoted)) or not lacking.isdisjoint(line)

    def _port(self, reason: str) -> Plan:
        engine = Engine(PORT, self._release().name, self._constants, self._copy)
        substitutes = dict.fromkeys(self._library_parts(), f'#include "{LIBRARY_FILE}"')
        substitutes[LIBRARY_FILE] = header_for(engine.release_with(self._given))
        defines = {name: text for name, text in self._options.defines.items() if name not in self._given}
        return Plan(self._path, engine, replace(self._options, defines=defines, substitutes=substitutes), reason)

    def _release(self) -> Release:
        if not (self._copy or self._settings.release):
            choices = f"Name your copy with --library FOLDER, or give --release {', '.join(RELEASES)}."
            raise InputError(f"the {LIBRARY_FILE} that {self._path.name} includes is not there.\n{choices}")
        named = Release.named(self._settings.release) if self._settings.release else None
        return ReleaseChoice(named, self._copy, self._given).for_new_model()

    def _library_parts(self) -> list[str]:
        """The library's other files that the program includes itself, such as VAE.mqh."""
        parts = {part.resolve() for part in self._copy.sources[1:]} if self._copy else set()
        return [written for written, found in self._source.includes if found and found.resolve() in parts]

    def _unported_layers(self) -> list[str]:
        codes = Type.__members__
        assigned = {
            name.text for sign, name in pairwise(self._source.tokens) if sign.text == "=" and name.text in codes
        }
        return sorted(name for name in assigned - {"defNeuron"} if class_of(codes[name]) is None)

    def _declares(self, name: str) -> bool:
        return bool(re.search(rf"\b{re.escape(name)}\b", self._library_text))

    @cached_property
    def _library_text(self) -> str:
        return "\n".join(read_text(source) for source in self._copy.sources) if self._copy else ""


def _plain_options(settings: Settings) -> Options:
    defines = {name: str(value) for name, value in settings.defines.items()}
    return Options(include=tuple(settings.include), defines=defines)
