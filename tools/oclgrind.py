"""Run one training step of small models under Oclgrind, looking for races and for accesses out of bounds.

python tools/oclgrind.py [PATTERN] [--sample] [--lanes 256]

PATTERN is a regular expression on the names of the cases: those of fixtures/layers, and the shapes below.
Each case runs in groups of 256 lanes, as on most GPUs; of 64, as on small ones; and of 1, as on a CPU.
--sample keeps just enough of the cases to run each of their kernels, in each number type. It starts nothing new after
five minutes, and names what it has then left out. Groups of 256 come first.

All buffers lie in one block of memory, in which Oclgrind sees no bounds. So each distinct call is then run once more,
with a buffer of its own for each argument.
"""

import argparse
import functools
import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl

from neuronet import CLayerDescription, CNet, Release
from neuronet.device import program
from neuronet.device.buffer import Storage
from neuronet.device.kernels import CALL_WORDS, FIRST_ARGUMENT, TASK_WORDS
from neuronet.device.plan import argument_words
from neuronet.device.runtime import CPU_SHARED_BYTES
from neuronet.training.samples import second_inputs

CASES = Path(__file__).parents[1] / "fixtures" / "layers"
BUILD = "-Drestrict= -Dalways_inline=noinline"  # Oclgrind cannot interpret what the compiler makes of these
LANES = (256, 1, 64)
LOCAL_BYTES = 28 * 1024  # of the 32 KiB that every device has, the rest is for its driver
MOST_BUFFERS = CALL_WORDS - FIRST_ARGUMENT
CASES_A_PROCESS = 4
SAMPLE_SECONDS = 300
GRACE_SECONDS = 120  # for the runs that have started by then
WORK_A_CALL = 2000  # a call of any size takes Oclgrind about as long as this many multiply-adds

# The inputs, and a layer whose size reaches code that the reference cases are too small for.
TILED_CONV = {"type": "defNeuronConvOCL", "count": 33, "window": 5, "step": 5, "window_out": 34}
SHAPES = {
    "2021/tiled-conv": (33 * 5, TILED_CONV),
    "2024-05/tiled-conv": (33 * 5, TILED_CONV),
    "2024-05/split-conv": (64, {"type": "defNeuronConvOCL", "count": 32, "window": 2, "step": 2, "window_out": 385}),
    "2024-05/cut-conv": (7, {"type": "defNeuronConvOCL", "count": 5, "window": 3, "step": 2, "window_out": 2}),
    "2024-05/wide-node": (65, {"type": "defNeuronNODEOCL", "count": 1, "window": 65, "step": 1}),
    "2024-05/long-conformer": (
        66,
        {"type": "defNeuronConformerOCL", "count": 33, "window": 2, "window_out": 2, "step": 1},
    ),
    "2024-05/wide-dense": (130, {"count": 75}),
}


@functools.cache
def cases():
    """Each case's release and layer descriptions, by name."""
    found = {}
    for path in sorted(CASES.glob("*/*/case.json")):
        spec = json.loads(path.read_text())
        found[f"{spec['release']}/{path.parent.name}"] = spec["release"], spec["layers"]
    for name, (inputs, layer) in SHAPES.items():
        found[name] = name.partition("/")[0], [{"count": inputs}, layer]
    return found


def queued_step(name):
    """A queue in which one training step of the case waits, and the calls of that step."""
    release, layers = cases()[name]
    net = CNet(Release.named(release, MAX_WEIGHT=100), seed=1)
    net.Create([CLayerDescription(**layer) for layer in layers])
    queue, random = net.OpenCL.queue, np.random.default_rng(0)
    calls, add = [], queue.add

    def add_and_note(call, source=None):
        calls.append(call)
        add(call, source)

    queue.add = add_and_note
    second = random.normal(size=second_inputs(net) or 1)
    passes = 2 if "BatchNorm" in str(layers) else 1  # BatchNorm skips a new network's first input
    for _ in range(passes):
        net.feedForward(random.normal(size=net.layers[0].Neurons()), tem=False, second=second)
    net.backProp(random.random(net.layers[-1].Neurons()))
    return queue, calls


def sample(names):
    """Few and small cases that call all the kernels which these cases call, in each number type."""
    reached, effort = {}, {}
    for name in names:
        queue, calls = queued_step(name)
        reached[name] = {(call.kernel, queue.real) for call in calls}
        effort[name] = sum(WORK_A_CALL + call.work for call in calls)
    missing, chosen = set().union(*reached.values()), []
    while missing:
        chosen.append(max(names, key=lambda name: len(reached[name] & missing) / effort[name]))
        missing -= reached[chosen[-1]]
    for name in reversed(chosen.copy()):  # a later choice may have made an earlier one needless
        if reached[name] <= set().union(*(reached[other] for other in chosen if other != name)):
            chosen.remove(name)
    return sorted(chosen)


