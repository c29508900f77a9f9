"""Text files, which MetaTrader writes as UTF-16 and everything else as UTF-8."""

import codecs
import os

from neuronet.errors import FormatError
from neuronet.format.files import AnyPath, open_to_read

MAX_TEXT_BYTES = 512 * 2**20


def read_text(path: AnyPath) -> str:
    """All that neuronet reads from text is ASCII, so bytes of other code pages need not be understood."""
    with open_to_read(path) as stream:
        if os.fstat(stream.fileno()).st_size > MAX_TEXT_BYTES:
            raise FormatError(f"{os.fspath(path)}: the file is over the limit of {MAX_TEXT_BYTES >> 20} MiB")
        data = stream.read()
    return data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig", "replace")
