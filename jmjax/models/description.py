"""What the two model descriptions share."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from jmjax.data.outcomes import DEATH_AFTER_ONSET
from jmjax.errors import ModelError, first_few, suggestion
from jmjax.hazards import Hazard

K = TypeVar("K")
V = TypeVar("V")


class FrozenMap(Mapping[K, V]):
    """A dictionary that cannot change, as part of a frozen description. Order counts."""

    def __init__(self, items: Mapping[K, V]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: K) -> V:
        return self._items[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(tuple(self._items.items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and list(self.items()) == list(other.items())

    def __repr__(self) -> str:
        return repr(self._items)


def settle(model: object, **fields: object) -> None:
    """Put a frozen description's fields in their standard form."""
    for name, value in fields.items():
        object.__setattr__(model, name, value)


def check_formulas(**formulas: object) -> None:
    """Refuse anything but text."""
    for name, formula in formulas.items():
        if not isinstance(formula, str):
            raise ModelError(f"{name} must be a formula such as 'CEP + male', not {formula!r}.")


def checked_hazards(hazards: object) -> FrozenMap[str, Hazard]:
    """Hazards by transition."""
    hazards = {} if hazards is None else hazards
    if not isinstance(hazards, Mapping) or not all(isinstance(x, Hazard) for x in hazards.values()):
        raise ModelError(f"hazards must be like {{'death': jm.hazards.Weibull()}}: {hazards!r}.")
    for name, hazard in hazards.items():
        if hazard.semi_markov and name != DEATH_AFTER_ONSET:
            raise ModelError(f"Only {DEATH_AFTER_ONSET!r} can be semi-Markov, not {name!r}.")
    return FrozenMap(hazards)


def match_transitions(modelled: list[str], observed: tuple[str, ...]) -> None:
    """Refuse a model whose hazards are not those of the outcome."""
    for name in modelled:
        if name not in observed:
            advice = suggestion(name, observed) if observed else "Give the Cohort an outcome."
            raise ModelError(
                f"The model has a hazard of {name!r}, but the outcome has none. {advice}"
            )
    if missing := [name for name in observed if name not in modelled]:
        raise ModelError(f"The outcome needs a hazard of {first_few(missing)}: add it to hazards=.")
