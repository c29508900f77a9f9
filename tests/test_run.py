"""`run`, `transpile` and `new` on MQL5 sources, and the choice of engine."""

import dataclasses
import os
import signal
import subprocess
import sys

import pytest
from libraries import write_copy
from models import load, snapshot
from programs import PORT, command, copy_expert, in_a_process, write_script

from neuronet.programs import engines

INPUTS = """
enum ENUM_MOOD { CALM, WILD };
input int Count = 1;
input string Name = "none";
input ENUM_MOOD Mood = CALM;
#define Width 3
"""
WRITE_BOTH = """
FileClose(FileOpen("own.txt", FILE_WRITE));
FileClose(FileOpen("shared.txt", FILE_WRITE | FILE_COMMON));
"""


def plain(folder, body, before=""):
    folder.mkdir(parents=True, exist_ok=True)
    return write_script(folder, body, before, preamble="")


@pytest.fixture
def unedited(monkeypatch):
    """The original is not ours to ship, so a skeleton of a release passes for the release itself."""
    read_copy = engines.read_copy
    monkeypatch.setattr(engines, "read_copy", lambda folder: dataclasses.replace(read_copy(folder), edited=()))


def test_only_print_reaches_standard_output(neuronet, tmp_path):
    done = neuronet("run", plain(tmp_path, 'Comment("half\\n  way"); Print("done ", 2); Comment("end");'))
    assert (done.out, done.err) == ("done 2\n", "half | way\nend\n")


def test_inputs_defines_and_a_set_file(neuronet, refused, tmp_path):
    script = plain(tmp_path, 'Print(Count, " ", Name, " ", EnumToString(Mood), " ", Width);', INPUTS)
    (tmp_path / "a.set").write_text("; saved\r\nCount=5||1||1||10||N\r\nName=a=b\r\nGone=1\r\n", "utf-16")
    done = neuronet("run", script, "--set-file", "a.set", "--input=Count=7", "--input=Mood=WILD", "--define=Width=9")
    assert done.out == "7 a=b WILD 9\n" and "sets Gone" in done.err
    assert "has no input count; it has Count, Name, Mood" in refused("run", script, "--input", "count=2")
    assert "whole number" in refused("run", script, "--input", "Count=1.5")
    assert "--define Widht changes nothing" in neuronet("run", script, "--define", "Widht=2").err


def test_the_seed_is_mathrands_first_state(neuronet, tmp_path):
    assert neuronet("run", plain(tmp_path, "Print(MathRand());"), "--seed", 1).out == "41\n"


def test_an_include_folder(neuronet, refused, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "Answer.mqh").write_text("int Answer() { return 42; }")
    script = plain(tmp_path, "Print(Answer());", "#include <answer.mqh>")
    assert "--include" in refused("run", script)
    assert neuronet("run", script, "--include", "mine").out == "42\n"


def test_the_folders_are_the_terminals_or_the_current_one_or_as_given(neuronet, tmp_path):
    terminals = tmp_path / "MetaQuotes" / "Terminal"
    neuronet("run", plain(terminals / "D0E8" / "MQL5" / "Experts" / "Mine", WRITE_BOTH))
    neuronet("run", plain(tmp_path / "mql5", WRITE_BOTH))
    neuronet("run", tmp_path / "mql5" / "Script.mq5", "--files", "a", "--common", "b")
    assert {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.txt")} == {
        *("MetaQuotes/Terminal/D0E8/MQL5/Files/own.txt", "MetaQuotes/Terminal/Common/Files/shared.txt"),
        *("own.txt", "shared.txt", "a/own.txt", "b/shared.txt"),
    }


def test_an_expert_that_does_not_start_says_what_it_looked_for(refused, tmp_path):
    (tmp_path / "E.mq5").write_text('int OnInit() { return FileOpen("x.bd", FILE_READ) < 0 ? INIT_FAILED : 0; }')
    assert str(tmp_path / "x.bd") in refused("run", "E.mq5")


def test_errors_name_the_line(refused, tmp_path):
    assert refused("run", plain(tmp_path, "int a[2];\na[MathRand() + 2] = 1;")).startswith("Script.mq5:5: array out")
    assert "Missing.mq5" in refused("run", "Missing.mq5")
    assert "give its source" in refused("run", "Study.ex5")


