"""Writes each kind of statement."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from neuronet.mql5.emitting import code, flow, loops
from neuronet.mql5.emitting.code import Binds, Code, call, infix, quoted
from neuronet.mql5.emitting.expressions import ExpressionEmitter
from neuronet.mql5.emitting.folding import INDENT
from neuronet.mql5.emitting.names import Names
from neuronet.mql5.resolving import tree, types
from neuronet.mql5.resolving.symbols import Function, Variable, must_be_destroyed


@dataclass
class _Breakable:
    """A Python loop around the statement: one of the source's, or one that only lets a switch `break`."""

    before_continue: Callable[[], None] | None = None
    continue_flag: str = ""


def is_constant(initial: tree.Expression) -> bool:
    """Whether a global or static variable can have this value before any code has run."""
    if isinstance(initial, tree.NewArray):
        return initial.element is None and all(map(is_constant, initial.items or []))
    return initial.value is not None or isinstance(initial, tree.Null)


class StatementEmitter(ExpressionEmitter):
    def __init__(self, names: Names) -> None:
        super().__init__(names)
        self.function: Function | None = None
        self._breakables: list[_Breakable] = []
        self._scope = ""  # The runtime's Scope that owns the objects of the current block.
        self._statement_rules: dict[type, Callable[[Any], None]] = {
            tree.Block: self._block,
            tree.Declare: self._declare,
            tree.InitializeBase: self._initialize_base,
            tree.Evaluate: lambda node: self.evaluate(node.expression),
            tree.If: self._if,
            tree.Loop: self._loop,
            tree.Switch: self._switch,
            tree.Break: lambda _: self.out.line("break"),
            tree.Continue: lambda _: self._continue(),
            tree.Return: self._return,
            tree.Delete: lambda node: self.out.line(call(names.helper("delete"), self.value(node.pointer)).text),
        }

    def statements(self, statements: list[tree.Statement], and_then: Callable[[], None] | None = None) -> None:
        """Writes one block. From its first object on, it stands in a scope that destroys them however it is left."""
        outer_scope, self._scope = self._scope, ""
        with self.names.block(), ExitStack() as rest_of_block:
            for statement in statements:
                if not self._scope and _declares_an_object(statement):
                    self._scope = rest_of_block.enter_context(self._new_scope("scope"))
                self.statement(statement)
            if and_then:
                and_then()
        self._scope = outer_scope

    @contextmanager
    def _new_scope(self, wish: str) -> Iterator[str]:
        name = self.names.new_local(wish)
        self.out.line(f"with mql.Scope() as {name}:")
        with self.out.indented():
            yield name

    def statement(self, statement: tree.Statement) -> None:
        self.out.at = statement.at
        write = self._statement_rules[type(statement)]
        if not (statement.at.comments or (self.function and self.function.has_temporaries)):
            write(statement)
            return
        with self.out.commented(statement.at.comments), ExitStack() as stack:
            if _makes_temporaries(statement):
                stack.callback(setattr, self, "temporaries_scope", self.temporaries_scope)
                self.temporaries_scope = stack.enter_context(self._new_scope("temporaries"))
            write(statement)

    def _indented(self, statements: list[tree.Statement]) -> None:
        with self.out.indented():
            self.statements(statements)

    def _block(self, block: tree.Block) -> None:
        if block.is_scope:
            self.statements(block.statements)
            return
        for statement in block.statements:
            self.statement(statement)

    def whole_value(self, node: tree.Expression) -> Code:
        """The value of an expression that is the first thing that its statement does."""
        while isinstance(node, tree.Sequence):
            for item in node.items[:-1]:
                self.evaluate(item)
            node = node.items[-1]
        self.whole_statement = node
        return self.value(node)

    def evaluate(self, node: tree.Expression) -> None:
        if isinstance(node, tree.Sequence):
            for item in node.items:
                self.evaluate(item)
        elif isinstance(node, tree.Assign):
            self._assignment(node)
        else:
            self.out.line(self.whole_value(node).text)

    def _assignment(self, node: tree.Assign) -> None:
        source = node.source
        if isinstance(source, tree.Binary) and source.left is node.target and node.type in (types.STRING, types.DOUBLE):
            self.out.line(f"{self.target(node.target)} {source.operator}= {self.value(source.right).text}")
        else:
            value = self.whole_value(source)
            self.out.line(f"{self.target(node.target)} = {value.text}")

    def _declare(self, node: tree.Declare) -> None:
        variable = node.variable
        if variable.storage == "global":
            self._initialize_static(variable, node.initial)
            return
        value = self.whole_value(node.initial)
        if variable.storage == "field":
            assert self.function and self.function.owner
            self.out.line(f"self.{self.names.of_field(variable, self.function.owner)} = {value.text}")
            return
        if variable.is_aliased:
            value = call(self.names.helper("Ref"), value)
        elif must_be_destroyed(variable.type):
            value = call(f"{self._scope}.own", value)
        self.out.line(f"{self.names.of_variable(variable)} = {value.text}")

    def static_flag(self, variable: Variable) -> str:
        return self.names.claim((variable, "is set"), f"{self.names.of_variable(variable)}_is_set")

    def global_value(self, variable: Variable, initial: tree.Expression) -> Code:
        value = self.whole_value(initial)
        return call("mql.global_object", value) if must_be_destroyed(variable.type) else value

    def _initialize_static(self, variable: Variable, initial: tree.Expression) -> None:
        if is_constant(initial):
            return
        name, flag = self.names.of_variable(variable), self.static_flag(variable)
        self.assigned_globals |= {name: None, flag: None}
        self.out.line(f"if not {flag}:")
        with self.out.indented():
            self.out.line(f"{flag} = True")
            self.out.line(f"{name} = {self.global_value(variable, initial).text}")

    def _initialize_base(self, node: tree.InitializeBase) -> None:
        if isinstance(node.construction, tree.Construct):
            name, initializer, arguments = self.construction_parts(node.construction)
            self.out.line(call(f"{name}.{initializer}", "self", *arguments).text)
            return
        # The base is given another object to copy, and has no constructor for that.
        default = next(part for part in node.construction.walk() if isinstance(part, tree.Construct))
        self._initialize_base(tree.InitializeBase(node.at, default))
        source = next(part.source for part in node.construction.walk() if isinstance(part, tree.CopyInto))
        self.out.line(call("mql.copy_fields", "self", self.value(source)).text)

    def _return(self, node: tree.Return) -> None:
        self.out.line("return" if node.result is None else f"return {self.whole_value(node.result).text}")

    def _test(self, keyword: str, condition: tree.Expression) -> None:
        """A long chain of `&&` or `||` gets a line for each part."""
        line = f"{keyword} {self.condition(condition).text}:"
        if self.out.fits(line) or not (isinstance(condition, tree.Binary) and condition.operator in ("&&", "||")):
            self.out.line(line)
            return
        word, binds = ("and", Binds.AND) if condition.operator == "&&" else ("or", Binds.OR)
        self.out.line(f"{keyword} (")
        for position, part in enumerate(_chained(condition, condition.operator)):
            at = next((node.line for node in part.walk() if isinstance(node, tree.Call)), None)
            self.out.line(f"{INDENT}{word + ' ' if position else ''}{self.condition(part).within(binds + 1)}", at)
        self.out.line("):")

    def _if(self, node: tree.If, keyword: str = "if") -> None:
        self._test(keyword, node.condition)
        self._indented(node.then.statements)
        match node.otherwise:
            case tree.Block(statements=[tree.If() as chained]) if not _makes_temporaries(chained):
                self.out.at = chained.at
                with self.out.commented(chained.at.comments):
                    self._if(chained, "elif")
            case tree.Block(statements=statements):
                self.out.line("else:")
                self._indented(statements)

    @contextmanager
    def _breakable(self, breakable: _Breakable) -> Iterator[None]:
        self._breakables.append(breakable)
        with self.out.indented():
            yield
        self._breakables.pop()

    def _continue(self) -> None:
        nearest = self._breakables[-1]
        if nearest.continue_flag:
            self.out.line(f"{nearest.continue_flag} = True")
            self.out.line("break")
            return
        if nearest.before_continue:
            nearest.before_continue()
        self.out.line("continue")

    def _loop(self, loop: tree.Loop) -> None:
        if counting := loops.counting(loop, self.effects):
            with self.names.block():
                self._counted_loop(counting, loop.body)
        else:
            self.statements([loop.start] if loop.start else [], and_then=lambda: self._while_loop(loop))

    def _while_loop(self, loop: tree.Loop) -> None:
        def end_turn() -> None:
            self.out.at = loop.at
            if loop.step:
                with self.names.block():
                    self.evaluate(loop.step)
            if loop.condition and not loop.tests_first:
                self.out.line(f"if {self.negated(loop.condition).text}:")
                self.out.line(f"{INDENT}break")

        if loop.condition and loop.tests_first:
            self._test("while", loop.condition)
        else:
            self.out.line("while True:")
        # The step is written at each `continue` too, so its temporary variables must outlive every inner block.
        for node in (node for part in (loop.step, loop.condition) if part for node in part.walk()):
            if isinstance(node, tree.Use) and node.variable.is_local:
                self.names.of_variable(node.variable)
        with self._breakable(_Breakable(before_continue=end_turn)):
            self.statements(loop.body.statements)
            if flow.may_complete(loop.body.statements):
                end_turn()

    def _counted_loop(self, counting: loops.Counting, body: tree.Block) -> None:
        start, bound, step = self.value(counting.start), self.value(counting.bound), counting.step
        beyond = (1 if step > 0 else -1) if counting.includes_bound else 0
        stop = bound
        if beyond and isinstance(counting.bound, tree.Constant) and counting.bound.symbol is None:
            stop = code.integer(bound.low + beyond)
        elif beyond:
            stop = infix(bound, "+" if step > 0 else "-", code.integer(1))
        arguments = [start, stop] if step == 1 else [start, stop, code.integer(step)]
        transfer = loops.transfer(counting, body)
        if transfer and not any(isinstance(node, tree.Call) for node in counting.start.walk()):
            handle, array = self.value(transfer.handle), self.value(transfer.array)
            arguments[0] = call(
                f"mql.{transfer.direction}_block", handle, array, quoted(transfer.element.name), start, stop
            )
        elif start.text == "0" and step == 1:
            del arguments[0]
        self.out.line(f"for {self.names.of_variable(counting.counter)} in {call('range', *arguments).text}:")
        low, high = (start.low, bound.high + beyond - 1) if step > 0 else (bound.low + beyond + 1, start.high)
        type_ = counting.counter.type
        low, high = (min(max(end, type_.lowest), type_.highest) for end in (low, high))
        self.counters[counting.counter] = min(low, high), max(low, high)
        with self._breakable(_Breakable()):
            self.statements(body.statements)
        del self.counters[counting.counter]

    def _switch(self, switch: tree.Switch) -> None:
        with self.names.block():
            subject = self.value(switch.subject)
            if not subject.text.isidentifier():
                name = self.names.new_local("case")
                self.out.line(f"{name} = {subject.text}")
                subject = Code(name)
            if any(flow.may_complete(section.statements) for section in switch.sections[:-1]):
                self._cases_that_fall_through(switch, subject)
            else:
                self._separate_cases(switch, subject)

    def _is_one_of(self, subject: Code, labels: list[tree.Expression]) -> str:
        if len(labels) == 1:
            return infix(subject, "==", self.value(labels[0])).text
        return f"{subject.text} in ({', '.join(self.value(label).text for label in labels)})"

    def _separate_cases(self, switch: tree.Switch, subject: Code) -> None:
        sections = sorted(switch.sections, key=lambda section: section.is_default)
        bodies = [flow.without_last_break(section.statements) for section in sections]
        with ExitStack() as stack:
            if any(flow.has_jump(body, tree.Break) for body in bodies):
                stack.enter_context(self._single_turn(switch))
            for position, (section, body) in enumerate(zip(sections, bodies, strict=True)):
                with self.out.commented(section.at.comments):
                    if section.is_default:
                        self.out.line("else:" if position else "if True:")
                    else:
                        self.out.line(f"{'elif' if position else 'if'} {self._is_one_of(subject, section.labels)}:")
                    self._indented(body)

    def _cases_that_fall_through(self, switch: tree.Switch, subject: Code) -> None:
        numbered = list(enumerate(switch.sections))
        entries = ", ".join(
            f"{self.value(label).text}: {number}" for number, section in numbered for label in section.labels
        )
        default = next((number for number, section in numbered if section.is_default), len(numbered))
        first = self.names.new_local("first_case")
        self.out.line(f"{first} = {{{entries}}}.get({subject.text}, {default})")
        with self._single_turn(switch):
            for number, section in numbered:
                with self.out.commented(section.at.comments):
                    self.out.line(f"if {first} <= {number}:")
                    self._indented(section.statements)

    @contextmanager
    def _single_turn(self, switch: tree.Switch) -> Iterator[None]:
        """A loop of one turn, for `break` to leave. A `continue` leaves it too, and is repeated outside."""
        flag = ""
        if any(flow.has_jump(section.statements, tree.Continue) for section in switch.sections):
            flag = self.names.new_local("continues")
            self.out.line(f"{flag} = False")
        self.out.comment("// A switch, as a loop of one turn that `break` can leave.")
        self.out.line("for _ in range(1):")
        with self._breakable(_Breakable(continue_flag=flag)):
            yield
        if flag:
            self.out.line(f"if {flag}:")
            with self.out.indented():
                self._continue()


def _chained(node: tree.Expression, operator: str) -> list[tree.Expression]:
    if isinstance(node, tree.Binary) and node.operator == operator:
        return [*_chained(node.left, operator), node.right]
    return [node]


def _declares_an_object(statement: tree.Statement) -> bool:
    if not isinstance(statement, tree.Block) or statement.is_scope:
        return False
    variables = [part.variable for part in statement.statements if isinstance(part, tree.Declare)]
    return any(variable.is_local and must_be_destroyed(variable.type) for variable in variables)


def _makes_temporaries(statement: tree.Statement) -> bool:
    expressions = (part for part in statement.parts() if isinstance(part, tree.Expression))
    return any(isinstance(node, tree.Temporary) for expression in expressions for node in expression.walk())
