"""From descriptions or records to a list of layers that can run, as CNet's Create and Load make it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from neuronet.device.opencl import COpenCLMy
from neuronet.errors import InputError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.format.fields import MAX_LAYERS, FieldError, Record, located
from neuronet.layers import catalogue
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.description import CLayerDescription
from neuronet.release import Release


def append_layers(open_cl: COpenCLMy, layers: list[CNeuronBaseOCL], descriptions: Sequence[CLayerDescription]) -> None:
    """Create the described layers at the end of `layers`."""
    if not 2 <= len(layers) + len(descriptions) <= MAX_LAYERS:
        raise InputError(f"a network has from 2 to {MAX_LAYERS} layers, not {len(layers) + len(descriptions)}")
    checked = [replace(description) for description in descriptions]  # fields may have been set after construction
    outputs = [_weights_needed(description, open_cl.release) for description in checked] + [0]
    if layers:
        layers[-1].numOutputs(outputs[0])
    for description, following in zip(checked, outputs[1:], strict=True):
        try:
            layers.append(_create(open_cl, description, following, layers))
        except InputError as error:
            raise InputError(f"layer {len(layers)}: {error}") from None
    try:
        _link(layers)
    except FieldError as error:
        raise InputError(error.explain()) from None


def load_layers(open_cl: COpenCLMy, records: Sequence[Record]) -> list[CNeuronBaseOCL]:
    """Raises FieldError where a size does not fit."""
    layers: list[CNeuronBaseOCL] = []
    for index, record in enumerate(records):
        with located("layers", None), located(str(index), record.get("offsets", {}).get("activation")):
            layers.append(_class_for(record["type"])(open_cl).Load(record, layers))
    _link(layers)
    return layers


def _link(layers: list[CNeuronBaseOCL]) -> None:
    for index, layer in enumerate(layers):
        layer.take_name(str(index))
    for prev, layer in pairwise(layers):
        layer.link(prev)


def _class_for(code: Type) -> type[CNeuronBaseOCL]:
    if code == Type.defNeuron:  # a description's default, which the original turns into a dense layer
        return CNeuronBaseOCL
    if (kind := catalogue.class_of(code)) is None:
        raise InputError(f"{code.name} is not ported")
    return kind


def _weights_needed(description: CLayerDescription, release: Release) -> int:
    """For how many neurons the layer before this one has to hold weights."""
    code = Type.parse(description.type)
    kind = CNeuronBaseOCL if code == Type.defNeuron else catalogue.class_of(code)
    return kind.incoming_rows(description, release) if kind else 0


def _create(
    open_cl: COpenCLMy, description: CLayerDescription, outputs: int, earlier: list[CNeuronBaseOCL]
) -> CNeuronBaseOCL:
    release, kind = open_cl.release, _class_for(Type.parse(description.type))
    if description.optimization is None:
        description = replace(description, optimization=release.default_optimization)
    used: list[Activation | Optimization] = [Optimization.parse(description.optimization)]
    if kind.DECLARATION.takes_activation:
        used.append(Activation.parse(description.activation))
    missing = release.lacks(used)
    if not kind.DECLARATION.stands_alone_in(release):
        missing.append(kind.TYPE.label)
    if missing:
        raise InputError(f"release {release.name} cannot load {', '.join(missing)}")
    return kind.from_description(open_cl, description, outputs, earlier)
