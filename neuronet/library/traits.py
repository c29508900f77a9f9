"""What a library's code does, as far as its outline shows: the files it writes, its classes and its known faults."""

import re

from neuronet.format.layout import Layout
from neuronet.library.outline import Outline

BASE = "CNeuronBaseOCL"
GETTERS = ("getOutputIndex", "getGradientIndex", "getOutput", "getGradient")
PASSING_CLASSES = ("CNeuronDropoutOCL", "CNeuronBatchNormOCL")
ATTENTION_CLASSES = ("CNeuronMH2AttentionOCL", "CNeuronCrossAttention")

# For each field of a layout: how to say that a library has it, and that it has not.
WORDS = {
    "float64": ("it computes in float64", "it computes in float32"),
    "batch_field": ("its layers save their batch", "its layers save no batch"),
    "train_field": ("its layers save the train flag", "its layers save no train flag"),
    "long_gradient": ("its gradients are one longer than its layers", "its gradients are as long as its layers"),
    "attention_keys": ("Attention saves a keys layer", "Attention saves no keys layer"),
    "softmax_heads": ("SoftMax saves its heads", "SoftMax saves no heads"),
    "conv_variables": ("Conv saves its variables", "Conv saves no variables"),
    "constant_position_input": ("LearnabledPE saves a constant input", "LearnabledPE saves no constant input"),
    "inner_sam": ("ResidualConv and RMAT hold ConvSAM", "ResidualConv and RMAT hold plain Conv"),
    "lstm_variables": ("LSTM saves its variables", "LSTM saves no variables"),
}


def in_words(layout: Layout, feature: str) -> str:
    present, absent = WORDS.get(feature, (f"it has {feature}", f"it has no {feature}"))
    return present if getattr(layout, feature) else absent


def layout_of(outline: Outline) -> Layout | None:
    """The layout that its Save methods write. None if it has no OpenCL layers."""

    def saves(owner: str, member: str) -> bool | None:
        save = outline.method(owner, "Save")
        return member in save if save else None

    if not outline.method(BASE, "Save"):
        return None
    residual = outline.text("class CResidualConv")
    return Layout(
        float64=_computes_in_double(outline),
        batch_field=bool(saves(BASE, "iBatch")),
        train_field=bool(saves(BASE, "bTrain")),
        long_gradient=bool(re.search(r"Gradient\.BufferInit\(\w+\+1,", outline.method(BASE, "Init"))),
        attention_keys=saves("CNeuronAttentionOCL", "Keys.Save("),
        softmax_heads=_softmax_saves_heads(outline),
        conv_variables=saves("CNeuronConvOCL", "iVariables"),
        constant_position_input=saves("CNeuronLearnabledPE", "cInputs.Save("),
        inner_sam="CNeuronConvSAMOCL" in residual if residual else None,
        lstm_variables=saves("CNeuronLSTMOCL", "m_iVariables"),
    )


def _computes_in_double(outline: Outline) -> bool:
    """The buffer class decides what a file holds. Failing that, the kernels' arguments tell."""
    for name in ("class CBufferFloat", "class CBufferDouble"):
        if parent := re.search(r":publicCArray(Float|Double)\{", outline.text(name)):
            return parent[1] == "Double"
    kernels = "".join(outline.text(name) for name in outline.definitions if name.startswith("kernel "))
    return kernels.count("double*") > kernels.count("float*")


def _softmax_saves_heads(outline: Outline) -> bool | None:
    if not outline.text("class CNeuronSoftMaxOCL"):
        return None
    return "iHeads" in outline.method("CNeuronSoftMaxOCL", "Save")


def _number(outline: Outline, written: str) -> int | None:
    """The value of a whole number, or of a macro that stands for one."""
    text = (outline.macros.get(written) or [written])[-1].strip("() \t")
    return int(text, 0) if re.fullmatch(r"0[xX][0-9a-fA-F]{1,8}|-?[1-9][0-9]{0,9}|0", text) else None


def classes_of(outline: Outline) -> dict[int, str]:
    """The class behind each type code. Where two report one code, it is the first."""
    found: dict[int, str] = {}
    for name in outline.definitions:
        if not name.startswith("class "):
            continue
        owner = name.removeprefix("class ")
        returned = re.search(r"return\(?(\w+)", outline.method(owner, "Type"))
        if returned and (code := _number(outline, returned[1])) is not None:
            found.setdefault(code, owner)
    return found


def factory_codes(outline: Outline) -> frozenset[int]:
    """The type codes for which CLayer makes an object while it loads."""
    cases = re.findall(r"case(\w+):", outline.method("CLayer", "CreateElement"))
    return frozenset(code for case in cases if (code := _number(outline, case)) is not None)


def enumeration(outline: Outline, name: str) -> dict[str, int]:
    """The members of an enum; none if it is not declared."""
    members, value = {}, -1
    for member in filter(None, outline.text(f"enum {name}").partition("{")[2].rstrip("}").split(",")):
        label, _, written = member.partition("=")
        given = _number(outline, written)
        value = value + 1 if given is None else given
        members[label] = value
    return members


def named_numbers(outline: Outline) -> dict[str, int]:
    """Every macro and member of an enum that stands for a whole number."""
    numbers = {name: value for name in list(outline.macros) if (value := _number(outline, name)) is not None}
    for name in outline.definitions:
        if name.startswith("enum "):
            numbers |= enumeration(outline, name.removeprefix("enum "))
    return numbers


def mends_cross_attention(outline: Outline) -> bool:
    """Whether a Load of the attention classes initialises the two inner layers that the file does not hold."""
    loads = "".join(outline.method(owner, "Load") for owner in ATTENTION_CLASSES)
    return "MHAttentionOut.Init(" in loads and bool(re.search(r"(?<!MH)AttentionOut\.Init\(", loads))


def stale_getters(outline: Outline) -> tuple[str, ...]:
    """The classes with a getter that overrides nothing, because it differs from the base's by `const`."""

    def is_const(owner: str, getter: str) -> bool | None:
        declared = re.search(rf"{getter}\((?:void)?\)(\w*)[{{;]", outline.text(f"class {owner}"))
        return "const" in declared[1] if declared else None

    def is_stale(owner: str) -> bool:
        return any({is_const(BASE, getter), is_const(owner, getter)} == {True, False} for getter in GETTERS)

    return tuple(filter(is_stale, PASSING_CLASSES))
