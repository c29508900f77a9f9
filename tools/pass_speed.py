"""How long a pass over a year of hourly bars takes, and how the time grows with the bars."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from neuronet import Market, Terms, backtest, market_states
from neuronet.device.runtime import find_device
from neuronet.market.states import HISTORY, States, first_with_state
from neuronet.market.synthetic import random_bars
from neuronet.model.which_release import ReleaseChoice
from neuronet.research.builtin import Expert, Models
from neuronet.research.episode import with_history
from neuronet.training.experts import EXPERTS

BUILT_IN = {expert.prefix.lower(): expert for expert in EXPERTS}
FIRST = first_with_state(HISTORY)


def market_of(count: int) -> Market:
    """The deposit is so large that no stop-out shortens a pass."""
    return with_history(Market(random_bars(FIRST + count), Terms("EURUSD", deposit=1e7, spread=10)), FIRST)


def timed(what: str, work, *arguments) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work(*arguments)
    print(f"{what}: {time.perf_counter() - wall:.2f} s, and {time.process_time() - cpu:.2f} s of CPU time", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--expert", choices=BUILT_IN, default="samformer")
    parser.add_argument("--bars", type=int, default=6200, help="default: a year")
    parser.add_argument("--device")
    args = parser.parse_args()

    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as empty:
        models = Models(BUILT_IN[args.expert], Path(empty), ReleaseChoice(), args.device)
    print(f"{args.expert} at the published size, on {find_device(args.device, False).name}")
    for count in (args.bars, 10 * args.bars):
        market = market_of(count)
        expert = Expert(models, market, States(market.bars, HISTORY))
        if count == args.bars:
            timed(f"Research over {count} bars, building the kernels", expert.research, 1, lambda: False)
            for seed in (2, 3):
                timed(f"Research over {count} bars", expert.research, seed, lambda: False)
        timed(f"Test over {count} bars", expert.test, 1, lambda: False)
        timed(f"backtest of a random function over {count} bars", backtest, lambda *_: random.random(6), market)
        timed(f"market_states of {count} bars", market_states, market.bars)


if __name__ == "__main__":
    main()
