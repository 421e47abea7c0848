"""Other devices, batches and executors give the answers of a plain serial run."""

import json
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from jmjax.numerics import devices

CASE = SCENARIOS["classes"]
SHARDED = """
import json, jax, jmjax as jm
from benchmarks.scenarios import SCENARIOS
case = SCENARIOS["classes"]
cohort = case.draw(0, 1700)
fit = jm.fit(case.model, cohort, starts=2)
block = jax.tree.leaves(jm.likelihood(fit, cohort).with_constants(fit.mixture)._placed.rounds)[0]
print(json.dumps([len(block.sharding.device_set), fit.loglik, *fit.params, *fit.summary()["se"]]))
"""


@pytest.fixture(scope="module")
def fit():
    return jm.fit(CASE.model, CASE.draw(0, 1700), starts=2)


def test_subjects_sharded_over_three_devices(fit):
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=3", "JAX_PLATFORMS": "cpu"}
    root = Path(__file__).parents[2]
    output = subprocess.check_output(
        [sys.executable, "-c", SHARDED], env=os.environ | flags, cwd=root
    )
    used, *found = json.loads(output)
    assert used == 3
    np.testing.assert_allclose(found, [fit.loglik, *fit.params, *fit.summary()["se"]], rtol=1e-8)


@pytest.mark.filterwarnings("error")
def test_an_accelerators_large_blocks_and_batches(fit, monkeypatch):
    serial = jm.bootstrap(fit, 3).estimates
    monkeypatch.setattr(devices, "is_accelerator", lambda: True)
    np.testing.assert_allclose(
        jm.fit(CASE.model, fit.cohort, starts=2).params, fit.params, rtol=1e-8
    )
    np.testing.assert_allclose(jm.bootstrap(fit, 3).estimates, serial, rtol=1e-8)


def test_starts_on_an_executor_stop_where_a_serial_search_would(fit):
    serial = jm.fit(CASE.model, fit.cohort)
    with ThreadPoolExecutor(2) as pool:
        parallel = jm.fit(CASE.model, fit.cohort, executor=pool)
    assert parallel.starts.equals(serial.starts) and parallel.params.equals(serial.params)


def test_a_bootstrap_on_a_dask_cluster(fit):
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        remote = jm.bootstrap(fit, 4, executor=client.get_executor())
    np.testing.assert_allclose(remote.estimates, jm.bootstrap(fit, 4).estimates, rtol=1e-12)


def test_refits_and_new_patients_compile_nothing(fit):
    def work(seed, subjects):
        cohort = CASE.draw(seed, subjects)
        again = jm.fit(CASE.model, cohort, starts=2, seed=seed)
        jm.bootstrap(again, 2)
        jm.predictions.risk(again, cohort.visits.merge(cohort.subjects)[: subjects // 100], 80, 5)

    def listen(event, seconds, **details):
        events.append((event, details))

    work(1, 400)
    events = []
    jax.monitoring.register_event_duration_secs_listener(listen)
    work(2, 900)
    jax.monitoring.unregister_event_duration_listener(listen)
    assert not [x for x in events if "backend_compile" in x[0]]


def test_importing_changes_no_setting_and_loads_no_heavy_library():
    heavy = "numpyro arviz matplotlib formulaic optax scipy.stats scipy.special scipy.optimize"
    loaded = f"set({heavy.split()}) & set(sys.modules)"
    code = f"import sys, jax, jmjax; print(jax.config.jax_enable_x64, *{loaded})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False"]


def test_threads_leave_the_warning_filters_alone(fit):
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as executor:
        jm.bootstrap(fit, 12, executor=executor)
    assert warnings.filters == before
