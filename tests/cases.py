"""The reference cases, and the comparison of a saved file with theirs."""

import json
import struct
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
from compare import differences

from neuronet import CLayerDescription, CNet, Release

FIXTURES = Path(__file__).parents[1] / "fixtures"
BUFFER_MARK = struct.pack("<qi", -1, 0x7882)
STAND_INS = tempfile.TemporaryDirectory()


class Case:
    """One folder of fixtures/layers."""

    def __init__(self, name):
        self.name, self.folder = name, FIXTURES / "layers" / name
        self.spec = json.loads((self.folder / "case.json").read_text())
        self.limits = json.loads((self.folder / "tolerance.json").read_text())
        self.release = Release.named(self.spec["release"], **self.spec["constants"])
        self.is_large = not (self.folder / "start.nnw").exists()
        self.reloads = self.spec.get("reload", True)  # false where the original cannot run what it has loaded

    @cached_property
    def start(self):
        """The model after its first steps. Where that is too large to store, the port's own stands in."""
        return self.file("start.nnw", self.after_first_steps)

    def file(self, name, make):
        if (self.folder / name).exists():
            return self.folder / name
        path = Path(STAND_INS.name, f"{self.name.replace('/', '-')}-{name}")
        make().Save(path)
        return path

    def after_first_steps(self):
        net = self.created()
        for step, target in enumerate(self.data.get("first_y", ())):
            self.forward(net, step, "first_")
            second = self.second(step, "first_")
            net.backProp(target, second, None if second is None else np.zeros_like(second))
        return net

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
    assert differences(data, reference) == []


def assert_close(got, wanted, share=1e-4, name=""):
    """Within a share of the largest wanted value."""
    wanted = np.asarray(wanted)
    np.testing.assert_allclose(
        got, wanted, rtol=0, atol=share * np.abs(wanted).max(initial=0), equal_nan=False, err_msg=name
    )
