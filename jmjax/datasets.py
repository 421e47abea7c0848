"""Public samples of the Paquid cohort, and cohorts simulated after the two papers.

Paquid is the work of the Paquid study group, Bordeaux (Letenneur and others, 1994). The samples
come with the R packages lcmm and SmoothHazard, and are downloaded on first use.
"""

import hashlib
import os
from pathlib import Path

import numpy as np
import pandas as pd

from jmjax import hazards, links
from jmjax.data.cohort import Cohort
from jmjax.data.reading import read_table
from jmjax.errors import FileError
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.latent_class import LatentClassModel
from jmjax.simulation import simulate

_GITHUB = "https://raw.githubusercontent.com"
FILES = {
    "paquid.rda": (
        f"{_GITHUB}/CecileProust-Lima/lcmm/c7fa7c227d8be5a180f3ad9a2d66284609ce9e5d/data/paquid.rda",
        "7f9e11d1831507c0de8b340138f4afed9211acefe8da61f7bec2dc0d643fef33",
    ),
    "Paq1000.txt": (
        f"{_GITHUB}/tagteam/SmoothHazard/9742f0c95348e3c4f86cb2558a09aa39f19caf5d/data/Paq1000.txt",
        "a9bbd246c25d573a313ccd2c46d8b61e53c8e1a03d905cab27c7472775cf99e0",
    ),
}


def paquid() -> pd.DataFrame:
    """500 subjects, a row for each visit.

    The scores are ``MMSE``, ``BVRT`` and ``IST``, at ``age``. Subjects enter at ``age_init``
    and leave at ``agedem``, with ``dem`` 1 for dementia. ``CEP`` is 1 for a primary school
    diploma. There are no deaths.
    """
    return read_table(_fetch("paquid.rda"))


def paq1000() -> pd.DataFrame:
    """1,000 subjects, a row for each, with interval-censored dementia and death, and no scores.

    The ages are ``e`` (entry), ``l`` (last seen healthy), ``r`` (diagnosis, where ``dementia``
    is 1) and ``t`` (death or last news, as ``death`` says).
    """
    return read_table(_fetch("Paq1000.txt"))


def _fetch(name: str) -> Path:
    url, checksum = FILES[name]
    if folder := os.environ.get("JMJAX_DATA"):
        path = Path(folder) / name
        if not path.is_file():
            raise FileError(f"JMJAX_DATA is {folder}, which has no {name}. Get it from {url}.")
        if hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            raise FileError(f"{path} has the wrong checksum. Get it again from {url}.")
        return path
    import pooch

    try:
        return Path(pooch.retrieve(url, f"sha256:{checksum}", name, pooch.os_cache("jmjax")))
    except (OSError, ValueError) as error:
        raise FileError(
            f"Could not download {url} ({error}). Put the file in a folder, and set the "
            "environment variable JMJAX_DATA to that folder."
        ) from error


def _named(stem: str, values: list[float]) -> dict[str, float]:
    return {f"{stem}[{g}]": value for g, value in enumerate(values, 1)}


PAPER_MODEL = ChangePointModel(
    "BVRT",
    degree=3,
    random=[0, 2, 3],
    origin=65,
    unit=10,
    trajectory="low_education",
    changepoint="low_education",
    onset="low_education",
)

# The 2006 paper's estimates, unrounded to agree with both of its tables. It prints no variances:
# these give about as many cases and out-of-range scores as it reports.
PAPER_PARAMS = {
    "trajectory0.intercept": 12.5,
    "trajectory0.low_education": -1.85,
    "trajectory1.intercept": -0.8,
    "trajectory1.low_education": 0.51,
    "trajectory2.intercept": -0.19,
    "trajectory2.low_education": 0.18,
    "trajectory3.intercept": 0.012,
    "trajectory3.low_education": -0.0117,
    "random.var(0)": 1.3225,
    "random.cov(0,2)": -0.008625,
    "random.cov(0,3)": 0.000184,
    "random.var(2)": 0.000625,
    "random.cov(2,3)": -1.8e-05,
    "random.var(3)": 6.4e-07,
    "residual.sd": 1.55,
    "changepoint.intercept": 4.5031,
    "changepoint.low_education": -0.2589,
    "changepoint.sd": 0.085,
    "onset.intercept": 1.0865,
    "onset.low_education": 0.1307,
    "onset.log_changepoint": 0.768,
    "onset.sd": 0.05,
}


def paper_cohort(n_subjects: int = 2960, seed: int = 0) -> Cohort:
    """A cohort simulated with the 2006 paper's design, from `PAPER_MODEL` at `PAPER_PARAMS`."""
    random, offered = np.random.default_rng([seed, 1]), int(1.3 * n_subjects) + 50
    subjects = pd.DataFrame(
        {
            "low_education": (random.random(offered) < 0.38) * 1,
            "entry": 65 + 32 * random.beta(1.15, 2.3, offered),
        }
    )
    last_visit = np.array([0.12, 0.12, 0.13, 0.11, 0.52])
    cohort = simulate(
        PAPER_MODEL,
        subjects,
        params=PAPER_PARAMS,
        schedule=[1, 3, 5, 8, 10],
        dropout=list(last_visit / last_visit[::-1].cumsum()[::-1])[:-1],
        missing=0.25,
        select=True,
        seed=seed,
    )
    return cohort.resample(np.arange(n_subjects))


