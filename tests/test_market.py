"""Indicators, states, and the rows that the experts make of them."""

import numpy as np
import pytest
from cases import FIXTURES
from models import create, dense, layer

from neuronet import FormatError, InputError, NeuroNetWarning, Trajectories, market_state, read_bars
from neuronet.market import fractal
from neuronet.market.indicators import indicators
from neuronet.market.synthetic import random_bars
from neuronet.training.predict import HeldOut, held_out_error
from neuronet.training.samples import samples_from_bars

EXPECTED = dict(np.load(FIXTURES / "states" / "expected.npz"))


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


@pytest.mark.parametrize(("bars", "message"), [(None, "last_error"), ([], "not this list"), (np.ones(9), "lacks time")])
def test_what_is_no_array_of_bars_gets_a_message(bars, message):
    with pytest.raises(InputError, match=message):
        market_state(bars, 200)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_price_file_is_not_taken_for_trajectories(encoding, bars_file):
    bars_file.write_text(bars_file.read_text(), encoding)
    with pytest.raises(FormatError, match="is a text file"):
        Trajectories(bars_file)


@pytest.mark.parametrize("command", [["train"], ["predict", "-o", "y.npy"]])
def test_an_encoder_whose_size_fits_nine_and_twelve_features_needs_the_flag(command, neuronet, refused, bars_file):
    create(dense(24 * 12), dense(4), dense(27 * 12), path="m.nnw")
    message = refused(*command, "m.nnw", bars_file)
    assert "32 bars of 9 features or 24 bars of 12" in message and "--features 12" in message
    assert "not 6" in refused(*command, "m.nnw", bars_file, "--features", 6)
    for features in (9, 12):
        neuronet(*command, "m.nnw", bars_file, "--features", features)


def test_twelve_features_give_an_encoder_the_fractal_rows_of_closed_bars():
    bars = random_bars(100)
    samples = samples_from_bars(create(dense(36), dense(72)), bars, features=12)
    k = np.flatnonzero(bars["time"] == samples.times[0])[0]
    x, y, _ = samples.rows(np.array([0]))
    rows = fractal.features(bars).astype(np.float32)
    np.testing.assert_array_equal(x[0], rows[k - 1 : k - 4 : -1].ravel())
    np.testing.assert_array_equal(y[0], rows[k + 2 : k - 4 : -1].ravel())


def test_the_first_layers_or_the_articles_size_settle_the_features():
    def patched(inputs, variables, outputs):
        patching = layer("PatchingOCL", inputs // variables, window=1, step=1, layers=variables, window_out=1)
        return create(dense(inputs), layer("BatchNormOCL", inputs, batch=10), patching, dense(outputs))

    bars = random_bars(300)
    assert samples_from_bars(patched(72, 9, 108), bars).forecast == 4
    assert samples_from_bars(create(dense(1080), dense(2), dense(1188)), bars).forecast == 12
    for net in (patched(72, 12, 108), patched(90, 10, 180), patched(72, 9, 3)):
        with pytest.raises(InputError, match=r"first layers take rows of .*--features"):
            samples_from_bars(net, bars)
    with pytest.warns(NeuroNetWarning, match="20 bars of 9 would fit too"):
        samples_from_bars(create(dense(180), dense(3)), bars)


def test_a_held_out_pass_that_runs_out_of_time_keeps_to_the_rows_that_it_reached():
    net = create(dense(45), dense(63))
    samples = samples_from_bars(net, random_bars(600))
    held = HeldOut(samples, np.arange(500), seconds=0)
    error = held.error(net)
    assert held.rows.tolist() == list(range(64))
    assert error == held.error(net) == held_out_error(net, samples, held.rows)
    assert held.error(net, stopped=lambda: True) is None
