"""The rules of MQL5, each shown by a program and what it must print."""

from pathlib import Path

import pytest
from mql5_sources import printed, run_file, translation

CONFORMANCE = sorted((Path(__file__).parent.parent / "fixtures" / "mql5").glob("*.mq5"))


@pytest.mark.parametrize("path", CONFORMANCE, ids=lambda path: path.stem)
def test_conformance_program(path, tmp_path):
    assert run_file(path, tmp_path) == path.with_suffix(".out").read_text().splitlines()


def test_names_of_types_decide_what_is_a_cast_or_a_template(tmp_path):
    source = """
    struct Item { int size; };
    template<typename T> class CBox { public: T held; };
    void OnStart() {
       int a = 1, b = 2, c = 3, d = 4, total = 10, n = 5;
       Print(a < b || c > d, " ", (total) + n, " ", (total) - n, " ", (uchar) - n, " ", (a) * b, " ", a < int(2.5));
       CBox<vector<float>> box;
       box.held = vector<float>::Ones(2);
       Print(box.held, " ", 64 >> b >> a, " ", a < b == c > d, " ", 3 > 2 > 1);
       int matrix = 7;
       matrix += 1;
       Print(matrix + 1, " ", (unsigned int)-1, " ", "ab" "cd", " ", 'A' + 1, " ", "\\x41\\t|\\\\\\"");
    }"""
    assert printed(tmp_path, source) == ["true 15 5 251 2 true", "[1,1] 8 false false", '9 4294967295 abcd 66 A\t|\\"']


def test_switch_with_breaks_and_continues(tmp_path):
    source = """
    string Walk() {
       string path;
       for(int i = 0; i < 6; i++) {
          switch(i) {
             default: path += "d";
             case 1: path += "1"; if(i == 0) break; path += "+"; break;
             case 2: case 3:
                for(int k = 0; k < 9; k++) { if(k == 1) break; path += "k"; }
                switch(i * 2) { case 4: if(i == 2) continue; case 6: path += "n"; break; }
                path += "3";
                break;
             case 4: continue;
          }
          path += ".";
       }
       return path;
    }
    string Separate(int code) {
       string text = "";
       int turns = 0;
       do {
          switch(code) {
             default: text += "other"; break;
             case 1: { if(turns == 0) break; text += "late"; } break;
             case 2: if(turns == 0) continue; return text + "left";
          }
          text += ";";
       } while(++turns < 2);
       return text;
    }
    void OnStart() { Print(Walk()); Print(Separate(1), " ", Separate(2), " ", Separate(3)); }"""
    assert printed(tmp_path, source) == ["d1.1+.kkn3.d1+.", ";late; left other;other;"]


def test_a_loop_sees_its_bound_and_its_counter_change(tmp_path):
    source = """
    int limit = 5;
    void Shrink() { limit--; }
    void Skip(int &i) { i++; }
    int Through(int &bound) { int turns = 0; for(int i = 0; i < bound; i++) { limit = 2; turns++; } return turns; }
    void OnStart() {
       int turns = 0;
       for(int i = 0; i < limit; i++) { Shrink(); turns++; }
       Print(turns);
       limit = 9;
       Print(Through(limit));
       string seen;
       for(int i = 0; i < 6; i++) { seen += (string)i; Skip(i); }
       int items[];
       ArrayResize(items, 1);
       for(int i = 0; i < ArraySize(items); i++) { if(i < 2) ArrayResize(items, i + 2); seen += "a"; }
       for(uint u = 2; u < 5; u--) seen += "u";
       for(uint u = 2; u > 0; u--) seen += "v";
       for(int i = 7; i >= 1; i -= 3) seen += (string)i;
       for(int i = -1; i < items.Size(); i++) seen += "never";
       for(int i = 0, k = 4; i <= k; i++, k--) seen += "p";
       for(uchar c = 254; c != 1; c++) seen += "c";
       for(int i = 0; i < 1.5; i++) seen += "r";
       Print(seen);
    }"""
    assert printed(tmp_path, source) == ["3", "2", "024aaauuuvv741pppcccrr"]


