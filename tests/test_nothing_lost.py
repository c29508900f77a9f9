"""Kills, full disks, rival runs and awkward paths."""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from models import create, dense, expert_folder, load, snapshot

from neuronet.format.files import locked

STUDY = ["--forecast", "3", "--seed", "1", "--set", "MAX_WEIGHT=100", "--iterations", "2"]

# Runs a command, and dies without any clean-up at the n-th call of a function.
DYING = """
import os, sys
from neuronet.cli.main import main
from neuronet.format.fields import Numbers
holder, name = {"write": (Numbers, "_build"), "sync": (os, "fsync"), "rename": (os, "replace")}[sys.argv[1].split()[0]]
ending = sys.argv[1].partition(" to ")[2] or ".nnw"
real, calls = getattr(holder, name), []
def dying(*args):
    if name != "replace" or str(args[1]).endswith(ending):
        calls.append(1)
    if len(calls) == int(sys.argv[2]):
        os._exit(9)
    return real(*args)
setattr(holder, name, dying)
main(sys.argv[3:])
"""


def kill(at, call, *command):
    done = subprocess.run([sys.executable, "-c", DYING, at, str(call), *map(str, command)], capture_output=True)
    assert done.returncode == 9, done.stderr


@pytest.fixture
def model(tmp_path):
    create(dense(4), dense(50), dense(2), path=tmp_path / "m.nnw")
    return tmp_path / "m.nnw"


@pytest.mark.parametrize(
    ("at", "call"), [("write", 5), ("sync", 1), ("rename to .orig", 1), ("rename to .bak.new", 1), ("rename", 1)]
)
def test_a_kill_during_a_save_leaves_the_old_model_and_no_lock(at, call, model, neuronet):
    before = model.read_bytes()
    kill(at, call, "edit", model, "--reinit", "all")
    assert model.read_bytes() == before
    neuronet("edit", model, "--reinit", "all")
    assert model.with_name("m.nnw.bak").read_bytes() == before != model.read_bytes()
    assert not list(model.parent.glob("*.tmp"))


@pytest.mark.parametrize(
    ("at", "call", "completed"), [("write", 200, False), ("sync", 6, False), ("rename", 1, True), ("rename", 3, True)]
)
def test_the_next_study_completes_or_undoes_an_interrupted_set(at, call, completed, neuronet, tmp_path):
    files, expected = (expert_folder("samformer-study", tmp_path / name) for name in ("files", "expected"))
    if completed:
        neuronet("study", "samformer", expected, *STUDY)
    kill(at, call, "study", "samformer", files, *STUDY)
    if completed:
        assert "was cut off" in neuronet("check", files, status=1).out
    assert "an interrupted save" in neuronet("study", "samformer", files, *STUDY).err
    for name, data in snapshot(expected).items():  # the backups are what the second run started from
        assert (files / f"{name}.bak").read_bytes()[32:] == data[32:]
    assert not [*files.glob("*.new"), *files.glob("*.written")]


@pytest.mark.parametrize("ending", [".bak.1", ".bak"])
def test_a_kill_between_the_model_and_its_backup_loses_neither(ending, model, neuronet):
    for _ in range(2):
        neuronet("edit", model, "--reinit", "all")
    before = snapshot(model.parent, "m.nnw*")
    kill(f"rename to {ending}", 1, "edit", model, "--reinit", "all")
    neuronet("edit", model, "--keep", 99, status=2)
    after = snapshot(model.parent, "m.nnw*")
    assert (after["m.nnw.bak"], after["m.nnw.bak.1"]) == (before["m.nnw"], before["m.nnw.bak"])


def test_an_edit_after_an_interrupted_set_stays(neuronet, tmp_path):
    files = expert_folder("samformer-study", tmp_path / "files")
    kill("rename", 2, "study", "samformer", files, *STUDY)
    assert "now completed" in neuronet("edit", files / "SAMformerAct.nnw", "--reinit", "all").err
    edited = (files / "SAMformerAct.nnw").read_bytes()
    neuronet("study", "samformer", files, *STUDY)
    assert (files / "SAMformerAct.nnw.bak").read_bytes() == edited


