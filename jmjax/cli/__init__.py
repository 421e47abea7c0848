"""The command line: a thin layer over the library."""

from jmjax.cli.commands import main, run

__all__ = ["main", "run"]
