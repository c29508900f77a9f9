"""Everything neuronet raises or warns on purpose."""

import warnings


class NeuroNetError(Exception):
    """A problem that the user can mend; the message says how."""


class FormatError(NeuroNetError, ValueError):
    """A file is cut, damaged, foreign, or holds something that is not ported."""


class NotPortedError(FormatError):
    """A sound file holds a layer class that is not ported."""


class InputError(NeuroNetError, ValueError):
    """An argument, a description or a data set does not fit."""


class DeviceError(NeuroNetError):
    """No OpenCL device can do the work."""


class NonFiniteError(NeuroNetError, ArithmeticError):
    """A layer computed an infinity or a NaN."""


class NeuroNetWarning(UserWarning):
    """Something was assumed or left out, and the user should know."""


def warn(message: str) -> None:
    warnings.warn(message, NeuroNetWarning, stacklevel=3)
