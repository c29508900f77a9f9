"""The ways in which .nnw files differ between releases, and how the bytes give them away."""

import struct
from dataclasses import dataclass, fields
from typing import BinaryIO

from neuronet.format.codes import Type

BUFFER_MARK = struct.pack("<qi", -1, Type.defBufferDouble)
FIRST_RECORD = 64


@dataclass(frozen=True)
class Layout:
    """Which optional fields a file has. None: it holds no layer that would tell."""

    float64: bool = False
    batch_field: bool = True
    train_field: bool = True
    long_gradient: bool = False  # one more gradient than neurons
    attention_keys: bool | None = None
    softmax_heads: bool | None = None
    conv_variables: bool | None = None
    constant_position_input: bool | None = None  # LearnabledPE's encoder reads a constant, not the layer's input
    inner_sam: bool | None = None  # ResidualConv and RelativeSelfAttention hold ConvSAM, not Conv
    lstm_variables: bool | None = None  # LSTM also has weights for all four gates then

    @property
    def real(self) -> str:
        return "<f8" if self.float64 else "<f4"

    @property
    def spare_gradients(self) -> int:
        return 1 if self.long_gradient else 0

    def differences(self, other: "Layout") -> list[str]:
        """The names of the features that both layouts decide, and decide differently."""
        pairs = ((field.name, getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return [name for name, ours, theirs in pairs if None not in (ours, theirs) and ours != theirs]

    def __str__(self) -> str:
        features = ((field.name, getattr(self, field.name)) for field in fields(self)[1:])
        present = [name.replace("_", " ") for name, value in features if value]
        return ", ".join(["float64" if self.float64 else "float32", *present])


def sniff(stream: BinaryIO, start: int = 0) -> Layout:
    """What the first record says. Where it is damaged this guesses, and the parser then finds the place."""

    def buffer_length(offset: int) -> int | None:
        stream.seek(offset)
        head = stream.read(16)
        if len(head) < 16 or not head.startswith(BUFFER_MARK):
            return None
        return int.from_bytes(head[12:], "little")

    # Type, activation, optimiser and step count come first; then, in later releases, batch and train flag.
    for extra in (0, 1, 2):
        output = start + FIRST_RECORD + 16 + 4 * extra
        if (neurons := buffer_length(output)) is None:
            continue
        float64 = extra == 0 or (extra == 1 and buffer_length(output + 16 + 4 * neurons) is None)
        gradients = buffer_length(output + 2 * (16 + (8 if float64 else 4) * neurons))
        return Layout(float64, extra > 0, extra > 1, extra < 2 or gradients == neurons + 1)
    return Layout()
