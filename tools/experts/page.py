"""Writes the results into the table of docs/experts.md."""

import re
from collections import Counter
from pathlib import Path

from experts.trial import RUNS, SAME, TRANSLATES, Trial

PAGE = Path(__file__).parents[2] / "docs" / "experts.md"
HEAD = "| Folder | Release | Programs | Run on the port | Same files | Exceptions |\n|---|---|---|---|---|---|\n"
TABLE = re.compile(r"(?m)^Of these \d+ folders.*\n\n\| Folder \|.*\n\|---.*\n((?:\|.*\n)*)")
YES, NO, NOT_COMPARED, NOT_RUN = "yes", "no", "not compared", "not run"

# What reading the sources has shown about an exception, by its folders and a part of its message.
CAUSES = {
    ("DDPG", "not tried"): "It learns while it trades",
    ("SAC", "already defined"): "`Study.mq5` and `Trajectory.mqh` both define it",
    ("EDL", "latent layer"): "The expert's own check refuses the models that its `Trajectory.mqh` describes",
    ("FreDF", "buffers are off"): "The original's loss is [undefined for these sizes](fidelity.md#repairs)",
    ("CIC|DADS", "the input has"): "The expert passes too few values, which the port refuses",
    ("CCMR|GTGAN", "the layer takes"): "The actor's CrossAttention is described larger than its input",
    ("FEDFormer", "cNorm"): "Under the library engine the same program runs to its end",
    ("UShapeTransformer", "fields outside"): "After `Load` the original saves 33 more buffers, all empty",
    ("PDT|SPLT", "buffers are off"): "The cause is not known",
    ("DT|CT", "buffers are off"): "Some of the library's weights jump by 100, as its update makes them do after a NaN",
    ("CWBC|OPPO", "SoftMax"): "SoftMax divides 0 by 0 on an Embedding's empty rows; the original goes on with the NaN",
    ("DFFT|FAQ", "own Load failed"): "The original cannot load a DOT layer that projects its input",
}


def share(count: int, total: int) -> str:
    if count == total:
        return YES
    return f"{count} of {total}" if count else NO


def with_cause(folder: str, message: str) -> str:
    message = re.sub(r"; scale the inputs.*|its starting files were not made: |Bundle\d+\.mq5:\d+: ", "", message)
    causes = [cause for (names, part), cause in CAUSES.items() if part in message and re.fullmatch(names, folder)]
    return ". ".join([message, *causes])


def trained_cells(folder: str, result: dict[str, dict]) -> list[str]:
    running = [name for name, facts in result.items() if facts["port"] == RUNS]
    compared = [name for name in running if "differs" in result[name]]
    same = [name for name in compared if result[name]["library"] == SAME]
    exceptions = {}
    for name, facts in result.items():
        if name not in running:
            exceptions[name] = facts["port"]
        elif name not in same:
            exceptions[name] = facts.get("library", "it has not been run under the library engine")
    names = ", ".join(f"`{name}`{'†' if name in same and result[name]['needed_noise'] else ''}" for name in result)
    explained = {name: with_cause(folder, message) for name, message in exceptions.items()}
    agreement = share(len(same), len(result)) if compared else NOT_COMPARED
    return [names, share(len(running), len(result)), agreement, sentences(explained)]


def translated_cells(result: dict[str, dict]) -> list[str]:
    exceptions = {name: facts["port"] for name, facts in result.items() if facts["port"] != TRANSLATES}
    summary = f"No `Study` program. Translated: {len(result) - len(exceptions)} of {len(result)}."
    return ["none", NOT_RUN, NOT_COMPARED, f"{summary} {sentences(exceptions)}".strip()]


def sentences(exceptions: dict[str, str]) -> str:
    """Programs that fail for the same reason share a sentence."""
    programs: dict[str, list[str]] = {}
    for name, reason in exceptions.items():
        programs.setdefault(reason, []).append(f"`{name}`")
    text = " ".join(f"{', '.join(names)}: {reason}." for reason, names in programs.items())
    return re.sub(r"([|<*])", r"\\\1", text)


def update(trials: list[Trial]) -> None:
    """Replace the rows of the folders that have results, and keep the others."""
    text = PAGE.read_text(encoding="utf-8")
    old = [line[2:-2].split(" | ") for line in TABLE.search(text)[1].splitlines()]
    rows = {(cells[1], cells[0].lower()): cells for cells in old}
    for trial in trials:
        if (result := trial.result) and all("port" in facts for facts in result.values()):
            cells = trained_cells(trial.name, result) if trial.has_trainers else translated_cells(result)
            rows[f"`{trial.release}`", trial.name.lower()] = [trial.name, f"`{trial.release}`", *cells]
    running, same = (Counter(cells[column] for cells in rows.values()) for column in (3, 4))
    summary = (
        f"Of these {len(rows)} folders, {len(rows) - running[NOT_RUN]} have training programs. "
        f"In {running[YES]} they all run on the port, and in {same[YES]} they all give the same files.\n\n"
    )
    table = summary + HEAD + "".join(f"| {' | '.join(rows[key])} |\n" for key in sorted(rows))
    PAGE.write_text(TABLE.sub(lambda _: table, text), encoding="utf-8")
