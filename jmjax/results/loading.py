"""Reading a saved result, of any version of the format."""

import json
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

from jmjax.errors import FileError, InputError
from jmjax.limits import check_limit
from jmjax.models.binding import MIXTURES
from jmjax.numerics.compiling import numerical
from jmjax.results.base import Result
from jmjax.results.saving.archive import DOCUMENT, FORMAT, VERSION
from jmjax.results.saving.encoding import Decoder, built
from jmjax.results.saving.natural import CurrentScale
from jmjax.results.saving.safety import check_formulas
from jmjax.results.saving.version1 import migration


@numerical
def load(path: str | PathLike[str]) -> Any:
    """Read a saved fit or posterior. No code in the file is run.

    Parameters
    ----------
    path
        A file that ``save`` wrote, in this release or any earlier one.

    Returns
    -------
    Fit or Posterior
        It prints and predicts as before. Its ``cohort`` is None.
    """
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            size = sum(member.file_size for member in archive.infolist())
            check_limit("bytes in a file", size, "This cannot be a saved model.")
            return _read(archive, path)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise FileError(f"Cannot load {path}: {error.strerror}.") from None
    except Exception as error:  # damage shows as any error of zipfile, json, NumPy or a constructor
        raise FileError(
            f"Cannot load {path}: it is damaged, or is not a saved jmjax model "
            f"({type(error).__name__}: {error})."
        ) from error


def _read(archive: zipfile.ZipFile, path: str | PathLike[str]) -> Result:
    document = json.loads(archive.read(DOCUMENT))
    if document["format"] != FORMAT:
        raise ValueError(f"its format is {document['format']!r}")
    if document["version"] > VERSION:
        raise FileError(
            f"Cannot load {path}: its format is version {document['version']}, and this jmjax "
            f"reads up to {VERSION}. Upgrade jmjax."
        )
    is_first_version = document["version"] == 1
    decoder = Decoder(archive, migration.built if is_first_version else built)

    parts = decoder.fields(document["mixture"])
    check_formulas(parts["model"], parts["designs"], f"Refusing to load {path}")
    mixture = MIXTURES[type(parts["model"])](**parts)
    names = list(document["estimates" if is_first_version else "names"])
    if sorted(names) != sorted(mixture.naming.names):
        raise ValueError("its parameters are not those of its model")

    content = decoder.fields(document["result"])
    if is_first_version:
        content = migration.upgraded_content(archive, document, content, mixture.naming.constraints)
    return Result._kinds[document["kind"]]._restored(CurrentScale(mixture, names), content)
