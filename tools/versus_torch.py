"""The engine against its PyTorch twin, at batch size 1: forward, backward and Adam.

python tools/versus_torch.py [--device cpu|gpu] [--seconds S]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from neuronet.market.synthetic import random_bars
from neuronet.torch import to_module
from neuronet.training import benchmark
from neuronet.training.samples import samples_from_bars


def milliseconds(step, seconds, wait):
    """The median of three rounds, after a warm-up."""
    rounds = []
    for _ in range(4):
        started, done = time.perf_counter(), 0
        while not done or time.perf_counter() - started < seconds / 4:
            step()
            wait()
            done += 1
        rounds.append(1e3 * (time.perf_counter() - started) / done)
    return float(np.median(rounds[1:]))


def twin_step(workload, device):
    """One iteration on a row that already lies on the device, which flatters the twin."""
    net = benchmark.new_net(workload, None)
    module = to_module(net).to(device)
    rows = samples_from_bars(net, random_bars(400)).rows(np.arange(1))
    x, y = (torch.tensor(values).to(next(module.parameters())) for values in rows[:2])
    optimiser = torch.optim.Adam(module.parameters(), 1e-6, fused=True, capturable=device == "cuda")

    def step():
        optimiser.zero_grad()
        (module(x) - y).square().mean().backward()
        optimiser.step()

    return step


def captured(step):
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="gpu")
    parser.add_argument("--seconds", type=float, default=4)
    args = parser.parse_args()
    gpu = args.device == "gpu"
    wait = torch.cuda.synchronize if gpu else lambda: None
    print(
        f"torch {torch.__version__} on {torch.cuda.get_device_name() if gpu else f'{torch.get_num_threads()} threads'}"
    )
    for workload in ("fractal", "patchtst-encoder"):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            ours = benchmark.measure(workload, args.device, Path(folder), args.seconds, profile=False)["ms"]
        theirs = {"eager": milliseconds(twin_step(workload, "cuda" if gpu else "cpu"), args.seconds, wait)}
        if gpu:
            theirs["CUDA graph"] = milliseconds(captured(twin_step(workload, "cuda")), args.seconds, wait)
        against = ", ".join(f"{name} {ms:.3g} ms ({ms / ours:.1f} x)" for name, ms in theirs.items())
        print(f"{workload}: engine {ours:.3g} ms; {against}", flush=True)


if __name__ == "__main__":
    main()
