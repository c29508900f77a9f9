"""What a command may overwrite, and the backups that it keeps."""

import os
import stat
import sys
import threading
import time

import numpy as np
import pytest
from libraries import write_copy
from models import create, dense, expert_folder, load, snapshot

from neuronet import InputError, NonFiniteError
from neuronet.cli.main import main
from neuronet.format.codes import Type
from neuronet.format.files import locked
from neuronet.format.outputs import protected_file

STUDY = ["--forecast", 3, "--seed", 1, "--iterations", 2]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such files")


@pytest.fixture
def model(tmp_path):
    create(dense(4), dense(2), path=tmp_path / "m.nnw")
    return tmp_path / "m.nnw"


def test_the_first_model_stays_and_the_bak_is_the_one_before_the_last_run(neuronet, model, linear_data, tmp_path):
    first = model.read_bytes()
    for _ in range(3):
        previous = model.read_bytes()
        neuronet("train", model, linear_data, "--iterations", 5)
    files = snapshot(tmp_path, "m.nnw*")
    assert set(files) == {"m.nnw", "m.nnw.orig", "m.nnw.bak", "m.nnw.log.csv"}
    assert files["m.nnw.orig"] == first and files["m.nnw.bak"] == previous


def test_a_bak_that_was_there_before_us_stays_too(neuronet, model, tmp_path):
    (tmp_path / "m.nnw.bak").write_bytes(b"the only copy")
    for _ in range(2):
        neuronet("edit", model, "--reinit", "all")
    assert (tmp_path / "m.nnw.bak.orig").read_bytes() == b"the only copy"


def test_a_failed_run_changes_no_file(neuronet, refused, model, tmp_path):
    neuronet("edit", model, "--reinit", "all")
    before = snapshot(tmp_path, "m.nnw*")
    np.savez("huge.npz", x=np.full((50, 4), 2e38), y=np.full((50, 2), -2e38))
    refused("train", model, "huge.npz", "--holdout", 0)
    assert snapshot(tmp_path, "m.nnw*").items() >= before.items()


def test_a_run_that_fails_after_a_checkpoint_keeps_the_earlier_bak_too(neuronet, model, tmp_path):
    for _ in range(2):
        neuronet("edit", model, "--reinit", "all")
    before = snapshot(tmp_path, "m.nnw*")
    with pytest.raises(NonFiniteError), protected_file(model) as save:
        save(lambda stream: stream.write(b"a checkpoint"))
        raise NonFiniteError
    after = snapshot(tmp_path, "m.nnw*")
    assert (after["m.nnw.bak"], after["m.nnw.bak.1"]) == (before["m.nnw"], before["m.nnw.bak"])


@pytest.mark.parametrize("words", [["train", "data.npz"], ["edit", "--reinit", "all"], ["convert", "--to", "2024-11"]])
def test_a_backup_is_not_replaced_by_the_run_that_reads_it(words, neuronet, refused, model, linear_data, tmp_path):
    neuronet("edit", model, "--reinit", "all")
    before, command = snapshot(tmp_path, "m.nnw*"), [words[0], "m.nnw.bak", *words[1:], "-o", "m.nnw"]
    assert "m.nnw.bak is an input of this command" in refused(*command)
    assert snapshot(tmp_path, "m.nnw*") == before
    neuronet(*command, "--force")
    assert (tmp_path / "m.nnw.bak").read_bytes() == before["m.nnw"]


@pytest.mark.parametrize(
    "command",
    [
        ["new", "fractal"],
        ["edit", "m.nnw", "--reinit", "all"],
        ["convert", "m.nnw", "--to", "2024-11"],
        ["train", "m.nnw", "data.npz"],
        ["predict", "m.nnw", "data.npz"],
    ],
    ids=lambda command: command[0],
)
def test_a_file_of_another_kind_is_replaced_only_by_force(command, neuronet, refused, model, linear_data, bars_file):
    prices = bars_file.read_bytes()
    assert "--force" in refused(*command, "-o", bars_file) and bars_file.read_bytes() == prices
    neuronet(*command, "-o", bars_file, "--force")
    assert bars_file.read_bytes() != prices
    neuronet(*command, "-o", bars_file)


@pytest.mark.parametrize("name", ["p.csv", "p.npz", "p.npy"])
def test_predict_replaces_its_own_output(name, neuronet, model, linear_data):
    for _ in range(2):
        assert "wrote 400 rows" in neuronet("predict", model, linear_data, "-o", name).out


