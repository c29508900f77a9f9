"""Random expressions, transpiled and run, against an evaluator that shares nothing with the transpiler.

The evaluator computes in numpy's fixed-width types, one operation at a time.
"""

import operator
import random

import numpy as np
import pytest
from mql5_sources import write

from neuronet.mql5 import Options, RunError, load

TYPES = {
    **{"bool": np.bool_, "char": np.int8, "uchar": np.uint8, "short": np.int16, "ushort": np.uint16},
    **{"int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64},
    **{"float": np.float32, "double": np.float64},
}
NAMES = {dtype: name for name, dtype in TYPES.items()}
RANKS = [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64]
PRECEDENCE = ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"]
LEVELS = {symbol: level for level, symbols in enumerate(PRECEDENCE, start=1) for symbol in symbols.split()}
TIGHTEST = 99
PLAIN = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_, "|": operator.or_},
    **{"^": operator.xor, "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt},
    **{"<=": operator.le, ">=": operator.ge},
}


class Undefined(Exception):
    """The expression is not valid MQL5, or MQL5 does not say what it gives."""


def is_real(number):
    return isinstance(number, np.floating)


def cast(number, dtype):
    if is_real(number) and issubclass(dtype, np.integer):
        if not np.iinfo(dtype).min <= float(number) <= np.iinfo(dtype).max:
            raise Undefined
        return dtype(int(number))
    return np.array(number).astype(dtype)[()]


def promoted(number):
    return number if type(number) in RANKS else cast(number, np.int32)


def balanced(left, right):
    dtype = max(type(promoted(left)), type(promoted(right)), key=RANKS.index)
    return cast(left, dtype), cast(right, dtype)


def apply(symbol, left, right):
    if symbol in ("&&", "||"):
        return np.bool_(bool(left) and bool(right) if symbol == "&&" else bool(left) or bool(right))
    if symbol in ("%", "&", "|", "^", "<<", ">>") and (is_real(left) or is_real(right)):
        raise Undefined
    if symbol in ("<<", ">>"):
        left = promoted(left)
        count = type(left)(int(right) % (8 * left.itemsize))
        return left << count if symbol == "<<" else left >> count
    left, right = balanced(left, right)
    if symbol in PLAIN:
        return PLAIN[symbol](left, right)
    if right == 0 or (not is_real(left) and int(right) == -1):
        raise Undefined
    if is_real(left):
        return left / right
    return np.fmod(left, right) if symbol == "%" else (left - np.fmod(left, right)) // right


def random_number(chance, dtype):
    if dtype is np.bool_:
        return np.bool_(chance.random() < 0.5)
    if issubclass(dtype, np.floating):
        return dtype(chance.uniform(-1, 1) * 10 ** chance.randint(-3, 9))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return dtype(chance.choice([low, high, chance.randint(low, high), chance.randint(max(low, -9), 9)]))


def literal(number):
    if is_real(number):
        return repr(float(number)) + ("f" if isinstance(number, np.float32) else "")
    return f"({NAMES[type(number)]})0x{int(number) % 2**64:X}"


def random_expression(chance, variables, depth):
    """Its text with no more brackets than it needs, how tightly that binds, and its value."""
    while True:
        try:
            return _attempt(chance, variables, depth)
        except Undefined:
            continue


def _attempt(chance, variables, depth):
    def part(at_least):
        text, level, value = random_expression(chance, variables, depth - 1)
        return (text if level >= at_least else f"({text})"), value

    form = chance.random()
    if depth == 0 and form < 0.7:
        name = chance.choice(list(variables))
        return name, TIGHTEST, variables[name]
    if depth == 0:
        number = random_number(chance, chance.choice(list(TYPES.values())))
        return literal(number), TIGHTEST, number
    if form < 0.65:
        symbol = chance.choice([*LEVELS, *"+-*/" * 4])
        (left, first), (right, second) = part(LEVELS[symbol]), part(LEVELS[symbol] + 1)
        return f"{left} {symbol} {right}", LEVELS[symbol], apply(symbol, first, second)
    text, value = part(TIGHTEST)
    if form < 0.8:
        name = chance.choice(list(TYPES))
        return f"({name}){text}", TIGHTEST, cast(value, TYPES[name])
    if form < 0.92:
        symbol = chance.choice("-!" if is_real(value) else "-!~")
        result = np.bool_(not value) if symbol == "!" else -promoted(value) if symbol == "-" else ~promoted(value)
        return f"{symbol} {text}", TIGHTEST, result
    (left, first), (right, second) = part(0), part(0)
    if type(first) is not type(second):
        first, second = balanced(first, second)
    return f"{text} ? {left} : {right}", 0, first if value else second


def random_case(chance, variables):
    """A function's result type and body, and the value that it must return."""
    while True:
        text, _, value = random_expression(chance, variables, chance.randint(1, 4))
        if chance.random() < 0.7:
            return NAMES[type(value)], f"return {text};", value
        name, symbol = chance.choice(list(variables)), chance.choice(["+", "-", "*", "/", "%", "&", "^", "<<", ">>"])
        try:
            stored = cast(apply(symbol, variables[name], value), type(variables[name]))
        except Undefined:
            continue
        return NAMES[type(stored)], f"{name} {symbol}= {text}; return {name};", stored


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(seed, tmp_path):
    chance = random.Random(seed)
    variables = {f"{name}_{n}": random_number(chance, dtype) for name, dtype in TYPES.items() for n in (1, 2)}
    with np.errstate(all="ignore"):
        cases = [random_case(chance, variables) for _ in range(400)]
    source = ""
    for number, (returns, body, _) in enumerate(cases):
        used = (
            f"{NAMES[type(value)]} {name} = {literal(value)}; " for name, value in variables.items() if name in body
        )
        source += f"{returns} Case{number}() {{ {''.join(used)}{body} }}\n"
    program = load(write(tmp_path, source), Options(cache=False))
    assert program.translation.problems == []
    for number, (_, body, expected) in enumerate(cases):
        try:
            result = program.call(f"Case{number}")
        except RunError as error:
            pytest.fail(f"{body} {error}")
        assert repr(result) == repr(expected.item()), body
