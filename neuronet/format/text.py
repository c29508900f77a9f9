"""Text files, which MetaTrader writes as UTF-16 and everything else as UTF-8."""

import codecs
import os

from neuronet.errors import FormatError
from neuronet.format.files import AnyPath, open_to_read

MAX_TEXT_BYTES = 512 * 2**20


def read_text(path: AnyPath) -> str:
    """Bytes of other code pages become a replacement character, since names and numbers are ASCII anyway."""
    with open_to_read(path) as stream:
        if os.fstat(stream.fileno()).st_size > MAX_TEXT_BYTES:
            raise FormatError(f"{os.fspath(path)}: the file is over the limit of {MAX_TEXT_BYTES >> 20} MiB")
        data = stream.read()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
