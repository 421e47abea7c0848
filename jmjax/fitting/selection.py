"""Choosing the number of classes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError
from jmjax.fitting.estimate import fit
from jmjax.models.latent_class import LatentClassModel
from jmjax.results.comparison import compare
from jmjax.results.fit import Fit


@dataclass(frozen=True, repr=False)
class Selection:
    """Fits by number of classes, and their `table` of criteria."""

    fits: dict[int, Fit]
    table: pd.DataFrame

    @property
    def best(self) -> Fit:
        """The converged fit with the lowest BIC."""
        converged = [x for x in self.fits.values() if x.converged]
        if not converged:
            raise ModelError("None of the fits converged. Print one to see why.")
        return min(converged, key=lambda x: x.bic)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.2f}".format)

    def _repr_html_(self) -> str:
        return self.table.to_html(float_format="{:.2f}".format)


def select_classes(
    model: LatentClassModel,
    cohort: Cohort,
    classes: int | Iterable[int] | None = None,
    **options: Any,
) -> Selection:
    """Fit a model with 1 to G classes, and tabulate the criteria for choosing between them.

    `classes` is G (by default the model's), or the numbers to try. Other options go to `fit`.
    The table has the log-likelihood, AIC, BIC, ICL, entropy, each class's share of the subjects,
    and how many of the starts reached the best optimum.
    """
    if not isinstance(model, LatentClassModel):
        raise ModelError("Only a LatentClassModel has classes to select.")
    classes = model.classes if classes is None else classes
    counts = classes if isinstance(classes, Iterable) else range(1, classes + 1)
    models = {count: replace(model, classes=count) for count in counts}
    fits = {count: fit(x, cohort, **options) for count, x in models.items()}
    table = compare(fits).rename_axis("classes")
    for count, result in fits.items():
        found = result.classification
        shares = [1.0] if found is None else found.table["share"]
        more = {
            "icl": result.bic + (0 if found is None else 2 * found.uncertainty),
            "entropy": 1.0 if found is None else found.entropy,
            "best_reached": (result.starts["mode"] == 1).sum(),
            "starts": len(result.starts),
            **{f"share_{g}": share for g, share in enumerate(shares, 1)},
        }
        for column, value in more.items():
            table.loc[count, column] = value
    return Selection(fits, table.astype({"best_reached": int, "starts": int}))
