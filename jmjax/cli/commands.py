"""Running the commands, and their exit codes."""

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
from jmjax.cli.usage import parser
from jmjax.errors import FileError, InputError, quiet
from jmjax.files import as_csv, write_atomically
from jmjax.models.binding import bind
from jmjax.results.saving.safety import check_can_save

DONE = 0
FAILED = 1
NOT_CONVERGED = 3
INTERRUPTED = 130


def run() -> NoReturn:
    """The program: `main`, and then the exit."""
    sys.unraisablehook = _exit_if_interrupted
    status = main()
    if status == INTERRUPTED:
        _exit_at_once()
    sys.exit(status)


def _exit_if_interrupted(ignored: "sys.UnraisableHookArgs") -> None:
    """Python ignores a Ctrl-C that lands in a callback, as in JAX's on each garbage collection."""
    if ignored.exc_type is KeyboardInterrupt:
        _exit_at_once()
    sys.__unraisablehook__(ignored)


def _exit_at_once() -> NoReturn:
    """XLA may still be compiling on its own threads, which crash if Python is taken from them."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(INTERRUPTED)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command.

    Parameters
    ----------
    arguments
        The words after ``jmjax``; by default, the program's own. Wrong usage exits with 2.

    Returns
    -------
    int
        The exit code: 0 when done, 1 on an error, 3 if a fit did not converge, 130 on Ctrl-C.
    """
    options = parser().parse_args(arguments)
    try:
        _keep_compiled_code()
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            converged = _COMMANDS[options.command](options)
        return DONE if converged else NOT_CONVERGED
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (InputError, OSError, MemoryError) as error:
        print(f"jmjax: error: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED


def _fit(options: argparse.Namespace) -> bool:
    folder = options.output or options.analysis.parent
    stem = options.analysis.stem
    saved = folder / f"{stem}.jmjax"
    table = folder / f"{stem}-estimates.csv"
    page = folder / f"{stem}.html"
    _refuse_to_overwrite([saved, table, page], options)
    analysis = read_analysis(options.analysis)
    check_can_save(bind(analysis.model, analysis.cohort))  # before the wait, not after it
    folder.mkdir(parents=True, exist_ok=True)
    with quiet():  # the printed result states any problem
        result: jm.Fit | jm.Posterior = jm.fit(analysis.model, analysis.cohort, **analysis.fit)
        if analysis.sample is not None and isinstance(result, jm.Fit):
            result = jm.sample(analysis.model, analysis.cohort, init=result, **analysis.sample)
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


def _demo(options: argparse.Namespace) -> bool:
    return demo(options.output, options.subjects)


_COMMANDS = {"fit": _fit, "predict": _predict, "demo": _demo}


def _show_warning(message: Warning | str, *place: object, **details: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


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
