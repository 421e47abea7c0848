"""Reading analysis.toml. Its keys are the library's own arguments."""

import inspect
import json
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jmjax as jm
from jmjax.bayes.sampling import require_numpyro
from jmjax.data.delimited import as_utf8
from jmjax.data.names import matching
from jmjax.data.reading import read_with
from jmjax.errors import FileError, InputError, ModelError, suggestion
from jmjax.limits import check_limit
from jmjax.saving import check_formulas

OUTCOMES = {"right_censored": jm.RightCensored, "illness_death": jm.IllnessDeath}
MODELS = {"changepoint": jm.ChangePointModel, "latent_class": jm.LatentClassModel}
LINKS = {name.lower(): getattr(jm.links, name) for name in jm.links.__all__ if name != "Link"}
HAZARDS = {
    name.lower(): getattr(jm.hazards, name) for name in jm.hazards.__all__ if name != "Hazard"
}
SECTIONS = ("data", "outcome", "model", "fit", "sample")
NOT_IN_A_FILE = {"self", "model", "cohort", "outcome", "executor", "progress", "path"}


class Analysis(NamedTuple):
    """What a file asks for; `sample` is None for maximum likelihood alone."""

    model: Any
    cohort: jm.Cohort
    fit: dict[str, Any]
    sample: dict[str, Any] | None


def read_analysis(path: Path) -> Analysis:
    """Check every section, and then read the data, whose paths are relative to the file."""
    try:
        check_limit("bytes in a file", path.stat().st_size, "This cannot be an analysis file.")
        document = tomllib.loads(as_utf8(path.read_bytes(), None).decode())
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise FileError(
            f"{path} is not valid TOML: {error or 'it is not text'}. Use straight quotes, decimal "
            "points, true or false in lower case, and / in paths."
        ) from None
    for name in document:
        _known(name, SECTIONS, "section")
    for name in ("data", "model"):
        if name not in document:
            raise ModelError(f"{path} has no [{name}] section.")

    model = _model(_table(document["model"], "[model]"))
    check_formulas(model, {}, "Cannot save the model, so it is not fitted")
    outcome = _typed(OUTCOMES, document["outcome"], "[outcome]") if "outcome" in document else None
    fit = _arguments(jm.fit, document.get("fit", {}), "[fit]")
    fit |= {
        name: _flattened(_table(fit[name], f"[fit] {name}"))
        for name in ("init", "fixed")
        if name in fit
    }
    sample = _sampling(document["sample"]) if "sample" in document else None
    if sample is not None and "fixed" in fit:
        raise ModelError("[sample] cannot hold parameters fixed. Give them tight priors instead.")

    data = _table(document["data"], "[data]")
    reading = _arguments(jm.read_table, data.pop("read", {}), "[data.read]")
    data = _arguments(jm.Cohort, data, "[data]")
    reading = json.loads(json.dumps(reading, default=str))  # TOML's dates, as text that saves
    tables = {
        name: read_with(path.parent / Path(str(data[name])).expanduser(), reading)
        for name in ("visits", "subjects")
        if name in data
    }
    _check_columns_named(reading, [column for table in tables.values() for column in table])
    cohort = _call(jm.Cohort, data | tables | {"outcome": outcome}, "[data]")
    cohort.columns = replace(cohort.columns, reading=reading)
    return Analysis(model, cohort, fit, sample)


def _check_columns_named(reading: dict[str, Any], columns: list[str]) -> None:
    """The options serve both tables, so each column that they name must be in one."""
    as_text, missing = reading.get("text_columns", []), reading.get("missing")
    names = [as_text] if isinstance(as_text, str) else list(as_text)
    for name in names + (list(missing) if isinstance(missing, dict) else []):
        if matching(name, columns) is None:
            raise ModelError(f"[data.read] names no column: {name!r}. {suggestion(name, columns)}")


