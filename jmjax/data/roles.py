"""Which columns of a cohort mean what."""

from dataclasses import dataclass, field

from jmjax.data.codes import Genuine
from jmjax.data.file_options import ReadingOptions
from jmjax.data.outcomes import Outcome


@dataclass(frozen=True)
class Columns:
    """Which columns mean what. A fit keeps this, to read new subjects the same way.

    Parameters
    ----------
    id, time, outcome, time_zero, day_first, genuine
        As given to `Cohort`.
    reading
        The options of `read_table` that an analysis file gave.
    """

    id: str | None = None
    time: str | None = None
    outcome: Outcome | None = None
    time_zero: str | None = None
    day_first: bool | None = None
    genuine: Genuine = field(default_factory=dict)
    reading: ReadingOptions = field(default_factory=lambda: ReadingOptions())

    @property
    def names(self) -> list[str]:
        """The columns that have a role."""
        roles = [self.id, self.time, self.time_zero]
        if self.outcome is not None:
            roles += [*self.outcome.time_columns, *self.outcome.status_columns]
        return [name for name in roles if isinstance(name, str)]
