"""Public samples of the Paquid cohort, and cohorts simulated after the two papers.

Paquid is the work of the Paquid study group, Bordeaux (Letenneur and others, 1994). The samples
come with the R packages lcmm and SmoothHazard, and are downloaded on first use.
"""

from jmjax.datasets.downloads import FILES, paq1000, paquid
from jmjax.datasets.paper import PAPER_MODEL, PAPER_PARAMS, paper_cohort
from jmjax.datasets.slides import SLIDES_PARAMS, slides_cohort, slides_model

__all__ = [
    "FILES",
    "PAPER_MODEL",
    "PAPER_PARAMS",
    "SLIDES_PARAMS",
    "paper_cohort",
    "paq1000",
    "paquid",
    "slides_cohort",
    "slides_model",
]
