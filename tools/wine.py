"""Run tests with real Windows Python and Windows wheels, under Wine.

    python tools/wine.py                 the sample that CI runs
    python tools/wine.py tests -k bars   any arguments of pytest

It needs Debian's wine, wine64 and pocl-opencl-icd, and micromamba. The first run sets up about 1.7 GB in
~/.cache/neuronet-wine, or in the folder that NEURONET_WINE names. OpenCL calls pass through to the host's PoCL.

Wine shows sharing violations, code pages, drive letters and path rules. It does not show a vendor's Windows driver,
the display's watchdog or a virus scanner.
"""

import configparser
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = Path(os.environ.get("NEURONET_WINE") or Path.home() / ".cache" / "neuronet-wine").resolve()
PYTHON = HOME / "env" / "python.exe"
PACKAGES = HOME / "env" / "Lib" / "site-packages"
VERSION = "3.11"

# Each release takes a while to build its kernels, and each new process to start, so the sample leaves some out.
SAMPLE = [
    "tests/test_outputs.py",
    "tests/test_held_open.py",
    "tests/test_stopping.py",
    "tests/test_nothing_lost.py::test_a_kill_between_the_model_and_its_backup_loses_neither",
    "tests/test_nothing_lost.py::test_an_edit_after_an_interrupted_set_stays",
    "tests/test_nothing_lost.py::test_two_runs_do_not_write_one_model",
    "tests/test_nothing_lost.py::test_paths_with_spaces_and_other_letters",
    "tests/test_study.py::test_missing_models_are_created_in_common_files",
    "tests/test_train.py::test_predict_writes_each_format",
    "tests/test_reference.py::test_five_training_steps[2024-05/conformer]",
    "tests/test_reference.py::test_five_training_steps[2024-11/cross-attention]",
    "tests/test_reference.py::test_the_experts_loops[samformer-study]",
]

OLD_QUEUES = '''"""Wine's opencl.dll stops at OpenCL 1.2, so queues are made by the old call."""

import ctypes

import pyopencl

_adopt = pyopencl.CommandQueue.from_int_ptr
_create = ctypes.WinDLL("opencl.dll").clCreateCommandQueue
_create.restype = ctypes.c_void_p
_create.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p]


def _queue(context, device=None, properties=0):
    return _adopt(_create(context.int_ptr, (device or context.devices[0]).int_ptr, int(properties or 0), None))


pyopencl.CommandQueue = _queue
'''


def install_python():
    """It is conda-forge's build, which needs no installer to run."""
    if not PYTHON.exists():
        command = ["micromamba", "create", "--quiet", "--yes", "--platform", "win-64", "--prefix", PYTHON.parent]
        subprocess.run([*command, "--channel", "conda-forge", f"python={VERSION}"], check=True)


def install_wheels():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    wanted = setup["options"]["install_requires"].strip().splitlines()
    wanted += ["pytest", "colorama"]  # tqdm needs colorama on Windows, but pip reads such conditions for the host.
    installed = HOME / "installed.txt"
    if installed.exists() and installed.read_text().splitlines() == wanted:
        return
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target", PACKAGES]
    command += ["--platform", "win_amd64", "--python-version", VERSION, "--only-binary", ":all:"]
    subprocess.run([*command, *wanted], check=True)
    use_wines_opencl()
    installed.write_text("\n".join(wanted))


def use_wines_opencl():
    """The loader in pyopencl's wheel finds no driver under Wine, whose own opencl.dll forwards to the host."""

    def renamed(found):
        return b"opencl.dll".ljust(len(found[0]), b"\0")

    (module,) = (PACKAGES / "pyopencl").glob("_cl*.pyd")
    module.write_bytes(re.sub(rb"(?i)opencl-[0-9a-f]+\.dll", renamed, module.read_bytes()))
    (PACKAGES / "sitecustomize.py").write_text(OLD_QUEUES)


def wine(*command):
    """Run a Windows program, and give its exit status."""
    environment = os.environ | {
        "WINEPREFIX": str(HOME / "prefix"),
        "WINEDEBUG": "-all",
        # No Mono, Gecko or debugger windows. Wine's own ucrtbase lacks functions that numpy calls.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;ucrtbase=n,b",
        "LC_ALL": "C.UTF-8",  # The host's file names are UTF-8; Windows' code page is then 1252.
        "PYTHONPATH": f"Z:{ROOT}",
    }
    # Python does not start on the handles that it would inherit, so it gets no input, and a pipe for its output.
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["wine", *command], cwd=ROOT, env=environment, **streams) as process:
        while output := process.stdout.read1():
            sys.stdout.buffer.write(output)
            sys.stdout.buffer.flush()
    return process.returncode


def set_up():
    needed = ["wine"] if PYTHON.exists() else ["wine", "micromamba"]
    if missing := [program for program in needed if not shutil.which(program)]:
        sys.exit(f"{' and '.join(missing)} must be installed first; see the top of {__file__}")
    HOME.mkdir(parents=True, exist_ok=True)
    install_python()
    install_wheels()
    if not (HOME / "prefix").exists() and (wine("wineboot", "--init") or wine("winecfg", "-v", "win10")):
        sys.exit(f"Wine could not set up {HOME / 'prefix'}")


if __name__ == "__main__":
    set_up()
    sys.exit(wine(PYTHON, "-m", "pytest", "-p", "no:cacheprovider", *(sys.argv[1:] or SAMPLE)))
