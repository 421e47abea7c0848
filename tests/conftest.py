import os
from pathlib import Path

import pytest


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
