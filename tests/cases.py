"""The reference cases, and the comparison of a saved file with theirs."""

import json
import struct
from functools import cached_property
from pathlib import Path

import numpy as np

from neuronet import CLayerDescription, CNet, Release

FIXTURES = Path(__file__).parents[1] / "fixtures"
BUFFER_MARK = struct.pack("<qi", -1, 0x7882)


class Case:
    """One folder of fixtures/layers."""

    def __init__(self, name):
        self.name, self.folder = name, FIXTURES / "layers" / name
        self.spec = json.loads((self.folder / "case.json").read_text())
        self.limits = json.loads((self.folder / "tolerance.json").read_text())
        self.release = Release.named(self.spec["release"], **self.spec["constants"])
        self.start = self.folder / "start.nnw"

    def __repr__(self):
        return self.name

    @cached_property
    def data(self):
        with np.load(self.folder / "data.npz") as archive:
            return dict(archive)

    def created(self):
        net = CNet(self.release, self.spec["seed"])
        net.Create([CLayerDescription(**layer) for layer in self.spec["layers"]])
        return net

    def loaded(self, path=None):
        net = CNet(self.release, self.spec["seed"])
        net.Load(path or self.start)
        return net

    def second(self, step, prefix=""):
        return self.data[f"{prefix}second"][step] if "second" in self.data else None

    def forward(self, net, step, prefix=""):
        net.feedForward(self.data[f"{prefix}x"][step], self.spec["window"], self.spec["tem"], self.second(step, prefix))
        return net.getResults()


CASES = [Case(f"{path.parent.name}/{path.name}") for path in sorted(FIXTURES.glob("layers/*/*"))]


def saved(net, folder):
    net.Save(folder / "saved.nnw")
    return (folder / "saved.nnw").read_bytes()


def assert_matches(data, reference):
    """After the header, the fields are equal and each buffer is within its own tolerance."""
    limits, expected = json.loads(reference.with_name("tolerance.json").read_text()), reference.read_bytes()
    assert len(data) == len(expected)
    at = 32
    for number, limit in enumerate(limits[reference.name]):
        start = expected.index(BUFFER_MARK, at) + 16
        assert data[at:start] == expected[at:start], f"the fields before buffer {number}"
        (count,) = struct.unpack_from("<i", expected, start - 4)
        got, wanted = (np.frombuffer(source, limits["dtype"], count, start) for source in (data, expected))
        np.testing.assert_allclose(got.astype(float), wanted, rtol=0, atol=limit, err_msg=f"buffer {number} at {start}")
        at = start + wanted.nbytes
    assert data[at:] == expected[at:]


def assert_close(got, wanted, share=1e-4, name=""):
    """Within a share of the largest wanted value."""
    wanted = np.asarray(wanted)
    np.testing.assert_allclose(
        got, wanted, rtol=0, atol=share * np.abs(wanted).max(initial=0), equal_nan=False, err_msg=name
    )
