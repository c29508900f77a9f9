"""What goes wrong when the user's own library runs."""

from neuronet.errors import NeuroNetError


class LibraryError(NeuroNetError):
    """The user's library failed, crashed, or wrote outside its buffers. No file was changed by it."""


class NotRunnable(LibraryError):
    """The user's library does not compile here, or lacks the member that was asked for."""
