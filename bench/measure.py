"""Runs commands in turn, and gives the median cost of each. Linux only."""

import contextlib
import ctypes
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    wall_ms: float
    cpu_ms: float
    peak_mib: float


def run_once(command: list[str], folder: Path, stale: Path | None) -> Cost:
    """`stale` is removed first. A linker may leave a child to finish unmapping, which counts too and is waited for."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if stale:
        stale.unlink(missing_ok=True)
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    usages = [usage]
    with contextlib.suppress(ChildProcessError):
        while True:
            usages.append(os.wait4(-1, 0)[2])
    if status:
        raise SystemExit(f"{command[0]} failed in {folder}")
    cpu = sum(each.ru_utime + each.ru_stime for each in usages)
    return Cost(wall * 1e3, cpu * 1e3, max(each.ru_maxrss for each in usages) / 1024)


def medians(commands: dict[str, list[str]], folder: Path, stale: Path | None, runs: int) -> dict[str, Cost]:
    samples: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            samples[name].append(run_once(command, folder, stale))
    return {name: median_of(costs) for name, costs in samples.items()}


def median_of(costs: list[Cost]) -> Cost:
    columns: list[list[float]] = [list(column) for column in zip(*costs)]
    return Cost(*[statistics.median(column) for column in columns])
