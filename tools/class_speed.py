"""Time a training step of each class in the port, beside the kernels of any copy of the library.

python tools/class_speed.py LIBRARY [PATTERN] [--device gpu]

Each network of tools/class_workloads.json holds one class between an input and a small dense layer. The port's time is
the clock's, host included. The library's is the sum of its kernels' times on the device, without its host code.
"""

import argparse
import contextlib
import io
import json
import re
import tempfile
import time
from pathlib import Path

from library_probes import time_kernels
from library_rig import Case, Rig

from neuronet import CLayerDescription, CNet, NeuroNetError, Release
from neuronet.library.copy import read_copy

WORKLOADS = Path(__file__).with_name("class_workloads.json")
CONSTANTS = {"lr": 1e-6, "MAX_WEIGHT": 100.0}  # so that no network diverges while it is timed


def case_for(workload, folder):
    settings = {"seed": 1, "constants": CONSTANTS, "second": workload.get("second", 0), "layers": workload["layers"]}
    (folder / "case.json").write_text(json.dumps(settings))
    return Case(folder)


def time_port(case, release, device, seconds):
    net = CNet(Release.named(release, **CONSTANTS), seed=1, device=device)
    net.Create([CLayerDescription(**layer) for layer in case.settings["layers"]])
    case.make_data(net.layers[0].Neurons(), net.layers[-1].Neurons(), net.OpenCL.real)
    rows = case.rows()

    def steps(count):
        started = time.perf_counter()
        for step in range(count):
            x, y, second = rows[step % len(rows)]
            net.feedForward(x, tem=False, second=second)
            net.backProp(y)
        net.getResults()
        return (time.perf_counter() - started) / count

    steps(3)
    net.OpenCL.queue.build_together()
    steps(32)
    return steps(32 * max(round(seconds / (32 * steps(32))), 1))


def time_library(rig, case):
    with contextlib.redirect_stdout(io.StringIO()):
        return time_kernels(rig, case, steps=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library", type=Path)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression on the class's name")
    parser.add_argument("--device")
    parser.add_argument("--seconds", type=float, default=0.3, help="of the port's steps, for each class")
    args = parser.parse_args()
    release = read_copy(args.library).nearest.name
    rig = Rig(args.library, args.device, profiles=True)
    print("| Class | Library's kernels, ms | Port, ms | Times as fast |\n|---|---|---|---|")
    for workload in json.loads(WORKLOADS.read_text()):
        if workload["release"] != release or not re.search(args.pattern, workload["class"]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            case = case_for(workload, Path(folder))
            try:
                ours = time_port(case, release, args.device, args.seconds)
                theirs = time_library(rig, case)
                print(
                    f"| `{workload['class']}` | {theirs * 1e3:.3g} | {ours * 1e3:.3g} | {theirs / ours:.1f} |",
                    flush=True,
                )
            except NeuroNetError as error:
                print(f"| `{workload['class']}` | not timed: {error} | | |", flush=True)


if __name__ == "__main__":
    main()