def test_blocks_have_their_own_variables(tmp_path):
    source = """
    int value = 1;
    int lambda = 2, range = 3, self = 4;
    void OnStart() {
       Print(value);
       int value = 10;
       for(int i = 0; i < range; i++) { int kept; kept += i; int value = kept; ::value += value; }
       for(int i = 0; i < 2; i++) for(int i = 5; i < 7; i++) value += i;
       int len = lambda + self, mql = 1, i32 = 2, Print = 3;
       ::Print(value, " ", ::value, " ", len / (mql + i32), " ", Print);
    }"""
    assert printed(tmp_path, source) == ["1", "32 4 2 3"]


def test_order_of_evaluation(tmp_path):
    source = """
    string trace;
    int Note(int n) { trace += (string)n; return n; }
    int Sum(int a, int b, int c) { return a + b + c; }
    int count = 0;
    int Next() { return ++count; }
    void OnStart() {
       int total = 1 + Sum(Note(1), Note(2), Note(3)) + Note(4);
       if(total < 0 && Sum(Note(7), Note(8), 0) > 0) Print("never");
       Print(trace);
       Print(count, " ", Next(), " ", count);
       int i = 0, cells[3];
       Print(i, " ", i++, " ", i);
       cells[Next()] = count;
       cells[i--]++;
       int a, b;
       a = b = cells[0] = 300;
       uchar small;
       Print(a + b, " ", cells[1], " ", cells[2], " ", (small = 300) + 1, " ", (a = 1, a + 1));
       Print(cells[2]++ + 10, " ", i);
    }"""
    assert printed(tmp_path, source) == ["3214", "1 1 0", "1 0 0", "301 1 2 45 2", "12 0"]


def test_references_are_aliases(tmp_path):
    source = """
    class CNode { public: int weight; static int made; CNode() { made++; } };
    int CNode::made = 100;
    int shared = 1;
    void Make(CNode *&node) { node = new CNode; }
    void Add(int &to, const int &amount) { to += amount; to += amount; }
    void Pass(int &on) { Add(on, 1); Print("seen at once: ", shared); }
    int Doubled(int copy) { Add(copy, copy); return copy; }
    void Name(string &text) { text = "set"; }
    void Set(double &cell) { cell = 2.5; }
    void OnStart() {
       CNode *node = NULL, *nodes[2];
       Make(node); Make(nodes[1]);
       Add(node.weight, 2); Add(CNode::made, 1);
       Pass(shared);
       string texts[1]; Name(texts[0]);
       double grid[2][2]; Set(grid[1][0]);
       Print(node.weight, " ", CNode::made, " ", Doubled(1), " ", nodes[0] == NULL, " ", texts[0], " ", grid[1, 0]);
       delete node; delete nodes[1];
    }"""
    assert printed(tmp_path, source) == ["seen at once: 3", "4 104 4 true set 2.5"]


def test_statics_and_globals_start_once_and_in_order(tmp_path):
    source = """
    int Say(int n) { Print("init ", n); return n; }
    int first = Say(1) + Later();
    const int SIZE = 2;
    int second = Say(first + 1), sized[SIZE + 1];
    int Later() { return second; }
    int Count() { static int calls = Say(10); static int seen[SIZE] = {5}; return calls++ + seen[0]++; }
    enum Level { Low = SIZE, High = Low * 4, Top };
    extern int outside;
    int outside = 6;
    void OnStart() { Count(); Print(Count(), " ", ArraySize(sized), " ", Top, " ", outside); }"""
    assert printed(tmp_path, source) == ["init 1", "init 2", "init 10", "17 3 9 6"]


TRACE = """
class CTrace {
public:
   string name;
   CTrace(string given = "plain") : name(given) { Print("+", name); }
   CTrace(const CTrace &other) : name(other.name + "'") { Print("+", name); }
   ~CTrace() { Print("-", name); }
};
"""


