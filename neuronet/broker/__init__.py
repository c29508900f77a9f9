"""A broker that is driven by bars and follows MetaTrader's Strategy Tester. docs/broker.md has the rules."""

from neuronet.broker.broker import Broker
from neuronet.broker.market import Market
from neuronet.broker.records import BUY, SELL, Deal, OrderRefused, Position
from neuronet.broker.result import Result
from neuronet.broker.statistics import Statistics
from neuronet.broker.terms import Terms

__all__ = ["BUY", "SELL", "Broker", "Deal", "Market", "OrderRefused", "Position", "Result", "Statistics", "Terms"]
