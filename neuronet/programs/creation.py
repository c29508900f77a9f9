"""New models from the functions that describe an expert's layers, such as CreateDescriptions in Trajectory.mqh."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from neuronet import mql5
from neuronet.errors import InputError
from neuronet.format.text import read_text
from neuronet.mql5.runtime import Ref, new
from neuronet.mql5.runtime.standard import CArrayObj
from neuronet.programs.engines import Plan, prepare, survey
from neuronet.programs.port.net import CNet as PortNet
from neuronet.programs.session import Session
from neuronet.programs.settings import Settings

# These match tokens with one space between them.
NAME = r"\bCreate\w*Description\w*"
DESCRIBER = re.compile(rf"\bbool ({NAME}) \( CArrayObj\b")
DESCRIBING_CALL = re.compile(rf"({NAME}) \( ([\w ,]+) \)(.*?)(?={NAME}|$)", re.DOTALL)
USUAL_ENDINGS = {"encoder": "Enc", "actor": "Act", "critic": "Crt"}


class NewModel(NamedTuple):
    file_name: str
    descriptions: Any  # the program's CArrayObj


def plan_creation(source: Path, settings: Settings) -> tuple[Plan, mql5.Translation]:
    functions = list(dict.fromkeys(DESCRIBER.findall(_spaced(survey(source, settings).tokens))))
    if not functions:
        raise InputError(f"{source} has no function such as `bool CreateDescriptions(CArrayObj *actor, ...)`")
    return prepare(source, settings, entries=(*functions, "CNet", "CNet::Save"))


def describe_models(session: Session, plan: Plan, translation: mql5.Translation) -> list[NewModel]:
    """Call each describing function, and name its models as the experts beside the source will look for them."""
    prefix = translation.macros.get("FileName")
    prefix = prefix if isinstance(prefix, str) else plan.path.parent.name
    experts = [_spaced(mql5.tokenize(read_text(path), str(path))) for path in sorted(plan.path.parent.glob("*.mq5"))]
    models: dict[str, NewModel] = {}
    for function in (name for name in plan.options.entries or () if not name.startswith("CNet")):
        parameters = translation.signatures[function][0].parameters
        if not all("CArrayObj" in written for written, _ in parameters):
            raise InputError(f"{function} takes more than lists of descriptions, so it has to be called by an expert")
        lists = [new(CArrayObj()) for _ in parameters]
        arguments = [
            Ref(item) if "&" in written else item for item, (written, _) in zip(lists, parameters, strict=True)
        ]
        with session.running():
            if not session.program.call(function, *arguments):
                raise InputError(f"{function} in {plan.path.name} returned false")
        for position, (argument, (_, role)) in enumerate(zip(arguments, parameters, strict=True)):
            usual = USUAL_ENDINGS.get(role.lower(), role.title().replace("_", "")) + ".nnw"
            for ending in _endings(experts, function, position) or [usual]:
                descriptions = argument.value if isinstance(argument, Ref) else argument
                models.setdefault(ending, NewModel(prefix + ending, descriptions))
    return list(models.values())


def create_networks(session: Session, models: list[NewModel]) -> list[Any]:
    """All are made before any is saved, so a fault in one description leaves no half of a set behind."""
    nets, program = [], session.program
    program.namespace.setdefault("CNet", PortNet)  # A translation imports only the classes that its source uses.
    with session.running():
        for model in models:
            try:
                if program.overloads("CNet::Create"):
                    nets.append(program.create("CNet"))
                    if not program.call_method(nets[-1], "Create", model.descriptions):
                        raise InputError("the library's Create failed")
                else:
                    nets.append(program.create("CNet", model.descriptions))
            except InputError as error:
                raise InputError(f"{model.file_name}: {error}") from None
    return nets


def save_network(session: Session, net: Any, model: NewModel) -> None:
    with session.running():
        if not session.program.call_method(net, "Save", model.file_name, 0.0, 0.0, 0.0, 0, True):
            raise InputError(f"{model.file_name} could not be saved")


def in_folder(settings: Settings, folder: Path) -> Settings:
    return replace(settings, files=folder, common=folder)


def _endings(experts: list[str], function: str, position: int) -> list[str]:
    """Follow a description from the call that fills it, to the networks created from it, to the files they load."""
    endings: list[str] = []
    for text in experts:
        # Experts reuse the names of their lists, so a call's lists are followed only as far as the next such call.
        for name, arguments, following in DESCRIBING_CALL.findall(text):
            lists = arguments.replace(" ", "").split(",")
            if name == function and position < len(lists):
                for net in re.findall(rf"(\w+) \. Create \( {lists[position]} \)", following):
                    endings += re.findall(rf'\b{net} \. Load \( FileName \+ "([^"\\]*\.nnw)"', text)
    return endings


def _spaced(tokens: list[Any]) -> str:
    return " ".join(token.text for token in tokens)
