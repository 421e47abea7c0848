"""Links: increasing functions that take a marker's scores to the scale of the latent process."""

from jmjax.links.base import Link
from jmjax.links.beta import Beta
from jmjax.links.coarse import Censored, Rounded
from jmjax.links.identity import Identity
from jmjax.links.linear import Linear
from jmjax.links.ordinal import Ordinal
from jmjax.links.parametric import Parametric
from jmjax.links.splines import Splines

__all__ = [
    "Beta",
    "Censored",
    "Identity",
    "Linear",
    "Link",
    "Ordinal",
    "Parametric",
    "Rounded",
    "Splines",
]
