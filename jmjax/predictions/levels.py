"""The probability of each level of a discrete score, or of a floor or a ceiling."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jax import Array

from jmjax.engine.blocks import Rows
from jmjax.engine.expected_scores import MOST_STEPS, level_probabilities, level_rule
from jmjax.engine.integration import Engine
from jmjax.engine.quantities import Quantity
from jmjax.errors import ModelError
from jmjax.models.mixture import Mixture
from jmjax.predictions.evaluation import evaluate, tidy
from jmjax.predictions.intervals import PROBABILITY
from jmjax.predictions.targets import Target
from jmjax.results.base import Result


@dataclass(frozen=True)
class _Levels:
    """One marker's, over the state or in each class."""

    marker: int
    by_class: bool

    def __call__(self, engine: Engine) -> Array:
        target: Target = engine.block.asked
        assert target.visits is not None
        components = engine.prior() if self.by_class else target.components(engine)
        rule = engine.block.shared
        return level_probabilities(
            engine, components, target.visits, self.marker, rule, self.by_class
        )


def require_levels(mixture: Mixture) -> None:
    """Refuse a model that has no levels to list."""
    measurement = mixture.measurement
    if not measurement.has_edges:
        raise ModelError("by_level needs a marker whose link is Ordinal, Rounded or Censored.")
    for name, link in measurement.links.items():
        if (count := len(link.possible_levels(measurement.facts[name]))) > MOST_STEPS:
            raise ModelError(f"by_level takes up to {MOST_STEPS} levels, and {name} has {count:,}.")


def by_level(
    fit: Result,
    table: pd.DataFrame,
    rows: Rows,
    marker: np.ndarray,
    options: Mapping[str, object],
    *,
    by_class: bool = False,
    finer: float = 0,
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows' table with a line for each level, and each line's place among the rows."""
    if "level" in table:
        raise ModelError(
            "by_level adds a column 'level', which a covariate is called. Rename that."
        )
    measurement, n_classes = fit.mixture.measurement, fit.mixture.n_classes
    tables, places = [], []
    for number, (name, link) in enumerate(measurement.links.items()):
        if not link.has_edges:
            continue
        facts, own = measurement.facts[name], np.flatnonzero(marker == number)
        asked = rows.take(own).having(shared=level_rule(link, facts))
        quantity = Quantity(_Levels(number, by_class))
        estimates = evaluate(fit, quantity, asked, options, PROBABILITY, finer=finer)

        levels = link.possible_levels(facts).tolist()
        if link.named_levels:
            levels = [link.named_levels[int(place)] for place in levels]
        labels = {"level": levels} | ({"class": list(range(1, n_classes + 1))} if by_class else {})
        tables.append(tidy(table.iloc[own], "probability", estimates, **labels))
        places.append(own.repeat(len(estimates.value)))
    place = np.concatenate(places)
    order = np.argsort(place, kind="stable")
    return pd.concat(tables).iloc[order].reset_index(drop=True), place[order]
