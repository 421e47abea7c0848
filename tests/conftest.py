import os
from pathlib import Path

import jax
import pytest

import jmjax as jm


@pytest.fixture(scope="session")
def data_file():
    """Path of a public data file. Without it the test skips, or fails in CI."""

    def find(name):
        path = Path(os.environ.get("JMJAX_DATA", "")) / name
        if not os.environ.get("JMJAX_DATA") or not path.exists():
            reason = f"needs {name}: point JMJAX_DATA at a folder that has it"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        return path

    return find


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def paquid_visits(data_file):
    data_file("paquid.rda")
    visits = jm.datasets.paquid()
    return visits.assign(low_education=1 - visits["CEP"])


@pytest.fixture(scope="session")
def paquid(paquid_visits):
    outcome = jm.RightCensored(entry="age_init", end="agedem", status="dem")
    return jm.Cohort(paquid_visits, id="ID", time="age", outcome=outcome)
