"""`train` and `predict`."""

import argparse
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from neuronet.cli import options
from neuronet.cli.options import Args, Library, ranged
from neuronet.device.runtime import find_device
from neuronet.errors import InputError, warn
from neuronet.format.files import beside, replace_file
from neuronet.format.outputs import Kind, check_output, first_bytes
from neuronet.network.net import CNet
from neuronet.training import guards, library
from neuronet.training.library import AnyNet
from neuronet.training.loop import Monitor, run
from neuronet.training.predict import HeldOut, as_tested, naive_error, outputs, progress_bar
from neuronet.training.samples import Samples, samples_for
from neuronet.training.train import Training

HELD_OUT_SHARE = 0.1  # Each of the two held-out passes may take this share of --seconds,
SHORTEST_HELD_OUT = 2.0  # or this many seconds, if that is more.


def add_commands(commands: Any) -> None:
    parser = options.command(commands, train)
    add_model_and_data(parser)
    add_training(parser)
    parser.add_argument("--iterations", type=ranged(int, 1), metavar="N", help="default: one pass over the rows")
    options.add_engine(parser)
    options.add_device(parser)

    parser = options.command(commands, predict)
    add_model_and_data(parser)
    options.add_output(parser, "a .csv, .npz or .npy file", required=True)
    parser.add_argument("--mean-only", action="store_true", help="VAE layers give their means, and draw nothing")
    options.add_engine(parser)
    options.add_seed(parser)
    options.add_device(parser)


def add_model_and_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA", help="a bars file, or an .npz with x, y and perhaps second")
    options.add_features(parser)
    add_positional_term(parser)
    options.add_release(parser)


def add_positional_term(parser: argparse.ArgumentParser) -> None:
    about = "add feedForward's positional term, for rows of N inputs; 0 for none. Default: 1 for Fractal bars, else 0"
    parser.add_argument("--tem", type=ranged(int, 0), metavar="N", help=about)


def add_training(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "default: MODEL itself, after a copy to MODEL.bak")
    about = "the newest share of the rows, kept out of training to measure it (default 0.1)"
    parser.add_argument("--holdout", type=ranged(float, 0, 0.9), default=0.1, metavar="SHARE", help=about)
    add_limits(parser)


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=ranged(float, 0), metavar="S", help="stop and save after this much training")
    options.add_seed(parser)


def open_samples(net: AnyNet, args: Args) -> Samples:
    samples = samples_for(net, args.data, args.features)
    if args.tem is not None:
        samples.tem, samples.window = args.tem > 0, max(args.tem, 1)
    return samples


def pace_text(iterations: int, seconds: float) -> str:
    return f"after {iterations} iterations, {1e3 * seconds / iterations:.3g} ms each"


def report_held_out(before: float, after: float, naive: float, samples: Samples) -> None:
    print(f"held-out mean squared error: {before:.6g} before, {after:.6g} after; {naive:.6g} for {samples.naive}")


def train(args: Args) -> int:
    """Train a model as the original does, one row at a time."""
    output = args.output or args.model
    with options.model_output(output, args.model, args.data, force=args.force) as save:
        net = _open_to_train(args)
        samples = open_samples(net, args)
        rows, held_rows = samples.split(args.holdout)
        device = net.OpenCL.queue.runtime.device if isinstance(net, CNet) else find_device(args.device)
        print(f"{len(rows)} rows to train on and {len(held_rows)} held out, on {device.name}", flush=True)
        pass_seconds = None if args.seconds is None else max(args.seconds * HELD_OUT_SHARE, SHORTEST_HELD_OUT)
        held_out = HeldOut(samples, held_rows, pass_seconds)
        before = held_out.error(net)
        if len(held_out.rows) < len(held_rows):
            warn(f"to keep to --seconds, the held-out error is measured on the first {len(held_out.rows)} of its rows")

        training = Training(net, samples, rows, args.seed)
        with Monitor(args.iterations or len(rows), beside(output, ".log.csv")) as monitor:
            if before is not None:
                monitor.record({"held-out error": before})
            run(training, monitor, lambda: save(net, training.header()), args.seconds)
            seconds = monitor.seconds
            save(net, training.header())
            after = None if monitor.interrupted else held_out.error(net, stopped=lambda: monitor.interrupted)
            if after is not None:
                monitor.record({"held-out error": after})
    print(f"saved {output.resolve()} {pace_text(monitor.done, seconds)}")
    if before is not None and after is not None:
        report_held_out(before, after, naive_error(samples, rows, held_out.rows), samples)
    return options.exit_status(monitor.interrupted)


def predict(args: Args) -> None:
    """Write a model's outputs for every row, in order, as an expert's Test would get them."""
    suffix = options.expect_suffix(args.output, ".csv", ".npz", ".npy")
    check_output(args.output, Kind("an output of predict", _is_prediction), [args.data, args.model], args.force)
    net = _open_to_predict(args)
    samples = open_samples(net, args)
    blocks = []
    with progress_bar(samples.total, "rows") as bar:
        for block in outputs(net, samples, np.arange(samples.total)):
            blocks.append(block)
            bar.update(len(block))
    results, times = np.concatenate(blocks), samples.times

    def write(stream: BinaryIO) -> None:
        if suffix == ".npy":
            np.save(stream, results)
        elif suffix == ".npz":
            np.savez(stream, y=results, **({} if times is None else {"time": times}))  # type: ignore[arg-type]
        else:
            names, table = [f"y{index}" for index in range(results.shape[1])], results
            if times is not None:
                names, table = ["time", *names], np.column_stack([times, results])
            np.savetxt(stream, table, "%.10g", ",", header=",".join(names), comments="")

    replace_file(args.output, write)
    print(f"wrote {len(results)} rows of {results.shape[1]} outputs to {args.output.resolve()}")


def _open_to_train(args: Args) -> AnyNet:
    name, cut_is_wanted = str(args.model), options.cut_is_wanted(args)
    if args.engine == "library":
        theirs = options.open_in_library(args, args.model)
        options.announce_library(theirs)
        max_weight = theirs.constants.get("MAX_WEIGHT")
        library.clamp_guard(theirs.tensors(), name, max_weight, not any(theirs.header), cut_is_wanted)()
        return theirs
    net = Library(args).open(args.model)
    options.announce(net.release)
    guards.guard_optimiser(net, name)
    guards.guard_frozen(net, name)
    guards.guard_clamp(net, name, cut_is_wanted)
    guards.guard_decay(net, name)
    return net


def _open_to_predict(args: Args) -> AnyNet:
    if args.engine == "library":
        if args.mean_only:
            raise InputError("your library's VAE layers always draw, so --mean-only needs the port")
        theirs = options.open_in_library(args, args.model)
        options.announce_library(theirs)
        return library.as_tested(theirs, args.seed)
    net = as_tested(Library(args).open(args.model), args.seed, args.mean_only)
    options.announce(net.release)
    return net


def _is_prediction(path: Path) -> bool:
    """An .npy holds nothing that tells who wrote it, so any passes."""
    if first_bytes(path, 7).startswith((b"time,y0", b"y0,", b"y0\n", b"\x93NUMPY")):
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return set(archive.namelist()) - {"time.npy"} == {"y.npy"}
    except zipfile.BadZipFile:
        return False
