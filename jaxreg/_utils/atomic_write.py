"""Write a set of files so that a failure leaves none of them partly written."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

type FileContent = str | bytes | Iterator[str]


def write_atomically(contents: Mapping[Path, FileContent]) -> None:
    """Write each content to a temporary file, and rename them only when all are on disk."""
    temporary_files: dict[Path, Path] = {}  # by destination
    try:
        for path, content in contents.items():
            if path.exists() and not path.is_file():  # a pipe or device cannot be replaced
                with path.open("wb") as stream:
                    stream.writelines(_iter_bytes(content))
                continue
            destination = path.resolve()  # replace the target of a symbolic link, not the link
            temporary_file = destination.with_name(f".{secrets.token_hex(8)}.tmp")
            try:
                with temporary_file.open("xb") as stream:
                    temporary_files[destination] = temporary_file
                    stream.writelines(_iter_bytes(content))
                    stream.flush()
                    os.fsync(stream.fileno())
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(destination)) from None
            if destination.exists():
                shutil.copymode(destination, temporary_file)
        for destination, temporary_file in temporary_files.items():
            temporary_file.replace(destination)
    finally:
        for temporary_file in temporary_files.values():
            temporary_file.unlink(missing_ok=True)


def _iter_bytes(content: FileContent) -> Iterator[bytes]:
    parts = [content] if isinstance(content, str | bytes) else content
    for part in parts:
        yield part.encode() if isinstance(part, str) else part
