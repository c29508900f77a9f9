"""A preprocessed source, for callers that want its tokens or its constants without translating it."""

from neuronet.mql5 import limits
from neuronet.mql5.errors import CompileError
from neuronet.mql5.parsing.parser import parse_expression
from neuronet.mql5.preprocessing.preprocessor import Preprocessor
from neuronet.mql5.preprocessing.tokens import Macro, Token
from neuronet.mql5.resolving.declarations import Resolver


class Source:
    def __init__(self, preprocessor: Preprocessor) -> None:
        self._preprocessor = preprocessor
        self.tokens = [token for token in preprocessor.tokens if not token.trusted]
        defined = preprocessor.macros.defined
        own = preprocessor.options.defines
        self.macros: dict[str, Macro] = {
            name: macro for name, macro in defined.items() if not macro.trusted or name in own
        }
        self.files = preprocessor.files
        self.includes = preprocessor.includes
        self.substituted = preprocessor.substituted

    def values(self) -> dict[str, int | float | str]:
        """The value of each macro that is a constant expression."""
        values = {}
        resolver = Resolver()
        for name, macro in self.macros.items():
            try:
                with limits.deep_recursion():
                    tokens = self._preprocessor.macros.expand([Token("name", name, macro.file, macro.line)])
                    value = resolver.expression(parse_expression(tokens)).value if tokens else None
            except CompileError:
                continue
            if value is not None:
                values[name] = value
        return values
