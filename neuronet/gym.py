"""The broker as a Gymnasium environment. It needs the `gym` extra."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from neuronet.broker import Broker, Market
from neuronet.errors import InputError
from neuronet.market.states import BAR_FEATURES, HISTORY, States
from neuronet.research.episode import Episode, with_history
from neuronet.research.orders import ACTIONS, Rules
from neuronet.training.architectures import ACCOUNT

__all__ = ["TradingEnv"]

LARGEST = float(np.finfo(np.float32).max)


class TradingEnv(gymnasium.Env):
    """A step is a bar, with the state, the account and the action of the experts' Test.

    The reward is the change in equity, as a share of the deposit. A stop-out terminates an episode, and the last bar
    truncates it.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": []}  # type: ignore[misc]

    def __init__(self, market: Market, history: int = HISTORY) -> None:
        self._states = States(market.bars, history)
        self._market = with_history(market, self._states.first)
        self._episode = self._new_episode()
        self.action_space = gymnasium.spaces.Box(0, 1, (ACTIONS,), np.float32)
        shapes = {"state": (history, BAR_FEATURES), "account": (ACCOUNT,)}
        self.observation_space = gymnasium.spaces.Dict(
            {name: gymnasium.spaces.Box(-LARGEST, LARGEST, shape, np.float32) for name, shape in shapes.items()}
        )

    @property
    def broker(self) -> Broker:
        """That of the present episode. Its `finish()` gives the deals and the statistics."""
        return self._episode.broker

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode = self._new_episode()
        return self._observation(), self._info()

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        broker = self.broker
        if broker.finished:
            raise InputError("the episode is over; call reset")
        before = broker.equity
        self._episode.act(action)
        broker.advance()
        reward = (broker.equity - before) / broker.terms.deposit
        return self._observation(), reward, broker.stopped_out, broker.finished and not broker.stopped_out, self._info()

    def _new_episode(self) -> Episode:
        episode = Episode(self._market, self._states, Rules(adds_spread=True))
        episode.observe()
        return episode

    def _observation(self) -> dict[str, np.ndarray]:
        state, account = self._episode.observe()
        return {"state": state, "account": account}

    def _info(self) -> dict[str, Any]:
        return {"time": self.broker.time, "balance": self.broker.balance, "equity": self.broker.equity}
