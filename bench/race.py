#!/usr/bin/env python3
"""Times Tsugi against its peers on the workloads that make-workloads has built, and prints a Markdown table."""

import argparse
import subprocess
from pathlib import Path

from measure import Cost, medians, run_once

LLD = {"lld 22": ["ld.lld-22"]}
# Wild links neither by script nor for WebAssembly.
BOTH = LLD | {"wild 0.10": ["wild"]}
PEERS = {
    "hello": BOTH,
    "firmware": LLD,
    "kernel": LLD,
    "wasm": {"wasm-ld 22": ["wasm-ld-22"]},
    "clang": BOTH,
    "rust-debug": BOTH,
}


def race(tsugi: Path, folder: Path, runs: int) -> dict[str, Cost]:
    """Only a linker whose output passes the workload's check is timed."""
    output, sample = folder / "race.out", folder / "race.sample"
    own = [str(tsugi), "-flavor", "wasm" if folder.name == "wasm" else "gnu"]
    arguments = [*(folder / "args").read_text().splitlines(), "-o", str(output)]
    linkers = PEERS[folder.name] | {"Tsugi": own, "one thread": [*own, "--threads=1"]}
    commands = {name: [*linker, *arguments] for name, linker in linkers.items()}
    for command in commands.values():
        run_once(command, folder, output)
        subprocess.run(["./check", output], cwd=folder, capture_output=True, check=True)
    output.rename(sample)
    costs = medians(commands | {"copy": ["cp", "--reflink=never", str(sample), str(output)]}, folder, output, runs)
    sample.unlink()
    output.unlink()
    return costs


def fastest_peer(workload: str, costs: dict[str, Cost]) -> str:
    return min(PEERS[workload], key=lambda peer: costs[peer].wall_ms)


def row(workload: str, costs: dict[str, Cost]) -> str:
    name = fastest_peer(workload, costs)
    own, peer = costs["Tsugi"], costs[name]
    cells = [
        workload,
        name,
        f"{own.wall_ms:.1f} / {peer.wall_ms:.1f}",
        f"**{own.wall_ms / peer.wall_ms:.2f}**",
        f"{own.cpu_ms:.0f} / {peer.cpu_ms:.0f}",
        f"{own.peak_mib:.0f} / {peer.peak_mib:.0f}",
        f"{costs['one thread'].wall_ms / own.wall_ms:.2f}",
        f"{own.wall_ms / costs['copy'].wall_ms:.1f}",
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
    background = ["<title>Link times</title>", '<rect width="100%" height="100%" fill="white"/>']
    return "\n".join([head, *background, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tsugi", type=Path)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--runs", type=int, default=11)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    print("| workload | fastest peer | wall, ms | ratio | CPU, ms | peak, MiB | gain from threads | over `cp` |")
    print("| --- " * 8 + "|")
    results = {}
    for folder in (options.workloads.resolve() / name for name in PEERS):
        if (folder / "check").exists():
            results[folder.name] = race(options.tsugi.resolve(), folder, options.runs)
            print(row(folder.name, results[folder.name]), flush=True)
    if options.chart:
        options.chart.write_text(chart(results))


if __name__ == "__main__":
    main()
