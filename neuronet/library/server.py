"""The child process behind LibraryNet: one Driver, and its networks by number."""

from pathlib import Path
from typing import Any

from neuronet.library.copy import read_copy
from neuronet.library.driver import Driver
from neuronet.library.messages import NetworkNumber
from neuronet.library.network import Network
from neuronet.library.process import serve


class Server:
    def __init__(self) -> None:
        self._driver: Driver
        self._networks: dict[int, Network] = {}

    def answer(self, number: int | None, method: str, *arguments: Any) -> object:
        """Call a method of the network with that number, or with None, one of the server's own."""
        given = [self._networks[item.number] if isinstance(item, NetworkNumber) else item for item in arguments]
        return getattr(self if number is None else self._networks[number], method)(*given)

    def start(self, library: Path, scratch: Path, *settings: Any) -> None:
        self._driver = Driver(read_copy(library), scratch, *settings)

    def add(self, seed: int | Network) -> int:
        number = len(self._networks)
        self._networks[number] = Network(self._driver, seed)
        return number


if __name__ == "__main__":
    serve(Server().answer)
