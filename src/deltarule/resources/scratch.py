"""Temporary files for data that does not fit in memory."""

import contextlib
import errno
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from deltarule.errors import InputError, Option
from deltarule.resources.memory import format_size

DISK_FULL_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@dataclass(frozen=True)
class ScratchSpace:
    """A directory for temporary files. A full disk raises `InputError`.

    Attributes
    ----------
    requested_directory : Path or None
        None selects the system's temporary directory.
    shared_file_name : str or None
        The name of the file of encoded rows, if other processes must be able to open it.
    """

    requested_directory: Path | None = None
    shared_file_name: str | None = None

    @property
    def directory(self) -> Path:
        """The absolute path of the directory in use."""
        return Path(self.requested_directory or tempfile.gettempdir()).absolute()

    @contextlib.contextmanager
    def open_file(self, spool_bytes: int = 0) -> Iterator[IO[bytes]]:
        """Open an anonymous file, which not even SIGKILL leaves behind.

        The file stays in memory until it exceeds `spool_bytes`.
        """
        directory = str(self.directory)
        with (
            self._translate_disk_errors(),
            tempfile.SpooledTemporaryFile(spool_bytes, dir=directory)
            if spool_bytes
            else tempfile.TemporaryFile(dir=directory) as file,
        ):
            yield file

    @contextlib.contextmanager
    def open_shared_file(self) -> Iterator[tuple[IO[bytes], Path | None]]:
        """Yield a new file and its path, or an anonymous file and None if nothing is shared."""
        if self.shared_file_name is None:
            with self.open_file() as file:
                yield file, None
            return
        path = self.directory / self.shared_file_name
        try:
            with self._translate_disk_errors(), path.open("xb") as file:
                yield file, path
        finally:
            path.unlink(missing_ok=True)

    def require_free_space(self, byte_count: int, contents: str) -> None:
        """Raise `InputError` unless `byte_count` bytes are free for `contents`, a plural noun."""
        if byte_count > (free_bytes := shutil.disk_usage(self.directory).free):
            raise self._build_disk_full_error(
                f"{contents} need {format_size(byte_count)}, and {format_size(free_bytes)} is free"
            )

    @contextlib.contextmanager
    def _translate_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # An error with a file name comes from an output file, not from a scratch file.
            if error.errno not in DISK_FULL_ERRNOS or error.filename:
                raise
            raise self._build_disk_full_error(str(error.strerror).lower()) from error

    def _build_disk_full_error(self, detail: str) -> InputError:
        return InputError(
            f"The disk is too full for scratch files in {self.directory}: {detail}. Free some "
            "space, or set ",
            Option("scratch") if self.requested_directory else "TMPDIR",
            " to a directory on another disk.",
        )
