"""Covariate profiles, crossed with the times at which to predict for them."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.data.codes import codes_beyond, refuse_codes
from jmjax.data.columns import as_pandas, numbers
from jmjax.data.formulas import Source
from jmjax.data.names import matching
from jmjax.errors import DataError, suggestion
from jmjax.numerics.arrays import PyTree
from jmjax.predictions.inputs import crossed, times_of
from jmjax.predictions.new_subjects import vouched_for
from jmjax.results.base import Result

Profiles: TypeAlias = pd.DataFrame | Mapping[str, object] | None


class ProfileRows:
    """Profiles crossed with times. `table` is what the result shows of them.

    `used` names the covariates that the quantity depends on. The others may be left out.
    """

    def __init__(
        self, fit: Result, profiles: Profiles, used: set[str], **crossing: ArrayLike | None
    ) -> None:
        given = {} if profiles is None else as_pandas(profiles)
        if not isinstance(given, pd.DataFrame | Mapping):
            raise DataError(f"profiles must be a table, or like {{'CEP': [0, 1]}}; got {given!r}.")
        self._fit = fit
        self.used = used
        self._time = fit.mixture.columns.time or "time"
        self._derived = {name: x for name, x in given.items() if callable(x)}
        self.table = _profile_table({name: x for name, x in given.items() if not callable(x)})
        for name, values in crossing.items():
            if name == "time" and values is None:
                values = self._time  # each profile brings its own
            if isinstance(values, str):
                if values not in self.table:
                    raise DataError(f"Give the {name}s, or a column {values!r} in profiles.")
                self.table[name] = times_of(self.table.pop(values), values)
            elif values is not None:
                replaced = [self._time] if name == "time" else []
                others = self.table.drop(columns=replaced, errors="ignore")
                self.table = crossed(others, **{name: times_of(values, name)})

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy(float)

    @property
    def source(self) -> Source:
        """The rows, for building designs."""
        source = Source(self._column, np.array([f"in row {i}" for i in range(len(self.table))]))
        refuse_chosen_codes(self._fit, source, self.used)
        return source

    def _column(self, name: str) -> pd.Series:
        if name == self._time and "time" in self.table:
            return self.table["time"].rename(name)
        if name in self._derived and "time" in self.table:
            return pd.Series(self._derived[name](self.table["time"]), self.table.index, name=name)
        spare = [x for x in self.table if x == name or x not in self._fit.mixture.formula_columns]
        found = matching(name, spare)
        if found is not None:
            return self.table[found].rename(name)
        if name not in self.used and (value := stand_in(self._fit, name)) is not None:
            return pd.Series(value, self.table.index, name=name)
        nearest = suggestion(name, self.table)
        hint = f" {nearest}" if nearest.startswith("Did") else ""
        raise DataError(
            f"The model needs the column {name!r}, which profiles does not give. If it varies in "
            f"time, give a function, as in {{{name!r}: lambda time: ...}}.{hint}"
        )


def stand_in(fit: Result, name: str) -> object | None:
    """A valid value for a covariate that makes no difference, if one is known."""
    for design in fit.mixture.designs.values():
        if name in design.levels:
            return design.levels[name][0]
    seen = fit.sample.seen.values.get(name)
    return None if seen is None else seen.high


def refuse_chosen_codes(fit: Result, source: Source, names: set[str]) -> None:
    """Refuse the unmistakable codes for missing among covariates that the user chose."""
    ranges = fit.sample.seen.values
    for name in sorted(names & ranges.keys()):
        values = numbers(source.column(name), source.ids)
        codes = codes_beyond(values, ranges[name], plain_only=True)
        refuse_codes(name, values, source.ids, vouched_for(fit, {}), codes)


def _profile_table(columns: Mapping[str, PyTree]) -> pd.DataFrame:
    lengths = {len(x) for x in columns.values() if np.ndim(x)}
    if len(lengths) > 1:
        raise DataError("Each list in profiles needs one value for each profile.")
    if lengths == {0}:
        raise DataError("profiles has no rows.")
    unindexed = {name: list(x) if np.ndim(x) else x for name, x in columns.items()}
    return pd.DataFrame(unindexed, range(max(lengths, default=1)))
