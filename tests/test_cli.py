import io
import re
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from html.parser import HTMLParser
from typing import Annotated, Any, Literal, Protocol, TypedDict, Unpack

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.typing import ArrayLike, NDArray

import jmjax as jm
from benchmarks.scenarios import SCENARIOS, T
from jmjax.cli import main
from jmjax.cli.analysis import read_analysis
from jmjax.cli.arguments import check_arguments

CASE, MARKUP = SCENARIOS["classes"], "<img src=x onerror=alert(1)>$"
ANALYSIS = f"""
[data]
visits = "visits.csv"
id = "id"
time = "age"

[outcome]
type = "right_censored"
entry = "entry"
end = "end"
status = "status"

[model]
type = "latent_class"
markers = "y"
classes = 2
by_class = "{T}"
common = "x"
hazards.onset = {{ type = "weibull", covariates = "x" }}

[fit]
starts = 2
"""


@pytest.fixture(scope="module")
def visits():
    cohort = CASE.draw(0, 200)
    return cohort.visits.merge(cohort.subjects[["id", "x", "entry", "end", "status"]]).round(4)


@pytest.fixture(autouse=True)
def folder(visits, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")
    monkeypatch.chdir(tmp_path)
    visits.to_csv("visits.csv", index=False)
    (tmp_path / "analysis.toml").write_text(ANALYSIS)
    return tmp_path


def test_fit_then_predict(visits, folder, capsys):
    assert main(["fit", "analysis.toml"]) == 0
    outcome = jm.RightCensored("end", "status", "entry")
    expected = jm.fit(CASE.model, jm.Cohort(visits, id="id", time="age", outcome=outcome), starts=2)
    np.testing.assert_allclose(pd.read_csv("analysis-estimates.csv")["estimate"], expected.params)
    page = (folder / "analysis.html").read_text()
    sections = "Participants, Model, Estimates, Convergence, Score curves, Hazards and incidence"
    assert ", ".join(re.findall("<h2>(.*?)</h2>", page)) == f"{sections}, Classes, Fit checks"
    assert (
        page.count("data:image/png") == 5
        and "could not" not in page
        and "http" not in re.sub('src=".*?"', "", page)
    )

    assert main(["fit", "analysis.toml"]) == 1
    assert "--overwrite" in capsys.readouterr().err

    ids = ["=1+1", "@SUM(A1)", "-2+3", "<b>4"]
    new = visits[visits["id"] <= 4].assign(id=lambda x: np.array(ids)[x["id"] - 1])
    new.drop(columns=["end", "status"]).to_csv("new.csv", sep=";", decimal=",", index=False)
    predict = ["predict", "analysis.jmjax", "new.csv", "--landmark", "80", "--horizon", "5"]
    assert main(predict) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(printed["risk"], jm.predictions.risk(expected, new, 80, 5)["risk"])
    assert set(printed["id"]) == {"'=1+1", "'@SUM(A1)", "'-2+3", "<b>4"}
    assert main([*predict, "-o", "risks.csv"]) == 0 and pd.read_csv("risks.csv").equals(printed)
    assert main([*predict, "-o", "risks.csv"]) == 1
    assert main([*predict, "-o", "risks.csv", "--overwrite"]) == 0


def test_not_converging_exits_with_3_and_the_report_says_so(folder):
    (folder / "analysis.toml").write_text(ANALYSIS + "max_iterations = 1")
    assert main(["fit", "analysis.toml", "-o", "out"]) == 3
    page = (folder / "out" / "analysis.html").read_text()
    assert "DID NOT CONVERGE" in page and "<img" not in page


def test_markup_in_names_stays_text(visits, folder):
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            seen.update(name for name, _ in attributes)

    outcome, seen = jm.RightCensored("end", "status", "entry", {1: MARKUP + "c"}), set()
    renamed = visits.rename(columns={"y": MARKUP, "age": MARKUP + "$"}).assign(
        x=np.where(visits["x"], MARKUP, "no")
    )
    cohort = jm.Cohort(renamed, id="id", time=MARKUP + "$", outcome=outcome)
    fit = jm.fit(
        jm.LatentClassModel(MARKUP, common="x", hazards={MARKUP + "c": jm.hazards.Weibull("x")}),
        cohort,
    )
    jm.write_report(fit, "page.html")
    for page in ((folder / "page.html").read_text(), fit._repr_html_()):
        Tags().feed(page)
        assert "&lt;img src=x" in page and "onerror" not in seen


def test_a_bayesian_analysis(folder, capsys):
    prior = 'priors.mean.x = { type = "Normal", loc = 0, scale = 0.01 }'
    prior += '\npriors.residual.sd = { type = "ImproperUniform", low = 0 }'
    (folder / "analysis.toml").write_text(f"{ANALYSIS}\n[sample]\ndraws = 400\nchains = 2\n{prior}")
    assert main(["fit", "analysis.toml"]) == 0
    printed = capsys.readouterr().out
    assert "mean.x ~ Normal(0, 0.01)" in printed
    assert "residual.sd ~ ImproperUniform(0, inf)" in printed
    assert jm.load("analysis.jmjax").summary()["se"]["mean.x"] == pytest.approx(0.01, rel=0.2)
    assert "could not" not in (folder / "analysis.html").read_text()


@pytest.mark.parametrize(
    ("ends", "allowed"),
    [
        ("", [-2, 0, 3]),
        (", low = -1", [0, 3]),
        (", high = 2.5", [-2, 0]),
        (", low = -1, high = 2.5", [0]),
        (", low = -inf, high = inf", [-2, 0, 3]),
    ],
)
def test_a_flat_prior_has_the_ends_given(folder, ends, allowed):
    prior = f'priors.mean.x = {{ type = "ImproperUniform"{ends} }}'
    (folder / "analysis.toml").write_text(f"{ANALYSIS}\n[sample]\n{prior}")
    flat = read_analysis(folder / "analysis.toml").sample["priors"]["mean.x"]
    assert [value for value in (-2, 0, 3) if flat.support(float(value))] == allowed
    assert flat.log_prob(0.0) == flat.log_prob(2.0) == 0


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        ("low = 2, high = 1", "mean.x.*low must be below high"),
        ("low = inf", "low must be below high"),
        ("high = nan", "low must be below high"),
        ('low = "0"', "low cannot be '0'"),
        ("lower = 0", "Did you mean 'low'"),
    ],
)
def test_a_flat_prior_with_bad_ends_is_refused(folder, ends, message):
    prior = f'priors.mean.x = {{ type = "ImproperUniform", {ends} }}'
    (folder / "analysis.toml").write_text(f"{ANALYSIS}\n[sample]\n{prior}")
    with pytest.raises(jm.ModelError, match=message):
        read_analysis(folder / "analysis.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("classes =", "clases =", "Did you mean 'classes'"),
        ("[outcome]", "[outcomes]", "Did you mean 'outcome'"),
        ('"weibull"', '"weibul"', "Did you mean 'weibull'"),
        ("covariates", "covariate", "Did you mean 'covariates'"),
        ("classes = 2", 'classes = "2"', "classes cannot be '2'"),
        ("classes = 2", 'class_variance = "false"', "class_variance cannot be"),
        ("classes = 2", "classes = 2.0", "whole number"),
        ("classes = 2", 'covariance = "diagonl"', "Did you mean 'diagonal'"),
        ('common = "x"', 'common = ["x"]', "common cannot be ['x']"),
        ('common = "x"', r'common = "I(x \u2013 1)"', "plain - for this dash"),
        ('visits = "visits.csv"', "visits = 1", "Give a path"),
        ("starts = 2", 'fixed.mean.x = "0"', "fixed cannot be"),
        ("starts = 2", "starts = 2,5", "not valid TOML"),
        ("starts = 2", "seed = 1.5", "seed"),
        pytest.param(ANALYSIS, "", "no [data] section", id="empty"),
        ('end = "end"', "", "needs end"),
        ("visits.csv", "other.csv", "no such file"),
        ('common = "x"', 'common = "xx"', "Did you mean 'x'"),
        ('id = "id"', 'id = "id"\nread.missing = { why = 9 }', "names no column: 'why'"),
        ('common = "x"', 'common = "I(x.clip(0, 1))"', "Cannot save"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(folder, capsys, old, new, message):
    (folder / "analysis.toml").write_text(ANALYSIS.replace(old, new))
    assert main(["fit", "analysis.toml"]) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_analysis_file_saved_on_windows(folder, encoding):
    text = "# modèle à deux classes\n" + ANALYSIS
    (folder / "analysis.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_analysis(folder / "analysis.toml").model == CASE.model


def test_decomposed_accents_in_an_analysis_file(visits, folder):
    file = "donne\u0301es.csv"
    visits.rename(columns={"age": "\xc2GE"}).to_csv(file, index=False)
    text = ANALYSIS.replace("visits.csv", file).replace('"age"', '"\xe2ge"')
    (folder / "analysis.toml").write_text(text.replace("(age", "(a\u0302ge"), "utf-8")
    analysis = read_analysis(folder / "analysis.toml")
    assert analysis.model.by_class == T.replace("age", "\xe2ge")
    assert len(jm.likelihood(analysis.model, analysis.cohort).ids) == len(analysis.cohort)


class Shaped(Protocol):
    shape: tuple


class More(TypedDict, total=False):
    draws: int


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (ArrayLike, [1.5, [0, 2]], [{"a": 1}]),
        (jax.typing.ArrayLike | None, [1, [0.5]], ["1"]),
        (NDArray[np.float64], [[0.5]], ["a"]),
        (Annotated[float, "years"], [1, 1.5], [True, "1"]),
        (int | Literal["auto"], [2, "auto"], [2.5, True, "all"]),
        (str | Literal["a"] | Sequence[int] | tuple[str, ...], ["b", [1], ["c"]], [1, [0.5]]),
        (Mapping[str, float | Collection[float]], [{"a": 1, "b": [2]}], [{"a": "b"}, [1]]),
        (Mapping[str, ArrayLike], [{"a": [1]}], ["a"]),
        (Shaped | jm.Fit | bool, [True], [1, {"a": 1}]),
        (Mapping[str, "Absent"] | None, [{"a": 1}], [1]),  # noqa: F821
        ("int | None", [1], ["1"]),
        ("Absent", [1, "a"], []),
        (Any, [1, "a"], []),
    ],
    ids=lambda value: str(value)[:30],
)
def test_keys_follow_any_annotation(annotation, good, bad):
    def function(key: annotation, **options: Unpack[More]): ...

    for value in good:
        check_arguments(function, {"key": value, "draws": 1}, "[fit]")
    for value in bad:
        with pytest.raises(jm.ModelError, match="key cannot be"):
            check_arguments(function, {"key": value}, "[fit]")


def test_a_change_point_analysis_file(folder):
    model = """[model]
        type = "changepoint"
        marker = "y"
        random = [0, 2]
        trajectory = { 0 = "x" }
        link = { type = "beta", low = 0, high = 40 }
        [fit]
        fixed = { onset.log_changepoint = 1, "changepoint.sd" = 0.1 }"""
    (folder / "analysis.toml").write_text(ANALYSIS.split("[model]")[0] + model)
    analysis = read_analysis(folder / "analysis.toml")
    assert analysis.model == jm.ChangePointModel(
        "y", random=[0, 2], trajectory={0: "x"}, link=jm.links.Beta(0, 40)
    )
    assert analysis.fit == {"fixed": {"onset.log_changepoint": 1, "changepoint.sd": 0.1}}


@pytest.mark.parametrize(
    ("place", "key"),
    [
        ('common = "x"', "common"),
        (f'by_class = "{T}"', "by_class"),
        ("classes = 2", "classes = 2\nmembership"),
        ("classes = 2", "classes = 2\nrandom"),
        ('covariates = "x"', "covariates"),
        ('covariates = "x"', "by_class"),
    ],
)
def test_no_formula_of_an_analysis_file_runs_before_it_is_checked(folder, capsys, place, key):
    formula = "I(x + (np.savetxt('made.txt', [1]) is None))"
    (folder / "analysis.toml").write_text(ANALYSIS.replace(place, f'{key} = "{formula}"'))
    assert main(["fit", "analysis.toml"]) == 1
    assert "savetxt" in capsys.readouterr().err and not (folder / "made.txt").exists()


def test_predict_reads_as_the_fit_did(visits, folder, capsys, monkeypatch):
    def risks(table, *flags, **layout):
        table.to_csv("new.csv", index=False, **layout)
        words = ["predict", "analysis.jmjax", "new.csv", "--landmark", "80", "--horizon", "5"]
        status, (out, err) = main([*words, *flags]), capsys.readouterr()
        return err if status else pd.read_csv(io.StringIO(out), dtype={"id": str})

    monkeypatch.setattr(jm, "write_report", lambda *arguments: None)
    french = {"sep": ";", "decimal": ","}
    visits.rename(columns=str.upper).to_csv("visits.csv", index=False, **french)
    options = 'read = { missing = { y = -9 }, text_columns = "id", separator = ";", decimal = "," }'
    (folder / "analysis.toml").write_text(ANALYSIS.replace('id = "id"', f'id = "id"\n{options}'))
    assert main(["fit", "analysis.toml"]) == 0 and capsys.readouterr().out

    new = pd.DataFrame({"id": ["1.1", "1.1", "1.10"], "age": [75.5, 78, 76], "x": 1})
    expected = risks(new.assign(y=[25, np.nan, 28]), **french)
    assert expected["id"].tolist() == ["1.1", "1.10"] and expected["n_scores"].tolist() == [1, 1]
    assert risks(new.assign(y=[25, -9, 28]), **french).equals(expected)
    assert risks(new.assign(y=[25, -9, 28])).equals(expected)
    assert "'y' has 999" in risks(new.assign(y=[25, 999, 28]))
    assert risks(new.assign(y=[25, 999, 28]), "--missing", "y=999").equals(expected)
    assert risks(new.assign(y=25, x=9), "--genuine", "x=9")["extrapolated"].all()


def test_an_interrupt_while_compiling_exits_with_130(folder):
    """A thread interrupts the program just after it has started to compile."""
    program = """
import os, signal, threading, jax
from jmjax.cli import run

def interrupt(event, *_, **__):
    if event.endswith("jaxpr_to_mlir_module_duration") and _[0] > 0.03:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()

signal.signal(signal.SIGINT, signal.default_int_handler)
jax.monitoring.register_event_duration_secs_listener(interrupt)
run()
"""
    done = subprocess.run([sys.executable, "-c", program, "fit", "analysis.toml"], stderr=-1)
    assert (done.returncode, done.stderr) == (130, b"")
    assert len(list(folder.iterdir())) == 2


def test_so_does_one_that_lands_in_a_garbage_collection(folder):
    program = """
import gc
from jmjax.cli import commands

def interrupt(phase, details):
    raise KeyboardInterrupt

def main():
    gc.callbacks.append(interrupt)
    gc.collect()
    return 0

commands.main = main
commands.run()
"""
    done = subprocess.run([sys.executable, "-c", program], stderr=-1)
    assert (done.returncode, done.stderr) == (130, b"")


def with_model(folder, visits, lines, **columns):
    """An analysis of the scores alone, with more columns."""
    visits.assign(**columns).to_csv("visits.csv", index=False)
    data = ANALYSIS.split("[outcome]")[0]
    (folder / "analysis.toml").write_text(f'{data}[model]\ntype = "latent_class"\n{lines}')


def test_links_nest_in_an_analysis_file(folder, visits):
    lines = """markers.y = { type = "rounded", link = { type = "beta", low = 0, high = 30 } }
        markers.z = { type = "censored", low = 0, link = "linear" }
        falling = ["z"]"""
    with_model(folder, visits, lines)
    links = {
        "y": jm.links.Rounded(jm.links.Beta(0, 30)),
        "z": jm.links.Censored(low=0, link=jm.links.Linear()),
    }
    expected = jm.LatentClassModel(links, falling=["z"])
    assert read_analysis(folder / "analysis.toml").model == expected


def test_levels_as_text_go_from_a_file_to_the_report(folder, visits):
    lines = 'random = "0"\nmarkers.y = { type = "ordinal", levels = ["low", "fair", "<high>"] }'
    with_model(folder, visits, lines, y=pd.qcut(visits["y"], 3, ["low", "fair", "<high>"]))
    assert main(["fit", "analysis.toml"]) == 0
    page = (folder / "analysis.html").read_text()
    assert "low (0), fair (1), &lt;high&gt; (2)" in page and "y: share at low" in page
    assert re.findall("<figcaption>(.*?)</figcaption>", page)[1:3] == [
        "Thresholds between the levels of y",
        "Probability of each level of y",
    ]
    assert "could not" not in page


@pytest.mark.parametrize(
    ("scores", "levels", "message"),
    [
        (["low", "high"], "", "whose order is not known"),
        (["0", "1", "2+"], "", r"'2\+'.*list all the levels"),
        ([1, 2], ', levels = ["low", "high"]', "read as their numeric codes"),
        (["no", "yes", "Refused"], ', levels = ["no", "yes", "Refused"]', "reads as no answer"),
    ],
)
def test_levels_that_cannot_be_used_say_why(folder, visits, capsys, scores, levels, message):
    lines = f'markers.y = {{ type = "ordinal"{levels} }}'
    with_model(folder, visits, lines, y=np.resize(scores, len(visits)))
    assert main(["fit", "analysis.toml"]) == 1
    assert re.search(message, capsys.readouterr().err)