def test_an_expert_learns_and_goes_on_from_its_files(neuronet, tmp_path):
    study = copy_expert(tmp_path)
    first = neuronet("run", study, *PORT, "--input", "Iterations=300").out.splitlines()
    second = neuronet("run", study, *PORT).out.splitlines()
    assert "Create new models" in first and "Create new models" not in second
    assert float(second[-1].split()[1]) < float(first[-1].split()[1])


def test_seconds_stop_an_expert_and_it_saves(neuronet, tmp_path):
    neuronet("run", copy_expert(tmp_path), *PORT, "--input", "Iterations=2000000000", "--seconds", 0.5)
    assert snapshot(tmp_path).keys() == {"ForecastEnc.nnw", "ForecastAct.nnw"}


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("engine", ["port", "library"])
def test_ctrl_c_makes_the_expert_save(engine, tmp_path):
    study = copy_expert(tmp_path, with_library=engine == "library")
    words = command("run", study, "--input", "Iterations=2000000000", *(PORT if engine == "port" else ()))
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        assert any(line.startswith("step") for line in child.stderr)
        child.send_signal(signal.SIGINT)
        out, _ = child.communicate(timeout=120)
    assert child.returncode == 130 and out.splitlines()[-1].startswith("error ")
    assert load(tmp_path / "ForecastAct.nnw", "2024-05").layers[1].Gradient.GetData().any()


def test_a_release_runs_on_the_port_with_its_own_constants(neuronet, tmp_path, unedited):
    write_copy(tmp_path, "2024-05", {"lr": 0.125})
    done = neuronet("run", write_script(tmp_path, "Print(lr);"))
    assert done.out == "0.125\n" and done.err.startswith("engine: port, because the library in")
    assert neuronet("run", tmp_path / "Script.mq5", "--define", "lr=0.25f").out == "0.25\n"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("Layer(1).type = defNeuronHypDiffSAM;", "not ported: defNeuronHypDiffSAM"),
        ("CNet net; net.GetOpenCL().Execute();", "needs more of the library"),
        ("CConnection *mine = NULL;", "needs more of the library"),
    ],
)
def test_what_the_port_lacks_goes_to_the_library(body, reason, tmp_path, unedited, monkeypatch):
    write_copy(tmp_path, more="class COpenCLMy { void Execute(); }; class CConnection {};")
    translate = engines.Plan.translate
    blank = translate(engines.Plan(plain(tmp_path / "blank", ""), engines.Engine(), engines.Options()))
    monkeypatch.setattr(engines.Plan, "translate", lambda plan: translate(plan) if plan.engine.release else blank)
    plan, _ = engines.prepare(write_script(tmp_path, body), engines.Settings())
    assert plan.engine.name == "library" and reason in plan.reason


def test_an_edited_copy_runs_as_it_is(tmp_path):
    study = copy_expert(tmp_path, with_library=True)
    done = in_a_process(command("run", study, "--seed", 1), tmp_path)
    assert done.stderr.startswith("engine: library, because the library in") and "Create new models" in done.stdout
    assert load(tmp_path / "ForecastAct.nnw", "2024-05").layers[1].Neurons() == 2


def test_a_missing_library_asks_for_a_release(refused, tmp_path):
    study = copy_expert(tmp_path)
    assert "--release" in refused("run", study)
    assert "is not there" in refused("run", study, "--engine", "library")


@pytest.mark.parametrize("engine", ["port", "library"])
def test_a_transpiled_script_does_what_run_does(engine, tmp_path):
    study = copy_expert(tmp_path, with_library=engine == "library")
    compiled = ["--define", "LatentCount=5", *(PORT[:-2] if engine == "port" else ())]
    running = ["--seed", "1", "--input", "Iterations=5"]
    in_a_process(command("transpile", study, "-o", "study.py", *compiled), tmp_path)
    text = (tmp_path / "study.py").read_text("utf-8")
    assert "def OnChartEvent(" in text and "# How long to train" in text
    for _ in range(2):
        direct = in_a_process(command("run", study, "--common", "a", *compiled, *running), tmp_path)
        script = in_a_process([sys.executable, "study.py", "--common", "b", *running], tmp_path)
    assert script.stdout == direct.stdout
    assert (
        snapshot(tmp_path / "a", "*") == snapshot(tmp_path / "b", "*") and len(snapshot(tmp_path / "b", "*.bak")) == 2
    )

    (tmp_path / "b" / "ForecastAct.nnw").write_bytes(b"damaged")
    assert "did not load" in in_a_process([sys.executable, "study.py", "--common", "b"], tmp_path, status=2).stderr


