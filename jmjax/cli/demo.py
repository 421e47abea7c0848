"""``jmjax demo``: both models, on simulated cohorts."""

import itertools
from pathlib import Path
from typing import Any

import jmjax as jm
from jmjax.errors import FileError


def demo(folder: Path | None, subjects: int | None) -> bool:
    """Fit, print and report each model; returns whether both converged."""
    if folder is None:
        names = (Path("jmjax-demo" + f"-{k}" * (k > 1)) for k in itertools.count(1))
        folder = next(name for name in names if not name.exists())
    pages = [folder / "changepoint.html", folder / "latent-class.html"]
    if any(page.exists() for page in pages):
        raise FileError(f"{folder} already holds the demo's reports. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)

    print("1. The change point model, on a cohort simulated from the 2006 paper's estimates\n")
    first = _show(jm.datasets.PAPER_MODEL, jm.datasets.paper_cohort(subjects or 2960), 80, pages[0])
    print(
        "\n2. The latent class illness-death model, on a cohort simulated after the 2017 slides\n"
    )
    cohort = jm.datasets.slides_cohort(subjects or 1500)
    second = _show(jm.datasets.slides_model("IST", classes=2), cohort, 5, pages[1])
    return first and second


def _show(model: Any, cohort: jm.Cohort, landmark: float, page: Path) -> bool:
    fit = jm.fit(model, cohort, starts=4, progress=True)
    print(fit)
    risks = jm.predictions.risk(fit, cohort, landmark, horizon=5).sort_values("risk")
    chosen = risks.iloc[[round(share * (len(risks) - 1)) for share in (0, 0.5, 0.9, 1)]]
    print(
        f"\nFive-year risks of dementia at {cohort.columns.time} = {landmark}, lowest to highest:"
    )
    print(chosen.drop(columns="extrapolated").round(3).to_string(index=False))
    jm.write_report(fit, page)
    print(f"\nReport: {page}")
    return fit.converged
