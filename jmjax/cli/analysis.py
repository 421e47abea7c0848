"""Reading analysis.toml. Its keys are the library's own arguments."""

import functools
import json
import math
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import jmjax as jm
from jmjax.bayes.distributions import Distribution, support_between
from jmjax.bayes.extending import require_numpyro
from jmjax.cli.arguments import Built, Section, as_section, call, check_arguments, check_known
from jmjax.data.delimited import as_utf8
from jmjax.data.file_options import ReadingOptions
from jmjax.data.names import composed, matching
from jmjax.data.outcomes import Outcome
from jmjax.data.reading import read_with
from jmjax.errors import FileError, ModelError, suggestion
from jmjax.hazards import Hazard
from jmjax.limits import check_limit
from jmjax.links import Link
from jmjax.results.saving.safety import PARTS, check_formulas

Model = jm.ChangePointModel | jm.LatentClassModel

OUTCOMES: dict[str, Callable[..., Outcome]] = {
    "right_censored": jm.RightCensored,
    "illness_death": jm.IllnessDeath,
}
MODELS: dict[str, Callable[..., Model]] = {
    "changepoint": jm.ChangePointModel,
    "latent_class": jm.LatentClassModel,
}
LINKS = {kind.__name__.lower(): kind for kind in PARTS.values() if issubclass(kind, Link)}
HAZARDS = {kind.__name__.lower(): kind for kind in PARTS.values() if issubclass(kind, Hazard)}
SECTIONS = ("data", "outcome", "model", "fit", "sample")
TABLES = ("visits", "subjects")


class Analysis(NamedTuple):
    """What a file asks for.

    Attributes
    ----------
    model, cohort
        What to fit, and to whom.
    fit, sample
        The keywords of `jmjax.fit` and `jmjax.sample`. With no `sample`, nothing is sampled.
    """

    model: Model
    cohort: jm.Cohort
    fit: dict[str, Any]
    sample: dict[str, Any] | None


def read_analysis(path: Path) -> Analysis:
    """Check every section of an analysis file, and then read its data.

    Parameters
    ----------
    path
        A TOML file. The paths in it are relative to its folder.

    Returns
    -------
    Analysis
        The model, the cohort and the options.
    """
    document = _read_toml(path)
    for name in document:
        check_known(name, SECTIONS, "section")
    for name in ("data", "model"):
        if name not in document:
            raise ModelError(f"{path} has no [{name}] section.")

    model = _model(as_section(document["model"], "[model]"))
    check_formulas(model, {}, "Cannot save the model, so it is not fitted")
    outcome = _build(OUTCOMES, document["outcome"], "[outcome]") if "outcome" in document else None
    fit = _fit_options(as_section(document.get("fit", {}), "[fit]"))
    sample = None
    if "sample" in document:
        sample = _sample_options(as_section(document["sample"], "[sample]"))
    if sample is not None and "fixed" in fit:
        raise ModelError("[sample] cannot hold parameters fixed. Give them tight priors instead.")
    cohort = _cohort(as_section(document["data"], "[data]"), outcome, path.parent)
    return Analysis(model, cohort, fit, sample)


def _read_toml(path: Path) -> Section:
    try:
        check_limit("bytes in a file", path.stat().st_size, "This cannot be an analysis file.")
        text = as_utf8(path.read_bytes(), None).decode()
        as_typed = tomllib.loads(text)
        # Accents take the form that they have in the tables, but a path must stay as it is.
        document = tomllib.loads(composed(text))
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise FileError(
            f"{path} is not valid TOML: {str(error) or 'it is not text'}. Use straight quotes, "
            "plain spaces, decimal points, true or false in lower case, and / in paths."
        ) from None
    data = as_typed.get("data")
    if isinstance(data, dict):
        document["data"] |= {name: data[name] for name in TABLES if name in data}
    return document


def _cohort(section: Section, outcome: Outcome | None, folder: Path) -> jm.Cohort:
    given = as_section(section.pop("read", {}), "[data.read]")
    reading = json.loads(json.dumps(given, default=str))  # TOML's dates, as text that saves
    check_arguments(jm.read_table, reading, "[data.read]")
    check_arguments(jm.Cohort, section, "[data]", unchecked=TABLES)
    tables = {}
    for name in TABLES:
        if name in section:
            file = section[name]
            if not isinstance(file, str):
                raise ModelError(f"In [data], {name} cannot be {file!r}. Give a path, in quotes.")
            tables[name] = read_with(folder / Path(file).expanduser(), reading)
    _check_columns_named(reading, tables.values())
    cohort = call(jm.Cohort, section | tables | {"outcome": outcome}, "[data]")
    cohort.columns = replace(cohort.columns, reading=reading)
    return cohort


