"""Write the table in docs/classes.md from the classes' declarations.

python tools/class_table.py
"""

import re
from pathlib import Path

from neuronet.layers import catalogue
from neuronet.release import RELEASES

PAGE = Path(__file__).parents[1] / "docs" / "classes.md"
HEAD = "| Class | `type` | Family | From | Fields of the description | Remark |\n|---|---|---|---|---|---|\n"


def fields(kind):
    meanings = {}
    for argument in kind.ARGUMENTS.values():
        if argument.described and not meanings.get(argument.described):
            meanings[argument.described] = argument.meaning
    if kind.DECLARATION.takes_activation:
        meanings["activation"] = ""
    return ", ".join(f"`{name}` ({meaning})" if meaning else f"`{name}`" for name, meaning in meanings.items())


def remark(kind):
    declaration, remarks = kind.DECLARATION, []
    if catalogue.class_of(kind.TYPE) is not kind:
        remarks.append("It has its parent's code, so it occurs only inside another class.")
    elif not any(declaration.stands_alone_in(release) for release in RELEASES.values()):
        remarks.append("Only inside another class.")
    elif declaration.inner_only:
        remarks.append(f"In `{'`, `'.join(declaration.inner_only)}` only inside another class.")
    if declaration.fault_after_load:
        remarks.append(f"MetaTrader loads it, but {declaration.fault_after_load}.")
    return " ".join(remarks)


def row(kind):
    cells = [f"`{kind.__name__}`", f"`{kind.TYPE.name}`", catalogue.family_of(kind), f"`{kind.DECLARATION.since}`"]
    return f"| {' | '.join([*cells, fields(kind), remark(kind)])} |\n"


def page():
    """The page as it should be."""
    table = HEAD + "".join(row(kind) for kind in catalogue.classes().values())
    return re.sub(r"(?m)^\| Class \|.*\n(\|.*\n)*", lambda _: table, PAGE.read_text(encoding="utf-8"), count=1)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
