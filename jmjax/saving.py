"""The saved format: a zip of one JSON document and plain arrays. See docs/saving.md."""

import dataclasses
import io
import json
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jmjax import hazards, links
from jmjax.bayes.chains import Chain
from jmjax.bayes.posterior import Posterior
from jmjax.data.allowed_formulas import not_allowed
from jmjax.data.codes import Range
from jmjax.data.cohort import Columns
from jmjax.data.formulas import Design, columns_of
from jmjax.data.names import matching
from jmjax.data.outcomes import IllnessDeath, RightCensored
from jmjax.errors import FileError, InputError
from jmjax.files import write_atomically
from jmjax.limits import check_limit
from jmjax.migrations import FROM_VERSION_1, Fields
from jmjax.models.binding import MIXTURES
from jmjax.models.latent_class import Knot
from jmjax.models.mixture import Mixture
from jmjax.optimize.objective import Criteria
from jmjax.results.base import Result
from jmjax.results.classes import Classification
from jmjax.results.fit import Fit, Rival
from jmjax.results.sample import Sample
from jmjax.results.seen import Seen

FORMAT, VERSION, DOCUMENT = "jmjax", 2, "model.json"
MIXTURE_FIELDS = ("model", "columns", "designs", "constants", "time_varying", "refinement")
NEVER_SAVED = ("mixture", "cohort", "distributions")

# The only classes that a file can ask for. Their names and fields are part of the format.
TYPES: dict[str, Any] = {
    **{f"links.{name}": getattr(links, name) for name in links.__all__ if name != "Link"},
    **{f"hazards.{name}": getattr(hazards, name) for name in hazards.__all__ if name != "Hazard"},
    **{x.__name__: x for x in (*MIXTURES, Knot, Columns, RightCensored, IllnessDeath, Design)},
    **{x.__name__: x for x in (Sample, Seen, Range, Classification, Rival, Criteria, Chain)},
}
RESULTS: dict[str, Any] = {"Fit": Fit, "Posterior": Posterior}


def save(result: Result, path: str | PathLike[str]) -> None:
    """See `Result.save`."""
    mixture, arrays = result.mixture, dict[str, np.ndarray]()
    check_can_save(mixture)
    own = {
        x.name: getattr(result, x.name)
        for x in dataclasses.fields(result)
        if x.name not in NEVER_SAVED
    }
    if isinstance(result, Fit):
        own["saved_edges"] = result.flat_edges
    document = {
        "format": FORMAT,
        "version": VERSION,
        "kind": type(result).__name__,
        "estimates": {name: _encode(x, arrays) for name, x in result.summary()["estimate"].items()},
        "mixture": {name: _encode(getattr(mixture, name), arrays) for name in MIXTURE_FIELDS},
        "result": {name: _encode(value, arrays) for name, value in own.items()},
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(DOCUMENT, json.dumps(document, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    write_atomically(path, buffer.getvalue())


def check_can_save(mixture: Mixture) -> None:
    """Refuse a formula that could not be loaded, or that holds subjects' ids."""
    check_formulas(mixture.model, mixture.designs, "Cannot save the model")
    for design in mixture.designs.values():
        reads_ids = matching(mixture.columns.id, columns_of(design.formula)) is not None
        if reads_ids and (design.categories or design.levels):
            raise FileError(f"Cannot save the model: {design.formula!r} holds subjects' ids.")


def load(path: str | PathLike[str]) -> Fit | Posterior:
    """Read a saved fit or posterior. It predicts as before, and no code in the file is run."""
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


def _read(archive: zipfile.ZipFile, path: Any) -> Fit | Posterior:
    document = json.loads(archive.read(DOCUMENT))
    if document["format"] != FORMAT:
        raise ValueError(f"its format is {document['format']!r}")
    if document["version"] > VERSION:
        raise FileError(
            f"Cannot load {path}: its format is version {document['version']}, and this jmjax "
            f"reads up to {VERSION}. Upgrade jmjax."
        )
    reader = _Reader(archive, FROM_VERSION_1 if document["version"] == 1 else {})
    parts = reader.fields("Mixture", document["mixture"])
    own = reader.fields(document["kind"], document["result"])
    check_formulas(parts["model"], parts["designs"], f"Refusing to load {path}")
    mixture = MIXTURES[type(parts["model"])](**parts)
    result = RESULTS[document["kind"]](mixture=mixture, cohort=None, **own)
    theta = result.theta if isinstance(result, Fit) else result.theta_draws
    if (
        list(document["estimates"]) != list(mixture.naming.names)
        or theta.shape[-1] != mixture.space.size
    ):
        raise ValueError("its parameters are not those of its model")
    return result


def _formulas(model: Any, designs: Mapping[str, Design]) -> Iterator[str]:
    yield from (design.formula for design in designs.values())
    yield from model.formulas
    for hazard in model.hazards.values():
        yield from (hazard.covariates, hazard.by_class)


def check_formulas(model: Any, designs: Mapping[str, Design], opening: str) -> None:
    """Refuse a formula that could run code. This evaluates nothing."""
    for formula in _formulas(model, designs):
        columns_of(formula)  # which says best why a formula cannot be read
        if part := not_allowed(formula):
            raise FileError(
                f"{opening}: the formula {formula!r} uses {part}, which a saved model may not. "
                "Compute that term as a column of the table, and fit again."
            )


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for a value. All but plain values and lists are objects with one key, their type."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[name := f"arrays/{len(arrays)}.npy"] = value
        return {"array": name}
    if isinstance(value, pd.DataFrame):
        columns = {name: value[name].tolist() for name in value}
        return {"table": _encode([value.index.name, value.index.tolist(), columns], arrays)}
    for name, kind in TYPES.items():
        if type(value) is kind:
            fields = getattr(value, "_fields", None) or [x.name for x in dataclasses.fields(value)]
            return {name: {field: _encode(getattr(value, field), arrays) for field in fields}}
    if isinstance(value, Mapping):
        return {"map": [_encode(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, list):
        return [_encode(x, arrays) for x in value]
    raise FileError(
        f"Cannot save a {type(value).__name__}, {value!r}. Categories must be text or numbers, and "
        "links and hazards those of jmjax."
    )


@dataclasses.dataclass(frozen=True)
class _Reader:
    """Turns a document's values back into objects, migrating each record as it is read."""

    archive: zipfile.ZipFile
    migrations: Mapping[str, Callable[[Fields], Fields]]

    def fields(self, kind: str, content: dict[str, Any]) -> Fields:
        decoded = {name: self.decode(value) for name, value in content.items()}
        return self.migrations[kind](decoded) if kind in self.migrations else decoded

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind in TYPES:
            return TYPES[kind](**self.fields(kind, content))
        if kind == "array":
            stored = io.BytesIO(self.archive.read(content))
            return np.lib.format.read_array(stored, allow_pickle=False)
        if kind == "table":
            name, index, columns = self.decode(content)
            return pd.DataFrame(columns, pd.Index(index, name=name))
        return {"float": float, "map": dict, "tuple": tuple}[kind](self.decode(content))
