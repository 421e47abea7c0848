"""The errors and warnings that jmjax raises, and the phrases they share."""

import contextlib
import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

_QUIET = ContextVar("quiet", default=False)


class InputError(ValueError):
    """Something the user gave cannot be used; the message says what, and the remedy."""


class DataError(InputError):
    """A table holds something it must not, or lacks something it needs."""


class ModelError(InputError):
    """A model or an option is described wrongly, or does not suit the data."""


class FileError(InputError):
    """A file cannot be read or written, or is ambiguous."""


class LimitError(InputError):
    """The input is past one of the limits in `jmjax.limits`."""


class FitWarning(UserWarning):
    """A result exists, but should not be taken at face value."""


def warn(message: str, stacklevel: int) -> None:
    """Raise a `FitWarning`, unless this thread is `quiet`."""
    if not _QUIET.get():
        warnings.warn(message, FitWarning, stacklevel + 1)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hold back `warn`. Python's own filters belong to all threads, so we leave them alone."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def first_few(values: Iterable[object], shown: int = 5) -> str:
    """List the first distinct values, and count the rest."""
    distinct = list(dict.fromkeys(values))
    listed = ", ".join(str(value) for value in distinct[:shown])
    return listed if len(distinct) <= shown else f"{listed} and {len(distinct) - shown} more"


def suggestion(name: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest valid name, or lists the valid ones."""
    by_lower_case = {str(choice).lower(): str(choice) for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from: {first_few(by_lower_case.values(), 30)}."
