"""How long `read_bars` takes over a large file, in three common shapes, and the memory that it needs."""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from neuronet import read_bars
from neuronet.market.synthetic import START, random_bars


def shapes(count: int) -> dict[str, str]:
    bars = random_bars(count)
    stamps = np.datetime_as_string((START + 60 * np.arange(count)).astype("datetime64[s]"))
    rows = [f"{stamp},{','.join(map(str, bar[1:]))}\n" for stamp, bar in zip(stamps, bars.tolist(), strict=True)]
    text = "".join(rows)
    export = text.replace("-", ".").replace("T", "\t").replace(",", "\t")
    return {
        "MetaTrader's export": "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\n" + export,
        "pandas": "time,open,high,low,close,tick_volume\n" + text.replace("T", " "),
        "decimal commas": text.replace(",", ";").replace(".", ",").replace("T", ";"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bars", type=int, default=1_000_000)
    parser.add_argument("--memory", action="store_true", help="read each file again to trace its memory, which is slow")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bars.csv")
        for name, text in shapes(args.bars).items():
            path.write_text(text)
            start = time.process_time()
            count = len(read_bars(path))
            print(f"{name}: {count} bars in {time.process_time() - start:.1f} s of CPU time", flush=True)
            if args.memory:
                tracemalloc.start()
                read_bars(path)
                print(f"  {tracemalloc.get_traced_memory()[1] >> 20} MiB at the peak")
                tracemalloc.stop()


if __name__ == "__main__":
    main()
