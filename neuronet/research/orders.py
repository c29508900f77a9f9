"""How the experts turn an action into orders, with the three trading functions of their Trajectory.mqh."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from neuronet.broker import BUY, SELL, Broker, OrderRefused

ACTIONS = 6  # lots, take-profit and stop-loss of a buy, and then of a sell
FULL_DISTANCE = np.float32(1000)  # the points in a take-profit or a stop-loss of 1: the experts' MaxTP and MaxSL
LOT_NOISE = 1e-9  # The experts send even such a remainder of their arithmetic, and it is always refused.


class Rules(NamedTuple):
    """How near to the price an expert lets its levels come. The defaults are those of Research."""

    adds_spread: bool = False  # Test adds the spread to the broker's stops level.
    profit_stops: int = 1  # A take-profit has to lie beyond this many of those levels.


def netted(action: np.ndarray) -> np.ndarray:
    """A float32 copy in which the smaller volume has been taken off the larger."""
    action = np.array(action, np.float32)
    larger, smaller = (0, 3) if action[0] >= action[3] else (3, 0)
    action[larger] -= action[smaller]
    action[smaller] = 0
    return action


def follow(broker: Broker, action: np.ndarray, held: dict[int, float], rules: Rules) -> None:
    """Bring the positions to what a netted action asks for. `held` has the lots on each side."""
    lots, distances, point = action.tolist(), (action * FULL_DISTANCE).tolist(), broker.market.point
    stops = (max(broker.terms.stops_level, 1) + (broker.spread if rules.adds_spread else 0)) * point
    if max(lots[0], lots[3]) < broker.terms.min_lot:
        broker.note("the action's volume, after netting a buy against a sell, was under the minimum lot")
    for side, first in ((BUY, 0), (SELL, 3)):
        to_profit, to_loss = distances[first + 1] * point, distances[first + 2] * point
        if lots[first] < broker.terms.min_lot:
            CloseByDirection(broker, side)
        elif to_profit <= rules.profit_stops * stops or to_loss <= stops:
            level = "stop-loss" if to_loss <= stops else "take-profit"
            broker.note(f"the action's {level} was too near the price for the spread and the stops level")
            CloseByDirection(broker, side)
        else:
            _hold(broker, side, held[side], lots[first], to_profit, to_loss)


def _hold(broker: Broker, side: int, held: float, wanted: float, to_profit: float, to_loss: float) -> None:
    terms, scale = broker.terms, 10.0**broker.market.digits
    wanted = terms.min_lot + _rounded((wanted - terms.min_lot) / terms.lot_step) * terms.lot_step
    price = broker.ask if side == BUY else broker.bid
    tp = _rounded((price + side * to_profit) * scale) / scale
    sl = _rounded((price - side * to_loss) * scale) / scale
    TrailPosition(broker, side, sl, tp)
    if held - wanted > LOT_NOISE:
        ClosePartial(broker, side, held - wanted)
    elif wanted - held > LOT_NOISE:
        with suppress(OrderRefused):  # The experts never look at the answer. The broker counts it for the report.
            broker.open(side, wanted - held, sl, tp)


def _rounded(value: float) -> float:
    """MathRound, which takes a half away from zero."""
    if not math.isfinite(value):
        return value
    return math.copysign(math.floor(abs(value) + 0.5), value)


def CloseByDirection(broker: Broker, side: int) -> None:
    """Close one side, newest position first."""
    for position in broker.positions[::-1]:
        if position.side == side:
            broker.close(position.ticket)


def TrailPosition(broker: Broker, side: int, sl: float, tp: float) -> None:
    """Give one side's positions the new take-profit, and the new stop-loss where it is tighter."""
    point = broker.market.point
    for position in broker.positions:
        if position.side != side:
            continue
        sl_moves, tp_moves = side * (sl - position.sl) >= point, abs(tp - position.tp) >= point
        if sl_moves or tp_moves:
            with suppress(OrderRefused):
                broker.modify(position.ticket, sl if sl_moves else position.sl, tp if tp_moves else position.tp)


def ClosePartial(broker: Broker, side: int, volume: float) -> None:
    """Close so many lots of one side, oldest position first. On a netting account, CTrade closes no part of one."""
    for position in list(broker.positions):
        if position.side != side or volume <= LOT_NOISE:
            continue
        with suppress(OrderRefused):
            if position.volume <= volume:
                volume -= broker.close(position.ticket).volume
            elif not broker.terms.netting:
                broker.close(position.ticket, volume)
                return
