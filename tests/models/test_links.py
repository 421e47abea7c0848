import numpy as np
import pytest

import jmjax as jm
from tests import dense

pytestmark = pytest.mark.usefixtures("float64")
SCORES = np.linspace(0, 15, 31)
WEIGHTS = {"weight1": 0.5, "weight2": 0.0, "weight3": 2.0, "weight4": 3.0}
LINKS = [
    (jm.links.Identity(), {}),
    (jm.links.Linear(), {"location": 9.0, "scale": 2.5}),
    (jm.links.Beta(0, 15, margin=0.3), {"a": 1.7, "b": 0.4, "location": 0.4, "scale": 0.07}),
    (jm.links.Splines([0, 9, 15]), {"offset": -3.0, **WEIGHTS}),
]


def inverse(link, natural, latent):
    constants = link.learn(SCORES)
    assert list(link.labels(constants)) == list(natural)
    values = link.working(constants, natural)
    return link.inverse(constants, values, latent)


@pytest.mark.parametrize(("link", "natural"), LINKS)
def test_inverse_gives_the_scores_back(link, natural):
    params = {f"link.{name}": value for name, value in natural.items()}
    latent, _ = dense.link(jm.LatentClassModel({"y": link}), params, "y", SCORES)
    np.testing.assert_allclose(inverse(link, natural, latent), SCORES, atol=1e-8)


@pytest.mark.parametrize(("link", "natural"), LINKS[2:])
def test_inverse_stops_at_the_floor_and_the_ceiling(link, natural):
    np.testing.assert_allclose(inverse(link, natural, np.array([-1e3, 1e3])), [0, 15], atol=1e-8)


@pytest.mark.parametrize(("link", "natural"), LINKS)
def test_inverse_keeps_the_shape(link, natural):
    latent = np.linspace(-2, 2, 24)
    shaped = inverse(link, natural, latent.reshape(2, 3, 4))
    np.testing.assert_allclose(shaped, inverse(link, natural, latent).reshape(2, 3, 4))
