"""``python -m jmjax``."""

from jmjax.cli import run

run()