def test_transpile_replaces_only_its_own_output(neuronet, refused, tmp_path):
    script = plain(tmp_path, "Print(1);")
    assert "def OnStart" in neuronet("transpile", script).out
    neuronet("transpile", script, "-o", "a.py")
    neuronet("transpile", script, "-o", "a.py")
    (tmp_path / "b.py").write_text("print('mine')")
    assert "is not a transpiled program" in refused("transpile", script, "-o", "b.py")


def test_an_expert_that_trades_transpiles_but_does_not_run(neuronet, refused, tmp_path):
    script = plain(tmp_path, "Print(PositionsTotal());")
    neuronet("transpile", script, "-o", "a.py")
    assert "Script.mq5:4: PositionsTotal needs a broker" in refused("run", script)


def test_new_makes_the_models_that_the_expert_would(neuronet, tmp_path):
    study = copy_expert(tmp_path)
    neuronet("new", study.with_name("Trajectory.mqh"), "-o", "new", "--define", "HistoryBars=7", *PORT)
    neuronet("run", study, "--common", "own", "--define", "HistoryBars=7", "--input", "Iterations=0", *PORT)
    made, own = snapshot(tmp_path / "new", "*"), snapshot(tmp_path / "own", "*")
    assert {name: data[32:] for name, data in made.items()} == {name: data[32:] for name, data in own.items()}
    assert load("new/ForecastEnc.nnw", "2024-05").layers[0].Neurons() == 7


def test_new_names_models_by_their_parameters_where_no_expert_does(neuronet, refused, tmp_path):
    study = copy_expert(tmp_path)
    study.unlink()
    neuronet("new", study.with_name("Trajectory.mqh"), "-o", "new", *PORT)
    assert snapshot(tmp_path / "new").keys() == {"ForecastEnc.nnw", "ForecastPolicy.nnw"}
    assert "a folder" in refused("new", study.with_name("Trajectory.mqh"), "-o", "m.nnw", *PORT)
    assert "CreateDescriptions" in refused("new", plain(tmp_path, ""), "-o", "new")
    assert "ForecastPolicy.nnw" in refused(
        "new", study.with_name("Trajectory.mqh"), "-o", "x", "--define=NActions=0", *PORT
    )
    assert not (tmp_path / "x").exists()


def test_new_follows_a_list_whose_name_the_expert_uses_twice(neuronet, tmp_path):
    study = copy_expert(tmp_path)
    source = study.with_name("Trajectory.mqh")
    goal = "bool CreateGoalDescriptions(CArrayObj *goal) { for(int i = 3; i; i--) Describe(goal, defNeuron, i, None);"
    source.write_text(f"{source.read_text()}{goal} return true; }}")
    more = 'Goal.Load(FileName + "Aim.nnw"); CreateGoalDescriptions(encoder); Goal.Create(encoder);'
    study.write_text(study.read_text() + more)
    neuronet("new", source, "-o", ".", *PORT)
    sizes = {name: len(load(name, "2024-05").layers) for name in snapshot(tmp_path)}
    assert sizes == {"ForecastEnc.nnw": 2, "ForecastAct.nnw": 2, "ForecastAim.nnw": 3}


def test_new_with_the_users_own_library(tmp_path):
    study = copy_expert(tmp_path, with_library=True)
    in_a_process(command("new", study.with_name("Trajectory.mqh"), "-o", "."), tmp_path)
    assert "Create new" not in in_a_process(command("run", study), tmp_path).stdout


def test_terms_give_a_training_program_its_lots_and_margins(neuronet, refused, tmp_path, bars_file):
    script = plain(
        tmp_path,
        """
        double margin;
        OrderCalcMargin(ORDER_TYPE_BUY, _Symbol, 0.5, 1.2, margin);
        Print(margin, " ", AccountInfoDouble(ACCOUNT_EQUITY), " ", SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_STEP));
        """,
    )
    (tmp_path / "terms.toml").write_text("deposit = 900\nleverage = 50\nlot_step = 0.1\n")
    assert neuronet("run", script, "--bars", bars_file, "--terms", "terms.toml").out == "1200.0 900.0 0.1\n"
    assert "--terms" in refused("run", script, "--bars", bars_file)
    assert "--bars" in refused("run", script, "--terms", "terms.toml")
