"""What --library makes of a folder, without running it."""

import pytest
from libraries import write_copy

from neuronet import Activation, FormatError, Type
from neuronet.library import copy
from neuronet.library.copy import read_copy
from neuronet.library.fingerprints import fingerprint_of, of_releases
from neuronet.library.outline import read_outline
from neuronet.release import RELEASES

FORWARD = "bool CNeuronConvOCL::feedForward(CNeuronBaseOCL *before) { return Run(before, 1); }"


@pytest.mark.parametrize("name", RELEASES)
def test_a_release_is_known_by_its_code_whatever_constants_it_defines(name, tmp_path):
    found = read_copy(write_copy(tmp_path, name, {"MAX_GRAD": 0.5, "l1": 0.25}))
    assert found.release is RELEASES[name]
    assert not found.layout.differences(RELEASES[name].layout)
    assert found.constants() == RELEASES[name].constants() | {"MAX_GRAD": 0.5, "l1": 0.25}


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("2021", {"attention_keys": False}, "Attention saves no keys layer"),
        ("2021", {"batch_field": True}, "its layers save their batch"),
        ("2024-05", {"long_gradient": True}, "its gradients are one longer"),
        ("2024-05", {"train_field": False}, "no train flag"),
        ("2024-11", {"inner_sam": False}, "hold plain Conv"),
        ("2024-11", {"without": [Type.defNeuronBaseSAMOCL]}, "cannot load defNeuronBaseSAMOCL"),
    ],
)
def test_a_copy_between_the_releases_is_told_what_differs(name, changes, words, tmp_path):
    found = read_copy(write_copy(tmp_path, name, **changes))
    assert (found.release, found.nearest.name) == (None, name)
    assert "none of the known releases" in found.verdict() and words in found.verdict()


def test_a_later_copy_is_called_newer(tmp_path):
    cases = " ".join(f"case 0x{0x8000 + index:x}:" for index in range(40))
    found = read_copy(write_copy(tmp_path, more=f"bool CLayer::CreateElement() {{ {cases} }}"))
    assert found.release is None and "newer than every release" in found.verdict()


def test_obstacles_name_the_layout_the_classes_and_the_activations(tmp_path):
    found = read_copy(write_copy(tmp_path, "2024-05"))
    assert found.obstacles(RELEASES["2024-05"].layout, [Type.defNeuronConvOCL, Activation.NONE]) == []
    assert found.obstacles(RELEASES["2024-11"].layout, [Type.defNeuronRMAT, Activation.GELU]) == [
        "it has no GELU",
        "it has no defNeuronRMAT",
        "Conv saves no variables",
        "LearnabledPE saves no constant input",
        "ResidualConv and RMAT hold plain Conv",
    ]


def test_constants_follow_includes_and_conditions(tmp_path):
    (tmp_path / "Parts").mkdir()
    (tmp_path / "Parts" / "Rates.mqh").write_text(
        '#include "..\\neuronet.MQH"\n#ifdef SLOW\n#define lr 1e-9\n#else\n#define lr \\\n (float)(2e-4f)\n#endif\n'
    )
    (tmp_path / "NeuroNet.mqh").write_text(
        '#include "parts\\\\RATES.mqh"\n#include "Gone.mqh"\n/*\n#define b1 0.1\n*/ string s = "#define b2 3";\n'
    )
    (tmp_path / "NeuroNet.cl").write_text("#define MAX_GRADIENT 1 // the old spelling")
    found = read_copy(tmp_path)
    assert found.constants() == {"lr": 2e-4, "MAX_GRAD": 1}
    assert (found.unread, found.nearest, found.layout) == (("Gone.mqh",), None, None)


@pytest.mark.parametrize("changes", [{"defines": {"lr": "rate * 2"}}, {"more": "#define lr 0.5"}])
def test_an_unclear_constant_asks_for_set(changes, tmp_path):
    found = read_copy(write_copy(tmp_path, **changes))
    with pytest.raises(FormatError, match="give it with --set lr="):
        found.constants()
    assert "lr" not in found.constants(skip=["lr"])


def test_the_mends_are_seen(tmp_path):
    stock = read_copy(write_copy(tmp_path / "stock", stale_getters=True))
    assert (stock.mends_cross_attention, stock.stale_getters) == (False, ("CNeuronDropoutOCL", "CNeuronBatchNormOCL"))
    mended = read_copy(write_copy(tmp_path / "mended", cross_attention_mended=True))
    assert (mended.mends_cross_attention, mended.stale_getters) == (True, ())


@pytest.fixture
def skeleton_is_the_release(tmp_path, monkeypatch):
    stock = fingerprint_of(read_outline(write_copy(tmp_path / "stock", stale_getters=True, more=FORWARD)))
    monkeypatch.setattr(copy, "of_releases", lambda: of_releases() | {"2024-11": stock})


def test_constants_comments_and_mends_are_no_edit(skeleton_is_the_release, tmp_path):
    tidied = FORWARD.replace("{", "// {\n{\n\t")
    folder = write_copy(tmp_path, defines={"lr": 0.1}, cross_attention_mended=True, more=tidied, encoding="utf-8")
    assert read_copy(folder).is_unedited


def test_an_edited_method_or_kernel_is_named(skeleton_is_the_release, tmp_path):
    folder = write_copy(tmp_path, more=FORWARD.replace("1", "2"))
    kernels = folder / "NeuroNet.cl"
    kernels.write_text(kernels.read_text("utf-16").replace("= from", "= -from"))
    found = read_copy(folder)
    assert (found.release.name, found.is_unedited) == ("2024-11", False)
    assert found.edited == ("CNeuronConvOCL::feedForward", "kernel Copy")


@pytest.mark.parametrize("ending", ["\n", "\r"])
def test_line_endings_make_no_difference(ending, skeleton_is_the_release, tmp_path):
    source = write_copy(tmp_path, more=FORWARD) / "NeuroNet.mqh"
    source.write_text(source.read_text("utf-16"), newline=ending)
    assert read_copy(tmp_path).is_unedited
