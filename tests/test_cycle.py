"""`research`, `backtest` and `cycle`, with the reference experts' small models."""

import json
import shutil
from itertools import count

import numpy as np
import pytest
from models import expert_folder, write_bars

from neuronet import Trajectories, market_states, read_bars, stopping
from neuronet.cli import cycle, trading
from neuronet.market.synthetic import random_bars
from neuronet.research import builtin

BARS = "EURUSD_H1.csv"  # 2 to 7 January 2023. The models' first state is at 3 January, 20:00.
TRAINING = ["--to", "2023-01-05", "--seed", 1, "--spread", 5]
EVERY_PASS = ["--passes", 2, "--min-profit", "-1e6"]
LATER = ["--from", "2023.01.05", "--seed", 1, "--spread", 5]
CYCLE = [*TRAINING, *EVERY_PASS, "--iterations", 4, "--forecast", 3, "--runs", 2, "--set", "MAX_WEIGHT=100"]


@pytest.fixture(autouse=True)
def prices(tmp_path):
    return write_bars(tmp_path / BARS, random_bars(130))


def models_of(expert, folder):
    expert_folder(f"{expert}-study", folder)
    next(folder.glob("*.bd")).unlink()
    return folder


@pytest.fixture
def folder(tmp_path):
    return models_of("samformer", tmp_path / "files")


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


@pytest.mark.parametrize("expert", ["samformer", pytest.param("patchtst", marks=pytest.mark.slow)])
def test_research_writes_the_states_and_changes_no_model(neuronet, expert, tmp_path):
    folder = models_of(expert, tmp_path / "files")
    before = contents(folder)
    assert "2 of 2 passes" in neuronet("research", expert, BARS, folder, *TRAINING, *EVERY_PASS).out
    assert contents(folder, "*.nnw") == before
    with Trajectories(next(folder.glob("*.bd"))) as (first, second):
        assert (first["state"] == market_states(read_bars(BARS), 12)[44:72].reshape(28, -1)).all()
        assert (first["action"] != second["action"]).any() and (first["action"][:, [0, 3]].min(axis=1) == 0).all()
    assert "repeat one that was in the file" in neuronet("research", expert, BARS, folder, *TRAINING, *EVERY_PASS).err


def test_encoding_a_state_early_changes_nothing(neuronet, folder, monkeypatch):
    neuronet("research", "samformer", BARS, folder, *TRAINING, *EVERY_PASS, "--data", "early.bd")
    monkeypatch.setattr(builtin.Networks, "start_on", lambda *_: None)
    neuronet("research", "samformer", BARS, folder, *TRAINING, *EVERY_PASS, "--data", "plain.bd")
    assert len(set(contents(folder.parent, "*.bd").values())) == 1


@pytest.mark.slow
def test_jobs_do_not_change_the_result(neuronet, folder):
    for jobs in (1, 2):
        neuronet("research", "samformer", BARS, folder, *TRAINING, *EVERY_PASS, "--jobs", jobs, "--data", f"{jobs}.bd")
    assert len(set(contents(folder.parent, "*.bd").values())) == 1


def test_when_no_pass_is_kept_the_reason_is_given(neuronet, folder):
    research = ["research", "samformer", BARS, folder, *TRAINING, "--passes", 1]
    assert "lower --min-profit" in neuronet(*research, "--min-profit", 1e6).err
    assert "under the minimum lot" in neuronet(*research, "--min-lot", 5).err
    assert not list(folder.glob("*.bd"))


def test_the_cap_on_states_cuts_a_pass_short_with_a_warning(neuronet, folder, monkeypatch):
    for module in (builtin, trading):
        monkeypatch.setattr(module, "MOST_STEPS", 10)
    done = neuronet("research", "samformer", BARS, folder, *TRAINING, *EVERY_PASS, "--json")
    assert "each pass ends at 2023.01.04 06:00, and 18 bars are left out" in done.err
    assert [one["kept"] for one in json.loads(done.out)["passes"]] == [True, True]
    with Trajectories(folder / "SAMformer.bd") as trajectories:
        assert list(map(len, trajectories)) == [10, 10]


def test_backtest_repeats_for_a_seed_and_warns_of_overlap(neuronet, folder):
    neuronet("research", "samformer", BARS, folder, *TRAINING, *EVERY_PASS)
    first, again = (neuronet("backtest", "samformer", BARS, folder, *LATER, "--json") for _ in range(2))
    found = json.loads(first.out)
    assert first.out == again.out and found["trades"] > 0 and "overlap" not in first.err
    assert found["net_profit"] == pytest.approx(float(found["deals"][-1]["balance"]) - 10_000)
    earlier = neuronet("backtest", "samformer", BARS, folder, "--from", "2023-01-04 23:00")
    assert "overlap those of SAMformer.bd in 1 of 59 bars" in earlier.err


def test_later_bars_do_not_change_the_networks_earlier_deals(neuronet, folder, prices):
    def early_deals():
        deals = json.loads(neuronet("backtest", "samformer", BARS, folder, *LATER, "--json").out)["deals"]
        return [deal for deal in deals if deal["time"] < "2023.01.06 04"]

    before = early_deals()
    write_bars(prices, np.concatenate([random_bars(130)[:100], random_bars(130, seed=1)[100:]]))
    assert len(before) > 5 and early_deals() == before


def test_backtest_writes_its_files_again_but_not_over_others(neuronet, refused, folder, tmp_path):
    pytest.importorskip("matplotlib")
    backtest = ["backtest", "samformer", BARS, folder, *LATER]
    for _ in range(2):
        neuronet(*backtest, "--runs", 2, "--report", "r.html", "--deals", "d.csv", "--statistics", "s.csv")
    assert "Profit Factor".lower() in (tmp_path / "r.html").read_text(encoding="utf-8").lower()
    assert "is an input" in refused(*backtest, "--deals", BARS)
    assert "is not a list of deals" in refused(*backtest, "--deals", "s.csv")


