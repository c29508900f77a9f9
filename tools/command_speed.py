"""Time an iteration of the real `train` and `study` commands, at the articles' sizes, on synthetic data.

python tools/command_speed.py [--device DEVICE] [--seconds S]

Each figure is the one that the command prints: its whole loop, with sampling, progress and its slow first steps.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from neuronet import write_trajectories
from neuronet.market.synthetic import random_bars, random_trajectories


def neuronet(folder, *words):
    """The command's last line."""
    command = [sys.executable, "-m", "neuronet", *map(str, words), "--seed", "1"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.splitlines()[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--seconds", type=float, default=30, help="for each command")
    args = parser.parse_args()
    limits = ["--iterations", 10**9, "--seconds", args.seconds, "--device", args.device]
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "bars.csv"), random_bars(6000), "%.12g", ",")
        for expert in ("PatchTST", "SAMformer"):
            write_trajectories(Path(folder, f"{expert}.bd"), random_trajectories(count=20, steps=2000))
        neuronet(folder, "new", "fractal", "-o", "Fractal.nnw")
        neuronet(folder, "new", "samformer-encoder-published", "-o", "SAMformerEnc.nnw")
        for words in (
            ["train", "Fractal.nnw", "bars.csv", "--holdout", "0"],
            *(["study", expert, "."] for expert in ("patchtst-encoder", "patchtst", "samformer")),
        ):
            neuronet(folder, *words, *limits, "--iterations", 8)  # builds the kernels, and creates missing models
            print(f"{' '.join(words[:2])}: {neuronet(folder, *words, *limits).partition(' after ')[2]}", flush=True)


if __name__ == "__main__":
    main()
