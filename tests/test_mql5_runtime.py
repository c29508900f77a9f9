"""MQL5's built-ins, its file folders and the life of a program, tried through programs of our own."""

import importlib
import re
import signal
from enum import IntEnum
from pathlib import Path

import numpy as np
import pytest

import neuronet.mql5
from neuronet.errors import FormatError, InputError, NeuroNetWarning
from neuronet.format.bars import BAR
from neuronet.mql5 import MQL5Error, load
from neuronet.mql5.runtime import Array, FileGuard, Host, Market, main, read_block, read_set_file
from neuronet.mql5.runtime.files import FileOpen

SCRIPTS = Path(__file__).parent.parent / "fixtures" / "runtime"
HEADERS = Path(neuronet.mql5.__file__).parent / "headers"


@pytest.fixture
def host(tmp_path):
    for folder in ("local", "common"):
        (tmp_path / folder).mkdir()
    made = Host(tmp_path / "local", tmp_path / "common")
    made.printed = []
    made.on_print = lambda line: made.printed.extend(line.split("\n"))
    return made


def run(host, source):
    path = host.local_folder.parent / "program.mq5"
    path.write_text(source, "utf-8")
    with host:
        program = load(path)
        with program.guarded():
            return main(program.namespace)


def script(body):
    return f"void OnStart() {{ {body} }}"


@pytest.mark.parametrize("name", sorted(path.name for path in SCRIPTS.glob("*.mq5")))
def test_a_script_prints_what_its_comments_say(host, name):
    source = (SCRIPTS / name).read_text("utf-8")
    run(host, source)
    assert host.printed == re.findall(r"//= (.*)", source)


@pytest.mark.parametrize(
    ("module", "name", "prefix"),
    [
        ("errors", "Code", "ERR"),
        ("activations", "AF", "AF"),
        ("activations", "LOSS", "LOSS"),
        ("files", "FILE", "FILE"),
        ("series", "SERIES", "SERIES"),
        ("symbol", "SYMBOL", "SYMBOL"),
        ("terminal", "MQL", "MQL"),
        ("terminal", "TERMINAL", "TERMINAL"),
    ],
)
def test_python_and_the_headers_agree_on_constants(host, module, name, prefix):
    constants = getattr(importlib.import_module(f"neuronet.mql5.runtime.{module}"), name)
    assert issubclass(constants, IntEnum)
    run(host, script("".join(f"Print((int){prefix}_{constant.name});" for constant in constants)))
    assert host.printed == [str(constant.value) for constant in constants]


# Files


@pytest.mark.parametrize(
    "name", ["..\\\\secret.txt", "a/../../secret.txt", "{root}/secret.txt", "C:secret.txt", "link/secret.txt", "nul"]
)
def test_no_name_leads_out_of_the_folders(host, tmp_path, name):
    (tmp_path / "secret.txt").write_text("kept")
    if name.startswith("link"):
        try:
            (host.local_folder / "link").symlink_to(tmp_path)
        except OSError:
            pytest.skip("this user may not make links")
    body = f'string name = "{name.format(root=tmp_path.as_posix())}";'
    body += "Print(FileOpen(name, FILE_READ), FileOpen(name, FILE_WRITE), FileDelete(name), FileIsExist(name));"
    with pytest.warns(NeuroNetWarning, match="leads out|not a name"):
        run(host, script(body + "Print(GetLastError());"))
    assert host.printed == ["-1-1falsefalse", "5002"]
    assert (tmp_path / "secret.txt").read_text() == "kept"


WRITES = 'int file = FileOpen("MODEL.nnw", FILE_WRITE | FILE_BIN); FileWriteInteger(file, 0x21776A6E); FileFlush(file);'


def stored(host):
    return {path.name: path.read_bytes() for path in host.local_folder.iterdir()}


def test_a_program_that_dies_leaves_the_old_file(host):
    (host.local_folder / "model.nnw").write_bytes(b"old")
    with pytest.raises(MQL5Error, match="out of range"):
        run(host, script(WRITES + "int empty[]; empty[0] = 1; FileClose(file);"))
    assert stored(host) == {"model.nnw": b"old"}