def test_mistakes_are_explained(refused, folder):
    assert "SAMformerEnc.nnw" in refused("backtest", "samformer", BARS, "nowhere")
    assert "not a date" in refused("backtest", "samformer", BARS, folder, "--from", "01/02/2024")
    assert "earlier than --to" in refused("research", "samformer", BARS, folder, *TRAINING, "--from", "2023-01-06")
    assert "no bar lies" in refused("backtest", "samformer", BARS, folder, "--from", "2030-01-01")
    assert "for an .mq5" in refused("backtest", "samformer", BARS, folder, "--input", "RSIPeriod=5")
    assert "neither" in refused("backtest", "fractal", BARS, folder)
    assert "--to DATE" in refused("cycle", "samformer", BARS, folder)
    assert "learn from" in refused("cycle", "samformer", BARS, folder, *CYCLE, "--test-from", "2023-01-04")
    shutil.copyfile(folder / "SAMformerCrt.nnw", folder / "SAMformerAct.nnw")
    assert "SAMformerAct.nnw has 6 inputs" in refused("research", "samformer", BARS, folder)


def record_of(folder):
    return json.loads((folder / "SAMformer.cycle.json").read_text())


def test_cycle_keeps_the_best_rounds_models(neuronet, refused, folder):
    kept = [contents(folder, "*.nnw")]
    for rounds in (1, 2):
        done = neuronet("cycle", "samformer", BARS, folder, *CYCLE, "--rounds", rounds)
        kept.append(contents(folder, "*.nnw"))
    assert "round 1 of" not in done.out
    profits = [np.mean(score["profits"]) for score in record_of(folder)["scores"]]
    assert len(profits) == 3 and contents(folder / "SAMformer.best") == kept[np.argmax(profits)]
    assert "another --spread" in refused("cycle", "samformer", BARS, folder, *CYCLE, "--spread", 9)
    (folder / "SAMformer.cycle.json").write_text('{"format": 1}')
    assert "is damaged" in refused("cycle", "samformer", BARS, folder, *CYCLE)


def test_a_cycle_stopped_in_research_ends_as_an_unbroken_one(neuronet, folder, tmp_path, monkeypatch):
    unbroken, research = models_of("samformer", tmp_path / "unbroken"), builtin.Expert.research
    neuronet("cycle", "samformer", BARS, unbroken, *CYCLE, "--rounds", 1)

    numbers = count(1)

    def stop_in_second_pass(*arguments):
        if next(numbers) == 2:
            stopping._request_stop()
        return research(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(builtin.Expert, "research", stop_in_second_pass)
        neuronet("cycle", "samformer", BARS, folder, *CYCLE, "--rounds", 1, status=130)
    assert record_of(folder)["passes"] == 1
    neuronet("cycle", "samformer", BARS, folder, *CYCLE, "--rounds", 1)
    assert record_of(folder) == record_of(unbroken) and contents(folder, "*.bd") == contents(unbroken, "*.bd")


def test_a_cycle_stopped_in_study_makes_up_the_missing_iterations(neuronet, folder, monkeypatch):
    run = cycle.study.run

    def stop_at_once(*arguments):
        stopping._request_stop()
        run(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(cycle.study, "run", stop_at_once)
        neuronet("cycle", "samformer", BARS, folder, *CYCLE, "--rounds", 1, "--iterations", 6, status=130)
    done = neuronet("cycle", "samformer", BARS, folder, *CYCLE, "--rounds", 1, "--iterations", 6)
    assert "after 4 iterations" in done.out and "research" not in done.out


@pytest.mark.slow
def test_a_patchtst_cycle_trains_the_encoder_in_its_first_round(neuronet, tmp_path):
    folder = models_of("patchtst", tmp_path / "files")
    done = neuronet("cycle", "patchtst", BARS, folder, *CYCLE, "--rounds", 2, "--encoder-iterations", 2)
    assert done.out.count("study of the encoder") == 1 and len(contents(folder / "PatchTST.best")) == 3


SOURCE = """
#include <Trade/Trade.mqh>
#define HistoryBars 12
input double MinProfit = 10;
input double Lots = 0.1;
CTrade trade;
int kept = 0;
void OnTick() { if(PositionsTotal() == 0) trade.Buy(Lots); }
double OnTester()
  {
   double data[1] = {0};
   if(TesterStatistics(STAT_PROFIT) >= MinProfit) FrameAdd("pass", 1, 0, data);
   return 0;
  }
void OnTesterInit() {}
void OnTesterPass() { kept++; }
void OnTesterDeinit()
  {
   int file = FileOpen("kept.bin", FILE_WRITE | FILE_BIN | FILE_COMMON);
   FileWriteInteger(file, kept, CHAR_VALUE);
   FileClose(file);
  }
"""


def test_both_commands_take_a_source(neuronet, tmp_path):
    (tmp_path / "Buyer.mq5").write_text(SOURCE)
    assert "lower --min-profit" in neuronet("research", "Buyer.mq5", BARS, "files", "--min-profit", 1e6).err
    neuronet("research", "Buyer.mq5", BARS, "files", *EVERY_PASS)
    assert (tmp_path / "files" / "kept.bin").read_bytes() == bytes([2])
    found = json.loads(neuronet("backtest", "Buyer.mq5", BARS, "files", "--input", "Lots=0.3", "--json").out)
    assert found["trades"] == 1 and found["deals"][1]["volume"] == 0.3 and found["first_bar"].startswith("2023.01.03")
