"""What a search finds: modes, and the starts that led to each."""

from dataclasses import dataclass, field, replace

from jmjax.log_likelihood import Likelihood
from jmjax.optimize.multistart import modes
from jmjax.optimize.objective import Run


@dataclass(frozen=True)
class Mode:
    """Where some starts ended up.

    Attributes
    ----------
    run, likelihood
        The last climb, and the likelihood that it was on.
    starts
        The numbers of the starts that led here, from 0.
    quadrature_error
        How far the next finer rules move the log-likelihood here.
    finished
        False if the mode was too low to be worth an exact climb.
    """

    run: Run
    likelihood: Likelihood
    starts: list[int] = field(default_factory=list)
    quadrature_error: float = 0.0
    finished: bool = True

    @property
    def is_confirmed(self) -> bool:
        """Whether an exact climb converged here."""
        return self.finished and self.run.failure is None


@dataclass(frozen=True)
class Findings:
    """What a search found.

    Attributes
    ----------
    modes
        From the best.
    runs
        Each start's first climb. There are none if every parameter was fixed.
    """

    modes: list[Mode]
    runs: list[Run]


def merged(found: list[Mode]) -> list[Mode]:
    """Join the modes whose exact climbs met.

    Parameters
    ----------
    found
        The modes that the scout told apart.

    Returns
    -------
    list of Mode
        The confirmed ones from the highest, and then the rest from the highest.
    """
    confirmed = [mode for mode in found if mode.is_confirmed]
    distinct = []
    for places in modes([mode.run for mode in confirmed]):
        same = [confirmed[place] for place in places]
        starts = [start for mode in same for start in mode.starts]
        distinct.append(replace(same[0], starts=starts))

    rest = [mode for mode in found if not mode.is_confirmed]
    return distinct + sorted(rest, key=lambda mode: -mode.run.value)
