"""The indicators with a program's own periods and prices, against their definitions written out bar by bar."""

import numpy as np
import pytest

from neuronet import InputError
from neuronet.market.indicators import indicator
from neuronet.market.synthetic import random_bars

BARS = random_bars(80)
HIGH, LOW, CLOSE = BARS["high"], BARS["low"], BARS["close"]


def test_rsi_of_the_median_price():
    changes = np.diff((HIGH + LOW) / 2)
    gain, loss = np.maximum(changes[:5], 0).mean(), np.maximum(-changes[:5], 0).mean()
    for change in changes[5:]:
        gain, loss = (4 * gain + max(change, 0)) / 5, (4 * loss + max(-change, 0)) / 5
    assert indicator(BARS, "RSI", 5, "median")[0][-1] == pytest.approx(100 - 100 / (1 + gain / loss))


def test_cci_of_the_weighted_price():
    window = ((HIGH + LOW + 2 * CLOSE) / 4)[-7:]
    expected = (window[-1] - window.mean()) / (0.015 * np.abs(window - window.mean()).mean())
    assert indicator(BARS, "CCI", 7, "weighted")[0][-1] == pytest.approx(expected)


def test_atr_is_a_simple_mean():
    ranges = [max(HIGH[k], CLOSE[k - 1]) - min(LOW[k], CLOSE[k - 1]) for k in (-3, -2, -1)]
    assert indicator(BARS, "ATR", 3)[0][-1] == pytest.approx(np.mean(ranges))


def test_macd_of_the_open_price():
    fast = slow = BARS["open"][0]
    lines = []
    for price in BARS["open"]:
        fast, slow = fast + (price - fast) * 2 / 4, slow + (price - slow) * 2 / 11
        lines.append(fast - slow)
    main, signal = indicator(BARS, "MACD", 3, 10, 4, "open")
    assert (main[-1], signal[-1]) == pytest.approx((lines[-1], np.mean(lines[-4:])))


@pytest.mark.parametrize("period", [0, 10**9])
def test_an_impossible_period_is_refused(period):
    with pytest.raises(InputError, match="period of ATR"):
        indicator(BARS, "ATR", period)
