"""The 2017 slides' latent class model, and a cohort simulated after it."""

import numpy as np
import pandas as pd

from jmjax import hazards, links
from jmjax.data.cohort import Cohort
from jmjax.models.latent_class import LatentClassModel
from jmjax.simulation import simulate

DECADES = "I(years / 10)"
DECADES_SQUARED = "I((years / 10) ** 2)"

DIPLOMA_SHARE = 0.66
MALE_SHARE = 0.42
ENTRY_AGE_SHAPE = (1.15, 2.3)  # of a Beta distribution, stretched over the ages from 65 to 95
SCHEDULE = [0, 1, 3, 5, 8, 10, 12, 15, 17, 20, 22, 25]  # years since entry
DROPOUT = 0.04  # after each visit
MISSING_SHARE = 0.1  # of scores


def slides_model(markers: str | list[str], classes: int = 3) -> LatentClassModel:
    """The 2017 slides' model of scores, onset and death.

    Parameters
    ----------
    markers
        ``"IST"``, ``"BVRT"`` (Benton's test) or a list of both.
    classes
        How many latent classes.

    Returns
    -------
    LatentClassModel
        Time is ``years`` since entry. The covariates are ``CEP``, ``male`` and ``age0``, the age
        at entry in decades from 75.
    """
    link_of = {"IST": links.Beta(0, 40), "BVRT": links.Beta(0, 15)}
    chosen = [markers] if isinstance(markers, str) else markers
    time = f"{DECADES} + {DECADES_SQUARED}"
    death = hazards.Weibull(by_class="age0 + male + CEP")
    return LatentClassModel(
        {name: link_of[name] for name in chosen},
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


def _by_class(stem: str, values: list[float]) -> dict[str, float]:
    return {f"{stem}[{number}]": value for number, value in enumerate(values, start=1)}


# The slides print no estimates. These are made up, to give a cohort that looks like theirs.
SLIDES_PARAMS = {
    **_by_class("membership.intercept", [0.9, 0.5]),
    "mean.intercept[2]": -0.3,
    "mean.intercept[3]": -1.2,
    **_by_class(f"mean.{DECADES}", [-0.3, -0.7, -2.6]),
    **_by_class(f"mean.{DECADES_SQUARED}", [-0.1, -0.6, -0.3]),
    "mean.age0": -0.6,
    "mean.CEP": 1.0,
    "mean.I(years == 0)": -0.25,
    f"mean.age0:{DECADES}": -0.2,
    f"mean.age0:{DECADES_SQUARED}": -0.02,
    "contrast.age0(IST)": -0.05,
    "contrast.CEP(IST)": -0.2,
    f"random.cov(intercept,{DECADES})": -0.1,
    f"random.cov(intercept,{DECADES_SQUARED})": 0.01,
    f"random.var({DECADES})": 0.3,
    f"random.cov({DECADES},{DECADES_SQUARED})": -0.07,
    f"random.var({DECADES_SQUARED})": 0.03,
    **_by_class("random.scale", [0.8, 0.9]),
    "marker.sd(IST)": 0.5,
    "marker.sd(BVRT)": 0.7,
    "residual.sd(IST)": 0.7,
    "residual.sd(BVRT)": 1.2,
    "link.a(IST)": 1.4,
    "link.b(IST)": 1.1,
    "link.location(IST)": 0.55,
    "link.scale(IST)": 0.06,
    "link.a(BVRT)": 1.5,
    "link.b(BVRT)": 0.9,
    "link.location(BVRT)": 0.52,
    "link.scale(BVRT)": 0.06,
    **_by_class("onset.shape", [3.0, 3.0, 1.8]),
    **_by_class("onset.scale", [32.0, 14.0, 6.5]),
    **_by_class("onset.age0", [0.9, 0.8, 0.6]),
    **_by_class("onset.CEP", [-0.5, -0.5, -0.3]),
    **_by_class("death.shape", [1.8, 1.6, 1.4]),
    **_by_class("death.scale", [19.0, 20.0, 15.0]),
    **_by_class("death.age0", [1.0, 0.9, 0.8]),
    **_by_class("death.male", [0.6, 0.5, 0.5]),
    **_by_class("death.CEP", [-0.1, -0.1, 0.0]),
    **_by_class("death_after_onset.shape", [1.8, 1.7, 1.5]),
    **_by_class("death_after_onset.scale", [14.0, 12.0, 8.0]),
    **_by_class("death_after_onset.age0", [0.7, 0.6, 0.6]),
    **_by_class("death_after_onset.male", [0.5, 0.5, 0.4]),
    **_by_class("death_after_onset.CEP", [0.0, 0.1, 0.0]),
}


def slides_cohort(n_subjects: int = 3328, years: float = 25, seed: int = 0) -> Cohort:
    """A cohort simulated from ``slides_model(["IST", "BVRT"])`` at `SLIDES_PARAMS`.

    Parameters
    ----------
    n_subjects, years
        The cohort's size and length of follow-up. The slides' training sample has 3,328 subjects
        over 25 years, and their validation one 8,809 over 12.
    seed
        The same seed gives the same cohort.

    Returns
    -------
    Cohort
        Scores of ``IST`` and ``BVRT`` by ``years``, the model's covariates, and an illness-death
        outcome.
    """
    random = np.random.default_rng([seed, 1])
    entry_age = 65 + 30 * random.beta(*ENTRY_AGE_SHAPE, n_subjects)
    subjects = pd.DataFrame(
        {
            "age0": (entry_age - 75) / 10,
            "CEP": (random.random(n_subjects) < DIPLOMA_SHARE).astype(int),
            "male": (random.random(n_subjects) < MALE_SHARE).astype(int),
        }
    )
    return simulate(
        slides_model(["IST", "BVRT"]),
        subjects,
        params=SLIDES_PARAMS,
        schedule=[due for due in SCHEDULE if due <= years],
        dropout=DROPOUT,
        missing=MISSING_SHARE,
        time="years",
        seed=seed,
    )
