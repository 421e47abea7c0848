"""The largest inputs that jmjax accepts, each well above what cohorts bring."""

from typing import SupportsInt

from jmjax.errors import LimitError

LIMITS = {
    "subjects": 5_000_000,
    "visits of one subject": 10_000,
    "classes": 20,
    "parameters": 1_000,
    "levels of an ordinal score": 100,
    "levels of a rounded score": 1_000_000,
    "random effects of discrete scores": 8,
    "discrete markers with intercepts": 12,
    "bytes in a file": 4 * 2**30,
    "rows of predictions": 50_000_000,
    "places for visits": 50_000_000,
}


def check_limit(what: str, count: SupportsInt, remedy: str) -> None:
    """Refuse a count that is past its limit."""
    if int(count) > LIMITS[what]:
        raise LimitError(f"{count:,} {what} is past the limit of {LIMITS[what]:,}. {remedy}")