def test_another_programs_change_after_an_interrupted_set_stays(neuronet, tmp_path):
    files = expert_folder("samformer-study", tmp_path / "files")
    kill("rename", 2, "study", "samformer", files, *STUDY)
    actor, waiting = files / "SAMformerAct.nnw", (files / "SAMformerAct.nnw.new").read_bytes()
    load(actor).Save(actor, error=7)
    assert "changed after an interrupted save" in neuronet("study", "samformer", files, *STUDY).err
    assert load(files / "SAMformerAct.nnw.bak").header.error == 7
    assert (files / "SAMformer.rescued" / actor.name).read_bytes() == waiting


def test_a_real_write_failure_leaves_the_old_model(model):
    pytest.importorskip("resource")
    before = model.read_bytes()
    program = f"""
import resource, sys
from neuronet.cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before)}, {len(before)}))
sys.exit(main(sys.argv[1:]))
"""
    model.with_name("more.json").write_text('[{"count": 9}]')
    command = ["edit", model, "--append", model.with_name("more.json")]
    done = subprocess.run([sys.executable, "-B", "-c", program, *command], capture_output=True, text=True)
    assert done.returncode == 2 and f"{model}: File too large; nothing was overwritten" in done.stderr
    assert model.read_bytes() == before and not list(model.parent.glob("*.tmp"))


@pytest.mark.parametrize("room", range(13))
def test_a_disk_that_fills_during_study_costs_no_model(room, refused, tmp_path, monkeypatch):
    files, synced = expert_folder("samformer-study", tmp_path / "files"), []
    before = snapshot(files)

    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            return
        if len(synced) == room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    message = refused("study", "samformer", files, *STUDY)
    assert str(files) in message and "nothing was overwritten" in message and not list(files.glob("*.bak"))
    assert snapshot(files) == before and not [*files.glob("*.new"), *files.glob("*.tmp"), *files.glob("*.written")]


def test_two_runs_do_not_write_one_model(model, linear_data, refused, tmp_path):
    files = expert_folder("samformer-study", tmp_path / "files")
    with locked(model), locked(files / "SAMformerAct.nnw"):
        rival = subprocess.run(
            [sys.executable, "-m", "neuronet", "train", model, linear_data], capture_output=True, text=True
        )
        assert rival.returncode == 2 and "another run is writing" in rival.stderr
        assert "another run is writing" in refused("study", "samformer", files, *STUDY)


def test_paths_with_spaces_and_other_letters(neuronet, linear_data, tmp_path):
    (folder := tmp_path / "Мои модели 模型").mkdir()
    path = folder / "EURUSD_PERIOD_H1_ 20 Фрактал.nnw"
    create(dense(4), dense(2), path=path)
    assert str(path) in neuronet("train", path, linear_data.rename(folder / "данные 1.npz")).out
    assert load(path).layers[1].t > 1
    narrow = os.environ | {"PYTHONIOENCODING": "" if sys.platform == "win32" else "cp1252"}
    for name, status in ((path, 0), (folder / "нет.nnw", 2)):
        command = [sys.executable, "-m", "neuronet", "edit", name, "--reinit", "all"]
        done = subprocess.run(command, env=narrow, capture_output=True, encoding="utf-8")
        assert done.returncode == status and str(name) in done.stdout + done.stderr


@pytest.mark.skipif(not Path("/proc/self/maps").exists() or sys.platform == "win32", reason="looks into /proc")
def test_no_file_is_open_or_mapped_when_it_is_replaced(neuronet, model, linear_data, tmp_path, monkeypatch):
    files, replaced, replace = expert_folder("samformer-study", tmp_path / "files"), [], os.replace

    def held():
        descriptors = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
        return {
            *descriptors,
            *(line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()),
        }

    def as_on_windows(source, target):
        assert not held() & {os.path.realpath(source), os.path.realpath(target)}
        replaced.append(target)
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    neuronet("train", model, linear_data)
    neuronet("study", "samformer", files, *STUDY)
    neuronet("check", files)
    assert {model, files / "SAMformerEnc.nnw"} <= {*replaced}
    assert str(files / "SAMformer.bd") not in held()
