#!/usr/bin/env python3
"""Times Tsugi against its peers on the workloads that make-workloads has built, and prints a Markdown table."""

import argparse
import subprocess
from pathlib import Path
from typing import NamedTuple

from measure import Cost, medians, run_once

LLD = {"lld": ["ld.lld-22"]}
# Wild and mold link neither by script nor for WebAssembly.
ALL = LLD | {"wild": ["wild"], "mold": ["mold"]}
PEERS = {
    "hello": ALL,
    "firmware": LLD,
    "kernel": LLD,
    "wasm": {"wasm-ld": ["wasm-ld-22"]},
    "clang": ALL,
    "rust-debug": ALL,
}


class Results(NamedTuple):
    fresh: dict[str, Cost]
    relinked: dict[str, Cost]


def race(tsugi: Path, folder: Path, runs: int) -> Results:
    """Only a linker whose output passes the workload's check is timed, and it must pass again after the relinks."""
    own = [str(tsugi), "-flavor", "wasm" if folder.name == "wasm" else "gnu"]
    linkers = PEERS[folder.name] | {"Tsugi": own, "one thread": [*own, "--threads=1"]}
    arguments = (folder / "args").read_text().splitlines()
    outputs = {name: folder / f"race-{number}.out" for number, name in enumerate(linkers)}
    relinks = {name: [*linker, *arguments, "-o", str(outputs[name])] for name, linker in linkers.items()}

    def check() -> None:
        for output in outputs.values():
            subprocess.run(["./check", output], cwd=folder, capture_output=True, check=True)

    for name, command in relinks.items():
        run_once(command, folder, outputs[name])
    check()
    relinked = medians(relinks, folder, None, runs)
    check()

    new = folder / "race.out"
    links = {name: [*linker, *arguments, "-o", str(new)] for name, linker in linkers.items()}
    fresh = medians(links | {"copy": ["cp", "--reflink=never", str(outputs["Tsugi"]), str(new)]}, folder, new, runs)
    for output in [new, *outputs.values()]:
        output.unlink()
    return Results(fresh, relinked)


def row(workload: str, results: Results) -> str:
    name = min(PEERS[workload], key=lambda peer: results.relinked[peer].wall_ms)
    own, peer, fresh = results.relinked["Tsugi"], results.relinked[name], results.fresh
    cells = [
        workload,
        name,
        f"{own.wall_ms:.1f} / {peer.wall_ms:.1f}",
        f"**{own.wall_ms / peer.wall_ms:.2f}**",
        f"{fresh['Tsugi'].wall_ms / min(fresh[peer].wall_ms for peer in PEERS[workload]):.2f}",
        f"{own.cpu_ms:.0f} / {peer.cpu_ms:.0f}",
        f"{own.peak_mib:.0f} / {peer.peak_mib:.0f}",
        f"{results.relinked['one thread'].wall_ms / own.wall_ms:.2f}",
        f"{fresh['Tsugi'].wall_ms / fresh['copy'].wall_ms:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def chart(results: dict[str, dict[str, Cost]]) -> str:
    """Each workload's bars are scaled to its slowest linker."""
    shapes, top = [], 12
    for workload, costs in results.items():
        names = [*PEERS[workload], "Tsugi"]
        slowest = max(costs[name].wall_ms for name in names)
        shapes.append(f'<text x="12" y="{top + 12}" font-weight="bold">{workload}</text>')
        for name in names:
            wall = costs[name].wall_ms
            width, colour = round(380 * wall / slowest), "#0969da" if name == "Tsugi" else "#afb8c1"
            shapes.append(f'<rect x="100" y="{top}" width="{width}" height="15" fill="{colour}"/>')
            shapes.append(f'<text x="{106 + width}" y="{top + 12}">{name}, {wall:.{0 if wall >= 10 else 1}f} ms</text>')
            top += 18
        top += 12
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{top}" style="font: 13px sans-serif">'
    background = ["<title>Times of a relink</title>", '<rect width="100%" height="100%" fill="white"/>']
    return "\n".join([head, *background, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tsugi", type=Path)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--runs", type=int, default=11)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    times = "wall, ms | ratio | ratio, fresh | CPU, ms"
    print(f"| workload | fastest peer | {times} | peak, MiB | gain from threads | over `cp` |\n" + "| --- " * 9 + "|")
    results = {}
    for folder in (options.workloads.resolve() / name for name in PEERS):
        if (folder / "check").exists():
            results[folder.name] = race(options.tsugi.resolve(), folder, options.runs)
            print(row(folder.name, results[folder.name]), flush=True)
    if options.chart:
        options.chart.write_text(chart({workload: both.relinked for workload, both in results.items()}))


if __name__ == "__main__":
    main()
