"""The commands, their options and their exit codes."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import jax
import platformdirs

import jmjax as jm
from jmjax.cli.analysis import read_analysis
from jmjax.cli.demo import demo
from jmjax.cli.predicting import predict as predict_risks
from jmjax.errors import FileError, InputError, quiet
from jmjax.files import as_csv, write_atomically
from jmjax.models.binding import bind
from jmjax.saving import check_can_save

FAILED, NOT_CONVERGED, INTERRUPTED = 1, 3, 130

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


def run() -> NoReturn:
    """The program: `main`, and then the exit."""
    status = main()
    if status != INTERRUPTED:
        sys.exit(status)
    # XLA may still be compiling on its own threads, which crash if Python is taken from under them.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Exits with 1 on an error, 2 on wrong usage, 3 if a fit did not converge."""
    options = _parser().parse_args(arguments)
    try:
        _keep_compiled_code()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"warning: {message}", file=sys.stderr
            )
            return 0 if options.run(options) else NOT_CONVERGED
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (InputError, OSError, MemoryError) as error:
        print(f"jmjax: error: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jmjax",
        description="Joint models for repeated scores and events.",
        epilog="Exit codes: 0 done, 1 error, 2 wrong usage, 3 the fit did not converge.",
    )
    parser.add_argument("--version", action="version", version=f"jmjax {jm.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    about = "Fit the model of an analysis file, and write the model, its estimates and a report."
    fit = commands.add_parser(
        "fit",
        help=about,
        description=about,
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    fit.add_argument("analysis", type=Path, help="a TOML file with the data, the model and options")
    fit.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="default: the analysis file's"
    )
    fit.set_defaults(run=_fit)

    about = "Give subjects' risks from a saved model, as CSV."
    predict = commands.add_parser("predict", help=about, description=about)
    predict.add_argument("model", type=Path, help="a saved model, such as analysis.jmjax")
    predict.add_argument("visits", type=Path, help="a table with the columns that the model uses")
    predict.add_argument(
        "--landmark", type=float, nargs="+", required=True, help="when to predict from"
    )
    predict.add_argument("--horizon", type=float, nargs="+", required=True, help="how far ahead")
    predict.add_argument("--cause", default="onset", help="the event (default: onset)")
    predict.add_argument(
        "--since-entry", action="store_true", help="count landmarks from each entry"
    )
    predict.add_argument("--subjects", type=Path, help="a table of subject-level columns, if apart")
    predict.add_argument(
        "--level", type=float, default=0.95, help="of the intervals (default: 0.95)"
    )
    predict.add_argument(
        "--day-first", action=argparse.BooleanOptionalAction, help="01/02/2020 is 1 February"
    )
    for name in ("encoding", "separator", "decimal", "sheet"):
        predict.add_argument(f"--{name}", help="of the tables (default: as at the fit)")
    predict.add_argument("--header-row", type=int, help="counted from 1 (default: as at the fit)")
    for name, about in (
        ("missing", "a code for missing, besides those of the fit"),
        ("genuine", "a real value that looks like such a code"),
    ):
        predict.add_argument(
            f"--{name}", action="append", default=[], metavar="COLUMN=VALUE", help=about
        )
    predict.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: standard output"
    )
    predict.set_defaults(run=_predict)
    for command in (fit, predict):
        command.add_argument("--overwrite", action="store_true", help="replace files that exist")

    about = "Fit both models to simulated cohorts, print estimates and risks, and write reports."
    show = commands.add_parser("demo", help=about, description=about)
    show.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="default: a new jmjax-demo"
    )
    show.add_argument("--subjects", type=int, help="in each cohort (default: 2,960 and 1,500)")
    show.set_defaults(run=lambda options: demo(options.output, options.subjects))
    return parser


def _fit(options: argparse.Namespace) -> bool:
    folder, stem = options.output or options.analysis.parent, options.analysis.stem
    saved, table, page = (folder / f"{stem}{x}" for x in (".jmjax", "-estimates.csv", ".html"))
    _refuse_to_overwrite([saved, table, page], options)
    model, cohort, fit_options, sample_options = read_analysis(options.analysis)
    check_can_save(bind(model, cohort))  # before the wait, not after it
    folder.mkdir(parents=True, exist_ok=True)
    with quiet():  # the printed result states any problem
        result: jm.Fit | jm.Posterior = jm.fit(model, cohort, **fit_options)
        if sample_options is not None and isinstance(result, jm.Fit):
            result = jm.sample(model, cohort, init=result, **sample_options)
    result.save(saved)
    estimates = result.summary().reset_index().assign(converged=result.converged)
    write_atomically(table, as_csv(estimates).encode("utf-8-sig"))
    print(result, flush=True)
    jm.write_report(result, page)
    print(f"\nWrote {saved}, {table} and {page}")
    return result.converged


def _predict(options: argparse.Namespace) -> bool:
    _refuse_to_overwrite([options.output] if options.output else [], options)
    return predict_risks(options)


def _refuse_to_overwrite(paths: list[Path], options: argparse.Namespace) -> None:
    existing = [str(path) for path in paths if path.exists()]
    if existing and not options.overwrite:
        raise FileError(
            f"{', '.join(existing)} would be replaced. Add --overwrite, or use --output."
        )


def _keep_compiled_code() -> None:
    """Cache compiled code for each user, unless JAX's own setting names a place."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = platformdirs.user_cache_path("jmjax") / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:  # a read-only home only makes each run slower
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
