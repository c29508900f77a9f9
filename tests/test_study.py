""".bd files, and `study` beyond its reference cases."""

import json
import struct

import numpy as np
import pytest
from cases import FIXTURES
from models import expert_folder, load, snapshot

from neuronet import InputError, NeuroNetWarning, Trajectories, write_trajectories
from neuronet.format.file_set import FileSet
from neuronet.market.synthetic import random_trajectories
from neuronet.training import loop
from neuronet.training.log import read_log

SAMFORMER = ["--forecast", 3, "--seed", 1, "--set", "MAX_WEIGHT=100", "--iterations", 4]


@pytest.fixture
def files(tmp_path):
    return expert_folder("samformer-study", tmp_path / "files")


@pytest.mark.parametrize("path", sorted(FIXTURES.rglob("*.bd")), ids=lambda path: path.parents[1].name)
def test_trajectories_are_written_back_as_read(path, tmp_path):
    with Trajectories(path) as trajectories:
        write_trajectories(tmp_path / "t.bd", trajectories, trajectories.discounts)
    assert (tmp_path / "t.bd").read_bytes() == path.read_bytes()


def test_inspect_takes_trajectories(neuronet):
    write_trajectories("t.bd", random_trajectories(3, 20, history=2))
    found = json.loads(neuronet("inspect", "t.bd", "--json").out)
    assert found["sizes"] == {"state": 18, "account": 8, "action": 6, "rewards": 3}
    assert [trajectory["steps"] for trajectory in found["trajectories"]] == [20] * 3
    assert "3 trajectories of 60 steps" in neuronet("inspect", "t.bd").out


def test_a_counted_but_omitted_trajectory_gets_a_message(tmp_path):
    write_trajectories(path := tmp_path / "t.bd", random_trajectories(2, 20, history=2))
    path.write_bytes(struct.pack("<i", 3) + path.read_bytes()[4:])
    with pytest.warns(NeuroNetWarning, match="counts empty ones as SAMformer does"), Trajectories(path) as found:
        assert len(found) == 2


def test_too_many_steps_for_metatrader_are_not_written(tmp_path):
    steps = {part: np.zeros((6500, 1)) for part in ("state", "account", "action", "rewards")}
    with pytest.raises(InputError, match="6499 at most"):
        write_trajectories(tmp_path / "t.bd", [steps])
    assert not list(tmp_path.iterdir())


def test_trajectories_that_give_no_step_end_the_run(refused, neuronet, files):
    before = snapshot(files)
    write_trajectories(files / "SAMformer.bd", random_trajectories(2, 6, history=12))
    assert "every trajectory is too short" in refused("study", "samformer", files, *SAMFORMER)
    blank = [steps | {"state": 0 * steps["state"]} for steps in random_trajectories(2, 30, history=12)]
    write_trajectories(files / "SAMformer.bd", blank)
    assert "states are all zero" in refused("study", "samformer", files, *SAMFORMER)
    assert snapshot(files) == before
    write_trajectories(
        files / "SAMformer.bd", random_trajectories(1, 6, history=12) + random_trajectories(1, 30, history=12)
    )
    assert "1 trajectories are too short" in neuronet("study", "samformer", files, *SAMFORMER).err


def test_study_keeps_backups_and_a_log_and_warns_of_the_critic(neuronet, files):
    before = snapshot(files)
    done = neuronet("study", "samformer", files, *SAMFORMER)
    assert "the critic never trains the actor" in done.err
    assert {name.removesuffix(".bak"): data for name, data in snapshot(files, "*.bak").items()} == before
    assert set(read_log(files / "samformer.log.csv")) == {"actor", "critic"}
    assert not load(files / "SAMformerCrt.nnw").layers[-1].bTrain


def test_the_fix_changes_what_the_actor_learns(neuronet, files, tmp_path):
    before = snapshot(files)
    neuronet("study", "samformer", files, "-o", "plain", *SAMFORMER)
    assert (
        "never trains"
        not in neuronet("study", "samformer", files, "-o", "fixed", "--fix", "critic-gradient", *SAMFORMER).err
    )
    plain, fixed = (load(tmp_path / name / "SAMformerAct.nnw").tensors()["0.Weights"] for name in ("plain", "fixed"))
    assert (plain != fixed).any() and snapshot(files) == before


def test_missing_models_are_created_in_common_files(neuronet, tmp_path, monkeypatch):
    monkeypatch.setenv("APPDATA", str(tmp_path))
    (folder := tmp_path / "MetaQuotes" / "Terminal" / "Common" / "Files").mkdir(parents=True)
    write_trajectories(folder / "SAMformer.bd", random_trajectories(2, 40))
    assert neuronet("study", "samformer", "--iterations", 2).err.count("is created at the article's size") == 3
    encoder, actor = (load(folder / f"SAMformer{name}.nnw").layers for name in ("Enc", "Act"))
    assert (encoder[0].Neurons(), encoder[-1].Neurons(), actor[-1].Neurons()) == (1080, 256, 6)


def test_a_model_that_does_not_load_is_never_replaced(refused, files):
    (files / "SAMformerAct.nnw").write_bytes((files / "SAMformerAct.nnw").read_bytes()[:999])
    before = snapshot(files)
    assert "SAMformerAct.nnw: layer" in refused("study", "samformer", files, *SAMFORMER)
    assert snapshot(files) == before


def test_the_start_up_size_checks(refused, files, tmp_path):
    write_trajectories(files / "SAMformer.bd", random_trajectories(2, 40, history=13))
    assert "SAMformerEnc.nnw has 108 inputs, but needs 117" in refused("study", "samformer", files, *SAMFORMER)
    other = expert_folder("patchtst-study-encoder", tmp_path / "other")
    assert "a forecast of 5 bars" in refused("study", "patchtst-encoder", other, "--forecast", 5)


def test_checkpoints_do_not_change_the_run(neuronet, files, tmp_path, monkeypatch):
    neuronet("study", "samformer", files, "-o", "once", *SAMFORMER)
    saves, commit = [], FileSet.commit
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 0)
    monkeypatch.setattr(FileSet, "commit", lambda *args: saves.append(commit(*args)))
    neuronet("study", "samformer", files, "-o", "often", *SAMFORMER)
    assert len(saves) == 2
    for name, data in snapshot(tmp_path / "once").items():
        assert data[32:] == (tmp_path / "often" / name).read_bytes()[32:]
