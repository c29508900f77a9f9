"""One pass of an expert over a market: OnInit, a tick at each bar's open, OnTester and OnDeinit."""

import sys
from collections import deque
from typing import Any, NamedTuple

from neuronet.broker import Broker, Market, Result
from neuronet.broker.records import time_text
from neuronet.errors import InputError, warn
from neuronet.mql5.runtime.host import REASON_INITFAILED
from neuronet.mql5.runtime.terminal import MQL
from neuronet.programs.session import Session
from neuronet.programs.tester.account import Account
from neuronet.programs.tester.chart import Chart
from neuronet.programs.tester.expert import Expert, send_event
from neuronet.programs.tester.frames import Frame, Outbox
from neuronet.programs.tester.history import History
from neuronet.programs.tester.orders import Orders
from neuronet.programs.tester.statistics import Statistics
from neuronet.research.passes import Stopped


class Outcome(NamedTuple):
    result: Result
    frames: list[Frame]
    removed: bool  # whether the expert ended the pass itself, before the last bar


def backtest(expert: Expert, market: Market, seed: int, stopped: Stopped = lambda: False) -> Result:
    """A single test. What the expert prints goes to standard error."""
    check_history(expert, market)
    outcome = Test(expert, market, stopped).run(seed)
    if outcome.removed:
        warn(f"{expert.source.name} removed itself at {time_text(outcome.result.times[-1])}, which ended the test")
    return outcome.result


def check_history(expert: Expert, market: Market) -> None:
    """As in the terminal, the start moves later if too few bars precede it."""
    needs = f"{expert.source.name} needs {expert.history} bars before its first tick"
    if expert.history >= market.stop:
        raise InputError(f"{needs}, and the prices have only {market.stop} up to the end of the test")
    if expert.history > market.first:
        warn(f"{needs}, so it starts at {time_text(market.times[expert.history])}")


def print_to_journal(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Test:
    """In an optimisation, as in the terminal's, what the expert prints is not shown."""

    def __init__(self, expert: Expert, market: Market, stopped: Stopped, is_optimisation: bool = False) -> None:
        self._expert, self._stopped, self._is_optimisation = expert, stopped, is_optimisation
        self._broker = broker = Broker(market)
        while broker.index < expert.history and broker.advance():
            pass
        constants = expert.constants
        self._chart, self._orders = Chart(broker, constants), Orders(broker, constants)
        self._statistics, self._outbox = Statistics(constants), Outbox()
        history = History(broker, constants, self._orders.own_deals)
        self._parts = [Account(broker, constants), self._orders, history, self._statistics, self._outbox]
        self._last_lines: deque[str] = deque(maxlen=3)
        self._deals_told = len(broker.deals)
        self._last_timer = broker.time

    def run(self, seed: int) -> Outcome:
        modes: set[int] = {MQL.TESTER, MQL.TRADE_ALLOWED, *([MQL.OPTIMIZATION] if self._is_optimisation else [])}
        on_print = self._last_lines.append if self._is_optimisation else print_to_journal
        with self._expert.started(seed, self._chart, self._parts, modes, on_print) as session:
            host, broker = session.host, self._broker
            host.is_stopped = self._stopped
            self._initialise(session)
            self._play(session)
            removed = host.stopped and not self._stopped() and broker.index + 1 < broker.market.stop
            result = broker.finish()
            self._statistics.settle(result)
            self._statistics.note_criterion(send_event(session, "OnTester") or 0.0)
            host.stop()
            send_event(session, "OnDeinit", host.reason)
        return Outcome(result, self._outbox.frames, removed)

    def _initialise(self, session: Session) -> None:
        if status := send_event(session, "OnInit"):
            session.host.stop(REASON_INITFAILED)
            lines = [f"{self._expert.source.name} did not start: its OnInit returned {status}."]
            lines += [f"It printed: {line}" for line in self._last_lines]
            lines += [f"It looked for {path}, which does not exist." for path in session.protection.missing[-1:]]
            raise InputError("\n".join(lines))

    def _play(self, session: Session) -> None:
        host, broker = session.host, self._broker
        while not host.stopped:
            self._tell_of_trades(session)
            if host.timer_seconds and broker.time >= self._last_timer + host.timer_seconds:
                self._last_timer = broker.time
                send_event(session, "OnTimer")
            if not host.stopped:
                send_event(session, "OnTick")
            self._tell_of_trades(session)
            if host.stopped or not broker.advance():
                return
            self._chart.follow()

    def _tell_of_trades(self, session: Session) -> None:
        """Send the events of each new deal, and of each change to SL and TP. Their handlers may trade again."""
        deals, modified = self._broker.deals, self._orders.modified
        while (self._deals_told < len(deals) or modified) and not session.host.stopped:
            if self._deals_told < len(deals):
                fields = self._deal_transaction(self._deals_told)
                self._deals_told += 1
            else:
                fields = self._position_transaction(modified.pop(0))
            if self._expert.handles("OnTradeTransaction"):
                program = session.program
                transaction = program.MqlTradeTransaction()
                vars(transaction).update(fields, symbol=self._broker.terms.symbol)
                send_event(
                    session, "OnTradeTransaction", transaction, program.MqlTradeRequest(), program.MqlTradeResult()
                )
            send_event(session, "OnTrade")

    def _deal_transaction(self, index: int) -> dict[str, Any]:
        deal, constants = self._broker.deals[index], self._expert.constants
        return {
            "type": constants["TRADE_TRANSACTION_DEAL_ADD"],
            "deal_type": constants[f"DEAL_TYPE_{deal.type.upper()}"],
            "deal": deal.deal,
            "order": deal.deal,
            "position": deal.position,
            "price": deal.price,
            "price_sl": deal.sl,
            "price_tp": deal.tp,
            "volume": deal.volume,
        }

    def _position_transaction(self, ticket: int) -> dict[str, Any]:
        fields: dict[str, Any] = {"type": self._expert.constants["TRADE_TRANSACTION_POSITION"], "position": ticket}
        if position := self._broker.position(ticket):
            fields.update(price=position.price, price_sl=position.sl, price_tp=position.tp, volume=position.volume)
        return fields
