"""Writing a file so that it is never seen half written."""

import os
from contextlib import suppress
from pathlib import Path

PathLike = str | os.PathLike[str]


def write_atomically(path: PathLike, content: bytes, *, durable: bool = True) -> None:
    """Replace a file in one step. After a kill or a full disk, the old file is still whole."""
    path = Path(path)
    if path.exists() and not path.is_file():  # a pipe or a device is written to, and never replaced
        path.write_bytes(content)
        return
    path = path.resolve()  # through a link, the file that it names is replaced
    temporary = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                temporary.chmod(path.stat().st_mode)  # a private file stays private
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # the caller knows no temporary file
    finally:
        with suppress(OSError):
            temporary.unlink()
