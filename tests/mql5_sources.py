"""Runs MQL5 that a test has written."""

import pytest

from neuronet.mql5 import CompileError, Options, load, runtime, transpile


def run_file(path, folder, **options):
    """The lines that the program prints."""
    lines = []
    (folder / "common").mkdir(exist_ok=True)
    with runtime.Host(files=folder, common=folder / "common", on_print=lines.append):
        program = load(path, Options(cache=False, **options))
        with program.guarded():
            runtime.main(program.namespace)
    return lines


def write(folder, text, name="main.mq5"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def printed(folder, text, **options):
    return run_file(write(folder, text), folder, **options)


def translation(folder, text, **options):
    return transpile(write(folder, text), Options(cache=False, **options))


def refusal(folder, text, **options):
    with pytest.raises(CompileError) as caught:
        translation(folder, text, **options)
    return str(caught.value)
