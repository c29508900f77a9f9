"""Runs the training programs of one folder, on the port and under the library engine."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from experts import files, start
from neuronet import mql5
from neuronet.errors import NeuroNetError
from neuronet.library.driver import XORSHIFT_STATE
from neuronet.programs.engines import LIBRARY, PORT, Plan, prepare, survey
from neuronet.programs.session import Session
from neuronet.programs.settings import Settings
from neuronet.programs.tester.standing import attach_broker

TRAINERS = re.compile(r"Study.*|Pretrain|Finetune", re.IGNORECASE)
HANDLERS = ("OnInit", "OnChartEvent", "OnDeinit")
FAILED_CALL = re.compile(r"[\w:]+ -> \d+")  # What the experts print when a call of the library has returned false
RUNS, TRANSLATES, SAME = "runs", "translates", "same"
ILL_CONDITIONED = "some buffers differ by over 1 %, but one-ulp noise moves the library's own result about as far"


class Failed(Exception):
    """A program has ended without training."""


PROBLEMS = (Failed, NeuroNetError, mql5.MQL5Error)


class Trial:
    """One folder of experts. `result` is kept on disk after each step, so that the work can be resumed."""

    def __init__(self, folder: Path, library: Path, release: str, work: Path) -> None:
        self.folder, self.library, self.release = folder, library, release
        root = next((parent for parent in folder.parents if parent.name == "Experts"), folder.parent)
        self.name = folder.relative_to(root).as_posix()
        self.work = work / release / self.name
        programs = [path for path in folder.glob("*.mq5") if TRAINERS.fullmatch(path.stem)]
        self.has_trainers = bool(programs)
        self.programs = sorted(programs or folder.glob("*.mq5"), key=lambda path: (path.stem == "Study", path.stem))

    @property
    def result(self) -> dict:
        path = self.work / "result.json"
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}

    def note(self, program: Path, **facts: object) -> None:
        result = self.result
        result.setdefault(program.stem, {}).update(facts)
        self.work.mkdir(parents=True, exist_ok=True)
        (self.work / "result.json").write_text(json.dumps(result, indent=1), encoding="utf-8")

    def settings(self, engine: str, folder: Path, **more: object) -> Settings:
        options = {"library": self.library, "constants": start.CONSTANTS, "seed": 1, **more}
        return Settings(engine=engine, files=folder, common=folder, bars=start.BARS, **options)

    def run_on_the_port(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)
        first = self.work / "start"
        first.mkdir(parents=True)
        if not self.has_trainers:
            self._only_translate(self.settings(PORT, first))
            return
        if not (self.folder / start.HEADER).exists():
            for program in self.programs:
                self.note(program, port=f"it is not tried, because the folder has no {start.HEADER}")
            return
        defines = start.small_defines(self.folder)
        settings = self.settings(PORT, first, defines=defines)
        translated = {}
        for program in self.programs:
            try:
                translated[program] = prepare(program, settings)
                self.note(program, defines=defines, inputs=start.small_inputs(program, translated[program][1]))
            except PROBLEMS as error:
                self.note(program, port=brief(error))
        try:
            if translated:
                start.write_files(self.folder, settings, self.work / "Trajectories.mq5")
        except PROBLEMS as error:
            for program in translated:
                self.note(program, port=f"its starting files were not made: {brief(error)}")
            return
        # A new network's first steps are ill-conditioned, so each program has already run once on the starting files.
        for is_warming_up in (True, False):
            for program, (plan, translation) in list(translated.items()):
                folder = first if is_warming_up else self._fresh(program, PORT)
                changes = {"force": True, "seed": 2} if is_warming_up else {}
                given = self.settings(PORT, folder, inputs=self.result[program.stem]["inputs"], **changes)
                try:
                    steps = run(plan, translation, given)
                except PROBLEMS as error:
                    self.note(program, port=brief(error))
                    del translated[program]
                else:
                    if not is_warming_up:
                        self.note(program, port=RUNS, steps=steps)

    def compare(self, program: Path, plan: Plan, translation: mql5.Translation, namespace: str) -> None:
        """Run the program, as `namespace` of a bundle, under the library engine, and compare the files."""

        def run_in(folder: Path) -> Path:
            settings = self.settings(LIBRARY, folder, inputs=self.result[program.stem]["inputs"])
            run(plan, translation, settings, namespace)
            return folder

        ours = self.work / program.stem / PORT
        try:
            theirs = run_in(self._fresh(program, LIBRARY))
            found, needed_noise = files.differences(ours, theirs), False
            if found:
                noisy = self._fresh(program, "noisy")
                files.add_noise(noisy)
                found, needed_noise = files.differences(ours, theirs, run_in(noisy)), True
        except PROBLEMS as error:
            self.note(program, library=f"the library stops: {brief(error)}")
            return
        if needed_noise and not found and files.differences(ours, theirs, tolerance=files.LOOSEST):
            found = [ILL_CONDITIONED]
        self.note(program, library="; ".join(found) or SAME, differs=bool(found), needed_noise=needed_noise)

    def _only_translate(self, settings: Settings) -> None:
        for program in self.programs:
            try:
                prepare(program, settings)
            except PROBLEMS as error:
                self.note(program, port=brief(error))
            else:
                self.note(program, port=TRANSLATES)

    def _fresh(self, program: Path, name: str) -> Path:
        folder = self.work / program.stem / name
        files.copy_folder(self.work / "start", folder)
        return folder


def bundle(waiting: list[tuple[Trial, Path]], path: Path) -> tuple[Plan, mql5.Translation]:
    """Translate the library once, with each program after it in a namespace of its own: Expert0, Expert1 and so on."""
    includes, namespaces = {'#include "NeuroNet.mqh"': None}, []
    for index, (trial, program) in enumerate(waiting):
        source = survey(program, Settings(defines=trial.result[program.stem]["defines"]))
        includes.update(dict.fromkeys(f"#include <{name}>" for name in start.standard_includes(source)))
        namespaces.append(f"namespace Expert{index} {{ {start.own_text(source)} }}")
    path.write_text("\n".join([*includes, *namespaces]) + "\n", encoding="utf-8")
    entries = [f"Expert{index}::{handler}" for index in range(len(waiting)) for handler in HANDLERS]
    return prepare(path, waiting[0][0].settings(LIBRARY, path.parent), entries=entries)


def run(plan: Plan, translation: mql5.Translation, settings: Settings, namespace: str = "") -> int:
    """As `neuronet run`. Gives the number of backward passes."""
    printed, trained = [], []
    with Session(plan.path, plan.engine, settings) as session:
        guard = session.protection.before_training

        def before_training(net: object) -> None:
            trained.append(None)
            guard(net)

        session.protection.before_training = before_training
        session.host.on_print = printed.append
        attach_broker(session.host, start.TERMS, translation.enums)
        session.load(lambda: mql5.Program(translation))
        names = session.program.namespace
        if plan.engine.name == LIBRARY:
            keep_stream_across_load(names)
        for handler in HANDLERS if namespace else ():
            names[handler] = names[f"{namespace}_{handler}"]
        try:
            session.run()
        except NeuroNetError as error:
            if "did not start" in str(error):
                raise Failed(f"its OnInit fails after printing '{''.join(printed[-1:]).strip()}'") from None
            raise
        finally:
            print(*printed[-20:], sep="\n")
    if failed := [line for line in printed if FAILED_CALL.fullmatch(line.strip())]:
        raise Failed(f"a call returns false, and it prints '{failed[0].strip()}'")
    if not (trained and session.protection.saved):
        raise Failed("it ends without training and saving a model")
    return len(trained)


def keep_stream_across_load(names: dict) -> None:
    """The original's Load draws weights and then overwrites them, and the port's draws none. This undoes the draws."""

    def keeping(load: Callable) -> Callable:
        def kept(*arguments: object) -> object:
            state = {name: names[name] for name in XORSHIFT_STATE}
            try:
                return load(*arguments)
            finally:
                names.update(state)

        return kept

    for name, method in list(vars(names["CNet"]).items()):
        if name.partition("_")[0] == "Load":
            setattr(names["CNet"], name, keeping(method))


def brief(error: Exception) -> str:
    """The first line of the message, with files by their names alone."""
    return re.sub(r"(?:[A-Z]:)?(?:[\\/][^\s\\/]+)+[\\/]", "", str(error).splitlines()[0]).rstrip(".")
