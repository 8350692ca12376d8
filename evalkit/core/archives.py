"""Reads the text files in a zip archive, within the limits on unpacked size."""

import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from evalkit.core import limits
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import open_bytes

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ZstdError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    OverflowError,
)
_STEP = 4096


@contextmanager
def open_archive(path: Path, limit: int) -> Iterator[tuple[list[str], Callable[[str], str]]]:
    """Each file's name once, and a reader. Of a file that was written twice, it reads the later."""

    def read(name: str) -> str:
        if archive.getinfo(name).compress_type not in _METHODS:
            raise zipfile.BadZipFile("unknown compression")
        with archive.open(name) as packed:
            # In small steps: zipfile unpacks all that it reads before it checks the declared size.
            return b"".join(iter(partial(packed.read, _STEP), b"")).decode("utf-8-sig")

    try:
        with open_bytes(path, limit) as file, zipfile.ZipFile(file) as archive:
            sizes, most = [info.file_size for info in archive.infolist()], limits.UNPACKED_BYTES
            if sum(sizes) > most or max(sizes, default=0) > most // 4:
                said = f"{most // limits.MB:,} MB, or {most // 4 // limits.MB} MB in one file"
                raise FileError(path, f"unpacks to over the limit of {said}. Split it, or trim it.")
            yield list(dict.fromkeys(archive.namelist())), read
    except _DAMAGE as error:
        problem = f"is a damaged or unfinished archive ({one_line(str(error), 80)})."
        raise FileError(path, f"{problem} Save or copy it again.") from None
