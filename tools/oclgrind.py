"""Run one training step of small models under Oclgrind, looking for races and for accesses out of bounds.

python tools/oclgrind.py [PATTERN]

PATTERN is a regular expression on the names of the cases: those of fixtures/layers, and the shapes below.
Each case runs with both presets. All buffers lie in one block of memory, in which Oclgrind sees no bounds,
so each distinct call is then run once more with a buffer of its own for each argument.
"""

import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pyopencl as cl

from neuronet import CLayerDescription, CNet, Release
from neuronet.device import program
from neuronet.device.buffer import Storage
from neuronet.release import RELEASES

CASES = Path(__file__).parents[1] / "fixtures" / "layers"
BUILD = "-Drestrict= -Dalways_inline=noinline"  # Oclgrind cannot interpret what the compiler makes of these
GROUP_LIMITS = {"GPU preset": 64, "CPU preset": 1}
MOST_BUFFERS = 16

# Inputs, and a layer whose size reaches kernels that the reference cases are too small for.
SHAPES = {
    "tiled-conv": (33 * 5, {"type": "defNeuronConvOCL", "count": 33, "window": 5, "step": 5, "window_out": 34}),
    "split-conv": (32 * 2, {"type": "defNeuronConvOCL", "count": 32, "window": 2, "step": 2, "window_out": 385}),
    "cut-conv": (7, {"type": "defNeuronConvOCL", "count": 5, "window": 3, "step": 2, "window_out": 2}),
    "wide-node": (65, {"type": "defNeuronNODEOCL", "count": 1, "window": 65, "step": 1}),
    "long-conformer": (66, {"type": "defNeuronConformerOCL", "count": 33, "window": 2, "window_out": 2, "step": 1}),
    "wide-dense": (130, {"count": 75}),
}


def cases():
    """Each case's release and layer descriptions, by name."""
    found = {}
    for path in sorted(CASES.glob("*/*/case.json")):
        spec = json.loads(path.read_text())
        found[f"{spec['release']}/{path.parent.name}"] = spec["release"], spec["layers"]
    for name, (inputs, layer) in SHAPES.items():
        found[f"2024-05/{name}"] = "2024-05", [{"count": inputs}, layer]
    return found


def step(release, layers):
    """The calls of one training step, which has run when this returns; and the queue that holds their buffers."""
    net = CNet(Release.named(release, MAX_WEIGHT=100), seed=1)
    net.Create([CLayerDescription(**layer) for layer in layers])
    queue, calls, random = net.OpenCL.queue, [], np.random.default_rng(0)
    queue.observer = lambda plan, _: calls.extend(c for wave in plan.waves for chain in wave for c in chain.calls)
    second = random.normal(size=max(layer.second_inputs() for layer in net.layers) or 1)
    for _ in range(2):  # BatchNorm skips a new network's first input
        net.feedForward(random.normal(size=net.layers[0].Neurons()), tem=False, second=second)
    net.backProp(random.random(net.layers[-1].Neurons()))
    net.getResults()
    return calls, queue


class Isolator:
    """Runs a call with each of its buffers allocated on its own."""

    def __init__(self, queue):
        runtime, names = queue.runtime, [f"own{number}" for number in range(MOST_BUFFERS)]
        choice = "".join(f"(offset) == {number} ? {name} : " for number, name in enumerate(names))
        source = re.sub(r"#define BUFFER.*", f"#define BUFFER(offset) ({choice}memory)", program.source())
        source = source.replace("void Run(", "void Run(" + "".join(f"global char *{name}, " for name in names))
        options = [f"-D{name}={value}" for name, value in queue.release.defines().items()]
        self.context, self.preset = cl.Context([runtime.device.handle]), runtime.preset
        self.entry = cl.Program(self.context, source).build([*options, f"-DLANES={self.preset.lanes}", "-w"]).Run
        self.commands, self.seen = cl.CommandQueue(self.context), set()

    def run(self, call, queue):
        shape = tuple(argument.size if isinstance(argument, Storage) else argument for argument in call.arguments)
        if (call.kernel, call.items, shape) in self.seen:
            return
        self.seen.add((call.kernel, call.items, shape))
        storages = list(dict.fromkeys(argument for argument in call.arguments if isinstance(argument, Storage)))
        word, share = np.dtype(f"<i{queue.real.itemsize}"), call.items_per_task(self.preset)
        words = zip(call.arguments, queue._words(call, word), strict=True)
        arguments = [storages.index(given) if isinstance(given, Storage) else value for given, value in words]
        tasks = -(-call.items // share)
        directory = [value for task in range(tasks) for value in (4 * tasks, 1, task, 0)]
        table = np.array([*directory, call.kernel.number, 1, call.items, share, *arguments], word)
        padded = call.kernel.name == "UpdateWeightsAdam" and self.preset.lanes > 1  # see that kernel
        arrays = [np.pad(queue.read(storage), (0, -storage.size % 4 * padded)) for storage in storages]
        arrays += [np.zeros(1, word)] * (MOST_BUFFERS + 1 - len(arrays)) + [table]
        buffers = [cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in arrays]
        constants = np.array(queue.release.kernel_constants(), queue.real)
        self.entry(self.commands, (tasks * self.preset.lanes,), (self.preset.lanes,), *buffers, constants).wait()


def inside(names):
    isolator = None
    for name in names:
        print(name, flush=True)
        calls, queue = step(*cases()[name])
        isolator = isolator or Isolator(queue)
        for call in calls:
            isolator.run(call, queue)


def grind(release, preset, pattern):
    """Whether the matching cases of one release are clean."""
    names = [name for name in cases() if name.startswith(release) and re.search(pattern, name)]
    if not names:
        return True
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        command = ["oclgrind", "--data-races", "--log", log, "--build-options", BUILD, "--max-errors", "5"]
        command += ["--max-wgsize", str(GROUP_LIMITS[preset]), sys.executable, __file__, "--inside", *names]
        done = subprocess.run(command, capture_output=True, text=True)
        faults = log.read_text() + (done.stdout + done.stderr) * bool(done.returncode)
    print(f"{release}, {preset}: {len(names)} cases, {'FAULTS' if faults else 'clean'}\n{faults}".strip(), flush=True)
    return not faults


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        inside(sys.argv[2:])
    else:
        with ThreadPoolExecutor(2) as pool:
            runs = product(reversed(RELEASES), GROUP_LIMITS, sys.argv[1:2] or [""])
            sys.exit(not all(list(pool.map(lambda run: grind(*run), runs))))
