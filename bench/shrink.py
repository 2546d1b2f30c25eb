#!/usr/bin/env python3
"""Holds `tsugi --shrink` against GNU ld on the programs that make-firmware has built, and prints a Markdown table."""

import argparse
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

from measure import Cost, medians, run_once

PROGRAMS = ["sensor", "littlefs", "zlib", "mbedtls", "lua", "lvgl"]
QEMU_OPTIONS = (
    "-icount 0,sleep=off -display none -monitor none -serial none -chardev stdio,id=console"
    " -semihosting-config enable=on,chardev=console"
)


class Board(NamedTuple):
    cpu: str
    tools: str
    emulator: str


BOARDS = {
    "rv32": Board("RV32IMAC", "riscv64-unknown-elf", "qemu-system-riscv32 -M virt -bios none"),
    "arm": Board("Cortex-M3", "arm-none-eabi", "qemu-system-arm -M mps2-an385"),
}


class Image(NamedTuple):
    size: int
    printed: bytes
    instructions: int


class Result(NamedTuple):
    plain: Image
    shrunk: Image
    plain_link: Cost
    shrunk_link: Cost

    def size_ratio(self) -> float:
        return self.shrunk.size / self.plain.size


def boot(board: Board, program: Path) -> Image:
    raw = program.with_suffix(".bin")
    subprocess.run([f"{board.tools}-objcopy", "-O", "binary", program, raw], check=True)
    command = [*board.emulator.split(), *QEMU_OPTIONS.split(), "-kernel", str(program)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=300, check=True)
    printed, _, instructions = done.stdout.rpartition(b"gauge ")
    return Image(raw.stat().st_size, printed, int(instructions))


def compare(tsugi: Path, board: Board, folder: Path, runs: int) -> Result:
    output = folder / "program.elf"
    linkers = {"plain": [f"{board.tools}-ld"], "shrunk": [str(tsugi), "--shrink"]}
    commands = {name: [*linker, "@args", "-o", str(output)] for name, linker in linkers.items()}
    images = {}
    for name, command in commands.items():
        run_once(command, folder, output)
        images[name] = boot(board, output)
    if images["shrunk"].printed != images["plain"].printed:
        raise SystemExit(f"{folder.name} prints something else with --shrink")
    costs = medians(commands, folder, output, runs)
    return Result(images["plain"], images["shrunk"], costs["plain"], costs["shrunk"])


def row(cpu: str, program: str, result: Result) -> str:
    cells = [
        cpu,
        program,
        f"{result.shrunk.size:,} / {result.plain.size:,}",
        f"{result.size_ratio():.3f}",
        f"{result.shrunk.instructions / result.plain.instructions:.3f}",
        f"{result.shrunk_link.wall_ms:.0f} / {result.plain_link.wall_ms:.0f}",
        f"{result.shrunk_link.cpu_ms:.0f} / {result.plain_link.cpu_ms:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def mean_ratio(results: dict[str, Result]) -> float:
    return statistics.geometric_mean(result.size_ratio() for result in results.values())


def chart(results: dict[str, dict[str, Result]]) -> str:
    """Each bar lies on a grey one, which is GNU ld's image."""
    shapes, rows = [], max(map(len, results.values()))
    for column, (cpu, programs) in enumerate(results.items()):
        left, heading = 12 + 320 * column, f"{cpu}: {mean_ratio(programs):.2f} of GNU ld's image"
        shapes.append(f'<text x="{left}" y="24" font-weight="bold">{heading}</text>')
        for index, (program, result) in enumerate(programs.items()):
            top, ratio = 36 + 18 * index, result.size_ratio()
            shapes.append(f'<text x="{left}" y="{top + 12}">{program}</text>')
            for width, colour in [(200, "#afb8c1"), (round(200 * ratio), "#0969da")]:
                shapes.append(f'<rect x="{left + 62}" y="{top}" width="{width}" height="15" fill="{colour}"/>')
            shapes.append(f'<text x="{left + 268}" y="{top + 12}">{ratio:.2f}</text>')
    height = 46 + 18 * rows
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" style="font: 13px sans-serif">'
    background = ["<title>Image sizes with --shrink</title>", '<rect width="100%" height="100%" fill="white"/>']
    return "\n".join([head, *background, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tsugi", type=Path)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--runs", type=int, default=11)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    print("| core | program | image, bytes | ratio | instructions | link: wall, ms | link: CPU, ms |")
    print("| --- " * 7 + "|")
    results: dict[str, dict[str, Result]] = {}
    for prefix, board in BOARDS.items():
        for program in PROGRAMS:
            folder = options.programs.resolve() / f"{prefix}-{program}"
            if (folder / "args").exists():
                result = compare(options.tsugi.resolve(), board, folder, options.runs)
                results.setdefault(board.cpu, {})[program] = result
                print(row(board.cpu, program, result), flush=True)
        if board.cpu in results:
            print(f"| {board.cpu} | geometric mean | | **{mean_ratio(results[board.cpu]):.3f}** | | | |")
    if not results:
        raise SystemExit(f"{options.programs} has no programs; make-firmware builds them")
    if options.chart:
        options.chart.write_text(chart(results))


if __name__ == "__main__":
    main()
