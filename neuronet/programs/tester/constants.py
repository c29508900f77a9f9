"""The names and numbers of MQL5's enumerations, as the headers gave them to a translation."""

from collections.abc import Mapping
from typing import Any

from neuronet.mql5.runtime import Stop

# Each of these begins the names of the enumerations that hold one thing's properties.
ACCOUNT, SYMBOL, STATISTICS = "ENUM_ACCOUNT_INFO_", "ENUM_SYMBOL_INFO_", "ENUM_STATISTICS"
POSITION, ORDER, DEAL = "ENUM_POSITION_PROPERTY_", "ENUM_ORDER_PROPERTY_", "ENUM_DEAL_PROPERTY_"


class Constants:
    def __init__(self, enums: Mapping[str, Mapping[str, int]]) -> None:
        # The headers are read first, so going backwards lets their names win over the program's.
        self._numbers = {name: number for members in reversed(list(enums.values())) for name, number in members.items()}
        self._names = {
            thing: {number: name for enum in enums if enum.startswith(thing) for name, number in enums[enum].items()}
            for thing in (ACCOUNT, SYMBOL, STATISTICS, POSITION, ORDER, DEAL)
        }

    def __getitem__(self, name: str) -> int:
        return self._numbers[name]

    def pick(self, thing: str, wanted: int, properties: Mapping[str, Any]) -> Any:
        """The property whose number is `wanted`. One that changes may be given as a function."""
        name = self._names[thing].get(wanted, f"the property {wanted}")
        if name not in properties:
            raise Stop(f"neuronet's tester does not have {name}")
        return properties[name]() if callable(properties[name]) else properties[name]