def _model(given: dict[str, Any]) -> Any:
    for name, kinds in (("markers", LINKS), ("hazards", HAZARDS)):
        if isinstance(given.get(name), dict):
            given[name] = {
                k: _typed(kinds, x, f"[model.{name}.{k}]") for k, x in given[name].items()
            }
    if "link" in given:
        given["link"] = _typed(LINKS, given["link"], "[model.link]")
    if "knot" in given:
        given["knot"] = _call(
            jm.Knot, _arguments(jm.Knot, given["knot"], "[model.knot]"), "[model.knot]"
        )
    if isinstance(given.get("trajectory"), dict):
        given["trajectory"] = {
            int(k) if k.isdigit() else k: x for k, x in given["trajectory"].items()
        }
    return _typed(MODELS, given, "[model]")


def _sampling(section: Any) -> dict[str, Any]:
    require_numpyro()
    from numpyro import distributions

    given = _arguments(jm.sample, section, "[sample]")
    if "init" in given:
        raise ModelError("Give init in [fit]; sampling starts from that fit.")
    kinds = {x.lower(): getattr(distributions, x) for x in distributions.__all__ if x[0].isupper()}
    priors = _flattened(_table(given.get("priors", {}), "[sample.priors]"))
    return given | {
        "priors": {k: _typed(kinds, x, f"[sample.priors] {k}") for k, x in priors.items()}
    }


def _flattened(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads an unquoted ``onset.sd = 1`` as a table inside a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and "type" not in value:
            flat |= {f"{key}.{name}": x for name, x in _flattened(value).items()}
        else:
            flat[key] = value
    return flat


def _typed(kinds: Mapping[str, Any], section: Any, where: str) -> Any:
    """An object from a table whose ``type`` names its class; the name alone will do."""
    given = _table({"type": section} if isinstance(section, str) else section, where)
    if "type" not in given:
        raise ModelError(f"{where} needs a type. {suggestion('', kinds)}")
    kind = kinds[_known(str(given.pop("type")).lower(), kinds, f"type in {where}")]
    return _call(kind, _arguments(kind, given, where), where)


def _arguments(function: Callable[..., Any], section: Any, where: str) -> dict[str, Any]:
    """A table's entries, each an argument of the function and of a kind that it can take."""
    parameters = {
        k: x for k, x in inspect.signature(function).parameters.items() if k not in NOT_IN_A_FILE
    }
    given = _table(section, where)
    for name, value in given.items():
        parameter = parameters[_known(name, parameters, f"key in {where}")]
        allowed = str(parameter.annotation)
        kind = "bool" if isinstance(value, bool) else "str" if isinstance(value, str) else "number"
        takes = {
            "bool": "bool" in allowed,
            "str": any(x in allowed for x in ("str", "Literal", "DataFrame")),
            "number": parameter.annotation not in (bool, bool | None)
            and not (parameter.annotation is int and isinstance(value, float)),
        }
        if not (
            takes[kind] or allowed == "typing.Any" or (kind == "number" and "empty" in allowed)
        ):
            raise ModelError(
                f"In {where}, {name} cannot be {value!r}. Quote text, but not numbers or true."
            )
    needed = [k for k, x in parameters.items() if x.default is x.empty and k not in given]
    if needed:
        raise ModelError(f"{where} needs {', '.join(needed)}.")
    return given


def _call(function: Callable[..., Any], arguments: dict[str, Any], where: str) -> Any:
    try:
        return function(**arguments)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise ModelError(f"In {where}, a value is of the wrong kind: {error}") from error


def _table(section: Any, where: str) -> dict[str, Any]:
    if not isinstance(section, dict):
        raise ModelError(f"{where} must be a table of keys and values, not {section!r}.")
    return dict(section)


def _known(name: str, choices: Any, what: str) -> str:
    if name not in choices:
        raise ModelError(f"Unknown {what}: {name!r}. {suggestion(name, choices)}")
    return name
