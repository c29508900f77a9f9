"""A whole .nnw file: the header and the list of layers."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, NamedTuple

import construct as cs

from neuronet.errors import FormatError, NotPortedError
from neuronet.format.codes import Type
from neuronet.format.fields import MAX_LAYERS, FieldError, Listed, Mark, Record, UnportedType, record
from neuronet.format.files import AnyPath, open_to_read
from neuronet.format.layout import Layout, sniff
from neuronet.layers import catalogue
from neuronet.layers.members import LayerRecord

MAX_BYTES = 8 * 2**30


class Header(NamedTuple):
    """What an expert passes to CNet::Save. `time` is in Unix seconds."""

    error: float = 0.0
    undefine: float = 0.0
    forecast: float = 0.0
    time: int = 0


@dataclass
class Model:
    header: Header
    layout: Layout
    layers: list[Record]


class _Layer(cs.Construct):
    """A CLayer around one neuron. A CPU layer holds many, and is refused by the first one's type."""

    FIELDS = cs.Sequence(Mark(Type.defLayer), cs.Int32sl, LayerRecord())

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> Record:
        _, count, neuron = self.FIELDS._parsereport(stream, context, path)
        if count != 1:
            raise FieldError(f"{count} neurons are announced, where an OpenCL layer has one")
        return neuron

    def _build(self, neuron: Record, stream: BinaryIO, context: Any, path: str) -> None:
        self.FIELDS._build([None, 1, neuron], stream, context, path)


FILE = record(
    error=cs.Float64l,
    undefine=cs.Float64l,
    forecast=cs.Float64l,
    time=cs.Int64sl,
    layers=Listed(Type.defArrayLayer, _Layer(), MAX_LAYERS),
    layout=cs.Computed(cs.this._params.layout),
)


def read_model(path: AnyPath) -> Model:
    with open_to_read(path) as stream:
        return read_model_at(stream, os.fstat(stream.fileno()).st_size, os.fspath(path), is_alone=True)


def read_model_at(stream: BinaryIO, size: int, origin: str, is_alone: bool = False) -> Model:
    """The network at the stream's position, in a file of that size. Unless it `is_alone`, more may follow it."""
    start = stream.tell()
    try:
        if not 0 < size <= MAX_BYTES:
            raise FieldError("the file is empty" if size == 0 else "the file is over the limit of 8 GiB", 0, "error")
        layout = sniff(stream, start)
        stream.seek(start)
        found = FILE.parse_stream(stream, layout=layout, size=size, depth=0)
        if len(found.layers) < 2:
            problem = "the network is empty, as an expert saves it when it could not build one; delete the file"
            raise FieldError(problem, found.offsets["layers"], "layers")
        if is_alone and (extra := size - stream.tell()):
            last = str(len(found.layers) - 1)
            raise FieldError(f"{extra} more bytes follow the last layer", stream.tell(), "layers", last, "end")
    except UnportedType as error:
        raise NotPortedError(f"{origin}: {error.explain()}") from None
    except FieldError as error:
        raise FormatError(f"{origin}: {error.explain()}") from None
    return Model(Header(*(found[name] for name in Header._fields)), found.layout, found.layers)


def write_model(stream: BinaryIO, model: Model) -> None:
    FILE.build_stream({**model.header._asdict(), "layers": model.layers}, stream, layout=model.layout)


def as_read(model: Model) -> Model:
    """The model as a reader would find it: its layout leaves open each field that none of its records could have."""

    def revealed_by(kinds: Iterable[Any]) -> set[str]:
        return {member.feature for kind in kinds for member in kind.MEMBERS.values() if member.feature}

    used = {catalogue.class_of(neuron["type"]) for neuron in neurons(model.layers)}
    unseen: dict[str, Any] = dict.fromkeys(revealed_by(catalogue.classes().values()) - revealed_by(used))
    return replace(model, layout=replace(model.layout, **unseen))


def neurons(records: list[Record]) -> Iterator[Record]:
    """The given records and all that are nested in them."""
    for neuron in records:
        yield neuron
        for name, value in neuron.items():
            if isinstance(value, list):
                yield from neurons([element for element in value if isinstance(element, dict)])
            elif isinstance(value, dict) and name != "offsets":
                yield from neurons([value])
