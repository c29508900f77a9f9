"""How long a library takes to transpile and load, the first time and from the cache.

    python tools/transpile_speed.py PATH/NeuroNet_DNG/NeuroNet.mqh

Each run is a process of its own, and its time includes starting Python. The first also builds the parser's tables.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from neuronet.library.engine import with_opencl
from neuronet.mql5 import Options, load

CACHED_RUNS = 3


def load_once(path: Path) -> None:
    translation = load(path, with_opencl(Options(entries=(), redirects={path.name: path}))).translation
    lines = translation.python.count("\n")
    print(f"{time.process_time():.1f} s of CPU for {lines:,} lines of Python", end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--once", action="store_true", help="load it once in this process, with the usual cache")
    args = parser.parse_args()
    if args.once:
        load_once(args.library)
        return
    with tempfile.TemporaryDirectory() as cache:
        for label in ["first run"] + ["from the cache"] * CACHED_RUNS:
            start = time.perf_counter()
            command = [sys.executable, __file__, args.library, "--once"]
            environment = {**os.environ, "NEURONET_CACHE": cache}
            done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
            print(f"{label}: {time.perf_counter() - start:.1f} s by the clock, {done.stdout}")


if __name__ == "__main__":
    main()
