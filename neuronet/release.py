"""The three releases of the original: their constants, file layouts, classes and arithmetic."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.layout import Layout

CONSTANTS = ("lr", "momentum", "b1", "b2", "l1", "l2", "MAX_WEIGHT", "MAX_GRAD", "WeightsMultiplier")
OLD_SPELLINGS = {"MAX_GRADIENT": "MAX_GRAD"}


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

    # What its files look like, and what it can load back.
    layout: Layout = _host()
    classes: frozenset[Type] = _host()
    activations: frozenset[Activation] = _host()
    optimizations: frozenset[Optimization] = _host()
    default_optimization: Optimization = _host()

    # How its host code behaves.
    xorshift_weights: bool = _host()  # else MathRand
    whole_position_exponent: bool = _host()  # the positional term divides integers
    input_gradient: bool = _host()  # the backward pass reaches the first layer
    resumes_error: bool = _host()  # Load takes the running error from the header
    dense_skips_bias: bool = _host()  # launch sizes leave the bias out of the update
    conv_corrects_bias: bool = _host()  # Conv's Adam has a bias correction
    conv_adam_last_window: bool = _host()  # Conv's Adam counts the last window
    conv_normalizes_weights: bool = _host()
    nan_voids_conv_unit: bool = _host()  # a NaN input zeroes all of a unit's filters, not just its own products
    normalizes_rows: bool = _host()  # SumAndNormilize: each row, or the whole buffer
    batchnorm_learns: bool = _host()
    cross_heads_first: bool = _host()  # CrossAttention's buffers run by head, then by unit
    frequency_loss: bool = _host()  # FreDF's own output gradient is in use

    # How its kernels compute. NeuroNet.cl explains each.
    dense_slope: str = _define()
    conv_slope: str = _define()
    other_slope: str = _define()
    output_gradient: str = _define()
    root_error: bool = _define()
    dense_sigmoid_bounded: bool = _define()
    dense_gradient_skewed: bool = _define()
    dense_adam_decays: bool = _define()
    conv_carries_activated: bool = _define()
    conv_gradient_stride: int = _define()
    momentum_clamps_idle: bool = _define()
    adam_clamps_idle: bool = _define()
    normalize_floor: int = _define()
    softmax_divides_by_largest: bool = _define()
    score_overflow_is_zero: bool = _define()
    cross_keys_fold: bool = _define()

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
        values = {item.name.upper(): getattr(self, item.name) for item in fields(self) if item.metadata}
        values["FLOAT64"] = self.layout.float64
        return {name: value if isinstance(value, str) else str(int(value)) for name, value in values.items()}

    def lacks(self, used: Iterable[Type | Activation | Optimization]) -> list[str]:
        """The names of the classes, activations and optimisers that this release does not have."""
        known = {Type: self.classes, Activation: self.activations, Optimization: self.optimizations}
        return sorted({item.label for item in used if item not in known[type(item)]})

    def for_file(self, layout: Layout) -> "Release":
        """This release as it runs a file of the given layout, which keeps its number type and fields.

        Two forward steps of the libraries between 2021 and 2024 are in no named release, and are taken from them.
        """
        return replace(
            self,
            layout=layout,
            softmax_divides_by_largest=self.softmax_divides_by_largest and not layout.long_gradient,
            normalize_floor=int(not layout.batch_field and layout.attention_keys is False),
        )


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
    classes=frozenset({Type.defNeuronBaseOCL, Type.defNeuronConvOCL, Type.defNeuronAttentionOCL}),
    activations=frozenset({Activation.NONE, Activation.TANH, Activation.SIGMOID, Activation.LReLU}),
    optimizations=frozenset({Optimization.SGD, Optimization.ADAM}),
    default_optimization=Optimization.SGD,
    xorshift_weights=False,
    whole_position_exponent=True,
    input_gradient=False,
    resumes_error=False,
    dense_skips_bias=True,
    conv_corrects_bias=True,
    conv_adam_last_window=True,
    conv_normalizes_weights=True,
    nan_voids_conv_unit=True,
    normalizes_rows=False,
    batchnorm_learns=False,
    cross_heads_first=False,
    frequency_loss=False,
    dense_slope="NARROWED",
    conv_slope="GUARDED",
    other_slope="GUARDED",
    output_gradient="CLAMPED_TARGET",
    root_error=True,
    dense_sigmoid_bounded=True,
    dense_gradient_skewed=True,
    dense_adam_decays=False,
    conv_carries_activated=True,
    conv_gradient_stride=4,
    momentum_clamps_idle=True,
    adam_clamps_idle=True,
    normalize_floor=0,
    softmax_divides_by_largest=False,
    score_overflow_is_zero=False,
    cross_keys_fold=False,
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
    layout=Layout(attention_keys=False, softmax_heads=True, conv_variables=False, constant_position_input=False),
    classes=_2021.classes
    | {
        Type.defNeuronProofOCL,
        Type.defNeuronDropoutOCL,
        Type.defNeuronBatchNormOCL,
        Type.defNeuronVAEOCL,
        Type.defNeuronSoftMaxOCL,
        Type.defNeuronConcatenate,
        Type.defNeuronTransposeOCL,
        Type.defNeuronCrossAttenOCL,
        Type.defNeuronNODEOCL,
        Type.defNeuronConformerOCL,
        Type.defNeuronRevInDenormOCL,
        Type.defNeuronLearnabledPE,
        Type.defNeuronPatchingOCL,
        Type.defNeuronFreDFOCL,
    },
    optimizations=_2021.optimizations | {Optimization.LS},
    default_optimization=Optimization.ADAM,
    xorshift_weights=True,
    whole_position_exponent=False,
    input_gradient=True,
    resumes_error=True,
    dense_skips_bias=False,
    conv_corrects_bias=False,
    conv_normalizes_weights=False,
    batchnorm_learns=True,
    cross_heads_first=True,
    frequency_loss=True,
    dense_slope="FLOORED",
    conv_slope="CAPPED",
    output_gradient="SCALED_BY_ERROR",
    root_error=False,
    dense_sigmoid_bounded=False,
    dense_gradient_skewed=False,
    dense_adam_decays=True,
    conv_gradient_stride=1,
    momentum_clamps_idle=False,
    adam_clamps_idle=False,
    softmax_divides_by_largest=True,
    cross_keys_fold=True,
)

_2024_11 = replace(
    _2024_05,
    name="2024-11",
    lr=3e-4,
    momentum=0.9,
    b1=0.9,
    b2=0.99,
    MAX_WEIGHT=1e-3,
    MAX_GRAD=1e-3,
    layout=replace(_2024_05.layout, conv_variables=True, constant_position_input=True, inner_sam=True),
    classes=_2024_05.classes
    | {
        Type.defResidualConv,
        Type.defNeuronRelativeSelfAttention,
        Type.defNeuronRMAT,
        Type.defNeuronBaseSAMOCL,
        Type.defNeuronConvSAMOCL,
    },
    activations=_2024_05.activations | {Activation.SoftPlus, Activation.GELU},
    optimizations=frozenset(Optimization),
    conv_adam_last_window=False,
    nan_voids_conv_unit=False,
    normalizes_rows=True,
    batchnorm_learns=False,
    cross_heads_first=False,
    frequency_loss=False,
    dense_slope="PLAIN",
    conv_slope="PLAIN",
    other_slope="PLAIN",
    output_gradient="THROUGH_SLOPE",
    dense_sigmoid_bounded=True,
    conv_carries_activated=False,
    adam_clamps_idle=True,
    softmax_divides_by_largest=False,
    score_overflow_is_zero=True,
    cross_keys_fold=False,
)

RELEASES = {release.name: release for release in (_2021, _2024_05, _2024_11)}
