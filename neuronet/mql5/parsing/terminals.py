"""Gives each token its terminal in the grammar.

This is where `a < b` is told from `vector<float>`, and `(total) + n` from a cast: by knowing which names are types.
"""

from neuronet.mql5 import limits
from neuronet.mql5.preprocessing.tokens import Token

PRIMITIVES = frozenset(
    [
        "void",
        "bool",
        "char",
        "uchar",
        "short",
        "ushort",
        "int",
        "uint",
        "long",
        "ulong",
        "float",
        "double",
        "string",
        "datetime",
        "color",
    ]
)
_ALGEBRA = frozenset({"vector", "vectorf", "matrix", "matrixf"})
_SPELLINGS = {
    "MODIFIER": "const static virtual input sinput extern inline override final",
    "ACCESS": "public protected private",
    "RECORD": "class struct interface union",
    "QUERY": "sizeof typename",
    "STAR": "*",
    "AMPERSAND": "&",
    "SIGN": "+ -",
    "STEP": "++ --",
    "NOT": "! ~",
    "BINARY": "/ % @ << >> < > <= >= == != ^ | && ||",
    "ASSIGN": "+= -= *= /= %= <<= >>= &= |= ^=",
    "ELLIPSIS": "...",
}
_TERMINALS = {text: terminal for terminal, texts in _SPELLINGS.items() for text in texts.split()}
_TYPE_INTRODUCERS = frozenset({"class", "struct", "interface", "union", "enum"})
_NEVER_AFTER_A_TYPE = frozenset({"=", "[", ".", "++", "--", "+", "-", "/", "==", "!=", "+=", "-=", "*=", "/=", "?"})
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_LONGEST_TYPE_ARGUMENTS = 200
_CODE = "{code}"
_NAMESPACE = "{namespace}"


def declared_types(tokens: list[Token]) -> set[str]:
    names = set(PRIMITIVES | _ALGEBRA)
    in_typedef = False
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if before.text in _TYPE_INTRODUCERS and token.kind == "name" and after.text not in (",", ">"):
            names.add(token.text)
        elif in_typedef and before.text == "*" and after.text == ")":
            names.add(token.text)
            in_typedef = False
        in_typedef = in_typedef or before.text == "typedef"
    return names


