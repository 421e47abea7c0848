"""Calls to the R packages, on the data and models of the reference files."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.timing import in_new_process

TEMPLATE = """
suppressMessages({{library(survival); library({package})}})
d <- read.csv("{data}")
workers <- 0
{setup}
took <- system.time(invisible(capture.output(suppressWarnings({{ {work} }}))))
status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status") else "VmHWM: 0"
peak <- as.numeric(gsub("[^0-9]", "", grep("VmHWM", status, value=TRUE))) / 1024
cat(sprintf('\\n{{"cpu": %f, "wall": %f, "workers": %f, "answer": %.6f, "peak_mib": %f}}\\n',
    took[[1]] + took[[2]] + workers, took[[3]], workers, answer, peak))
"""


def installed(package):
    check = ["Rscript", "-e", f"library({package})"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(check, capture_output=True).returncode
    )


def run(package, table, work, setup=""):
    """Time some R code, which sets `answer`; None if its package is not installed."""
    if not installed(package):
        return None
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "run.R")
        table.to_csv(data, index=False)
        script.write_text(TEMPLATE.format(package=package, data=data, setup=setup, work=work))
        found = in_new_process(["Rscript", str(script)])
    return found | {"process_cpu": found["process_cpu"] + found["workers"]}


def _terms(terms):
    return " + ".join(["1", *(x for x in terms if x != "intercept")])


def _vector(values):
    return f"c({', '.join(map(str, values))})"


def _link(links):
    if not links:
        return ""
    if links[0]["type"] == "linear":
        return ', link="linear"'
    bounds = f", range={_vector([x for link in links for x in link['range']])}"
    if links[0]["type"] == "beta":
        return f', link="beta", epsY={links[0]["eps"]}{bounds}'
    kinds = _vector(f'"{len(link["knots"])}-manual-splines"' for link in links)
    return (
        f", link={kinds}, intnodes={_vector([x for y in links for x in y['knots'][1:-1]])}{bounds}"
    )


def _survival(spec):
    columns = ", ".join(spec[f"{x}_column"] for x in ("entry", "time", "event"))
    effects = [f"cause({x})" if spec["n_causes"] > 1 else x for x in spec["covariates"]]
    kind = "PH" if spec["baseline_across_classes"] == "proportional" else "Specific"
    text = f', survival=Surv({columns}) ~ {" + ".join(effects)}, hazardtype="{kind}"'
    if knots := spec["knots"]:
        name = "piecewise" if spec["baseline"] == "piecewise" else "splines"
        text += f', hazard="{len(knots)}-manual-{name}", hazardnodes={_vector(knots[1:-1])}'
        return text + f", hazardrange={_vector([knots[0], knots[-1]])}"
    return text + ', hazard="Weibull"'


def lcmm_call(spec, classes, more=""):
    """lcmm's call for a reference model, with this many classes."""
    contrasts = [f"contrast({x})" for x in spec["contrast_terms"]]
    fixed = _terms([x for x in spec["fixed_terms"] if x not in spec["contrast_terms"]] + contrasts)
    text = f"{' + '.join(spec['markers'])} ~ {fixed}, random=~{_terms(spec['random_terms'])}"
    text += f', subject="ID", data=d, ng={classes}'
    text += _link(spec["links"]) + ", verbose=FALSE"
    membership = f", classmb=~{_terms(spec['class_membership_terms'])}" * (classes > 1)
    if classes > 1:
        text += f", mixture=~{_terms(spec['class_specific_terms'])}"
        text += ", nwg=TRUE" * spec["class_specific_random_effect_scale"]
    if len(spec["markers"]) == 1:
        return f"Jointlcmm({text}{membership}{_survival(spec['survival'])}{more})"
    if not spec["survival"]:
        return f"multlcmm({text}, randomY=TRUE)"
    scores = f"multlcmm({text}, randomY=TRUE{', B=y1, maxiter=0' * (classes > 1)})"
    joint = f'longitudinal=list(y{classes}), subject="ID", ng={classes}, data=d, verbose=FALSE'
    return f"{{ y{classes} <- {scores}; mpjlcmm({joint}{_survival(spec['survival'])}{more}) }}"


def lcmm_fit(case):
    """One start, from the one-class fit, as lcmm's manual advises."""
    spec = case.raw["model"]
    work = f"m <- {lcmm_call(spec, 1)}"
    if spec["n_classes"] > 1:
        work += f"; m1 <- m; m <- {lcmm_call(spec, spec['n_classes'], ', B=m1')}"
    return run("lcmm", case.cohort.visits, work + "; answer <- m$loglik")


def lcmm_gridsearch(case):
    """30 starts of 15 iterations, on two worker processes."""
    spec = case.raw["model"]
    work = f"""set.seed(1); m1 <- {lcmm_call(spec, 1)}; cl <- parallel::makeCluster(2)
        m <- gridsearch({lcmm_call(spec, spec["n_classes"])}, rep=30, maxiter=15, minit=m1, cl=cl)
        workers <- sum(unlist(parallel::clusterEvalQ(cl, sum(proc.time()[1:2]))))
        parallel::stopCluster(cl); answer <- m$loglik"""
    return run("lcmm", case.cohort.visits, work)


def lcmm_dynpred(case, copies, landmarks, draws):
    """The mean risk of the cohort's subjects, `copies` times over, with intervals from draws."""
    spec = case.raw["model"]
    setup = f"""m1 <- {lcmm_call(spec, 1)}; m <- {lcmm_call(spec, 2, ", B=m1")}
        new <- do.call(rbind, lapply(1:{copies}, function(k) transform(d, ID=ID + 1000 * k)))
        new <- new[order(new$ID, new$age), ]"""
    asked = f'landmark={_vector(landmarks)}, horizon=5, var.time="t", '
    asked += "fun.time=function(x) 10 * x + 65 - 1e-9"
    work = f"p <- dynpred(m, new, {asked}, draws=TRUE, ndraws={draws})$pred"
    work += "; answer <- mean(p[, 4], na.rm=TRUE)"
    return run("lcmm", case.cohort.visits, work, setup)


def smoothhazard_fit(case):
    work = """m <- idm(Hist(time=list(l, r), event=dementia, entry=e) ~ certif + gender,
        Hist(time=t, event=death, entry=e) ~ certif + gender, ~ certif + gender, data=d)
        answer <- m$loglik[2]"""
    return run("SmoothHazard", case.cohort.subjects, work, "library(prodlim)")
