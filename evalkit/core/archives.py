"""Reads the text files in a zip archive, within the limits on unpacked size."""

import sys
import zlib
from collections.abc import Iterator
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
_LARGEST_FILE = limits.UNPACKED_BYTES // 4


class Archive:
    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
        self.names = list(dict.fromkeys(archive.namelist()))
        """Each name once. Of a file that was written twice, `read` gives the later."""

    def read(self, name: str) -> str:
        info = self._archive.getinfo(name)
        if info.file_size > _LARGEST_FILE:
            limit = f"{_LARGEST_FILE // limits.MB} MB"
            raise FileError(
                self._path, f"unpacks {one_line(name, 80)} to over the limit of {limit}. Trim it."
            )
        if info.compress_type not in _METHODS:
            raise zipfile.BadZipFile("unknown compression")
        with self._archive.open(info) as file:
            # In small steps: zipfile unpacks all that it reads before it checks the declared size.
            return b"".join(iter(partial(file.read, _STEP), b"")).decode("utf-8-sig")


@contextmanager
def open_archive(path: Path, limit: int) -> Iterator[Archive]:
    with open_bytes(path, limit) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(info.file_size for info in archive.infolist()) > limits.UNPACKED_BYTES:
                    most = f"{limits.UNPACKED_BYTES // limits.MB:,} MB"
                    raise FileError(path, f"unpacks to over the limit of {most}. Split it, or trim it.")
                yield Archive(archive, path)
        except _DAMAGE as error:
            problem = f"is a damaged or unfinished archive ({one_line(str(error), 80)})."
            raise FileError(path, f"{problem} Save or copy it again.") from None
