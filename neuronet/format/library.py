"""What a user's own copy of the original library says: its constants, and whether a fault is mended."""

import re
from collections.abc import Collection
from pathlib import Path

from neuronet.errors import FormatError
from neuronet.format.files import AnyPath
from neuronet.format.text import read_text

SOURCES = ("NeuroNet.mqh", "NeuroNet.cl")
NUMBER = r"\(?\s*(?:\(\s*(?:float|double)\s*\))?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fF]?\s*\)?"


def read_defines(folder: AnyPath, wanted: Collection[str]) -> dict[str, float]:
    """The values of the wanted #defines in the folder's NeuroNet.mqh and NeuroNet.cl."""
    found: dict[str, float] = {}
    for path in (Path(folder, name) for name in SOURCES):
        for name, text in re.findall(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(.*?)\s*$", _code(path), re.MULTILINE):
            if name not in wanted:
                continue
            if not (number := re.fullmatch(NUMBER, text)):
                raise FormatError(
                    f"{path}: {name} is defined as {text!r}, not as a number; give it with --set {name}=..."
                )
            if found.setdefault(name, float(number[1])) != float(number[1]):
                raise FormatError(f"{path}: {name} is defined twice, differently; give it with --set {name}=...")
    return found


def mends_cross_attention(folder: AnyPath) -> bool:
    """Whether a Load of the attention classes initialises the two inner layers that the file does not hold."""
    methods = re.split(r"(?=\bC\w+::\w+\s*\()", _code(Path(folder, SOURCES[0])))
    loads = " ".join(text for text in methods if re.match(r"CNeuron(MH2AttentionOCL|CrossAttention)::Load\b", text))
    return all(re.search(rf"\b{layer}\s*\.\s*Init\b", loads) for layer in ("MHAttentionOut", "AttentionOut"))


def _code(path: Path) -> str:
    """Without strings and comments."""
    return re.sub(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', " ", read_text(path), flags=re.DOTALL)