def test_objects_end_at_every_exit_of_their_block(tmp_path):
    source = """
    CTrace Make() { CTrace local("local"); return local; }
    void Show(const CTrace &shown) { Print("shown ", shown.name); }
    void Keep() { static CTrace kept("static"); }
    void OnStart() {
       CTrace *stale;
       for(int i = 0; i < 3; i++) {
          CTrace turn((string)i);
          stale = &turn;
          if(i == 0) continue;
          break;
       }
       Print(CheckPointer(stale) == POINTER_INVALID);
       Show(Make());
       Keep(); Keep();
       { CTrace pair[2]; pair[0].name = "zero"; }
       CTrace automatic("automatic");
       delete GetPointer(automatic);
       Print("end");
    }"""
    expected = "+0|-0|+1|-1|true|+local|+local'|-local|shown local'|-local'|+static|+plain|+plain|-plain|-zero"
    assert printed(tmp_path, TRACE + source) == [*expected.split("|"), "+automatic", "end", "-automatic", "-static"]


def test_overriding_needs_the_same_parameters_and_const(tmp_path):
    source = """
    class CBase {
    public:
       CBase() { Greet(); }
       ~CBase() { Print("ending as ", Name()); }
       void Greet() { Print("starting as ", Name()); }
       virtual string Name() { return "base"; }
       virtual string Fixed() const { return "base.const"; }
       virtual int Scale(int by = 2) { return by; }
       string Take(int x) { return "base.int"; }
       string Take(int x, int y) { return "base.two"; }
       int field;
    };
    class CChild : public CBase {
    public:
       void CChild() { field = 7; }
       string Name() override { return "child"; }
       virtual string Fixed() { return "child.mutable"; }
       virtual int Scale(int by = 5) { return by * 10; }
       string Take(double x) { return "child.double"; }
       int field;
    };
    interface IShape { double Area(); };
    class CSquare : public IShape { public: double Area() { return 4; } };
    void OnStart() {
       CChild child;
       CBase *base = &child;
       Print(base.Fixed(), " ", child.Fixed(), " ", base.Scale(), " ", child.Scale());
       Print(child.Take(1), " ", child.Take(1, 2), " ", child.CBase::Name(), " ", base.field, child.field);
       CSquare square;
       IShape *shape = &square;
       Print(shape.Area());
    }"""
    assert printed(tmp_path, source) == [
        "starting as base",
        "base.const child.mutable 20 50",
        "child.double base.two base 07",
        "4.0",
        "ending as base",
    ]
    (warning,) = translation(tmp_path, source).warnings
    assert "CBase::Take(int,int) is hidden by a derived class" in warning


def test_constructors_and_operators(tmp_path):
    source = """
    struct SMoney {
       long cents;
       SMoney() : cents(0) {}
       SMoney(long amount) : cents(amount) {}
       SMoney(int whole, int part) { cents = whole * 100 + part; }
       SMoney operator+(const SMoney &other) const { return SMoney(cents + other.cents); }
       SMoney operator-() const { return SMoney(-cents); }
       void operator+=(int more) { cents += more; }
       bool operator==(const SMoney &other) const { return cents == other.cents; }
       bool operator!() const { return cents == 0; }
       long operator[](int digit) const { return digit ? cents / 100 : cents % 100; }
    };
    class CBag {
    public:
       int items[];
       int assigned;
       bool operator=(CBag *other) { assigned++; return true; }
    };
    struct SCounted { int copies; void operator=(const SCounted &other) { copies = other.copies + 1; } };
    struct SOuter { SCounted inner; int list[]; vector values; };
    void OnStart() {
       SMoney a(1, 50), b = 25, none;
       SMoney sum = a + b + -b;
       sum += 3;
       Print(sum.cents, " ", sum[1], " ", sum == a, " ", !none);
       CBag one, two, *p = &one, *q = &two;
       p = q;
       Print(one.assigned, " ", p == q);
       one = q;
       Print(one.assigned);
       SOuter first, second;
       ArrayResize(first.list, 1);
       first.values = vector::Ones(1);
       second = first;
       first.list[0] = 5; first.values[0] = 5;
       Print(second.inner.copies, " ", second.list[0], " ", second.values);
    }"""
    assert printed(tmp_path, source) == ["153 1 false true", "0 true", "1", "1 0 [1]"]


