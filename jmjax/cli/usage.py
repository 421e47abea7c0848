"""The commands' arguments, and their help."""

import argparse
from pathlib import Path

import jmjax as jm

EXAMPLE = """\
an analysis file (docs/command-line.md lists every key):

  [data]
  visits = "visits.csv"
  id = "ID"
  time = "age"

  [outcome]
  type = "right_censored"
  entry = "age_init"
  end = "agedem"
  status = "dem"

  [model]
  type = "changepoint"
  marker = "BVRT"
  origin = 65
  unit = 10
  onset = "CEP"

Add a [sample] section, even an empty one, for a Bayesian fit.
"""


def parser() -> argparse.ArgumentParser:
    """Describe the program.

    Returns
    -------
    argparse.ArgumentParser
        Its result has the name of the chosen command in ``command``.
    """
    program = argparse.ArgumentParser(
        prog="jmjax",
        description="Joint models for repeated scores and events.",
        epilog="Exit codes: 0 done, 1 error, 2 wrong usage, 3 the fit did not converge.",
    )
    program.add_argument("--version", action="version", version=f"jmjax {jm.__version__}")
    commands = program.add_subparsers(required=True, metavar="COMMAND", dest="command")

    about = "Fit the model of an analysis file, and write the model, its estimates and a report."
    _describe_fit(commands.add_parser("fit", help=about, description=about))
    about = "Give subjects' risks from a saved model, as CSV."
    _describe_predict(commands.add_parser("predict", help=about, description=about))
    about = "Fit both models to simulated cohorts, print estimates and risks, and write reports."
    _describe_demo(commands.add_parser("demo", help=about, description=about))
    return program


def _describe_fit(command: argparse.ArgumentParser) -> None:
    command.epilog = EXAMPLE
    command.formatter_class = argparse.RawDescriptionHelpFormatter
    add = command.add_argument
    add("analysis", type=Path, help="a TOML file with the data, the model and options")
    add("-o", "--output", type=Path, metavar="FOLDER", help="default: the analysis file's")
    add("--overwrite", action="store_true", help="replace files that exist")


def _describe_predict(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, help="a saved model, such as analysis.jmjax")
    add("visits", type=Path, help="a table with the columns that the model uses")
    add("--landmark", type=float, nargs="+", required=True, help="when to predict from")
    add("--horizon", type=float, nargs="+", required=True, help="how far ahead")
    add("--cause", default="onset", help="the event (default: onset)")
    add("--since-entry", action="store_true", help="count landmarks from each entry")
    add("--subjects", type=Path, help="a table of subject-level columns, if apart")
    add("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    add("--day-first", action=argparse.BooleanOptionalAction, help="01/02/2020 is 1 February")
    for name in ("encoding", "separator", "decimal", "sheet"):
        add(f"--{name}", help="of the tables (default: as at the fit)")
    add("--header-row", type=int, help="counted from 1 (default: as at the fit)")
    for name, about in (
        ("missing", "a code for missing, besides those of the fit"),
        ("genuine", "a real value that looks like such a code"),
    ):
        add(f"--{name}", action="append", default=[], metavar="COLUMN=VALUE", help=about)
    add("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    add("--overwrite", action="store_true", help="replace files that exist")


def _describe_demo(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("-o", "--output", type=Path, metavar="FOLDER", help="default: a new jmjax-demo")
    add("--subjects", type=int, help="in each cohort (default: 2,960 and 1,500)")
