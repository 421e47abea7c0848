"""``jmjax demo``: both models, on simulated cohorts."""

import itertools
from pathlib import Path

import jmjax as jm
from jmjax.cli.analysis import Model
from jmjax.errors import FileError


def demo(folder: Path | None, subjects: int | None) -> bool:
    """Fit, print and report each model.

    Parameters
    ----------
    folder
        Where the reports go; by default, a new folder ``jmjax-demo``.
    subjects
        The size of each cohort; by default, those of the original studies.

    Returns
    -------
    bool
        Whether both fits converged.
    """
    folder = folder or _new_folder()
    changepoint_page = folder / "changepoint.html"
    classes_page = folder / "latent-class.html"
    if changepoint_page.exists() or classes_page.exists():
        raise FileError(f"{folder} already holds the demo's reports. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)

    print("1. The change point model, on a cohort simulated from the 2006 paper's estimates\n")
    cohort = jm.datasets.paper_cohort(subjects or 2960)
    first = _show(jm.datasets.PAPER_MODEL, cohort, landmark=80, page=changepoint_page)
    print(
        "\n2. The latent class illness-death model, on a cohort simulated after the 2017 slides\n"
    )
    cohort = jm.datasets.slides_cohort(subjects or 1500)
    model = jm.datasets.slides_model("IST", classes=2)
    second = _show(model, cohort, landmark=5, page=classes_page)
    return first and second


def _new_folder() -> Path:
    numbered = (f"jmjax-demo-{number}" for number in itertools.count(2))
    folders = map(Path, itertools.chain(["jmjax-demo"], numbered))
    return next(folder for folder in folders if not folder.exists())


def _show(model: Model, cohort: jm.Cohort, landmark: float, page: Path) -> bool:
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
