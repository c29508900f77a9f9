"""Bars files, indicators, states, and the rows that the experts make of them."""

import re

import numpy as np
import pytest
from cases import FIXTURES
from models import create, dense

from neuronet import FormatError, InputError, market_state, read_bars
from neuronet.market import fractal
from neuronet.market.indicators import indicators
from neuronet.market.synthetic import random_bars
from neuronet.training.samples import samples_from_bars

EXPECTED = dict(np.load(FIXTURES / "states" / "expected.npz"))
HEADER = "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>\n"
FIRST = "2024.01.02\t23:00:00\t1.10425\t1.1045\t1.104\t1.10436\t1250\t0\t2\n"
SECOND = "2024.01.13\t00:00:00\t1.10436\t1.105\t1.1031\t1.1032\t87\t0\t2\n"
CLEAN = HEADER + FIRST + SECOND
BARS = [(1704236400, 1.10425, 1.1045, 1.104, 1.10436, 1250), (1705104000, 1.10436, 1.105, 1.1031, 1.1032, 87)]
DATE = r"(\d{4})\.(\d\d)\.(\d\d)"
FORMS = {
    "export": CLEAN,
    "history centre": (FIRST + SECOND).replace("\t", ",").replace(":00,", ","),
    "one time column": (FIRST + SECOND).replace("\t23", " 23").replace("\t00", " 00").replace("\t", ","),
    "pandas": ",time,open,high,low,close,tick_volume,spread,real_volume\n"
    + "".join(f"{index},{','.join(map(str, bar))},2,0\n" for index, bar in enumerate(BARS)),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(";1.1", ";1,1"),
    "quoted decimal commas": re.sub(r"\b1\.(1\d+)", r'"1,\1"', CLEAN.replace("\t", ",")),
    "other letter case": HEADER.title().replace("<", "").replace(">", "") + FIRST + SECOND,
    "blank rows": "\n" + HEADER + "\t\t\t\n" + FIRST + "\n\n" + SECOND + "\n",
    "newest first": HEADER + SECOND + FIRST,
    "a title": "EURUSD, H1\n\n" + CLEAN,
    "two exports joined": CLEAN + HEADER + SECOND,
    "day first": re.sub(DATE, r"\3.\2.\1", CLEAN),
    "month first": re.sub(DATE, r"\2/\3/\1", CLEAN),
    "twelve hours": CLEAN.replace("23:00:00", "11:00:00 PM").replace("\t00:00:00", "\t12:00:00 AM"),
    "grouped volume": CLEAN.replace("1250", "1,250"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(form, encoding, tmp_path):
    (path := tmp_path / "bars.csv").write_bytes(FORMS[form].encode(encoding))
    bars = read_bars(path)
    assert bars.dtype.names == ("time", "open", "high", "low", "close", "tick_volume")
    assert bars.tolist() == BARS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: no table of bars"),
        (HEADER, "has no bars"),
        (HEADER + re.sub(DATE, r"\2/\3/\1", FIRST), "line 2: '01/02/2024 23:00:00' may be day/month or month/day"),
        (CLEAN.replace("1.105\t", "n/a\t"), "line 3: 'n/a' is not a valid high"),
        (CLEAN[:-25], "line 3: it has 4 cells"),
        (CLEAN.replace("<TICKVOL>\t<VOL>", "a\tb"), "no column for tick volume"),
        (CLEAN.replace("\t", ",").replace("1.1", "1,1"), "line 2: it has 13 cells"),
        (CLEAN + SECOND.replace("87", "88"), "line 4: it has the time of line 3"),
        (CLEAN.replace("1.1031", "1.2"), "line 3: open or close lies outside"),
    ],
)
def test_an_unclear_file_gets_a_message(text, message, tmp_path):
    (path := tmp_path / "bars.csv").write_text(text)
    with pytest.raises(FormatError, match=message):
        read_bars(path)


def test_indicators_are_metatraders():
    got = indicators(read_bars(FIXTURES / "states" / "bars.csv"))
    np.testing.assert_allclose(got[300:], EXPECTED["indicators"][300:], rtol=1e-7, atol=1e-11)


def test_states_are_the_experts():
    bars = read_bars(FIXTURES / "states" / "bars.csv")
    for k, state in zip(EXPECTED["state_at"], EXPECTED["states"], strict=True):
        np.testing.assert_allclose(market_state(bars, k), state.reshape(120, 9), rtol=1e-6, atol=1e-10)


def test_a_state_sees_only_the_open_of_its_own_bar_and_takes_the_packages_array():
    bars = random_bars(200)
    rates = np.zeros(200, [*bars.dtype.descr, ("spread", "<i4"), ("real_volume", "<u8")])
    rates[list(bars.dtype.names)] = bars
    rates["high"][180:] += 1
    rates["close"][180:] += 0.5
    np.testing.assert_array_equal(market_state(rates, 180), market_state(bars, 180))
    with pytest.raises(InputError, match="needs more than"):
        market_state(bars, 100)
    with pytest.raises(InputError, match="oldest first"):
        market_state(bars[::-1], 180)


def test_an_encoders_target_is_the_coming_bars_and_then_the_state():
    bars = random_bars(100)
    samples = samples_from_bars(create(dense(45), dense(63)), bars)
    k = np.flatnonzero(bars["time"] == samples.times[3])[0]
    x, y, _ = samples.rows(np.array([3]))
    np.testing.assert_array_equal(x[0], market_state(bars, k, 5).ravel())
    np.testing.assert_array_equal(y[0], np.concatenate([market_state(bars, k + 2, 5)[:2].ravel(), x[0]]))


def test_fractal_rows_end_a_window_before_their_label():
    bars = random_bars(100)
    samples = samples_from_bars(create(dense(4 * 12), dense(3)), bars)
    k = np.flatnonzero(bars["time"] == samples.times[0])[0]
    x, y, _ = samples.rows(np.array([0]))
    newest = bars[k - 4]
    moves = [newest[name] - newest["open"] for name in ("close", "high", "low")]
    # The bars start on Monday 2 January, one an hour.
    assert x[0, :7].tolist() == [*moves, newest["tick_volume"] / 1000, (k - 4) % 24, 1 + (k - 4) // 24, 1]
    np.testing.assert_array_equal(x[0].reshape(4, 12)[:, 7:], indicators(bars)[k - 4 : k - 8 : -1])
    np.testing.assert_array_equal(y[0], fractal.labels(bars)[k])


def test_fractal_labels_are_peaks_of_the_lows_and_of_the_highs():
    bars = random_bars(5)
    bars["low"], bars["high"] = [1, 2, 1, 0, 1], [5, 5, 6, 5, 5]
    assert fractal.labels(bars)[1:4].tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_held_out_rows_share_no_bar_with_the_training_rows():
    samples = samples_from_bars(create(dense(45), dense(63)), random_bars(300))
    training, held_out = samples.split(0.2)
    assert training[-1] + 2 < held_out[0] - 5 and held_out[-1] == samples.labelled - 1