def _check_columns_named(reading: ReadingOptions, tables: Collection[pd.DataFrame]) -> None:
    """The options serve both tables, so each column that they name must be in one."""
    columns = [column for table in tables for column in table]
    as_text = reading.get("text_columns", [])
    names = [as_text] if isinstance(as_text, str) else list(as_text)
    missing = reading.get("missing")
    if isinstance(missing, Mapping):
        names += missing
    for name in names:
        if matching(name, columns) is None:
            raise ModelError(f"[data.read] names no column: {name!r}. {suggestion(name, columns)}")


def _model(section: Section) -> Model:
    parts: Section = {}
    for name, build in (("markers", _link), ("hazards", functools.partial(_build, HAZARDS))):
        described = section.get(name)
        if isinstance(described, dict):
            parts[name] = {
                key: build(part, f"[model.{name}.{key}]") for key, part in described.items()
            }
    if "link" in section:
        parts["link"] = _link(section["link"], "[model.link]")
    if "knot" in section:
        knot = as_section(section["knot"], "[model.knot]")
        check_arguments(jm.Knot, knot, "[model.knot]")
        parts["knot"] = call(jm.Knot, knot, "[model.knot]")
    trajectory = section.get("trajectory")
    if isinstance(trajectory, dict):  # TOML's keys are text, and these are powers
        parts["trajectory"] = {
            int(power) if power.isdecimal() else power: formula
            for power, formula in trajectory.items()
        }
    return _build(MODELS, section | parts, "[model]", unchecked=parts)


def _link(described: object, where: str) -> Link:
    """A link, which may hold another."""
    if not isinstance(described, dict) or "link" not in described:
        return _build(LINKS, described, where)
    inner = _link(described["link"], f"{where[:-1]}.link]")
    return _build(LINKS, described | {"link": inner}, where, unchecked=["link"])


def _fit_options(section: Section) -> Section:
    for name in ("init", "fixed"):
        if name in section:
            section[name] = _flattened(as_section(section[name], f"[fit] {name}"))
    check_arguments(jm.fit, section, "[fit]")
    return section


def _sample_options(section: Section) -> Section:
    require_numpyro()
    from numpyro import distributions

    if "init" in section:
        raise ModelError("Give init in [fit]; sampling starts from that fit.")
    check_arguments(jm.sample, section, "[sample]", unchecked=["priors"])
    classes = {
        name.lower(): getattr(distributions, name)
        for name in distributions.__all__
        if name[0].isupper()
    }
    classes["improperuniform"] = _flat_prior
    described = _flattened(as_section(section.get("priors", {}), "[sample.priors]"))
    priors = {
        name: _build(classes, prior, f"[sample.priors] {name}") for name, prior in described.items()
    }
    return section | {"priors": priors}


def _flat_prior(low: float = -math.inf, high: float = math.inf) -> Distribution:
    """NumPyro's ImproperUniform takes its support as an object, which a file cannot hold."""
    from numpyro.distributions import ImproperUniform

    if not low < high:
        raise ValueError(f"low must be below high, but they are {low} and {high}.")
    return ImproperUniform(support_between(low, high), batch_shape=(), event_shape=())


def _flattened(section: Section) -> Section:
    """TOML reads an unquoted ``onset.sd = 1`` as a table inside a table."""
    flat: Section = {}
    for key, value in section.items():
        if isinstance(value, dict) and "type" not in value:
            flat |= {f"{key}.{name}": inner for name, inner in _flattened(value).items()}
        else:
            flat[key] = value
    return flat


def _build(
    classes: Mapping[str, Callable[..., Built]],
    described: object,
    where: str,
    unchecked: Collection[str] = (),
) -> Built:
    """An object from a table whose ``type`` names its class; the name alone will do."""
    section = as_section({"type": described} if isinstance(described, str) else described, where)
    if "type" not in section:
        raise ModelError(f"{where} needs a type. {suggestion('', classes)}")
    name = str(section.pop("type")).lower()
    check_known(name, classes, f"type in {where}")
    check_arguments(classes[name], section, where, unchecked)
    return call(classes[name], section, where)
