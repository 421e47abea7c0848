"""Writing files: whole or not at all, and safe to open in a spreadsheet."""

import os
import uuid
from os import PathLike
from pathlib import Path

import pandas as pd

from jmjax.errors import FileError


def write_atomically(path: str | PathLike[str], content: bytes) -> None:
    """Replace the file in one step, so that a failure leaves the old one as it was."""
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        # Replacing needs only the folder's permission, so the file's own is tested here.
        if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
            raise FileError(f"Cannot write {path}: it is read-only.")
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if target.parent.is_dir():
            partial.unlink(missing_ok=True)


def as_csv(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula has an apostrophe before it."""

    def as_text(value: object) -> object:
        risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if risky else value

    texts = {name: table[name].map(as_text) for name in table if table[name].dtype.kind == "O"}
    return table.assign(**texts).rename(columns=as_text).to_csv(index=False, lineterminator="\n")
