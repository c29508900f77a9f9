"""The largest and deepest sources that are accepted. docs/mql5-language.md states them for users."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

FILE_BYTES = 16 * 2**20
TOKENS = 3_000_000
INCLUDE_DEPTH = 64
MACRO_DEPTH = 64
MACRO_TOKENS = 100_000  # What one use of a macro may grow to.
BRACKET_DEPTH = 64
NESTING = 400  # Statements within statements, and operators within one expression.
TEMPLATE_DEPTH = 32
TEMPLATE_INSTANCES = 2_000
CALL_DEPTH = 10_000


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Python's own limit of 1,000 calls is too low both for our nesting limit and for recursive MQL5."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, CALL_DEPTH))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
