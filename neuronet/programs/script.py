"""A program as a Python script that runs by itself, with the options and the protection of `neuronet run`."""

import textwrap
from pathlib import Path

from neuronet.format.outputs import Kind, first_bytes
from neuronet.programs.engines import Plan, given_constants
from neuronet.programs.settings import Settings

IMPORT = "from neuronet.cli.programs import run_script"
PROLOGUE = """\
if __name__ == "__main__":
    # run_script reads the options, sets up the folders and backups, and then executes the rest of this file.
    {line}

    library = {{{library}}}
    raise SystemExit(run_script(__file__, library))
"""


def _is_script(path: Path) -> bool:
    return IMPORT.encode() in first_bytes(path, 2**16)


SCRIPT = Kind("a transpiled program", _is_script)


def script_of(plan: Plan, settings: Settings) -> str:
    """Only our own names and numbers go into the prologue, and none of the user's text."""
    engine = plan.engine
    entries = [f'"{key}": "{value}",' for key, value in (("engine", engine.name), ("release", engine.release)) if value]
    if engine.name:
        constants = engine.constants | given_constants(settings)
        entries += [f'"{name}": {value!r},' for name, value in constants.items()]
    library = "\n" + textwrap.indent("\n".join(entries), " " * 8) + "\n    " if entries else ""
    return plan.translate(prologue=PROLOGUE.format(line=IMPORT, library=library), epilogue="").python