class Classifier:
    def __init__(self, tokens: list[Token], keywords: dict[str, str]) -> None:
        """`keywords` has the terminal of each word and symbol that the grammar spells out."""
        self._terminals = _TERMINALS | keywords
        self._types = declared_types(tokens)
        self._nothing = Token("nothing", "", "", 0)
        self._following = tokens[::-1]
        self._done: list[Token] = []
        self._brackets: list[Token] = []
        self._braces: list[str] = []  # For each open brace: a class's name, _NAMESPACE or _CODE.
        self._next_brace = _CODE
        self._open_angles = 0
        self._in_template_heading = False
        self._end_of_type: Token | None = None  # The `>` of the latest type such as vector<float>.
        self._template_parameters: list[tuple[str, int]] = []  # Each with the number of braces around it.

    def classified(self) -> list[Token]:
        while self._following:
            token = self._following.pop()
            if token.kind == "name":
                self._word(token)
            elif token.kind == "symbol":
                self._symbol(token)
            elif token.kind in ("stray", "hash", "directive"):
                raise token.error(f"the character {token.text[0]!r} has no meaning here")
            else:
                self._add(token, "STRING" if token.kind == "string" else "LITERAL")
        if self._brackets:
            raise self._brackets[-1].error(f"this '{self._brackets[-1].text}' is never closed")
        return self._done

    def _ahead(self, distance: int = 1) -> Token:
        return self._following[-distance] if distance <= len(self._following) else self._nothing

    def _behind(self) -> Token:
        return self._done[-1] if self._done else self._nothing

    def _add(self, token: Token, terminal: str) -> None:
        token.type = terminal
        self._done.append(token)

    def _is_name(self, token: Token) -> bool:
        return token.kind == "name" and token.text not in self._terminals

    def _is_type(self, name: str) -> bool:
        return name in self._types or any(name == parameter for parameter, _ in self._template_parameters)

    def _enclosing_brace(self) -> str:
        return self._braces[-1] if self._braces else _NAMESPACE

    def _word(self, token: Token) -> None:
        text = token.text
        if text in ("input", "sinput") and self._ahead().text == "group" and self._ahead(2).kind == "string":
            del self._following[-2:]
            self._ahead().comments = token.comments + self._ahead().comments
        elif text == "unsigned":
            width = self._following.pop().text if self._ahead().text in ("char", "short", "int", "long") else "int"
            self._add(token.respelt("name", "u" + width), "TYPE")
        elif text in PRIMITIVES:
            self._add(token, "TYPE")
        elif text in self._terminals:
            self._keyword(token)
        else:
            self._name(token, [text])

    def _keyword(self, token: Token) -> None:
        self._add(token, self._terminals[token.text])
        if token.text == "template":
            self._in_template_heading = True
            distance = 2
            while self._ahead(distance).text in ("typename", "class") and distance < _LONGEST_TYPE_ARGUMENTS:
                self._template_parameters.append((self._ahead(distance + 1).text, len(self._braces)))
                distance += 3
            if len(self._template_parameters) > _LONGEST_TYPE_ARGUMENTS:
                raise token.error("there are too many template parameters")
        elif token.text == "namespace":
            self._next_brace = _NAMESPACE
        elif token.type == "RECORD" and not self._open_angles:
            self._next_brace = self._ahead().text

    def _name(self, token: Token, parts: list[str]) -> None:
        """Joins `A::B::c`, `~A` and `operator[]` into single tokens."""
        while True:
            if parts[-1] == "operator":
                parts[-1] += self._take_operator()
            self._drop_own_template_arguments(parts[-1])
            if self._ahead().text != "::":
                break
            if self._ahead(2).text == "~" and self._is_name(self._ahead(3)):
                parts.append("~" + self._ahead(3).text)
                del self._following[-3:]
            elif self._is_name(self._ahead(2)):
                parts.append(self._ahead(2).text)
                del self._following[-2:]
            else:
                break
        token.text = "::".join(parts)
        self._add(token, "TYPE" if self._names_a_type(parts) else "NAME")

    def _take_operator(self) -> str:
        if self._ahead().kind != "symbol":
            return ""
        operator = self._following.pop().text
        if operator in ("[", "(") and self._ahead().text == _CLOSERS[operator]:
            operator += self._following.pop().text
        return operator

    def _drop_own_template_arguments(self, name: str) -> None:
        """A method defined as `CList<T>::Add` belongs to the template itself, so it is read as `CList::Add`."""
        if self._template_parameters and self._enclosing_brace() == _NAMESPACE and name not in _ALGEBRA:
            length = self._type_arguments_length(1)
            if length and self._ahead(length + 1).text == "::":
                del self._following[-length:]

    def _names_a_type(self, parts: list[str]) -> bool:
        behind, ahead = self._behind(), self._ahead()
        if behind.text in _TYPE_INTRODUCERS or behind.text in ("new", "typename"):
            return True
        if behind.type == "ACCESS" and ahead.text in ("{", "<"):
            return True
        if behind.text == "." or behind.type == "TYPE" or behind is self._end_of_type:
            return False
        if not self._is_type(parts[-1]):
            return self._can_only_be_a_type()
        is_constructor = parts[-2:-1] == parts[-1:] or (parts == [self._enclosing_brace()] and ahead.text == "(")
        return not is_constructor and ahead.text not in _NEVER_AFTER_A_TYPE

    def _can_only_be_a_type(self) -> bool:
        """An unknown type is better read as one, because then it is an error only where it can be reached."""
        behind, ahead = self._behind(), self._ahead()
        begins_statement = behind.text in ("", ";", "{", "}")
        if self._is_name(ahead):
            return begins_statement or behind.type == "MODIFIER" or behind.text in ("(", ",", ":")
        if ahead.text in ("&", "*"):
            is_assigned = self._is_name(self._ahead(2)) and self._ahead(3).text == "="
            return behind.text == "const" or (begins_statement and is_assigned)
        is_bracketed = behind.text == "(" and ahead.text == ")" and self._is_name(self._ahead(2))
        before = self._done[-2] if len(self._done) > 1 else self._nothing
        return is_bracketed and (before.kind == "symbol" or before.text == "return")

    def _type_arguments_length(self, start: int) -> int:
        """How far ahead the `>` lies, if a `<` with nothing but types in it stands at `start`. Otherwise 0."""
        if self._ahead(start).text != "<":
            return 0
        depth = 0
        for distance in range(start, _LONGEST_TYPE_ARGUMENTS):
            text = self._ahead(distance).text
            if text in ("<", ">", ">>"):
                depth += {"<": 1, ">": -1, ">>": -2}[text]
                if depth <= 0:
                    return distance
            elif not self._may_be_in_type(text) and self._ahead(distance + 1).text != "::":
                break
        return 0

    def _may_be_in_type(self, text: str) -> bool:
        return text in (",", "*", "::", "const", "typename", "class") or self._is_type(text)

    def _symbol(self, token: Token) -> None:
        text = token.text
        if text == "<" and self._opens_type_arguments(token):
            self._open_angles += 1
            self._add(token, "_OPEN_ANGLE")
        elif text in (">", ">>") and self._open_angles:
            if text == ">>":
                self._following.append(token.respelt("symbol", ">"))
            self._open_angles -= 1
            self._add(token, "_CLOSE_ANGLE")
            self._end_of_type = None if self._in_template_heading else token
            self._in_template_heading = False
        elif text == "::" and self._behind() is not self._end_of_type and self._is_name(self._ahead()):
            self._name(token, ["", self._following.pop().text])
        elif text == "~" and self._ahead().text == self._enclosing_brace():
            self._add(token.respelt("name", "~" + self._following.pop().text), "NAME")
        else:
            self._follow_brackets(token)
            self._add(token, self._terminals[text])

    def _opens_type_arguments(self, token: Token) -> bool:
        if self._behind().text in ("template", "dynamic_cast") or self._behind().type == "TYPE":
            return True
        if self._behind().type != "NAME" or not self._may_be_in_type(self._ahead().text):
            return False
        self._following.append(token)
        length = self._type_arguments_length(1)
        self._following.pop()
        return length > 0

    def _follow_brackets(self, token: Token) -> None:
        text = token.text
        if text in _CLOSERS:
            self._brackets.append(token)
            if len(self._brackets) > limits.BRACKET_DEPTH:
                raise token.error(f"brackets are nested deeper than the limit of {limits.BRACKET_DEPTH}")
        elif text in (")", "]", "}"):
            if not self._brackets:
                raise token.error(f"this '{text}' closes nothing")
            opener = self._brackets.pop()
            if _CLOSERS[opener.text] != text:
                raise opener.error(f"this '{opener.text}' is not closed before the '{text}' of line {token.line}")
        if text == "{":
            self._braces.append(self._next_brace)
        elif text == "}":
            self._braces.pop()
        if text in ("{", "}", ";"):
            self._next_brace = _CODE
            while self._template_parameters and self._template_parameters[-1][1] >= len(self._braces):
                self._template_parameters.pop()
