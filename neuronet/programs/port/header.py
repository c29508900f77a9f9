"""The text that a program is compiled against in place of its library."""

from pathlib import Path

from neuronet.format.codes import Type
from neuronet.layers import catalogue
from neuronet.release import Release

HOST_CONSTANTS = ("lr", "momentum", "b1", "b2", "WeightsMultiplier")  # The others are the kernels' alone.
DECLARED_LAYERS = ("CNeuronBaseOCL", "CNeuronProofOCL", "CNeuronConvOCL", "CNeuronBatchNormOCL")


def header_for(release: Release) -> str:
    """Our NeuroNet.mqh, after the definitions that it expects."""
    lines = [f"#define {name} {text}" for name, text in _definitions(release).items()]
    return "\n".join([*lines, Path(__file__).with_name("NeuroNet.mqh").read_text("utf-8")])


def other_layers() -> list[str]:
    """The ported classes that have no members of their own for a program to call."""
    return [name for name in catalogue.classes() if name not in DECLARED_LAYERS]


def _definitions(release: Release) -> dict[str, str]:
    float64 = release.layout.float64
    suffix = "" if float64 else "f"
    constants = {name: value for name, value in release.constants().items() if name in HOST_CONSTANTS}
    activations = sorted(release.activations)
    optimizations = sorted(release.optimizations)
    return {
        **{code.name: hex(code) for code in Type},
        **{name: f"{float(value)!r}{suffix}" for name, value in constants.items()},
        **({"PORT_FLOAT64": ""} if float64 else {}),
        "PORT_REAL": "double" if float64 else "float",
        "PORT_ACTIVATIONS": ", ".join(f"{member.label} = {member.value}" for member in activations),
        "PORT_OPTIMIZATIONS": ", ".join(f"{member.label} = {member.value}" for member in optimizations),
        "PORT_OTHER_LAYERS": " ".join(f"class {name} : public CNeuronBaseOCL {{}};" for name in other_layers()),
    }