def test_templates_namespaces_and_function_pointers(tmp_path):
    source = """
    template<typename T1, typename T2> T2 pow(T1 a, T2 b) { return (T2)MathPow((T2)a, b); }
    template<typename T> string TypeOf(T &items[]) { return typename(T); }
    template<typename T> T Largest(const vector<T> &values) { return values.Max(); }
    template<typename T>
    class CStack {
       T items[];
    public:
       static int stacks;
       CStack() { stacks++; }
       void Push(T item);
       T Top() const { return items[items.Size() - 1]; }
       template<typename U> U TopAs(U like) const { return (U)Top(); }
    };
    template<typename T> void CStack::Push(T item) { items[ArrayResize(items, ArraySize(items) + 1) - 1] = item; }
    template<typename T> int CStack::stacks = 10;
    namespace Geometry {
       struct SPoint { int x, y; };
       int Twice(int n) { return 2 * n; }
       namespace Inner { int Twice(int n) { return Geometry::Twice(n) + 1; } }
    }
    int Twice(int n) { return -n; }
    typedef int (*Mapping)(int);
    int Apply(Mapping mapping, int n) { return mapping == NULL ? 0 : mapping(n); }
    void OnStart() {
       Print(pow(0.9f, 3), " ", pow(2.0, 0.5) > 1.41);
       ushort codes[];
       vectorf values = {1, 4};
       CStack<double> reals; CStack<string> texts;
       reals.Push(2.75); texts.Push("top");
       Print(TypeOf(codes), " ", Largest(values) / 8, " ", reals.TopAs(1), " ", texts.Top(),
             " ", CStack<double>::stacks);
       Geometry::SPoint point = {3, 4};
       Print(Geometry::Inner::Twice(point.y), " ", Apply(Twice, 2), " ", Apply(Geometry::Twice, 2),
             " ", Apply(NULL, 2));
    }"""
    assert printed(tmp_path, source) == ["0 true", "ushort 0.5 2 top 11", "9 -2 4 0"]


def test_strings_null_and_types_in_print(tmp_path):
    source = """
    enum Side { Buy, Sell };
    string Kind(bool x) { return "bool"; }
    string Kind(int x) { return "int"; }
    string Kind(datetime x) { return "time"; }
    string Kind(Side x) { return "side"; }
    void OnStart() {
       string unset, empty = "";
       Print(unset == NULL, " ", empty == NULL, " ", unset == empty, " [", unset + "x", "] ", "abc"[1]);
       datetime noon = D'2024.01.01 12:00';
       Print(noon + 60, " ", "at " + noon, " ", D'02.01.2024' - noon == 43200, " ", 0.5f,
             " ", 1 + "1", " ", C'1,2,3' + 0);
       Print(Kind(1 > 0), Kind(true + 1), Kind(noon), Kind(Sell), Kind(Sell + 0), Kind('a'));
       int level = 10;
       level *= 0.35;
       bool flag = false;
       flag |= 4;
       double real = true ? 1 : 2.5;
       Print(level, " ", flag, " ", real, " ", MathMax(-1, 1u), " ", -2147483648, " ", 0xFFFFFFFF, " ", 1 << 33);
    }"""
    assert printed(tmp_path, source) == [
        "true false false [x] 98",
        "2024.01.01 12:01:00 at 2024.01.01 12:00:00 true 0.5 11 197121",
        "boolinttimesideintint",
        "3 true 1.0 4294967295 -2147483648 4294967295 2",
    ]


