"""There is no chart. Drawing succeeds and shows nothing, and no object is ever found."""

from neuronet.mql5.runtime.errors import Code
from neuronet.mql5.runtime.host import fail
from neuronet.mql5.runtime.printing import NULL_STRING


def draw_nothing(*arguments: object) -> bool:
    return True


def count_no_objects(*arguments: object) -> int:
    return 0


def choose_no_file(*arguments: object) -> int:
    """FileSelectDialog, as if its user had closed it."""
    return 0


def ObjectFind(chart: int, name: str) -> int:
    return fail(Code.OBJECT_NOT_FOUND, -1)


def ObjectName(*arguments: object) -> str:
    return fail(Code.OBJECT_NOT_FOUND, NULL_STRING)


def ObjectGetInteger(*arguments: object) -> int:
    return fail(Code.OBJECT_NOT_FOUND, 0)


def ObjectGetDouble(*arguments: object) -> float:
    return fail(Code.OBJECT_NOT_FOUND, 0.0)


ObjectGetString = ObjectName