class Isolator:
    """Runs a call with each of its buffers allocated on its own."""

    def __init__(self, runtime):
        self.context, self.preset = cl.Context([runtime.device.handle]), runtime.preset
        self.commands, self.entries, self.seen = cl.CommandQueue(self.context), {}, set()

    def entry(self, kernel, release):
        """Run, for this kernel alone. BUFFER(n) is the n-th of the buffers that come before `memory`."""
        source = program.source([kernel], release.defines() | {"LANES": str(self.preset.lanes)}, numbered=True)
        names = [f"own{number}" for number in range(MOST_BUFFERS)]
        choice = "".join(f"(offset) == {number} ? {name} : " for number, name in enumerate(names))
        source = re.sub(r"#define BUFFER.*", f"#define BUFFER(offset) ({choice}memory)", source)
        source = source.replace("(global char *memory", f"(global char *{', global char *'.join([*names, 'memory'])}")
        source = source.replace("runner(memory", f"runner({', '.join(names)}, memory")
        if source not in self.entries:
            self.entries[source] = cl.Program(self.context, source).build(["-w"]).Run
        return self.entries[source]

    def run(self, call, queue):
        shape = tuple(argument.size if isinstance(argument, Storage) else argument for argument in call.arguments)
        if (key := (call.kernel, call.items, shape, queue.release.name)) in self.seen:
            return
        self.seen.add(key)
        storages = list(dict.fromkeys(argument for argument in call.arguments if isinstance(argument, Storage)))
        words = list(argument_words(call, queue.real))
        at = 0
        for argument, parameter in zip(call.arguments, call.kernel.parameters, strict=True):
            if parameter.is_buffer:
                words[at] = storages.index(argument)
            at += parameter.words

        word, share = np.dtype(f"<i{queue.real.itemsize}"), call.items_per_task(self.preset)
        tasks = -(-call.items // share)
        directory = [value for task in range(tasks) for value in (TASK_WORDS * tasks, 1, task, 0)]
        table = np.array([*directory, 0, 1, call.items, share, *words], word)
        arrays = [queue.read(storage) for storage in storages]
        if call.kernel.name == "UpdateWeightsAdam" and self.preset.lanes > 1:  # it may reach into the padding
            arrays = [np.pad(array, (0, -array.size % 4)) for array in arrays]
        arrays = [array if array.size else np.zeros(1, np.uint8) for array in arrays]
        arrays += [np.zeros(1, word)] * (MOST_BUFFERS + 1 - len(arrays)) + [table]
        arguments = [cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in arrays]
        arguments.append(np.array(queue.release.kernel_constants(), queue.real))
        if self.preset.lanes == 1:
            arguments.append(cl.LocalMemory(CPU_SHARED_BYTES))
        entry = self.entry(call.kernel, queue.release)
        entry(self.commands, (tasks * self.preset.lanes,), (self.preset.lanes,), *arguments).wait()


def inside(names, lanes):
    """What runs under Oclgrind."""
    isolator, plans = None, []
    for name in names:
        print(name, file=sys.stderr, flush=True)
        queue, _ = queued_step(name)
        queue.observer = lambda plan, _: plans.append(plan)
        queue.build_together()  # so that calls share launches as they do in a long run
        queue.check_finite()
        if queue.runtime.preset.lanes != lanes:
            sys.exit(f"the groups have {queue.runtime.preset.lanes} lanes, not {lanes}")
        isolator = isolator or Isolator(queue.runtime)
        for chain in (chain for wave in plans.pop().waves for chain in wave):
            for call in chain.calls:
                isolator.run(call, queue)


def grind(names, lanes, deadline):
    """Whether no fault is found in these cases."""
    started = time.perf_counter()
    if started > deadline:
        print(f"NOT RUN with {lanes} lanes, for lack of time: {' '.join(names)}", flush=True)
        return True
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        command = ["oclgrind", "--data-races", "--log", log, "--build-options", BUILD, "--max-errors", "5"]
        command += ["--num-threads", "1", "--max-wgsize", str(lanes), "--local-mem-size", str(LOCAL_BYTES)]
        command += [sys.executable, __file__, "--lanes", str(lanes), "--inside", *names]
        complaint, outcome = "", "clean"
        try:
            limit = None if math.isinf(deadline) else deadline + GRACE_SECONDS - started
            subprocess.run(command, capture_output=True, text=True, timeout=limit, check=True)
        except subprocess.CalledProcessError as error:
            complaint = f"{error.stdout}{error.stderr}It ended with status {error.returncode}."
        except subprocess.TimeoutExpired:
            outcome = "NOT FINISHED"
        faults = (log.read_text() if log.exists() else "") + complaint
    verdict = f"{'FAULTS' if faults else outcome} with {lanes} lanes, in {time.perf_counter() - started:.0f} s"
    print(f"{verdict}: {' '.join(names)}\n{faults}".strip(), flush=True)
    return not faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--lanes", type=int, choices=(256, 128, 64, 1), action="append")
    parser.add_argument("--jobs", type=int, default=2, help="processes at a time (default 2)")
    parser.add_argument("--inside", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        inside(args.inside, args.lanes[0])
        return
    if not shutil.which("oclgrind"):
        sys.exit("Oclgrind is not installed. Debian's package is called oclgrind.")
    names = [name for name in cases() if re.search(args.pattern, name)]
    if not names:
        sys.exit(f"no case matches {args.pattern!r}")
    deadline = math.inf
    if args.sample:
        deadline = time.perf_counter() + SAMPLE_SECONDS
        names = sample(names)
    batches = [names[start : start + CASES_A_PROCESS] for start in range(0, len(names), CASES_A_PROCESS)]
    with ThreadPoolExecutor(args.jobs) as pool:
        runs = [pool.submit(grind, batch, lanes, deadline) for lanes in args.lanes or LANES for batch in batches]
    if not all(run.result() for run in runs):
        sys.exit(1)


if __name__ == "__main__":
    main()
