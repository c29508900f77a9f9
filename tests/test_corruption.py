"""Seeded damage to each kind of file: the result is a clear error or something valid, in bounded memory."""

import re
import struct
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from cases import BUFFER_MARK, CASES, FIXTURES, saved
from models import load

from neuronet import FormatError, InputError, NonFiniteError, Trajectories, read_bars
from neuronet.device.buffer import Storage
from neuronet.device.random import Random
from neuronet.training.replay import Replay
from neuronet.training.samples import second_inputs

ODD_INTEGERS = [0, 1, 2, 3, -1, -2, 7, 64, 0x7883, 0x7885, 0x7984, 2**16, 2**29, 2**31 - 1, -(2**31)]
MODELS = [case for case in CASES if "stock" not in case.name and "sgd" not in case.name]
GUARD = 4096  # bytes after each buffer


@contextmanager
def memory_below(nbytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < nbytes
    finally:
        tracemalloc.stop()


def field_offsets(data, itemsize):
    """Every four bytes that are not inside a buffer's numbers."""
    offsets, at = [], 0
    while (mark := data.find(BUFFER_MARK, at)) >= 0:
        offsets += range(at, mark + 16, 4)
        at = mark + 16 + itemsize * struct.unpack_from("<i", data, mark + 12)[0]
    return [*offsets, *range(at, len(data), 4)]


def with_integer(data, offset, value):
    return data[:offset] + struct.pack("<i", value) + data[offset + 4 :]


def train_between_guards(net, guard_value=np.nan):
    """One step, with NaNs after every buffer: a kernel that reads them faults, and one that writes them is seen."""
    queue, guards = net.OpenCL.queue, []
    place = queue._place

    def place_with_guards(storages):
        for storage in dict.fromkeys(storage for storage in storages if storage.offset is None):
            guards.append(Storage(GUARD // queue.real.itemsize, queue.real, guard_value))
            place([storage, guards[-1]])

    _ = queue.runtime
    queue._place = place_with_guards
    net.feedForward(np.linspace(-1, 1, net.layers[0].Neurons()), second=np.ones(second_inputs(net) or 1))
    net.backProp(np.zeros(net.layers[-1].Neurons()))
    queue.flush()
    for guard in guards:
        np.testing.assert_array_equal(queue.read(guard), guard_value)
    queue.check_finite()


@pytest.mark.parametrize("case", MODELS, ids=repr)
def test_a_cut_model_is_refused_with_its_place(case, tmp_path):
    data, path = case.start.read_bytes(), tmp_path / "m.nnw"
    for length in np.random.default_rng(0).integers(len(data), size=12):
        path.write_bytes(data[:length])
        with pytest.raises(FormatError, match=r"m\.nnw: .*offset \d+: "):
            load(path)


@pytest.mark.parametrize("case", MODELS, ids=repr)
def test_a_model_with_a_spoilt_field_is_refused_or_stays_in_bounds(case, tmp_path):
    data, path, random = case.start.read_bytes(), tmp_path / "m.nnw", np.random.default_rng(1)
    offsets = field_offsets(data, case.release.layout.float64 * 4 + 4)
    sizes = [offset for offset in offsets if 0 < struct.unpack_from("<i", data, offset)[0] < 1000]
    for offset in [*random.choice(offsets, 10), *random.choice(sizes, 30)]:
        path.write_bytes(with_integer(data, offset, random.choice(ODD_INTEGERS)))
        try:
            net = case.loaded(path)
        except (FormatError, InputError) as error:
            assert str(path) in str(error)
            continue
        assert saved(net, tmp_path) == path.read_bytes()
        try:
            train_between_guards(net)
        except InputError as error:  # The spoilt field was an activation or an optimiser that this release lacks.
            assert re.search(r"^layer [\w.]+ \(\w+\) uses (the optimiser )?\w+", str(error))
        except NonFiniteError:  # A spoilt factor can do that. A kernel that has read a guard must not pass for it.
            with pytest.raises(NonFiniteError):
                train_between_guards(case.loaded(path), guard_value=0)


def test_a_huge_count_allocates_nothing(tmp_path):
    data, path = MODELS[0].start.read_bytes(), tmp_path / "m.nnw"
    with memory_below(2**22):
        for offset in field_offsets(data, 8):
            path.write_bytes(with_integer(data, offset, 2**28))
            try:
                load(path)
            except FormatError as error:
                assert "offset" in str(error)


def test_spoilt_trajectories_are_refused_or_can_be_sampled(tmp_path):
    source = FIXTURES / "experts" / "samformer-study" / "start" / "SAMformer.bd"
    data, random, outcomes = source.read_bytes(), np.random.default_rng(2), set()
    with Trajectories(source) as whole:
        lengths = {*whole.sizes.values(), len(whole), *map(len, whole)}
    fields = [offset for offset in range(0, len(data), 4) if struct.unpack_from("<i", data, offset)[0] in lengths]
    spoilt = [with_integer(data, offset, value) for offset in fields[:6] for value in ODD_INTEGERS]
    spoilt += [with_integer(data, offset, random.choice(ODD_INTEGERS)) for offset in random.choice(fields, 60)]
    spoilt += [data[:length] for length in [*range(20), *random.integers(len(data), size=40)]]
    with memory_below(2**24):
        for number, damaged in enumerate(spoilt):
            (path := tmp_path / f"{number}.bd").write_bytes(damaged)
            try:
                with Trajectories(path) as trajectories:
                    replay = Replay(trajectories, Random(1, xorshift=True), ahead=3, skips_blank_states=True)
                    assert all(np.isfinite(replay.draw().state).all() for _ in range(20))
                outcomes.add("sampled")
            except (FormatError, InputError) as error:
                assert str(path) in str(error)
                outcomes.add("refused")
    assert outcomes == {"sampled", "refused"}


def test_spoilt_bars_are_refused_or_sound(bars_file):
    text, random, outcomes = bars_file.read_bytes()[:1500], np.random.default_rng(3), set()
    noise = [b"", b"\t", b"\n", b"\0", b'"', b",", b"-", b"nan", b"1e999", b"9" * 30, b"\xff", b".", b":"]
    for _ in range(600):
        at = random.integers(len(text))
        bars_file.write_bytes(
            text[:at] + noise[random.integers(len(noise))] + text[at + random.integers(4) : text.rindex(b"\n")]
        )
        try:
            bars = read_bars(bars_file)
        except FormatError as error:
            assert "bars.csv: line " in str(error)
            outcomes.add("refused")
        else:
            assert (np.diff(bars["time"]) > 0).all() and (bars["low"] <= bars["high"]).all()
            assert np.isfinite(bars["high"]).all()
            outcomes.add("read")
    assert outcomes == {"read", "refused"}
