"""Small models and files, made on the spot."""

import shutil
from datetime import UTC, datetime

import numpy as np
from cases import FIXTURES

from neuronet import CLayerDescription, CNet, Release

LEARNS = {"lr": 1e-3, "b1": 0.9, "b2": 0.99, "MAX_WEIGHT": 100}


def layer(kind="BaseOCL", count=0, activation="None", **more):
    more.setdefault("optimization", "ADAM")
    return CLayerDescription(type=f"defNeuron{kind}", count=count, activation=activation, **more)


def dense(count, activation="None", **more):
    return layer("BaseOCL", count, activation, **more)


def create(*layers, release="2024-05", seed=1, path=None, **constants):
    net = CNet(Release.named(release, **LEARNS | constants), seed)
    net.Create(layers)
    if path:
        net.Save(path)
    return net


def sharp_conformer(release):
    """With scores so large that whole rows of them underflow."""
    net = create(dense(144), layer("ConformerOCL", 3, window=4, window_out=4, step=2, layers=12), release=release)
    weights = net.layers[1].cQKV.WeightsConv
    weights.AssignArray(np.random.default_rng(0).normal(0, 30, weights.Total()))
    return net


def load(path, release=None, seed=1):
    net = CNet(release and Release.named(release, **LEARNS), seed)
    net.Load(path)
    return net


def write_bars(path, bars):
    """As MetaTrader 5 exports them."""
    lines = ["<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>"]
    for time, *values in bars.tolist():
        stamp = datetime.fromtimestamp(time, UTC).strftime("%Y.%m.%d\t%H:%M:%S")
        lines.append("\t".join([stamp, *map(str, values), "0", "2"]))
    path.write_text("\n".join(lines) + "\n")
    return path


def expert_folder(name, target):
    """A copy of the files with which a reference expert starts."""
    target.mkdir()
    for path in (FIXTURES / "experts" / name / "start").iterdir():
        shutil.copyfile(path, target / path.name)
    return target


def write_library(folder, defines, more="", encoding="utf-16"):
    """Stand-ins for a user's NeuroNet.mqh and NeuroNet.cl."""
    folder.mkdir()
    for name, in_kernels in (("NeuroNet.mqh", False), ("NeuroNet.cl", True)):
        lines = [f"#define {key}   {value}" for key, value in defines.items() if key.startswith("MAX_") == in_kernels]
        (folder / name).write_text("\n".join([*lines, more]), encoding, newline="\r\n")
    return folder


def snapshot(folder, pattern="*.nnw"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}
