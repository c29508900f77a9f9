"""Small MQL5 programs, laid out as in a terminal."""

import shutil
import subprocess
import sys

from cases import FIXTURES

PORT = ["--release", "2024-05", "--set", "lr=0.01", "--set", "b1=0.9", "--set", "b2=0.99", "--seed", 1]

# What the tests' scripts begin with: the library, and a quick way to describe a network.
PREAMBLE = """
#include "NeuroNet.mqh"
CArrayObj list;
CLayerDescription *Layer(int count, int type = defNeuronBaseOCL, int window = 1, int step = 1)
  {
   CLayerDescription *layer = new CLayerDescription();
   layer.type = type; layer.count = count; layer.window = window; layer.step = step;
   list.Add(layer);
   return layer;
  }
bool Make(CNet &net) { bool made = net.Create(GetPointer(list)); list.Clear(); return made; }
CBufferFloat *Values(float a, float b)
  { CBufferFloat *values = new CBufferFloat(); values.Add(a); values.Add(b); return values; }
"""


def write_script(folder, body, before="", name="Script.mq5", preamble=PREAMBLE):
    (folder / name).write_text(f"{preamble}{before}\nvoid OnStart()\n  {{\n{body}\n  }}\n")
    return folder / name


def copy_expert(folder, with_library=False):
    """Gives the Study.mq5 of an expert whose library, if it is wanted, is the tests' own small one."""
    shutil.copytree(FIXTURES / "programs" / "Forecast", folder / "Forecast")
    if with_library:
        shutil.copytree(FIXTURES / "library", folder / "NeuroNet_DNG")
    return folder / "Forecast" / "Study.mq5"


def command(*words):
    return [sys.executable, "-m", "neuronet", *map(str, words)]


def in_a_process(words, folder, status=0):
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done