def test_a_file_left_open_is_saved_at_the_end(host):
    (host.local_folder / "model.nnw").write_bytes(b"old")
    run(host, script(WRITES))
    assert stored(host) == {"model.nnw": b"njw!"}


def test_the_host_sees_both_files_and_can_refuse_the_new_one(host):
    seen = []

    class Refusing(FileGuard):
        def on_open(self, path, flags):
            seen.append((path.name, flags))

        def before_replace(self, path, new):
            seen.append((path.read_bytes(), new.read_bytes()))
            raise InputError("refused")

    host.guard = Refusing()
    (host.local_folder / "model.nnw").write_bytes(b"old")
    with pytest.raises(InputError, match="refused"):
        run(host, script(WRITES + "FileClose(file);"))
    assert seen == [("model.nnw", 6), (b"old", b"njw!")]
    assert stored(host) == {"model.nnw": b"old"}


def test_a_block_read_takes_only_whole_elements_that_fit(host):
    (host.local_folder / "numbers").write_bytes(np.arange(5, dtype="<f4").tobytes() + b"\0\0")
    small, large = Array("float", 2), Array("float", 9)
    with host:
        file = FileOpen("numbers", 1 | 4)
        assert read_block(file, Array("double", 9), "float", 0, 9) == 0
        assert read_block(file, small, "float", 0, 9) == 2
        assert read_block(file, large, "float", 1, 9) == 4
    host.close()
    assert [*small, *large][:6] == [0, 1, 0, 2, 3, 4]


# The life of an expert

EXPERT = """
input int Turns = 2;
input int Status = 0;
int OnInit() { EventChartCustom(ChartID(), 1, 1, 0.5, "go"); return Status; }
void OnChartEvent(const int id, const long &turn, const double &real, const string &word)
  {
   EventChartCustom(0, 1, turn + 1, real, word);
   Comment("turn ", turn);
   if(turn == Turns) ExpertRemove();
   Print(id, " ", turn, " ", IsStopped());
  }
void OnDeinit(const int reason) { Print("reason ", reason); }
"""


def test_an_expert_handles_its_events_until_it_removes_itself(host):
    assert run(host, EXPERT) == 0
    assert host.printed == ["1001 1 false", "1001 2 true", "reason 0"]


def test_a_failed_start_goes_straight_to_the_end(host):
    host.inputs = {"Status": "1", "Typo": "3"}
    assert run(host, EXPERT) == 1
    assert host.printed == ["reason 8"]
    assert host.unused_inputs() == ["Typo"]


