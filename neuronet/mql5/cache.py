"""Keeps translations between runs, as Python keeps its bytecode. Losing the cache costs only time."""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

import platformdirs

KEPT_TRANSLATIONS = 64


def folder() -> Path | None:
    """The cache's folder, or None where nothing can be written."""
    path = Path(os.environ.get("NEURONET_CACHE") or platformdirs.user_cache_dir("neuronet", appauthor=False)) / "mql5"
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return path if os.access(path, os.W_OK) else None


@functools.cache
def _transpiler_hash() -> bytes:
    package = Path(__file__).parent
    digest = hashlib.sha256(sys.version.encode())
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.lark")]):
        digest.update(path.read_bytes())
    return digest.digest()


def _file_name(key: str) -> str:
    return hashlib.sha256(_transpiler_hash() + key.encode(errors="backslashreplace")).hexdigest() + ".translation"


def fetch(key: str) -> Any:
    """What was stored under the key by this very transpiler, or None."""
    home = folder()
    if home is None:
        return None
    path = home / _file_name(key)
    try:
        content = path.read_bytes()
        path.touch()
    except OSError:
        return None
    checksum, data = content[:32], content[32:]
    return pickle.loads(data) if hashlib.sha256(data).digest() == checksum else None


def store(key: str, value: object) -> None:
    home = folder()
    if home is None:
        return
    data = pickle.dumps(value)
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=home, suffix=".translation", delete=False) as stream:
            stream.write(hashlib.sha256(data).digest() + data)
        os.replace(stream.name, home / _file_name(key))
        newest_first = sorted(home.glob("*.translation"), key=os.path.getmtime, reverse=True)
        for path in newest_first[KEPT_TRANSLATIONS:]:
            path.unlink()
