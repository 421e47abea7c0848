"""What is chosen, named and refused before any fit."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import jmjax as jm
from jmjax.fitting.common_scale import markers_to_recast, recast
from jmjax.links import Beta, Censored, Identity, Linear, Ordinal
from jmjax.models.binding import bind
from jmjax.results import links_in_words
from jmjax.results.comparison import _check_same_scale

LATENT = np.random.default_rng(0).normal(size=800)
WHOLE = (28.5 + 2.5 * LATENT).round().clip(max=30)


def cohort(scores, **others):
    row = np.arange(len(scores))
    visits = pd.DataFrame({"id": row // 4, "t": row % 4.0, "y": scores, **others})
    return jm.Cohort(visits, id="id", time="t")


def bound(scores, link=None, **options):
    return bind(jm.LatentClassModel({"y": link}, **options), cohort(scores))


@pytest.mark.parametrize(
    ("scores", "high", "step"),
    [
        (WHOLE, 30, 1),
        (np.r_[29.9, 27.9, WHOLE[2:]], 30, 1),  # two that were prorated
        (np.where(WHOLE == 30, 42, WHOLE), 42, 13),  # an uneven scale
        (LATENT.clip(max=0.5), 0.5, 0),
    ],
)
def test_the_default_step_is_the_gap_at_the_ceiling(scores, high, step):
    assert bound(scores).model.links["y"] == Censored(high=high, step=step)


@pytest.mark.parametrize("end", [0.1, 0.3])
def test_single_precision_scores_are_at_the_end_that_was_stated(end):
    for side, scores in (("low", LATENT.clip(end)), ("high", LATENT.clip(max=end))):
        mixture = bound(scores.astype("float32"), Censored(**{side: end}))
        link, facts = mixture.model.links["y"], mixture.measurement.facts["y"]
        ends = link.ends(facts, scores.astype("float32").astype(float))
        assert ((ends.low != ends.high) == (scores == end)).all()
        assert not links_in_words.risks(mixture)


def test_a_pile_that_a_censored_link_misses_gets_a_note():
    (note,) = links_in_words.risks(bound(WHOLE, Censored(low=0, step=1)))
    assert "of its scores are 30" in note
    (note,) = links_in_words.risks(bound(WHOLE, Identity(), serial="brownian"))
    assert "Leave out serial=" in note


def test_the_printed_link_is_the_one_that_was_chosen():
    scores = cohort(np.log(2) + LATENT.clip(0), z=LATENT)
    mixture = bind(jm.LatentClassModel(["z", "y"]), scores)
    line = links_in_words.choices(mixture)[1]
    typed = eval(line.removeprefix("Link of y: ").partition(", since")[0], vars(jm.links))
    assert typed.link == Linear()
    assert typed.is_end(np.log(2))


def test_a_bound_model_leaves_nothing_to_another_cohort():
    first = bind(jm.LatentClassModel(["y", "z"]), cohort(LATENT, z=LATENT**3)).model
    assert first.falling == ()
    assert bind(first, cohort(WHOLE, z=-LATENT)).model == first


def test_an_identity_link_on_a_marker_that_falls_gets_a_note():
    model = jm.LatentClassModel({"y": Identity(), "z": Identity()})
    (note,) = links_in_words.risks(bind(model, cohort(LATENT, z=-LATENT)))
    assert note.startswith("z falls")


def test_thresholds_keep_their_numbers_where_a_stated_level_is_absent():
    names = bound(np.digitize(LATENT, [-1, 1]) + 1, Ordinal(range(4))).naming.names
    assert [name for name in names if "link" in name] == ["link.threshold2", "link.threshold3"]


def test_intervals_from_pandas_are_levels():
    link = bound(pd.cut(LATENT, [-9, 0, 9])).model.links["y"]
    assert link == Ordinal(["(-9, 0]", "(0, 9]"])


def test_counts_choose_the_link_that_the_repeated_subjects_would():
    scores = np.r_[[3.5] * 12, LATENT[12:]]
    count = np.where(np.arange(800) < 12, 10, 1)
    visits = cohort(scores).visits.assign(n=count)
    counted = jm.Cohort(visits, id="id", time="t", counts="n")
    assert bound(scores).model.links["y"] == Identity()
    assert bind(jm.LatentClassModel("y"), counted).model.links["y"] == Censored(high=3.5)


def test_straight_links_are_compared_as_they_are_and_serial_ones_say_why_not():
    straight = [bound(WHOLE, Identity(), serial="brownian"), bound(WHOLE, Linear())]
    assert markers_to_recast(straight) == [{}, {}]
    own, _ = markers_to_recast([straight[0], bound(WHOLE, Beta(0, 30))])
    with pytest.raises(jm.ModelError, match="serial correlation gives none"):
        recast(straight[0], own, cohort(WHOLE))


def test_a_ratio_needs_the_same_censoring():
    scores = WHOLE.clip(25)
    mixtures = [bound(scores, Censored(high=30)), bound(scores, Censored(25, 30, Beta(25, 30)))]
    with pytest.raises(jm.ModelError, match="not on one scale"):
        _check_same_scale(*(SimpleNamespace(model=x.model, mixture=x) for x in mixtures))


def test_choosing_classes_warns_of_a_ceiling_too_small_for_the_default():
    scores = cohort(LATENT.clip(max=1.5))
    with pytest.warns(
        jm.FitWarning, match="taken as continuous where [5-8]% of its scores are 1.5"
    ):
        jm.select_classes(jm.LatentClassModel("y"), scores, [2], starts=1)
