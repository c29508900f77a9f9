"""One pass of an expert over a market: what its OnTick sees on each bar, does, and writes down."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from neuronet.broker import BUY, SELL, Broker, Market, Result
from neuronet.broker.records import time_text
from neuronet.errors import InputError, NeuroNetWarning
from neuronet.market.states import HISTORY, States
from neuronet.research.orders import ACTIONS, Rules, follow, netted
from neuronet.training.replay import DAY, DISCOUNT, MONTH, WEEK, YEAR

ATR_COLUMN = 6
DISCOUNT_A_SECOND = 1 / 36_000  # the share of a position's profit that its age takes off

# From the market state and the account's 12 values to the six of an action.
Policy = Callable[[np.ndarray, np.ndarray], npt.ArrayLike]


class Step(NamedTuple):
    """What Research stores of a bar, beside the market state."""

    account: np.ndarray
    action: np.ndarray
    rewards: tuple[np.float32, np.float32, np.float32]


def with_history(market: Market, first: int) -> Market:
    """The market, starting at bar `first` if it started earlier. The tester too moves a start that lacks history."""
    if market.first >= first:
        return market
    if market.stop <= first:
        raise InputError(f"a state needs {first} earlier bars, and the last bar to be played has {market.stop - 1}")
    end = int(market.times[market.stop - 1]) + 1
    with warnings.catch_warnings(action="ignore", category=NeuroNetWarning):  # The first market has given them.
        return Market(market.bars, market.terms, int(market.times[first]), end, market.minutes)


class Episode:
    """Call `observe` and then `act` on each bar, and move the broker on."""

    def __init__(self, market: Market, states: States, rules: Rules) -> None:
        self.broker, self._states, self._rules = Broker(market), states, rules
        self._balance = self._equity = self.broker.balance  # as the last action found them
        self._idle_penalty = np.float32(0)

    def observe(self) -> tuple[np.ndarray, np.ndarray]:
        """The market state, and the 12 values of the account that the actor takes."""
        broker = self.broker
        state = self._states.of_bar(broker.index)
        self._oldest_atr = float(state[-1, ATR_COLUMN])

        self._held, profits, discounted = {BUY: 0.0, SELL: 0.0}, {BUY: 0.0, SELL: 0.0}, 0.0
        for position in broker.positions:
            profit = broker.profit_of(position)
            self._held[position.side] += position.volume
            profits[position.side] += profit
            discounted += profit - (broker.time - position.time) * DISCOUNT_A_SECOND * abs(profit)
        time = int(broker.market.times[broker.index - 1])  # The experts take that of the last closed bar.
        stored = [broker.balance, broker.equity, *self._held.values(), *profits.values(), discounted, time]
        self._account = np.array(stored, np.float32)

        balance, equity, buy_lots, sell_lots, *amounts, _ = self._account.tolist()
        old_balance, old_equity = self._balance, self._equity
        changes = [(balance - old_balance) / old_balance, equity / old_balance, (equity - old_equity) / old_equity]
        shares = [amount / old_balance for amount in amounts]
        inputs = np.array([*changes, buy_lots, sell_lots, *shares, *_clock(time)], np.float32)
        self._money_rewards = inputs[0], np.float32(1) - inputs[1]
        return state, inputs

    def act(self, action: npt.ArrayLike) -> Step:
        """Send the orders that the action asks for."""
        action = netted(self._checked(action))
        follow(self.broker, action, self._held, self._rules)
        # An account that is empty to the cent would leave nothing to divide by.
        self._balance, self._equity = (money or 0.01 for money in self._account[:2].tolist())
        if any(self._held.values()):
            self._idle_penalty = np.float32(0)
        else:
            self._idle_penalty -= np.float32(self._oldest_atr / self._balance)
        return Step(self._account, action, (*self._money_rewards, self._idle_penalty))

    def _checked(self, action: npt.ArrayLike) -> np.ndarray:
        try:
            values = np.asarray(action, np.float32).reshape(ACTIONS)
        except (TypeError, ValueError):
            raise InputError(
                f"an action is six numbers: lots, TP and SL of a buy, then of a sell; the policy gave {action!r}"
            ) from None
        if not np.isfinite(values).all():
            raise InputError(f"the action at {time_text(self.broker.time)} is not finite: {values.tolist()}")
        return values


def _clock(time: int) -> list[float]:
    year, month, week, day = (2 * math.pi * (time / period) for period in (YEAR, MONTH, WEEK, DAY))
    return [math.sin(year), math.cos(month), math.sin(week), math.sin(day)]


def trajectory_of(steps: list[Step]) -> dict[str, np.ndarray]:
    """The steps as a .bd holds them: each reward includes those after it, discounted."""
    accounts, actions, rewards = (np.array(part, np.float32) for part in zip(*steps, strict=True))
    for step in range(len(rewards) - 2, -1, -1):
        rewards[step] += rewards[step + 1] * DISCOUNT
    return {"account": accounts, "action": actions, "rewards": rewards}


def backtest(policy: Policy, market: Market, history: int = HISTORY) -> Result:
    """Trade as an expert's Test does, with `policy(state, account)` in the place of its networks."""
    states = States(market.bars, history)
    episode = Episode(with_history(market, states.first), states, Rules(adds_spread=True))
    for _ in episode.broker:
        episode.act(policy(*episode.observe()))
    return episode.broker.finish()
