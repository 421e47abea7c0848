"""What a saved model may not hold: anything that could run code, and subjects' ids."""

from collections.abc import Iterator, Mapping

from jmjax import hazards, links
from jmjax.data.allowed_formulas import not_allowed
from jmjax.data.formulas import Design, columns_of
from jmjax.data.names import matching
from jmjax.errors import FileError
from jmjax.models.binding import Model
from jmjax.models.mixture import Mixture

# Their names and fields are part of the format.
PARTS: dict[str, type] = {
    "links.Identity": links.Identity,
    "links.Linear": links.Linear,
    "links.Beta": links.Beta,
    "links.Splines": links.Splines,
    "links.Ordinal": links.Ordinal,
    "links.Rounded": links.Rounded,
    "links.Censored": links.Censored,
    "hazards.Weibull": hazards.Weibull,
    "hazards.Piecewise": hazards.Piecewise,
    "hazards.Splines": hazards.Splines,
}


def check_can_save(mixture: Mixture) -> None:
    """Refuse a model that could not be loaded, or whose formulas hold subjects' ids.

    Parameters
    ----------
    mixture
        The model, with what it has learnt.
    """
    model = mixture.model
    curves = {name: link.continuous for name, link in model.links.items()}
    for role, parts in (("link", curves), ("link", model.links), ("hazard", model.hazards)):
        for name, part in parts.items():
            if type(part) not in PARTS.values():
                raise FileError(
                    f"Cannot save the model: the {role} of {name!r} is {type(part).__name__}, "
                    "which is not one of jmjax's own, and a saved model holds no code. Keep "
                    "fit.params, as with fit.params.to_csv(), and give them to jm.fit(model, "
                    f"cohort, fixed=...) or init=...; or use a {role} from jm.{role}s."
                )
    check_formulas(model, mixture.designs, "Cannot save the model")
    for design in mixture.designs.values():
        reads_ids = matching(mixture.columns.id, columns_of(design.formula)) is not None
        if reads_ids and (design.categories or design.levels):
            raise FileError(f"Cannot save the model: {design.formula!r} holds subjects' ids.")


def check_formulas(model: Model, designs: Mapping[str, Design], opening: str) -> None:
    """Refuse a formula that could run code. This evaluates nothing.

    Parameters
    ----------
    model, designs
        Whose formulas to check.
    opening
        How the message starts.
    """
    for formula in _formulas(model, designs):
        columns_of(formula)  # which says best why a formula cannot be read
        if part := not_allowed(formula):
            raise FileError(
                f"{opening}: the formula {formula!r} uses {part}, which a saved model may not. "
                "Compute that term as a column of the table, and fit again."
            )


def _formulas(model: Model, designs: Mapping[str, Design]) -> Iterator[str]:
    yield from (design.formula for design in designs.values())
    yield from model.formulas
    for hazard in (model.hazards or {}).values():
        yield hazard.covariates
        yield hazard.by_class