def test_inputs_are_not_overwritten(refused, model, linear_data, tmp_path):
    (tmp_path / "more.json").write_text('[{"count": 3}]')
    assert "is an input" in refused("edit", model, "--append", "more.json", "-o", "more.json")
    assert "is an input" in refused("predict", model, linear_data, "-o", linear_data)


def test_folders_are_explained(refused, model, linear_data, tmp_path):
    assert "is a folder" in refused("train", model, linear_data, "-o", tmp_path, "--force")
    assert "does not exist" in refused("predict", model, linear_data, "-o", tmp_path / "no" / "p.csv")
    assert "Research writes it" in refused("study", "samformer", tmp_path)


@posix_only
def test_a_pipe_is_never_replaced(refused, model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "a device or a pipe" in refused("edit", model, "--reinit", "all", "-o", "pipe", "--force")


def test_a_save_and_its_backups_keep_the_files_permissions(neuronet, model, tmp_path):
    model.chmod(stat.S_IREAD)
    mode = model.stat().st_mode
    load(model).Save(model, error=1)
    for _ in range(2):
        neuronet("edit", model, "--reinit", "all")
    modes = {path.name: path.stat().st_mode for path in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["m.nnw", "m.nnw.bak", "m.nnw.orig"], mode)


@posix_only
def test_a_save_syncs_the_file_and_then_its_folder(model, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    load(model).Save(model)
    assert synced == [model.stat().st_ino, model.parent.stat().st_ino]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_locks_that_come_and_go_never_have_two_holders(model):
    holders, seen = [], []

    def compete():
        while len(seen) < 200:
            try:
                with locked(model):
                    holders.append(None)
                    time.sleep(0.001)
                    seen.append(len(holders))
                    holders.pop()
            except InputError:
                time.sleep(0)

    rivals = [threading.Thread(target=compete) for _ in range(3)]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join()
    with locked(model):
        assert len(seen) >= 200 and set(seen) == {1}
    assert os.listdir(model.parent) == ["m.nnw"]


def test_a_stock_library_does_not_cut_a_trained_model(neuronet, refused, tmp_path):
    files, library = expert_folder("samformer-study", tmp_path / "files"), write_copy(tmp_path / "DNG")
    neuronet("study", "samformer", files, *STUDY, "--set", "MAX_WEIGHT=100")
    before, command = snapshot(files, "*"), ["study", "samformer", files, *STUDY, "--library", library]
    assert "MAX_WEIGHT=0.001 would cut them; that value is from your library" in refused(*command)
    assert snapshot(files, "*") == before
    for consent in (["--force"], ["--set", "MAX_WEIGHT=0.001"]):
        assert "would cut them at the first step" in neuronet(*command, *consent, "-o", "cut").err


def test_nothing_is_made_that_the_library_cannot_load(neuronet, refused, model, tmp_path):
    old = write_copy(tmp_path / "old", "2024-05", float64=True, train_field=False)
    plain = write_copy(tmp_path / "plain", "2024-05", without=[Type.defNeuronDropoutOCL])
    (tmp_path / "more.json").write_text('[{"type": "defNeuronDropoutOCL", "count": 2}]')
    (tmp_path / "layers.json").write_text('[{"count": 2}, {"count": 2}]')
    (files := tmp_path / "files").mkdir()
    trajectories = expert_folder("samformer-study", tmp_path / "start") / "SAMformer.bd"
    before = snapshot(tmp_path)
    for command in (
        ["new", "layers.json", "-o", "new.nnw", "--library", old],
        ["convert", model, "--to", "2024-05", "--library", old],
        ["edit", model, "--append", "more.json", "--library", plain],
        ["study", "samformer", files, *STUDY, "--data", trajectories, "--library", old, "--release", "2024-11"],
    ):
        assert "could not load" in refused(*command, *([] if "--release" in command else ["--release", "2024-05"]))
    assert snapshot(tmp_path) == before and not snapshot(files)
    neuronet("edit", model, "--append", "more.json", "--library", plain, "--release", "2024-05", "--force")
    assert len(load(model).layers) == 3


@pytest.mark.parametrize("value", [10**17, 10**30, "1e400", "nan", -1])
@pytest.mark.parametrize("flag", ["--tem", "--iterations", "--seed", "--holdout", "--seconds", "--features"])
def test_no_number_gives_a_traceback(flag, value, model, linear_data, capsys):
    command = ["train", str(model), str(linear_data), "--seconds=0", f"{flag}={value}"]
    try:
        status = main(command)
    except SystemExit as stop:
        status = stop.code
    out, err = capsys.readouterr()
    assert (status == 0 and "saved" in out) or (status == 2 and flag in err)