def test_vectors_are_values(tmp_path):
    source = """
    vector<float> kept = {1, 2};
    vector<float> Kept() { return kept; }
    void Replace(vector<float> &target) { target = vector<float>::Full(1, 9); }
    void OnStart() {
       vector<float> copy = Kept(), sized(3), list[2];
       copy[0] = 7;
       list[1] = copy;
       Replace(copy);
       copy *= 2; copy = 1 - copy / 2.0;
       matrix m = {{1, 2}, {3}};
       m[1, 1] += 4;
       Print(kept, copy, sized, list[1], list[0], m[1], -m.Col(0), (m * 2)[0][1]);
    }"""
    assert printed(tmp_path, source) == ["[1,2][-8][0,0,0][7,2][][3,4][-1,-3]4.0"]


def test_an_ambiguous_call_takes_the_first_overload_and_warns(tmp_path):
    source = """class CA {}; class CB {};
    string Feed(int x, CA *a = NULL) { return "first"; }
    string Feed(int x, CB *b = NULL, int layer = -1) { return "second"; }
    void Unused() { Feed(2); }
    void OnStart() { Print(Feed(1), " ", Feed(1, NULL, 0)); }"""
    assert printed(tmp_path, source) == ["first second"]
    (warning,) = translation(tmp_path, source).warnings
    assert warning.startswith("main.mq5:5: the call fits both Feed(int,CA*) and Feed(int,CB*,int)")


BUFFER = """
struct SState {
   float state[5];
   SState() { ArrayInitialize(state, -1); }
   bool Save(int file) {
      for(int i = 0; i < 5; i++) if(FileWriteFloat(file, state[i]) < sizeof(float)) return false;
      return true;
   }
   bool Load(int file) {
      for(int i = 0; i < 5; i++) { if(FileIsEnding(file)) return false; state[i] = FileReadFloat(file); }
      return true;
   }
};
SState States[1000000];
"""


def test_loops_that_move_arrays_go_by_blocks_and_behave_the_same(tmp_path):
    source = """
    void OnStart() {
       for(int i = 0; i < 5; i++) States[0].state[i] = i * 0.5f;
       int file = FileOpen("states.bin", FILE_WRITE | FILE_BIN);
       States[0].Save(file);
       FileWriteFloat(file, 9);
       FileClose(file);
       file = FileOpen("states.bin", FILE_READ | FILE_BIN);
       Print(States[0].Save(file));
       bool whole = States[1].Load(file), cut = States[999999].Load(file);
       Print(whole, " ", States[1].state[4]);
       Print(cut, " ", States[999999].state[0], " ", States[999999].state[1]);
    }"""
    assert printed(tmp_path, BUFFER + source) == ["false", "true 2.0", "false 9.0 -1.0"]
    python = translation(tmp_path, BUFFER + source).python
    assert "read_block" in python and "write_block" in python and "lazy=True" in python


def test_elements_whose_constructor_has_an_effect_are_made_at_once(tmp_path):
    source = """
    int made = 0;
    struct SNumbered { int number; SNumbered() { number = ++made; } };
    struct SRandom { int drawn; SRandom() { drawn = MathRand(); } };
    void OnStart() {
       MathSrand(2024);
       SNumbered numbered[3];
       SRandom random[2];
       Print(made, " ", numbered[2].number, " ", MathRand(), " ", random[1].drawn);
    }"""
    assert printed(tmp_path, source) == ["3 3 2449 4542"]


def test_what_the_standard_library_relies_on(tmp_path):
    source = """
    class CShape {};
    template<typename T> bool IsShape(T value) { return dynamic_cast<CShape *>(value) != NULL; }
    struct SDate : public MqlDateTime { int extra; void Set(const MqlDateTime &value) { this = value; } };
    void OnStart() {
       CShape shape;
       MqlDateTime plain = {2024};
       SDate date;
       date.extra = 1;
       date.Set(plain);
       for(int i = 0, const end = 1; i < end; i++) Print(IsShape(&shape), IsShape(3), " ", date.year + date.extra);
    }"""
    assert printed(tmp_path, source) == ["truefalse 2025"]
