"""Start-up time, memory over a long run, growth with the model and the data, and the speed of large files.

python tools/scaling.py [--device DEVICE] [commands] [files]

Linux only: peak memory is the kernel's figure for a child process.
"""

import argparse
import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from neuronet import CNet, Release, Trajectories, write_trajectories
from neuronet.market.states import States
from neuronet.market.synthetic import random_bars, random_trajectories
from neuronet.training.architectures import ARCHITECTURES, Sizes

LOAD_AND_SAVE = """
import sys, neuronet
net = neuronet.CNet()
net.Load(sys.argv[1])
net.Save(sys.argv[1])
print(open("/proc/self/status").read())
"""
COMMAND = """
import sys
from neuronet.cli.main import main
status = main(sys.argv[1:])
print(open("/proc/self/status").read())
sys.exit(status)
"""


def child(program, *words):
    """What it printed, its seconds and its peak memory in MB."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", program, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - started, int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1]) * 1024 / 1e6


def seconds_of(work):
    """The median of five."""
    times = []
    for _ in range(5):
        gc.collect()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def commands(folder, device):
    def train(label, model, data, *options):
        words = ["train", folder / model, folder / data, "-o", folder / "out.nnw", "--holdout", 0, *options]
        out, seconds, memory = child(COMMAND, *words, *(["--device", device] if device else []))
        pace = re.search(r"([\d.]+) ms each", out)[1]
        print(f"{label}: {seconds:.2f} s in all, {pace} ms an iteration, {memory:.0f} MB", flush=True)

    child(COMMAND, "new", "fractal", "-o", folder / "fractal.nnw", "--seed", 1)
    for count in (7_000, 70_000):
        np.savetxt(folder / f"{count}.csv", random_bars(count), "%.12g", ",")
    train("Fractal, filling the kernel cache", "fractal.nnw", "7000.csv", "--iterations", 100)
    for iterations in (1, 10_000, 100_000):
        train(f"Fractal, {iterations} iterations", "fractal.nnw", "7000.csv", "--iterations", iterations)
    for count in (7_000, 70_000):
        train(f"Fractal, one pass over {count} bars", "fractal.nnw", f"{count}.csv")

    np.savez(folder / "rows.npz", x=np.random.default_rng(0).normal(size=(100, 1000)), y=np.zeros((100, 1000)))
    for depth in (3, 3, 30):  # the first fills the kernel cache
        (folder / "dense.json").write_text(json.dumps([{"count": 1000}] * (depth + 1)))
        child(COMMAND, "new", folder / "dense.json", "-o", folder / "dense.nnw", "--release", "2024-05", "--seed", 1)
        train(f"dense, {depth} M weights", "dense.nnw", "rows.npz", "--iterations", 2000, "--release", "2024-05")


def files(folder, _):
    net, path = CNet(Release.named("2024-05"), seed=1), folder / "encoder.nnw"
    layers = ARCHITECTURES["patchtst-encoder"].layers(Sizes())
    print(f"creating the encoder's 31 M weights: {seconds_of(lambda: net.Create(layers)):.2f} s")
    net.Save(path)
    data = path.read_bytes()

    def write_bytes():
        with open(folder / "bytes", "wb") as stream:
            stream.write(data)
            os.fsync(stream.fileno())

    loading, reading = seconds_of(lambda: CNet().Load(path)), seconds_of(lambda: np.fromfile(path, np.uint8))
    saving, writing = seconds_of(lambda: net.Save(path)), seconds_of(write_bytes)
    print(f"its file of {len(data) / 1e6:.0f} MB: Load {loading:.2f} s, reading the bytes {reading:.2f} s")
    print(f"Save {saving:.2f} s, writing and syncing the bytes {writing:.2f} s")
    print(f"peak memory of Load and Save: {child(LOAD_AND_SAVE, path)[2]:.0f} MB")

    bars = random_bars(6400)
    print(f"a year of H1 states: {seconds_of(lambda: States(bars, 120).at(np.arange(160, len(bars)))):.3f} s")
    for steps in (200, 2000):
        write_trajectories(path := folder / f"{steps}.bd", random_trajectories(100, steps))
        opening = seconds_of(lambda path=path: Trajectories(path).close())
        print(f"opening a .bd of 100 trajectories and {path.stat().st_size / 1e6:.0f} MB: {1e3 * opening:.1f} ms")


def main():
    parts = {"commands": commands, "files": files}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--device")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in args.parts:
            parts[name](Path(folder), args.device)


if __name__ == "__main__":
    main()
