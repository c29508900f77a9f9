import os
from typing import NamedTuple

import numpy as np
import pytest
from cases import Case
from models import write_bars

from neuronet.cli.main import main
from neuronet.market.synthetic import random_bars

# The tests that hold a case to the original's own results. They run for every case, however large.
OF_FIDELITY = (
    "test_a_new_network_and_its_first_steps",
    "test_prediction",
    "test_five_training_steps",
    "test_twin_predicts_what_the_original_did",
)
QUICK_BYTES = 12_000  # of a case's model


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A large case is slow, and is spared the other tests. A middling one is slow only in those."""
    kept = []
    for item in items:
        case = getattr(item, "callspec", None) and item.callspec.params.get("case")
        if isinstance(case, Case):
            is_of_fidelity = item.originalname in OF_FIDELITY
            if case.is_large and not is_of_fidelity:
                continue
            if case.is_large or (not is_of_fidelity and case.start.stat().st_size > QUICK_BYTES):
                item.add_marker("slow")
        kept.append(item)
    items[:] = kept


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Transpiled programs stay out of the user's cache."""
    os.environ["NEURONET_CACHE"] = str(tmp_path_factory.mktemp("cache"))


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def neuronet(capsys, tmp_path, monkeypatch):
    """Runs a command in the test's own folder, and expects the given status."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        try:
            got = main([str(word) for word in words])
        except SystemExit as stop:
            got = stop.code
        done = Done(got, *capsys.readouterr())
        assert got == status, done.out + done.err
        return done

    return run


@pytest.fixture
def refused(neuronet):
    """Runs a command that has to fail with a message of one or two lines, and gives that."""

    def run(*words):
        message = neuronet(*words, status=2).err.partition("error: ")[2]
        assert 1 <= len(message.splitlines()) <= 2, message
        return message

    return run


@pytest.fixture
def bars_file(tmp_path):
    return write_bars(tmp_path / "bars.csv", random_bars(400))


@pytest.fixture
def linear_data(tmp_path):
    """Four inputs, and two targets that are a known linear function of them."""
    x = np.random.default_rng(0).normal(size=(400, 4))
    np.savez(tmp_path / "data.npz", x=x, y=x @ [[0.5, 0], [-0.25, 0.1], [0, 0.3], [0.1, 0]] + [0.2, -0.1])
    return tmp_path / "data.npz"
