"""Values as JSON and arrays. All but plain values and lists are objects keyed by their type."""

import dataclasses
import io
import math
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from jmjax.data.codes import Range
from jmjax.data.cohort import Columns
from jmjax.data.formulas import Design
from jmjax.data.outcomes import IllnessDeath, RightCensored
from jmjax.errors import FileError
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.latent_class import Knot, LatentClassModel
from jmjax.optimize.objective import Criteria
from jmjax.results.classes import Classification
from jmjax.results.sample import Sample
from jmjax.results.saving.draws import SavedDraws
from jmjax.results.saving.fits import SavedOptimum
from jmjax.results.saving.natural import Anchor, Place, Points
from jmjax.results.saving.safety import PARTS
from jmjax.results.seen import Seen
from jmjax.results.uncertainty import Estimates

Json: TypeAlias = "str | int | float | list[Json] | dict[str, Json] | None"
Fields: TypeAlias = dict[str, Any]  # a record's, as read from a file

# The only classes that a file can ask for. Their names and fields are part of the format.
TYPES: dict[str, type] = PARTS | {
    kind.__name__: kind
    for kind in (
        *(ChangePointModel, LatentClassModel, Knot, Columns, RightCensored, IllnessDeath, Design),
        *(Sample, Seen, Range, Classification, Criteria),
        *(SavedOptimum, SavedDraws, Estimates, Place, Points, Anchor),
    )
}
_TYPE_NAMES = {kind: name for name, kind in TYPES.items()}


class Encoder:
    """Turns values into JSON, and collects in `arrays` the members that the JSON refers to."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def fields(self, fields: Mapping[str, object]) -> dict[str, Json]:
        """A record's fields."""
        return {name: self.value(value) for name, value in fields.items()}

    def value(self, value: object) -> Json:
        """One value."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            name = f"arrays/{len(self.arrays)}.npy"
            self.arrays[name] = value
            return {"array": name}
        if isinstance(value, pd.DataFrame):
            columns = {name: value[name].tolist() for name in value}
            return {"table": self.value([value.index.name, value.index.tolist(), columns])}
        if type(value) in _TYPE_NAMES:
            return {_TYPE_NAMES[type(value)]: self.fields(fields_of(value))}
        if isinstance(value, Mapping):
            return {"map": [self.value(list(pair)) for pair in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": self.value(list(value))}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        raise FileError(
            f"Cannot save a {type(value).__name__}, {value!r}. Categories must be text or numbers, "
            "and the parts of a model those of jmjax."
        )


def fields_of(record: Any) -> dict[str, object]:
    """The fields of a named tuple or a dataclass."""
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return record._asdict()


def built(kind: str, fields: Fields) -> object:
    """A record as an object of its class."""
    return TYPES[kind](**fields)


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Turns JSON back into values. `build` makes each record from its type's name and fields."""

    archive: zipfile.ZipFile
    build: Callable[[str, Fields], object] = built

    def fields(self, fields: Mapping[str, Json]) -> Fields:
        """A record's fields."""
        return {name: self.value(value) for name, value in fields.items()}

    def value(self, value: Json) -> Any:
        """One value."""
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if isinstance(content, dict):
            return self.build(kind, self.fields(content))
        decoded = self.value(content)
        if kind == "array":
            stored = io.BytesIO(self.archive.read(decoded))
            return np.lib.format.read_array(stored, allow_pickle=False)
        if kind == "table":
            index_name, index, columns = decoded
            return pd.DataFrame(columns, pd.Index(index, name=index_name))
        return {"float": float, "map": dict, "tuple": tuple}[kind](decoded)