def slides_model(markers: str | list[str], classes: int = 3) -> LatentClassModel:
    """The 2017 slides' model of ``"IST"``, ``"BVRT"`` (Benton's test) or a list of both.

    Time is ``years`` since entry, and ``age0`` is the age at entry in decades from 75.
    """
    ranges = {"IST": links.Beta(0, 40), "BVRT": links.Beta(0, 15)}
    chosen = [markers] if isinstance(markers, str) else markers
    time, death = (
        "I(years / 10) + I((years / 10) ** 2)",
        hazards.Weibull(by_class="age0 + male + CEP"),
    )
    return LatentClassModel(
        {name: ranges[name] for name in chosen},
        classes=classes,
        by_class=time,
        common=f"age0 + CEP + I(years == 0) + age0:({time})",
        random=time,
        class_variance=True,
        contrasts="age0 + CEP" if len(chosen) > 1 else "1",
        hazards={
            "onset": hazards.Weibull(by_class="age0 + CEP"),
            "death": death,
            "death_after_onset": death,
        },
    )


_T, _T2 = "I(years / 10)", "I((years / 10) ** 2)"

# The slides print no estimates. These are made up, to give a cohort that looks like theirs.
SLIDES_PARAMS = {
    **_named("membership.intercept", [0.9, 0.5]),
    "mean.intercept[2]": -0.3,
    "mean.intercept[3]": -1.2,
    **_named(f"mean.{_T}", [-0.3, -0.7, -2.6]),
    **_named(f"mean.{_T2}", [-0.1, -0.6, -0.3]),
    "mean.age0": -0.6,
    "mean.CEP": 1.0,
    "mean.I(years == 0)": -0.25,
    f"mean.age0:{_T}": -0.2,
    f"mean.age0:{_T2}": -0.02,
    "contrast.age0(IST)": -0.05,
    "contrast.CEP(IST)": -0.2,
    f"random.cov(intercept,{_T})": -0.1,
    f"random.cov(intercept,{_T2})": 0.01,
    f"random.var({_T})": 0.3,
    f"random.cov({_T},{_T2})": -0.07,
    f"random.var({_T2})": 0.03,
    **_named("random.scale", [0.8, 0.9]),
    "marker.sd(IST)": 0.5,
    "marker.sd(BVRT)": 0.7,
    "residual.sd(IST)": 0.7,
    "residual.sd(BVRT)": 1.2,
    **{
        f"link.{x}(IST)": y
        for x, y in {"a": 1.4, "b": 1.1, "location": 0.55, "scale": 0.06}.items()
    },
    **{
        f"link.{x}(BVRT)": y
        for x, y in {"a": 1.5, "b": 0.9, "location": 0.52, "scale": 0.06}.items()
    },
    **_named("onset.shape", [3.0, 3.0, 1.8]),
    **_named("onset.scale", [32.0, 14.0, 6.5]),
    **_named("onset.age0", [0.9, 0.8, 0.6]),
    **_named("onset.CEP", [-0.5, -0.5, -0.3]),
    **_named("death.shape", [1.8, 1.6, 1.4]),
    **_named("death.scale", [19.0, 20.0, 15.0]),
    **_named("death.age0", [1.0, 0.9, 0.8]),
    **_named("death.male", [0.6, 0.5, 0.5]),
    **_named("death.CEP", [-0.1, -0.1, 0.0]),
    **_named("death_after_onset.shape", [1.8, 1.7, 1.5]),
    **_named("death_after_onset.scale", [14.0, 12.0, 8.0]),
    **_named("death_after_onset.age0", [0.7, 0.6, 0.6]),
    **_named("death_after_onset.male", [0.5, 0.5, 0.4]),
    **_named("death_after_onset.CEP", [0.0, 0.1, 0.0]),
}


def slides_cohort(n_subjects: int = 3328, years: float = 25, seed: int = 0) -> Cohort:
    """A cohort simulated from ``slides_model(["IST", "BVRT"])`` at `SLIDES_PARAMS`.

    Their training sample has 3,328 subjects over 25 years, and their validation one 8,809 over 12.
    """
    random = np.random.default_rng([seed, 1])
    subjects = pd.DataFrame(
        {
            "age0": (65 + 30 * random.beta(1.15, 2.3, n_subjects) - 75) / 10,
            "CEP": (random.random(n_subjects) < 0.66) * 1,
            "male": (random.random(n_subjects) < 0.42) * 1,
        }
    )
    due = [0, 1, 3, 5, 8, 10, 12, 15, 17, 20, 22, 25]
    return simulate(
        slides_model(["IST", "BVRT"]),
        subjects,
        params=SLIDES_PARAMS,
        schedule=[x for x in due if x <= years],
        dropout=0.04,
        missing=0.1,
        time="years",
        seed=seed,
    )
