"""Every way of telling a run to stop saves it, as Ctrl-C does."""

import signal
import subprocess
import sys
import time

import pytest
from models import create, dense, expert_folder, load, snapshot

from neuronet import stopping
from neuronet.training import loop, predict

FOR_EVER = ["--iterations", str(10**12)]

# Runs a command whose progress bar is redrawn at every look, so that it soon notices a closed pipe.
CHATTY = """
import sys, tqdm
from neuronet.cli.main import main
tqdm.tqdm.update = lambda bar, _: bar.refresh()
sys.exit(main(sys.argv[1:]))
"""

# Runs a command, and once it trains, calls the console's handler in a thread as Windows does on closing the window.
CLOSING_CONSOLE = """
import os, sys, threading
from neuronet import stopping
from neuronet.cli.main import main
from neuronet.training import loop
def close():
    stopping._watch_console()(2)
    os._exit(9)
closing, report = threading.Thread(target=close, daemon=True), loop.Monitor.report
loop.Monitor.report = lambda *args: (report(*args), closing.ident or closing.start())
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def model(tmp_path):
    create(dense(4), dense(2), path=tmp_path / "m.nnw")
    return tmp_path / "m.nnw"


def send_at_first_look(monkeypatch, *numbers):
    report, waiting = loop.Monitor.report, list(numbers)

    def report_and_send(*args):
        report(*args)
        while waiting:
            signal.raise_signal(waiting.pop())

    monkeypatch.setattr(loop.Monitor, "report", report_and_send)


@pytest.mark.parametrize("number", stopping.SIGNALS, ids=lambda number: number.name)
def test_each_signal_saves_train_and_study(number, neuronet, model, linear_data, tmp_path, monkeypatch):
    handler = signal.signal(number, signal.SIG_DFL)
    send_at_first_look(monkeypatch, number)
    neuronet("train", model, linear_data, *FOR_EVER, status=130)
    assert load(model).layers[1].t > 1

    folder = expert_folder("samformer-study", tmp_path / "files")
    before = snapshot(folder)
    send_at_first_look(monkeypatch, number)
    neuronet("study", "samformer", folder, "--forecast", 3, "--set", "MAX_WEIGHT=100", *FOR_EVER, status=130)
    assert not snapshot(folder).items() & before.items() and not list(tmp_path.rglob("*.lock"))
    assert signal.signal(number, handler) == signal.SIG_DFL


@pytest.mark.parametrize(("number", "saves"), [(signal.SIGTERM, True), (signal.SIGINT, False)])
def test_only_a_second_ctrl_c_gives_up_the_save(number, saves, neuronet, model, linear_data, monkeypatch):
    send_at_first_look(monkeypatch, number, number)
    neuronet("train", model, linear_data, *FOR_EVER, status=130)
    assert (load(model).layers[1].t > 1) == saves


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
def test_a_run_under_nohup_outlives_its_terminal(neuronet, model, linear_data, monkeypatch):
    handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    send_at_first_look(monkeypatch, signal.SIGHUP)
    try:
        assert "after 100 iterations" in neuronet("train", model, linear_data, "--iterations", 100).out
    finally:
        signal.signal(signal.SIGHUP, handler)


def test_a_closed_pipe_saves(model, linear_data):
    command = [sys.executable, "-c", CHATTY, "train", model, linear_data, *FOR_EVER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        try:
            seen = b""
            while b"error=" not in seen and (output := run.stdout.read1()):
                seen += output
            run.stdout.close()
            assert run.wait(120) == 130
        finally:
            run.kill()
    assert load(model).layers[1].t > 1


@pytest.mark.skipif(sys.platform != "win32", reason="a console is Windows' own")
def test_a_closed_console_saves(model, linear_data):
    command = [sys.executable, "-c", CLOSING_CONSOLE, "train", model, linear_data, *FOR_EVER]
    assert subprocess.run(command, capture_output=True, timeout=120).returncode == 130
    assert load(model).layers[1].t > 1


def test_seconds_bounds_the_held_out_pass(neuronet, model, linear_data, monkeypatch):
    class FastClock:
        @staticmethod
        def monotonic():
            return time.perf_counter() * 1e9

    monkeypatch.setattr(predict, "time", FastClock)
    done = neuronet("train", model, linear_data, "--holdout", 0.5, "--seconds", 0)
    assert "on the first 64 of its rows" in done.err and "held-out mean squared error" in done.out