def test_an_interrupt_stops_the_expert_in_good_order(host):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    host.on_comment = lambda text: signal.raise_signal(signal.SIGINT)
    run(host, EXPERT)
    assert host.printed == ["1001 1 true", "reason 1"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_timer_keeps_the_expert_alive(host):
    source = "int ticks; void OnInit() { EventSetMillisecondTimer(1); }"
    run(host, source + "void OnTimer() { Print(++ticks); if(ticks == 3) EventKillTimer(); }")
    assert host.printed == ["1", "2", "3"]


INPUTS = """
input uint Count = 1; input double Rate = 1; input bool On = false; input string Note = ""; input datetime Start = 0;
input ENUM_TIMEFRAMES Frame = PERIOD_M1;
void OnStart() { Print(Count, " ", Rate, " ", On, " ", Note, " ", Start, " ", EnumToString(Frame)); }
"""


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8"])
def test_inputs_come_from_a_set_file(host, tmp_path, encoding):
    lines = ["; saved", "Count=7||1||1||10||N", "Count,F=0", "Rate=1e-3", "On=true||false||0||true||N", "Note=a=b||c"]
    lines += ["Start=1704067200||0||1||0||N", "Frame=16385"]
    (tmp_path / "a.set").write_bytes("\r\n".join(lines).encode(encoding))
    host.inputs = read_set_file(tmp_path / "a.set")
    run(host, INPUTS)
    assert host.printed == ["7 0.001 true a=b||c 2024.01.01 00:00:00 PERIOD_H1"]


@pytest.mark.parametrize(("text", "message"), [("Count=7\ntime,open,close\n", "line 2"), ("", "sets no input")])
def test_another_kind_of_file_is_no_set_file(tmp_path, text, message):
    (tmp_path / "a.set").write_text(text)
    with pytest.raises(FormatError, match=message):
        read_set_file(tmp_path / "a.set")


@pytest.mark.parametrize("given", ["Count=-1", "Count=2.5", "Rate=0,5", "On=maybe", "Start=2024.02.30", "Frame=H7"])
def test_an_input_that_does_not_fit_is_refused(host, given):
    name, value = given.split("=")
    host.inputs = {name: value}
    with pytest.raises(InputError, match=f"the input {name} takes"):
        run(host, INPUTS)


# Prices


def ten_hours():
    bars = np.zeros(10, BAR)
    bars["time"] = 1_704_067_200 + 3600 * np.arange(10)
    bars["close"], bars["high"] = np.arange(10), [1, 9, 1, 1, 1, 1, 1, 5, 1, 1]
    return Market(bars, indicator=lambda name, *parameters: [bars["close"] + parameters[0], -bars["close"]])


def test_prices_and_indicators_come_from_the_market(host):
    host.market = ten_hours()
    includes = "".join(f"#include <{name}.mqh>\n" for name in ("Indicators/Oscilators", "Indicators/TimeSeries"))
    body = """
        MqlRates rates[]; double closes[];
        Print(CopyRates(_Symbol, PERIOD_H1, 1, 3, rates));
        Print(rates[0].close);
        ArraySetAsSeries(rates, true);
        Print(rates[0].close, " ", CopyClose(NULL, 0, iTime(NULL, 0, 8), 5, closes), " ", TimeCurrent());
        int recent = Bars(_Symbol, _Period, D'2024.01.01 07:30', TimeCurrent());
        Print(recent, " ", iHighest(NULL, 0, MODE_HIGH, 5), " ", _Point);
        CiMACD macd; CiTime time;
        macd.Create(_Symbol, PERIOD_CURRENT, 12, 26, 9, PRICE_CLOSE);
        time.Create(_Symbol, PERIOD_CURRENT);
        macd.BufferResize(4);
        macd.Refresh();
        time.Refresh();
        Print(macd.Main(0), " ", macd.Signal(3), " ", macd.Main(4) == EMPTY_VALUE, " ", time.GetData(9));
    """
    run(host, includes + script(body))
    assert host.printed == ["3", "6.0", "8.0 2 2024.01.01 09:00:00", "2 2 1e-05", "21.0 -6.0 true 2024.01.01 00:00:00"]


@pytest.mark.parametrize(
    ("market", "call", "message"),
    [
        (None, "iTime(NULL, 0, 0)", "give a price file with --bars"),
        (ten_hours(), "iTime(NULL, PERIOD_M5, 0)", "bars of 5 minutes, but the price file holds bars of 60"),
        (ten_hours(), 'iTime("GOLD", 0, 0)', "prices of GOLD"),
        (ten_hours(), "SymbolInfoDouble(NULL, SYMBOL_VOLUME_MIN)", "needs a broker"),
        (ten_hours(), "PositionsTotal()", "needs a broker"),
        (None, "SocketCreate()", "never the network"),
        (None, "vector::Ones(2) + vector::Ones(3)", "two sides of one size"),
    ],
)
def test_what_cannot_be_answered_is_an_error(host, market, call, message):
    host.market = market
    with pytest.raises(MQL5Error, match=message):
        run(host, script(f"Print({call});"))
    assert not host.printed


def test_every_header_compiles(host):
    names = [path.relative_to(HEADERS).as_posix() for path in sorted(HEADERS.rglob("*.mqh"))]
    includes = "".join(f"#include <{name}>\n" for name in names if not name.startswith("builtins"))
    body = 'CTrade trade; CAppDialog panel; CEdit edit; edit.Text("kept"); panel.Add(GetPointer(edit));'
    run(host, includes + script(body + 'Print(edit.Text(), ObjectFind(0, "arrow"));'))
    assert host.printed == ["kept-1"]
