"""Skeletons of a user's library: just enough text to be told apart, and nothing that runs."""

from dataclasses import replace

from neuronet.layers import catalogue
from neuronet.library.fingerprints import of_releases
from neuronet.release import RELEASES


def write_copy(
    folder,
    release="2024-11",
    defines=None,
    stale_getters=False,
    cross_attention_mended=False,
    without=(),
    more="",
    encoding="utf-16",
    **layout_changes,
):
    """A folder that reads as an edited copy of the release, with `defines` over the release's constants."""
    layout = replace(RELEASES[release].layout, **layout_changes)
    constants = RELEASES[release].constants() | (defines or {})
    ported = {kind.TYPE for kind in catalogue.classes().values() if kind.DECLARATION.is_in(RELEASES[release])}
    codes = sorted((of_releases()[release].loads | ported) - set(without))
    loads = [code for code in codes if code in of_releases()[release].loads]
    real = "double" if layout.float64 else "float"

    def save(owner, **members):
        steps = " ".join(f"{name}.Save(file);" for name, saved in members.items() if saved)
        return f"bool {owner}::Save(const int file) {{ {steps} }}"

    def enumeration(name, members):
        return f"enum {name} {{ {', '.join(f'{member.label} = {member.value}' for member in members)} }};"

    getter = f"int getOutputIndex(void) {'' if stale_getters else 'const'};"
    sizing = "if(!MHAttentionOut.Init(0)) return false; if(!AttentionOut.Init(0)) return false;"
    host = [
        *(f"#define {name} {value}" for name, value in constants.items() if not name.startswith("MAX_")),
        enumeration("ENUM_ACTIVATION", RELEASES[release].activations),
        enumeration("ENUM_OPTIMIZATION", RELEASES[release].optimizations),
        *(f"#define code{code} {code:#x}" for code in codes),
        *(f"class C{code} {{ int Type(void) const {{ return code{code}; }} }};" for code in codes),
        f"bool CLayer::CreateElement(int index) {{ switch(type) {{ {' '.join(f'case code{c}:' for c in loads)} }} }}",
        "class CNeuronBaseOCL { int getOutputIndex(void) const; };",
        f"class CNeuronDropoutOCL {{ {getter} }};",
        f"class CNeuronBatchNormOCL {{ {getter} }};",
        f"bool CNeuronBaseOCL::Init(uint n) {{ Gradient.BufferInit(n{' + 1' if layout.long_gradient else ''}, 0); }}",
        f"bool CNeuronMH2AttentionOCL::Load(int file) {{ {sizing if cross_attention_mended else ''} return true; }}",
        save("CNeuronBaseOCL", iBatch=layout.batch_field, bTrain=layout.train_field),
        save("CNeuronAttentionOCL", Keys=layout.attention_keys),
        save("CNeuronConvOCL", iVariables=layout.conv_variables),
    ]
    if layout.softmax_heads is not None:
        host += ["class CNeuronSoftMaxOCL {};", save("CNeuronSoftMaxOCL", iHeads=layout.softmax_heads)]
    if layout.constant_position_input is not None:
        host.append(save("CNeuronLearnabledPE", cInputs=layout.constant_position_input))
    if layout.inner_sam is not None:
        host.append(f"class CResidualConv {{ CNeuronConv{'SAM' if layout.inner_sam else ''}OCL cConvs[3]; }};")
    kernels = [f"#define {name} {value}" for name, value in constants.items() if name.startswith("MAX_")]
    kernels.append(f"__kernel void Copy(__global {real} *to, __global {real} *from) {{ to[0] = from[0]; }}")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "NeuroNet.mqh").write_text("\n".join([*host, more]), encoding, newline="\r\n")
    (folder / "NeuroNet.cl").write_text("\n".join(kernels), encoding, newline="\r\n")
    return folder
