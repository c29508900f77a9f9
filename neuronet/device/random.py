"""The original's two random streams, drawn in blocks."""

import functools
import statistics
from collections.abc import Callable

import numpy as np

RAND_MAX = 32767
_LANE = 256  # draws that one copy of the xorshift generator makes before the next copy takes over


class _Stream:
    """Numbers made ahead in blocks, and handed out in order."""

    def __init__(self, more: Callable[[int], np.ndarray]) -> None:
        self._more = more
        self._ready = np.empty(0, np.uint32)

    def peek(self, count: int) -> np.ndarray:
        while (short := count - len(self._ready)) > 0:
            self._ready = np.concatenate([self._ready, self._more(short)])
        return self._ready[:count]

    def take(self, count: int) -> np.ndarray:
        taken = self.peek(count)
        self._ready = self._ready[count:]
        return taken


class Random:
    """MathRand after MathSrand(seed), and the xorshift generator that the 2024 releases seed from it."""

    def __init__(self, seed: int, xorshift: bool) -> None:
        self.MathSrand(seed)
        self._xorshift = _Stream(self._more_xorshift)
        # Only a release that has the xorshift generator spends four draws on seeding it.
        self._words = (self._rand.take(4) if xorshift else self._rand.peek(4)).copy()

    def MathSrand(self, seed: int) -> None:
        """Restart MathRand. The xorshift generator goes on as it was."""
        self._state = seed % 2**32
        self._rand = _Stream(self._more_rand)

    def MathRand(self, count: int) -> np.ndarray:
        """Integers from 0 to 32767."""
        return self._rand.take(count)

    def uniform(self, count: int) -> np.ndarray:
        """GenerateWeight of the 2024 releases: float32 in (0, 1]."""
        values = np.empty(count, np.float32)
        done = 0
        while done < count:
            words = self._xorshift.take(min(count - done, 2**20))
            words = words if words.all() else words[words != 0]
            values[done : done + len(words)] = words
            done += len(words)
        values *= np.float32(2**-32)
        return values

    def normal(self, count: int) -> np.ndarray:
        """MathRandomNormal(0, 1): quantiles of MathRand, whose two extremes are drawn again."""
        draws = np.empty(0, np.uint32)
        while len(draws) < count:
            more = self._rand.take(count - len(draws))
            draws = np.concatenate([draws, more[more % RAND_MAX != 0]])
        return _normal_quantiles()[draws - 1]

    def dropped(self, neurons: int, count: int) -> np.ndarray:
        """Dropout's mask. Each of `count` turns draws until it finds a live neuron, then drops the next one drawn.

        Whether a draw is a test or a victim depends on all before it, so they are walked in order.
        """
        scale = np.float32(neurons - 1) * np.float32(2**-32)
        mask, found_live = bytearray(neurons), False
        while count:
            used = 0
            for neuron in (self._xorshift.peek(3 * count).astype(np.float32) * scale).astype(np.intp).tolist():
                used += 1
                if found_live:
                    mask[neuron], found_live, count = True, False, count - 1
                    if not count:
                        break
                else:
                    found_live = not mask[neuron]
            self._xorshift.take(used)
        return np.frombuffer(mask, bool)

    def _more_rand(self, count: int) -> np.ndarray:
        # After n steps the state is a^n s + c (1 + a + ... + a^(n-1)), in wrapping 32-bit arithmetic.
        powers = np.cumprod(np.full(max(count, 4096), 214013, np.uint32), dtype=np.uint32)
        series = np.cumsum(powers, dtype=np.uint32) - powers + np.uint32(1)
        states = powers * np.uint32(self._state) + series * np.uint32(2531011)
        self._state = int(states[-1])
        return (states >> 16) & RAND_MAX

    def _more_xorshift(self, count: int) -> np.ndarray:
        # Copies of the generator, each _LANE draws ahead of the one before, advance side by side.
        lanes = self._words[None]
        for doubling in range(12 if count > 2**16 else 9):
            lanes = np.concatenate([lanes, _apply(_leap(doubling), lanes)])
        words = _advance(lanes).T.ravel()
        self._words = words[-4:].copy()
        return words


def _advance(states: np.ndarray) -> np.ndarray:
    """The next _LANE words of each state (x, y, z, w). The last four words are the new state."""
    words = np.empty((_LANE + 4, len(states)), np.uint32)
    words[:4] = states.T
    for step in range(_LANE):
        x, w = words[step], words[step + 3]
        t = x ^ (x << 11)
        words[step + 4] = w ^ (w >> 19) ^ t ^ (t >> 8)
    return words[4:]


@functools.cache
def _leap(doubling: int) -> np.ndarray:
    """What _LANE x 2^doubling steps make of each of the 128 states that have a single bit set.

    Xorshift is linear, so any other state becomes the exclusive or of what its bits become. `_apply` works that out.
    """
    if doubling:
        return _apply(_leap(doubling - 1), _leap(doubling - 1))
    one_bit = np.packbits(np.eye(128, dtype=np.uint8), axis=1).view(np.uint32)
    return _advance(one_bit)[-4:].T.copy()


def _apply(leap: np.ndarray, states: np.ndarray) -> np.ndarray:
    bits = np.unpackbits(np.ascontiguousarray(states).view(np.uint8), axis=1)
    return np.stack([np.bitwise_xor.reduce(bits * word, axis=1) for word in leap.T], axis=1)


@functools.cache
def _normal_quantiles() -> np.ndarray:
    quantile = statistics.NormalDist().inv_cdf
    return np.array([quantile(draw / RAND_MAX) for draw in range(1, RAND_MAX)])
