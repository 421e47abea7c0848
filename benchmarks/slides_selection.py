"""The slides' three models with 1 to 4 classes, on 3,328 subjects simulated with 3.

python -m benchmarks.slides_selection [starts]
"""

import sys
import warnings

import jmjax as jm
from benchmarks.timing import timed
from jmjax.datasets import slides_cohort, slides_model

warnings.simplefilter("ignore", jm.FitWarning)
cohort, starts = slides_cohort(), int(sys.argv[1]) if sys.argv[1:] else 5
for markers in (["IST"], ["BVRT"], ["IST", "BVRT"]):
    selection, cpu, _ = timed(
        lambda x=markers: jm.select_classes(slides_model(x), cohort, 4, starts=starts)
    )
    print(
        f"{markers}: BIC picks {selection.best.model.classes}, in {cpu:.0f} CPU s\n{selection}",
        flush=True,
    )
