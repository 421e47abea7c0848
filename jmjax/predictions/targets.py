"""The visit at which a score is wanted."""

from typing import NamedTuple

import numpy as np

from jmjax.engine.blocks import Visits
from jmjax.engine.integration import Engine
from jmjax.engine.latent import Components


class Target(NamedTuple):
    """The visit whose score is wanted, or None for their own; and any known change point."""

    visits: Visits | None = None
    log_changepoint: np.ndarray | None = None

    def components(self, engine: Engine) -> Components:
        """The state: at that change point, or else given any scores and events in the block."""
        if self.log_changepoint is None:
            return engine.given_data()
        return engine.at_changepoint(self.log_changepoint)
