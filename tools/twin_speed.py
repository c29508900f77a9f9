"""The twin's CPU time and peak memory for a batch, in training and in evaluation. Not for Windows.

python tools/twin_speed.py fractal|patchtst-encoder|samformer-encoder [--batch N] [--steps N]

To compare two versions of neuronet, run it with each on PYTHONPATH.
"""

import argparse
import resource
import time

import torch

from neuronet.torch import to_module
from neuronet.training import benchmark


def fastest(step, steps):
    """In milliseconds. The fastest step is the one that other programs have disturbed least."""
    times = []
    for _ in range(steps):
        started = time.process_time()
        step()
        times.append(time.process_time() - started)
    return 1e3 * min(times)


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    net = benchmark.new_net(args.workload, None)
    started = time.process_time()
    module = to_module(net)
    making = time.process_time() - started
    x = torch.randn(args.batch, net.layers[0].Neurons())

    def train():
        module.zero_grad()
        module(x).square().mean().backward()

    module.eval()
    with torch.no_grad():
        evaluation = f"{fastest(lambda: module(x), args.steps):.4g} ms, {peak_mib():.0f} MiB"
    module.train()
    training = f"{fastest(train, args.steps):.4g} ms, {peak_mib():.0f} MiB"
    print(f"{args.workload} x {args.batch}: made in {making:.2f} s; evaluation {evaluation}; training {training}")


if __name__ == "__main__":
    main()
