"""Choosing the number of classes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Unpack

import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, warn
from jmjax.fitting.estimate import FitOptions, fit
from jmjax.models.latent_class import LatentClassModel
from jmjax.results import links_in_words
from jmjax.results.comparison import compare_fits
from jmjax.results.fit import Fit


@dataclass(frozen=True, repr=False)
class Selection:
    """Fits by number of classes, and their criteria.

    Attributes
    ----------
    fits : dict
        The `Fit` for each number of classes.
    table : pandas.DataFrame
        A row for each; `select_classes` lists the columns.
    """

    fits: dict[int, Fit]
    table: pd.DataFrame

    @property
    def best(self) -> Fit:
        """The converged fit with the lowest BIC."""
        converged = [result for result in self.fits.values() if result.converged]
        if not converged:
            raise ModelError("None of the fits converged. Print one to see why.")
        return min(converged, key=lambda result: result.bic)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.2f}".format)

    def _repr_html_(self) -> str:
        return self.table.to_html(float_format="{:.2f}".format)


def select_classes(
    model: LatentClassModel,
    cohort: Cohort,
    classes: int | Iterable[int] | None = None,
    **options: Unpack[FitOptions],
) -> Selection:
    """Fit a model with 1 to G classes, and tabulate the criteria for choosing between them.

    Parameters
    ----------
    model, cohort
        What to fit, and to whom.
    classes
        G, or the numbers of classes to try. By default, G is the model's own number.
    **options
        Passed to `fit`.

    Returns
    -------
    Selection
        Its table has a row for each number of classes, with the columns of `compare`
        (``loglik``, ``n_parameters``, ``aic``, ``delta_aic``, ``bic``, ``delta_bic``,
        ``converged``); ``icl`` and ``entropy``; ``best_reached``, how many of the ``starts``
        reached the best optimum; and ``share_1``, ``share_2``, ..., each class's share of the
        subjects.
    """
    if not isinstance(model, LatentClassModel):
        raise ModelError("Only a LatentClassModel has classes to select.")
    if classes is None:
        classes = model.classes
    counts = classes if isinstance(classes, Iterable) else range(1, classes + 1)

    # Describe every model first, so that a bad number is refused before any fit.
    models = {count: replace(model, classes=count) for count in counts}
    fits = {count: fit(candidate, cohort, **options) for count, candidate in models.items()}

    if max(fits, default=1) > 1:
        for risk in links_in_words.risks_of_links(fits[max(fits)].mixture):
            warn(risk, stacklevel=2)

    table = compare_fits(fits).rename_axis("classes")
    for count, result in fits.items():
        for column, value in _class_columns(result).items():
            table.loc[count, column] = value
    return Selection(fits, table.astype({"best_reached": int, "starts": int}))


def _class_columns(result: Fit) -> dict[str, float]:
    """What a fit's row has beyond the columns of `compare`."""
    classification = result.classification
    if classification is None:  # with one class, everyone's is certain
        icl = result.bic
        entropy = 1.0
        shares = [1.0]
    else:
        icl = result.bic + 2 * classification.uncertainty
        entropy = classification.entropy
        shares = list(classification.table["share"])

    columns = {
        "icl": icl,
        "entropy": entropy,
        "best_reached": (result.starts["mode"] == 1).sum(),
        "starts": len(result.starts),
    }
    for number, share in enumerate(shares, start=1):
        columns[f"share_{number}"] = share
    return columns
