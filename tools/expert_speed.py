"""How fast a user's own Study.mq5 runs on the port, beside `neuronet study`, and how fast it reads a large .bd.

    python tools/expert_speed.py PATH/SAMformer/Study.mq5 [--device gpu] [--gigabyte]

The expert is SAMformer's or PatchTST's, at the article's size. Its models are made by `neuronet new` from the
Trajectory.mqh beside it, and the trajectories are noise. An iteration's time is the difference between a long and a
short run, divided by the difference in iterations, so it leaves out the start. Each figure is the best of the repeats.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neuronet import write_trajectories

SIZES = {"state": 1080, "account": 8, "action": 6, "rewards": 3}
STEP_BYTES = 4 * (sum(SIZES.values()) + len(SIZES))
YEAR = 6200  # steps
SHORT_RUN = 100  # iterations


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure(*words: object) -> Cost:
    """Run a command of neuronet. Only POSIX reports a child's CPU time and memory; elsewhere they are NaN."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen([sys.executable, "-m", "neuronet", *map(str, words)], stdout=log, stderr=log)
        if hasattr(os, "wait4"):
            _, status, usage = os.wait4(child.pid, 0)
            cpu_seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        else:
            status, cpu_seconds, peak = child.wait(), np.nan, np.nan
        if status:
            log.seek(0)
            sys.exit(log.read())
    return Cost(time.perf_counter() - started, cpu_seconds, peak)


def trajectory(steps: int, seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    parts = {name: random.normal(size=(steps, size)) for name, size in SIZES.items()}
    parts["account"] = 10_000 + parts["account"]
    parts["action"] = random.uniform(size=parts["action"].shape)
    parts["rewards"][0] = [1 if seed % 2 else -1, 0, 0]  # SAMformer's actor imitates only the profitable half.
    return parts


def best(costs: list[Cost]) -> Cost:
    return Cost(*np.min(costs, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("expert", type=Path)
    parser.add_argument("--library", type=Path, help="the expert's NeuroNet_DNG, if it includes another")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--iterations", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--gigabyte", action="store_true", help="also time the expert's loader on a .bd of 1 GB")
    args = parser.parse_args()
    prefix = args.expert.resolve().parent.name
    library = ["--library", args.library] if args.library else []
    # The rate is tiny, because on noise the critic would soon diverge.
    shared = ["--set", "MAX_WEIGHT=100", "--set", "lr=1e-7", "--seed", 1, *library]

    with tempfile.TemporaryDirectory() as temporary:
        start, work = Path(temporary, "start"), Path(temporary, "work")
        measure("new", args.expert.with_name("Trajectory.mqh"), "-o", start, *shared)
        write_trajectories(start / f"{prefix}.bd", [trajectory(300, seed) for seed in range(4)])

        def run(command: str, iterations: int) -> Cost:
            shutil.rmtree(work, ignore_errors=True)
            shutil.copytree(start, work)
            if command == "run":
                words = [args.expert, "--common", work, "--input", f"Iterations={iterations}"]
            else:
                words = [prefix.lower(), work, "--iterations", iterations]
            return measure(command, *words, "--device", args.device, *shared)

        run("run", 1)  # This fills the caches of the transpiler and of the kernels.
        whole = best([run("run", 1) for _ in range(args.repeats)])
        print(f"start, one iteration and the saves: {whole.seconds:.2f} s ({whole.cpu_seconds:.2f} s of CPU time)")

        paces = {}
        for command in ("study", "run"):
            short = best([run(command, SHORT_RUN) for _ in range(args.repeats)])
            long = best([run(command, SHORT_RUN + args.iterations) for _ in range(args.repeats)])
            paces[command] = 1e3 * (np.array(long) - short)[:2] / args.iterations
            print(f"{command}: {paces[command][0]:.3f} ms an iteration ({paces[command][1]:.3f} ms of CPU time)")
        print("run / study: {:.2f} ({:.2f} in CPU time)".format(*paces["run"] / paces["study"]))

        if args.gigabyte:
            count = -(-(2**30) // (YEAR * STEP_BYTES))
            write_trajectories(start / f"{prefix}.bd", [trajectory(YEAR, 1)] * count)
            size, cost = (start / f"{prefix}.bd").stat().st_size / 2**30, run("run", 1)
            times = f"{cost.seconds:.1f} s ({cost.cpu_seconds:.1f} s of CPU time)"
            print(f"the same start with a .bd of {size:.2f} GiB: {times}, {cost.peak_megabytes:.0f} MiB at most")


if __name__ == "__main__":
    main()
