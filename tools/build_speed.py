"""Time the building of kernels, from an empty cache.

python tools/build_speed.py [--device pocl]

Each line is a new process with caches of its own. Its time is also given as a multiple of that of the first line,
a script that builds and launches one trivial kernel. CPU seconds are steadier than the clock on a busy machine.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import neuronet
from neuronet.device.kernels import kernels
from neuronet.device.source import library_text
from neuronet.training.benchmark import new_net

TRIVIAL = """
import sys
from neuronet.device import runtime
cl = runtime._cl()
context = cl.Context([runtime.find_device(sys.argv[1]).handle])
program = cl.Program(context, "kernel void Trivial(global float *x) { x[0] = 1; }").build()
program.Trivial(cl.CommandQueue(context), (1,), None, cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)).wait()
"""

ONE_PROGRAM = """
import sys
from neuronet import Release
from neuronet.device import runtime
from neuronet.device.kernels import kernels
chosen = list(kernels().values())[: int(sys.argv[2])]
runtime.builder_for(runtime.find_device(sys.argv[1])).programs(chosen, Release.named("2024-05").defines(), True)
"""

UNUSED = """
KERNEL Unused{number}(ROWS, global const real *in, global real *out, int width) {{
  EACH_ROW(row) {{
    real sum = 0;
    EACH(i, width) sum += exp(in[row * width + i] * {number});
    sum = group_sum(task, sum);
    EACH(i, width) out[row * width + i] = checked(task, activate(in[row * width + i] / sum, TANH));
  }}
}}
"""


def timed(words, package, cache):
    """The seconds on the clock and of the CPU that Python takes over these arguments."""
    places = {name: str(cache) for name in ("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "LOCALAPPDATA")}
    environment = os.environ | places | {"PYTHONPATH": str(package)}
    before, started = os.times(), time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, words)], env=environment, cwd=package, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - started, cpu


def copy_of_package(folder, unused):
    """A copy of neuronet whose NeuroNet.cl has so many more kernels."""
    shutil.copytree(Path(neuronet.__file__).parent, folder / "neuronet")
    more = "".join(UNUSED.format(number=number) for number in range(unused))
    (folder / "neuronet" / "NeuroNet.cl").write_text(library_text() + more, encoding="utf-8")
    return folder


def train_command(architecture, folder, device):
    net, random = new_net(architecture, device), np.random.default_rng(0)
    model, data = folder / f"{architecture}.nnw", folder / f"{architecture}.npz"
    net.Save(model)
    np.savez(data, x=random.random((10, net.layers[0].Neurons())), y=random.random((10, net.layers[-1].Neurons())))
    options = [data, "--iterations", 2, "--release", net.release.name, "--device", device]
    return ["-m", "neuronet", "train", model, *options]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="pocl", help="default: PoCL")
    device = parser.parse_args().device.replace("pocl", "portable computing")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plain, padded = copy_of_package(folder / "plain", 0), copy_of_package(folder / "padded", 200)
        fractal, encoder = (train_command(model, folder, device) for model in ("fractal", "patchtst-encoder"))
        own = len(kernels())
        runs = [  # runs that name the same cache share it
            ("one trivial kernel", ["-c", TRIVIAL, device], plain, "trivial"),
            ("train Fractal", fractal, plain, "fractal"),
            ("the same, cached", fractal, plain, "fractal"),
            ("the same, with 200 unused kernels", fractal, padded, "padded"),
            ("train the PatchTST encoder", encoder, plain, "encoder"),
            ("the same, cached", encoder, plain, "encoder"),
        ]
        for count in (own, own + 100, own + 200):
            runs.append((f"one program of {count} kernels", ["-c", ONE_PROGRAM, device, count], padded, str(count)))
        unit = None
        for title, words, package, cache in runs:
            (folder / cache).mkdir(exist_ok=True)
            seconds, cpu = timed(words, package, folder / cache)
            unit = unit or seconds
            print(f"{title:36}{seconds:6.1f} s {seconds / unit:5.1f} times {cpu:6.1f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
