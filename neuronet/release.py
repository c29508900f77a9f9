"""The three releases of the original: their constants, their file layouts, and how they compute.

A difference that concerns one class alone is a `Switch` in that class.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization
from neuronet.format.layout import Layout

CONSTANTS = ("lr", "momentum", "b1", "b2", "l1", "l2", "MAX_WEIGHT", "MAX_GRAD", "WeightsMultiplier")
OLD_SPELLINGS = {"MAX_GRADIENT": "MAX_GRAD"}

T = TypeVar("T")


def _define() -> Any:
    """A field that reaches NeuroNet.cl as a build define of the same name, in capitals."""
    return field(metadata={"define": True}, repr=False)


def _host() -> Any:
    return field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Release:
    """One release, with the user's own constants. Get one from `Release.named`."""

    name: str

    # Compiled into the original and not stored in a model. None: the release has no such constant.
    lr: float
    momentum: float
    b1: float
    b2: float
    l1: float | None
    l2: float | None
    MAX_WEIGHT: float
    MAX_GRAD: float | None
    WeightsMultiplier: float | None
    chosen: frozenset[str] = field(default=frozenset(), compare=False, repr=False)  # given, not assumed

    # What its files look like, and what they may hold.
    layout: Layout = _host()
    activations: frozenset[Activation] = _host()
    optimizations: frozenset[Optimization] = _host()
    default_optimization: Optimization = _host()

    # How its host code behaves.
    xorshift_weights: bool = _host()  # else MathRand
    whole_position_exponent: bool = _host()  # the positional term divides integers
    input_gradient: bool = _host()  # the backward pass reaches the first layer
    stale_getters: bool = _host()  # unless mended, an idle Dropout or BatchNorm hands on a stale buffer
    resumes_error: bool = _host()  # Load takes the running error from the header
    normalizes_rows: bool = _host()  # SumAndNormilize: each row, or the whole buffer

    # How its kernels compute. NeuroNet.cl explains each.
    other_slope: str = _define()
    output_gradient: str = _define()
    root_error: bool = _define()
    momentum_clamps_idle: bool = _define()
    adam_clamps_idle: bool = _define()
    normalize_floor: int = _define()

    @staticmethod
    def named(name: str, **constants: float) -> "Release":
        """The release "2021", "2024-05" or "2024-11", with any of its constants replaced."""
        if name not in RELEASES:
            raise InputError(f"unknown release {name!r}; choose from {', '.join(RELEASES)}")
        return RELEASES[name].with_constants(constants)

    def with_constants(self, constants: dict[str, float]) -> "Release":
        changes: dict[str, Any] = {OLD_SPELLINGS.get(name, name): value for name, value in constants.items()}
        for name, value in changes.items():
            if name not in self.constants():
                raise InputError(f"release {self.name} has no constant {name}; it has {', '.join(self.constants())}")
            top = 1 if name in ("b1", "b2", "momentum") else 3e38
            if not 0 <= value < top or (value == 0 and name.startswith("MAX_")):
                raise InputError(f"{name}={value} is out of range: it must lie between 0 and {top:g}")
        return replace(self, **changes, chosen=self.chosen | set(changes))

    def constants(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in CONSTANTS if getattr(self, name) is not None}

    def kernel_constants(self) -> list[float]:
        """In the order of Constants in NeuroNet.cl."""
        decay = [self.l1 or 0.0, self.l2 or 0.0]
        return [self.lr, self.momentum, self.b1, self.b2, *decay, self.MAX_WEIGHT, self.MAX_GRAD or math.inf]

    def defines(self) -> dict[str, str]:
        """The build defines of NeuroNet.cl."""
        values = {item.name.upper(): getattr(self, item.name) for item in fields(self) if item.metadata}
        values |= {name: switch.value_in(self) for name, switch in Switch.DEFINES.items()}
        values["FLOAT64"] = self.layout.float64
        return {name: value if isinstance(value, str) else str(int(value)) for name, value in values.items()}

    def lacks(self, used: Iterable[Activation | Optimization]) -> list[str]:
        """The names of the activations and optimisers that this release does not have."""
        known = {Activation: self.activations, Optimization: self.optimizations}
        return sorted({item.label for item in used if item not in known[type(item)]})

    def is_at_least(self, name: str) -> bool:
        order = list(RELEASES)
        return order.index(self.name) >= order.index(name)

    def for_file(self, layout: Layout) -> "Release":
        """This release as it runs a file of the given layout, which keeps its number type and fields."""
        # The library of article 11 is none of our releases. It divides only by a deviation of more than 1.
        is_article_11 = not layout.batch_field and layout.attention_keys is False
        return replace(self, layout=layout, normalize_floor=int(is_article_11))


