"""How long the broker takes over a year of hourly bars and over ten, under policies that keep it busy."""

import time
from collections.abc import Callable

import numpy as np

from neuronet.broker import BUY, SELL, Broker, Market, Terms
from neuronet.market.synthetic import random_bars

YEAR = 6240
TERMS = Terms("EURUSD", deposit=1e7, digits=5, spread=10, swap_long=-7, swap_short=1, commission=3)


def reopen(broker: Broker) -> None:
    """Close the position and open another, on every bar."""
    for position in list(broker.positions):
        broker.close(position.ticket)
    add(broker, reach=0.002)


def add(broker: Broker, reach: float = 0.003) -> None:
    """Open a position on every bar, and leave it to its stops."""
    side = BUY if broker.index % 2 else SELL
    broker.open(side, 0.1, sl=broker.bid * (1 - side * reach), tp=broker.bid * (1 + side * reach))


def one_at_a_time(broker: Broker) -> None:
    """Open a position as soon as the last has met a stop."""
    if not broker.positions:
        add(broker, reach=0.002)


def seconds(bars: np.ndarray, policy: Callable[[Broker], None]) -> tuple[float, int]:
    """The CPU time from the bars to the statistics, and the number of deals."""
    start = time.process_time()
    broker = Broker(Market(bars, TERMS))
    for _ in broker:
        policy(broker)
    deals = broker.finish().statistics().deals
    return time.process_time() - start, deals


def main() -> None:
    for policy in (one_at_a_time, reopen, add):
        for years in (1, 10):
            bars = random_bars(years * YEAR)
            best, deals = min(seconds(bars, policy) for _ in range(3))
            print(f"{policy.__name__}: {len(bars):,} bars, {deals:,} deals in {best:.3f} s of CPU time", flush=True)


if __name__ == "__main__":
    main()
