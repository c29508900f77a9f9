"""Short hashes of a library's definitions, which tell an edited copy from a release without holding its text."""

import functools
import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from neuronet.library import traits
from neuronet.library.outline import Outline
from neuronet.release import CONSTANTS, OLD_SPELLINGS

STORED = Path(__file__).with_name("fingerprints.json")

INNER_LAYER_SIZING = re.compile(
    r"(?:if\(!)?(?:MH)?AttentionOut\.(?:Init|SetActivationFunction)\([^;{]*(?:;|\{[^{}]*\})"
)
GETTER_QUALIFIERS = re.compile(rf"({'|'.join(traits.GETTERS)})\((?:void)?\)(?:const|override)*")


@dataclass(frozen=True)
class Fingerprint:
    loads: frozenset[int]
    hashes: dict[str, str]


def fingerprint_of(outline: Outline) -> Fingerprint:
    """Comments, blanks, the order of definitions, the constants and the two advised mends leave it unchanged."""
    hashes = {name: _hash(_unmended(name, text) for text in texts) for name, texts in outline.definitions.items()}
    macros = [
        f"{name} {''.join(value.split())}"
        for name, values in outline.macros.items()
        for value in values
        if value and name not in CONSTANTS and name not in OLD_SPELLINGS
    ]
    return Fingerprint(traits.factory_codes(outline), hashes | {"#define lines": _hash(macros)})


def _unmended(name: str, text: str) -> str:
    if name.removeprefix("class ") in traits.PASSING_CLASSES:
        return GETTER_QUALIFIERS.sub(r"\1()", text)
    if name.removesuffix("::Load") in traits.ATTENTION_CLASSES:
        return INNER_LAYER_SIZING.sub("", text)
    return text


def _hash(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(texts)).encode(errors="replace")).hexdigest()[:10]


@functools.cache
def of_releases() -> dict[str, Fingerprint]:
    """By the release's name. tools/fingerprint.py writes them."""
    stored = json.loads(STORED.read_text(encoding="utf-8"))
    return {name: Fingerprint(frozenset(entry["loads"]), entry["hashes"]) for name, entry in stored.items()}
