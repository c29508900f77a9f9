"""The articles' experiment: research and study on 2023, then tests on January 2024. Prints a Markdown table.

Each seed starts in an empty folder. Options that are not listed here, such as --set MAX_WEIGHT=100, --min-spread 10 or
--device, go to `neuronet cycle`.
"""

import argparse
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median

from neuronet.cli import trading
from neuronet.cli.main import build_parser
from neuronet.cli.main import main as neuronet
from neuronet.research.passes import seed_of


def trained_and_tested(args: argparse.Namespace, further: list[str], seed: int) -> list:
    """The statistics of each run of the last round's models, since the best round would flatter the result.

    There are none if the cycle has ended with an error, as it does when the training diverges.
    """
    with tempfile.TemporaryDirectory() as folder:
        words = ["cycle", args.expert, args.bars, folder, "--from", args.start, "--to", "2024-01-01"]
        words += ["--test-to", "2024-02-01", "--rounds", args.rounds, "--passes", args.passes, "--runs", 1]
        words += ["--iterations", args.iterations, f"--min-profit={args.min_profit}", "--seed", seed, *further]
        words = [str(word) for word in words]
        if neuronet(words):
            return []
        options = build_parser().parse_args(words)
        options.start, options.end = options.end, options.test_to
        expert = trading.open_expert(options, Path(folder), trading.read_market(options), None, for_test=True)
        return [expert.test(seed_of(seed, run), lambda: False).statistics() for run in range(args.runs)]


def cell(values: list[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})" if values else "none"


def row(seed: int, runs: list) -> str:
    if not runs:
        return f"| {seed} | stopped by an error | | | |"
    traded = [run for run in runs if run.trades]
    cells = [
        cell([run.trades for run in runs], ".0f"),
        cell([run.profit_trades.percent for run in traded], ".0f"),
        cell([run.profit_factor for run in traded], ".2f"),
        cell([run.net_profit for run in runs], ",.0f"),
    ]
    return f"| {seed} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("bars", type=Path, help="EURUSD H1, from December 2022 to January 2024 at least")
    parser.add_argument("--expert", choices=trading.BUILT_IN, default="samformer")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--iterations", type=int, default=20_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--min-profit", type=float, default=-1e9, help="default: every pass that trades is kept")
    parser.add_argument("--from", dest="start", default="2023-01-01")
    parser.add_argument("--seconds", type=float, default=160, help="start no further seed after this long")
    args, further = parser.parse_known_args()

    started, rows = time.monotonic(), []
    for seed in range(1, args.seeds + 1):
        with redirect_stdout(sys.stderr):
            rows.append(row(seed, trained_and_tested(args, further, seed)))
        if time.monotonic() - started > args.seconds:
            break
    print(
        f"{' '.join([args.expert, *further])}: {args.rounds} x ({args.passes} passes and {args.iterations} iterations),"
        f" {time.monotonic() - started:.0f} s in all. Each cell is the median and the range of {args.runs} runs.\n"
    )
    print("| Seed | Trades | Won, % | Profit factor | Net profit |", "|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
