"""Timing the articles' workloads at full size, on synthetic data, through the loops that the commands use."""

import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from neuronet.device.opencl import COpenCLMy
from neuronet.device.plan import Plan
from neuronet.device.random import Random
from neuronet.device.runtime import Runtime
from neuronet.format.bd import Trajectories, write_trajectories
from neuronet.market.synthetic import random_bars, random_trajectories
from neuronet.network.net import CNet
from neuronet.network.weights import weights
from neuronet.release import Release
from neuronet.training.architectures import ARCHITECTURES, Sizes
from neuronet.training.experts import STUDIES
from neuronet.training.loop import Job, Monitor, run
from neuronet.training.samples import samples_from_bars
from neuronet.training.train import Training

WORKLOADS = ("fractal", *STUDIES)
WARM_UP = 48  # iterations in which every schedule is made
ADAM_BYTES = 24  # a weight and its two moments, read and written


def new_net(architecture: str, device: str | None, seed: int | CNet = 1) -> CNet:
    """With constants under which it really learns, so that no buffer is all zeros."""
    name, layers = ARCHITECTURES[architecture]
    net = CNet(Release.named(name, lr=1e-5, MAX_WEIGHT=100), seed, device)
    net.Create(layers(Sizes()))
    return net


def new_job(workload: str, device: str | None, folder: Path) -> tuple[Job, list[CNet]]:
    if workload == "fractal":
        net = new_net("fractal", device)
        samples = samples_from_bars(net, random_bars(6000))
        return Training(net, samples, np.arange(samples.labelled), seed=1), [net]
    study, family = STUDIES[workload], workload.split("-")[0]
    # The original's SAMformer figure is for the deeper, published encoder.
    encoder = new_net("samformer-encoder-published" if family == "samformer" else f"{family}-encoder", device)
    nets = {role: new_net(f"{family}-{role}", device, encoder) for role in study.roles[1:]} | {"encoder": encoder}
    if not (folder / "steps.bd").exists():
        write_trajectories(folder / "steps.bd", random_trajectories(count=8, steps=400))
    return study(nets, Trajectories(folder / "steps.bd"), None), list(nets.values())


def measure(workload: str, device: str | None, folder: Path, seconds: float, profile: bool) -> dict[str, Any]:
    job, nets = new_job(workload, device, folder)
    result: dict[str, Any] = {"workload": workload, "weights": sum(w.size for net in nets for _, w in weights(net))}
    for net in nets:
        net.OpenCL.queue.build_together()  # as a long run does
    _iterate(job, job.iterations_a_flush)  # builds the kernels, however long that takes
    _iterate(job, WARM_UP, 2 * seconds)
    rounds = [_iterate(job, 10**9, seconds / 3) for _ in range(3)]
    result["ms"] = 1e3 * float(np.median([elapsed / done for done, elapsed in rounds]))

    plans: list[Plan] = []
    nets[0].OpenCL.queue.observer = lambda plan, _: plans.append(plan)
    done, _ = _iterate(job, 2 * job.iterations_a_flush)
    result["launches"] = sum(len(plan.launches) for plan in plans) / done
    result["calls"] = sum(len(chain.calls) for plan in plans for wave in plan.waves for chain in wave) / done
    if profile:
        result["profile"] = _profile(job, nets[0])
    return result


def memory_speed(device: str | None) -> dict[str, Any]:
    """In GB/s: a plain pass over memory, and the Adam update of the PatchTST encoder's largest layer."""
    open_cl = COpenCLMy(Release.named("2024-05"), Random(1, xorshift=True), device)
    result: dict[str, Any] = {"device": open_cl.queue.runtime.device.name}
    inputs, outputs = 23_040, 1024
    count = (inputs + 1) * outputs
    plain, values, first = (open_cl.GenerateWeights(size, fan=inputs) for size in (3 * count, count, count))
    second, rate = open_cl.AddBuffer(count, 1e-4), open_cl.AddBuffer(1, 1e-6)
    gradient, source = (open_cl.GenerateWeights(size, fan=1) for size in (outputs, inputs))
    kernels = {
        "stream": ("Stream", plain.Total() // 4, 4, plain),
        "adam": ("UpdateWeightsAdam", count, 4, values, gradient, source, first, second, rate, inputs, True),
    }
    for name, call in kernels.items():
        times = []
        for _ in range(6):
            started = time.perf_counter()
            for _ in range(8):
                open_cl.queue.replay(name, lambda call=call: open_cl.Execute("", *call))  # type: ignore[misc]
            open_cl.queue.check_finite()
            times.append((time.perf_counter() - started) / 8)
        result[f"{name}_gb_per_s"] = ADAM_BYTES * count / float(np.median(times)) / 1e9
    return result


def _iterate(job: Job, iterations: int, seconds: float | None = None) -> tuple[int, float]:
    with Monitor(iterations, log=None, visible=False) as monitor:
        run(job, monitor, seconds=seconds)
        return monitor.done, monitor.seconds


def _profile(job: Job, net: CNet) -> list[dict[str, Any]]:
    """Each kernel's calls and device time in an iteration, with every call launched on its own."""
    launches: list[tuple[Plan, list[Any]]] = []
    net.OpenCL.queue.time_launches(lambda plan, events: launches.append((plan, events)))
    _iterate(job, job.iterations_a_flush)
    launches.clear()
    done, _ = _iterate(job, job.iterations_a_flush)
    calls: Counter[str] = Counter()
    spent: dict[str, float] = defaultdict(float)
    for plan, events in launches:
        calls.update(chain.calls[0].kernel.name for (chain,) in plan.waves)
        for launch, event in zip(plan.launches, events, strict=True):
            spent[launch.chain.calls[0].kernel.name] += Runtime.seconds(event)
    ranked = sorted(spent, key=spent.__getitem__, reverse=True)
    return [{"kernel": name, "calls": calls[name] / done, "ms": 1e3 * spent[name] / done} for name in ranked]
