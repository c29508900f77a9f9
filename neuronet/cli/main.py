"""The entry point: parse, run, and turn errors into a line or two."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from tqdm import tqdm

from neuronet import __version__
from neuronet.cli import change, devices, examine, fit, study, train
from neuronet.cli.options import INTERRUPTED
from neuronet.errors import NeuroNetError, NeuroNetWarning

FAILED = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(FAILED, f"error: {message}\nSee `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="neuronet", description="Train MetaTrader 5 .nnw models in Python, and take them back.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (train, study, fit, examine, change, devices):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a path may have letters that the console lacks
    args = build_parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.simplefilter("default", NeuroNetWarning)
        warnings.showwarning = lambda message, *_: tqdm.write(f"note: {message}", sys.stderr)
        try:
            return args.run(args) or 0
        except KeyboardInterrupt:
            return INTERRUPTED
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return FAILED
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except MemoryError:
            problem = "there is not enough memory"
        except NeuroNetError as error:
            problem = str(error)
    print(f"error: {problem}", file=sys.stderr)
    return FAILED
