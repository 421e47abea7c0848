"""Measuring one workload in a fresh process, and printing tables."""

import json
import os
import re
import resource
import subprocess
import time
from pathlib import Path


def timed(function):
    """The result, and the CPU and wall seconds that it took."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = function()
    return result, time.process_time() - cpu, time.perf_counter() - wall


def peak_mib():
    """This process's peak memory so far, without the parent's that getrusage may count."""
    if (status := Path("/proc/self/status")).exists():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def in_new_process(command, environment=None):
    """The JSON on a command's last line, with the whole process's CPU and wall time."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": ""} | (environment or {})
    wall = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed:\n{output}")
    whole = {
        "process_cpu": usage.ru_utime + usage.ru_stime,
        "process_wall": time.perf_counter() - wall,
    }
    return whole | json.loads(output.splitlines()[-1])


def markdown(rows):
    """A list of dictionaries, as a table."""

    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return str(value)

    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [
        columns,
        ["---"] * len(columns),
        *([cell(row.get(x, "")) for x in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
