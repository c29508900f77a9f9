"""An MQL5 file called from Python."""

import numpy as np
import pytest
from models import snapshot
from programs import copy_expert

from neuronet import InputError, NeuroNetError, Program, Ref

SOURCE = """
#define Depth 3
enum ENUM_SIDE { LONG_SIDE = 1, SHORT_SIDE = -1 };
input double Scale = 1;
int calls;
double Mean(const float &values[])
  {
   double sum = 0;
   for(int i = 0; i < ArraySize(values); i++) sum += values[i];
   calls++;
   return Scale * sum / ArraySize(values);
  }
string Kind(int value) { return "int"; }
string Kind(double value) { return "double"; }
void Grow(int &values[], int &size) { size = ArrayResize(values, Depth); values[Depth - 1] = 9; }
void Halve(double &values[]) { values[0] /= 2; }
vector<float> Twice(const vector<float> &values) { return values * 2; }
class CAccount
  {
public:
   float balance;
   float history[];
   CAccount(float start) : balance(start) {}
   virtual float Add(float amount) { return balance += amount; }
  };
class CSavings : public CAccount { public: CSavings() : CAccount(100) {} };
float Balance(CAccount *account) { return account.balance + ArraySize(account.history); }
int At(int index) { int values[2]; return values[index]; }
int Trades() { return PositionsTotal(); }
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "Tools.mqh").write_text(SOURCE)
    with Program(tmp_path / "Tools.mqh", inputs={"Scale": 10}, defines={"Depth": 4}) as loaded:
        yield loaded


def test_functions_variables_and_constants(program):
    assert program.Mean([1, 2]) == program.Mean(np.array([1.0, 2.0])) == 15
    assert (program.calls, program.Depth, program.SHORT_SIDE) == (2, 4, -1)
    assert (program.Kind(1), program.Kind(1.5)) == ("int", "double")
    np.testing.assert_array_equal(program.Twice([1, 2]), np.float32([2, 4]), strict=True)


def test_references_and_arrays_take_the_changes(program):
    values, size, array = [1], Ref(), np.array([3.0, 3.0])
    program.Grow(values, size)
    program.Halve(array)
    assert (values, size.value, array.tolist()) == ([1, 0, 0, 9], 4, [1.5, 3])
    with pytest.raises(InputError, match="pass a list"):
        program.Grow(np.array([1]), size)


def test_classes(program):
    account = program.CSavings()
    assert account.Add(0.1) == account.balance == np.float32(100.1)
    account.balance, account.history = 0.1, [1, 2]
    assert program.Balance(account) == np.float32(0.1) + np.float32(2)
    with pytest.raises(AttributeError, match="no field balanse"):
        account.balanse = 1


def test_errors(program):
    with pytest.raises(NeuroNetError, match=r"Tools\.mqh:\d+: array out of range"):
        program.At(2)
    with pytest.raises(NeuroNetError, match="PositionsTotal"):
        program.Trades()
    with pytest.raises(InputError, match="no form of 'Kind'"):
        program.Kind("text")
    with pytest.raises(AttributeError, match="Nothing"):
        program.Nothing()


def test_an_expert_runs_once(tmp_path, capsys):
    expert = Program(copy_expert(tmp_path), release="2024-05", common=tmp_path, inputs={"Iterations": 2})
    assert expert.run() == 0 and "training" in capsys.readouterr().out
    assert snapshot(tmp_path, "*.nnw*").keys() == {"ForecastEnc.nnw", "ForecastAct.nnw"}
    with pytest.raises(InputError, match="has ended"):
        expert.run()
