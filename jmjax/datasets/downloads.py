"""The public samples of Paquid, downloaded on first use and checked against their hashes."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from jmjax.data.reading import read_table
from jmjax.errors import FileError


class Download(NamedTuple):
    """A published file.

    Attributes
    ----------
    url
        Where it is.
    checksum
        The SHA-256 hash that it must have.
    """

    url: str
    checksum: str


_GITHUB = "https://raw.githubusercontent.com"
FILES = {
    "paquid.rda": Download(
        f"{_GITHUB}/CecileProust-Lima/lcmm/c7fa7c227d8be5a180f3ad9a2d66284609ce9e5d/data/paquid.rda",
        "7f9e11d1831507c0de8b340138f4afed9211acefe8da61f7bec2dc0d643fef33",
    ),
    "Paq1000.txt": Download(
        f"{_GITHUB}/tagteam/SmoothHazard/9742f0c95348e3c4f86cb2558a09aa39f19caf5d/data/Paq1000.txt",
        "a9bbd246c25d573a313ccd2c46d8b61e53c8e1a03d905cab27c7472775cf99e0",
    ),
}


def paquid() -> pd.DataFrame:
    """The sample that comes with lcmm: 500 subjects' scores and dementia, and no deaths.

    Returns
    -------
    pandas.DataFrame
        A row for each visit of each ``ID``. The scores are ``MMSE``, ``BVRT`` and ``IST``, at
        ``age``; ``HIER`` measures dependency and ``CESD`` depressive symptoms. Subjects enter at
        ``age_init`` and leave at ``agedem``, with ``dem`` 1 for dementia. ``CEP`` is 1 for a
        primary school diploma, and ``male`` for a man.
    """
    return read_table(_fetch("paquid.rda"))


def paq1000() -> pd.DataFrame:
    """The sample that comes with SmoothHazard: 1,000 subjects' dementia and death, and no scores.

    Returns
    -------
    pandas.DataFrame
        A row for each subject. The ages are ``e`` (entry), ``l`` (last seen healthy), ``r``
        (diagnosis, where ``dementia`` is 1) and ``t`` (death or last news, as ``death`` says).
        The covariates are ``certif`` and ``gender``.
    """
    return read_table(_fetch("Paq1000.txt"))


def _fetch(name: str) -> Path:
    url, checksum = FILES[name]
    folder = os.environ.get("JMJAX_DATA")
    if folder:
        path = Path(folder) / name
        if not path.is_file():
            raise FileError(f"JMJAX_DATA is {folder}, which has no {name}. Get it from {url}.")
        if hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            raise FileError(f"{path} has the wrong checksum. Get it again from {url}.")
        return path

    import pooch

    try:
        cache = pooch.os_cache("jmjax")
        return Path(pooch.retrieve(url, known_hash=f"sha256:{checksum}", fname=name, path=cache))
    except (OSError, ValueError) as error:
        raise FileError(
            f"Could not download {url} ({error}). Put the file in a folder, and set the "
            "environment variable JMJAX_DATA to that folder."
        ) from error