class Switch(Generic[T]):
    """An attribute of a layer class that differs between releases: `Switch({"2021": 4, "2024-05": 1})`.

    Each value holds from its release on. It may be a function of the file's layout. With `define`, the value also
    reaches NeuroNet.cl as a build define of that name.
    """

    DEFINES: ClassVar[dict[str, "Switch[Any]"]] = {}

    def __init__(self, values: dict[str, T | Callable[[Layout], T]], define: str | None = None) -> None:
        self._values = values
        if define:
            Switch.DEFINES[define] = self

    def value_in(self, release: Release) -> T:
        reached = [value for name, value in self._values.items() if release.is_at_least(name)]
        value = reached[-1] if reached else next(iter(self._values.values()))
        return value(release.layout) if callable(value) else value

    @overload
    def __get__(self, layer: None, owner: type) -> Self: ...

    @overload
    def __get__(self, layer: object, owner: type) -> T: ...

    def __get__(self, layer: Any, owner: type) -> Self | T:
        return self if layer is None else self.value_in(layer.release)


_2021 = Release(
    name="2021",
    lr=1e-6,
    momentum=0.5,
    b1=0.9,
    b2=0.99,
    l1=None,
    l2=None,
    MAX_WEIGHT=1000.0,
    MAX_GRAD=1.0,
    WeightsMultiplier=None,
    layout=Layout(
        float64=True,
        batch_field=False,
        train_field=False,
        long_gradient=True,
        attention_keys=True,
        conv_variables=False,
    ),
    activations=frozenset({Activation.NONE, Activation.TANH, Activation.SIGMOID, Activation.LReLU}),
    optimizations=frozenset({Optimization.SGD, Optimization.ADAM}),
    default_optimization=Optimization.SGD,
    xorshift_weights=False,
    whole_position_exponent=True,
    input_gradient=False,
    resumes_error=False,
    stale_getters=False,
    normalizes_rows=False,
    other_slope="GUARDED",
    output_gradient="CLAMPED_TARGET",
    root_error=True,
    momentum_clamps_idle=True,
    adam_clamps_idle=True,
    normalize_floor=0,
)

_2024_05 = replace(
    _2021,
    name="2024-05",
    lr=3e-7,
    momentum=0.99,
    b1=0.999,
    b2=0.999999,
    l1=1e-3,
    l2=1e-3,
    MAX_WEIGHT=100.0,
    MAX_GRAD=None,
    WeightsMultiplier=0.5,
    layout=Layout(
        attention_keys=False,
        softmax_heads=True,
        conv_variables=False,
        constant_position_input=False,
        inner_sam=False,
        lstm_variables=False,
    ),
    optimizations=_2021.optimizations | {Optimization.LS},
    default_optimization=Optimization.ADAM,
    xorshift_weights=True,
    whole_position_exponent=False,
    input_gradient=True,
    resumes_error=True,
    output_gradient="SCALED_BY_ERROR",
    root_error=False,
    momentum_clamps_idle=False,
    adam_clamps_idle=False,
)

_2024_11 = replace(
    _2024_05,
    name="2024-11",
    stale_getters=True,
    lr=3e-4,
    momentum=0.9,
    b1=0.9,
    b2=0.99,
    MAX_WEIGHT=1e-3,
    MAX_GRAD=1e-3,
    layout=replace(
        _2024_05.layout, conv_variables=True, constant_position_input=True, inner_sam=True, lstm_variables=True
    ),
    activations=_2024_05.activations | {Activation.SoftPlus, Activation.GELU},
    optimizations=frozenset(Optimization),
    normalizes_rows=True,
    other_slope="PLAIN",
    output_gradient="THROUGH_SLOPE",
    adam_clamps_idle=True,
)

RELEASES = {release.name: release for release in (_2021, _2024_05, _2024_11)}
