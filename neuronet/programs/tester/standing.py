"""A broker that stands still at the last bar, for a training program that works out a lot size or a margin."""

from collections.abc import Mapping
from pathlib import Path

from neuronet.broker import Broker, Market, Terms
from neuronet.broker.flags import terms_in_file
from neuronet.errors import InputError
from neuronet.mql5.runtime import Host
from neuronet.programs.tester.account import Account
from neuronet.programs.tester.chart import Chart
from neuronet.programs.tester.constants import Constants
from neuronet.programs.tester.orders import Orders


def attach_broker_from_file(host: Host, path: Path, enums: Mapping[str, Mapping[str, int]]) -> None:
    if not host.market:
        raise InputError("--terms needs the symbol's prices; give a price file with --bars")
    given = terms_in_file(path)
    given.setdefault("symbol", host.market.symbol)
    attach_broker(host, Terms(**given), enums)


def attach_broker(host: Host, terms: Terms, enums: Mapping[str, Mapping[str, int]]) -> None:
    """The host must have prices. As on a live chart, their last bar has then only just opened."""
    assert host.market
    bars, constants = host.market.bars, Constants(enums)
    broker = Broker(Market(bars, terms, start=int(host.market.times[-1])))
    parts = [Account(broker, constants), Orders(broker, constants)]
    host.market = Chart(broker, constants)
    host.tester_calls = {name: getattr(part, name) for part in parts for name in dir(part) if name[0].isupper()}
