#!/usr/bin/env python3
"""Links generated inputs, then ten times as much, and prints how time and memory grow."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measure import Cost, medians

SCRIPT = "SECTIONS { .text 0x10000 : { *(.text .text.*) } .data : { *(.data .data.*) } }"

# Writes the inputs into a folder, and returns the script and the other arguments.
Generator = Callable[[Path, int], tuple[str, list[str]]]


def assemble(folder: Path, name: str, lines: list[str]) -> str:
    command = ["riscv64-unknown-elf-as", "-march=rv64imac", "-o", name]
    subprocess.run(command, cwd=folder, input="\n".join([*lines, ""]), text=True, check=True)
    return name


def functions(count: int, section: str = ".text.f{}") -> list[str]:
    """Each in a section of its own, calling the next."""
    return [
        f'.section {section.format(n)}, "ax"\n.globl f{n}\nf{n}: call f{(n + 1) % count}\nret' for n in range(count)
    ]


def objects(folder: Path, count: int) -> tuple[str, list[str]]:
    """Assembling each would take long, so one object is copied with its two names changed."""
    template = assemble(folder, "template.o", [".globl own_______", "own_______: call other_____", ".data", ".word 1"])
    data = (folder / template).read_bytes()
    for n in range(count):
        copy = data.replace(b"own_______", b"f%09d" % n).replace(b"other_____", b"f%09d" % ((n + 1) % count))
        (folder / f"{n}.o").write_bytes(copy)
    return SCRIPT, [f"{n}.o" for n in range(count)]


def sections(folder: Path, count: int) -> tuple[str, list[str]]:
    return SCRIPT, [assemble(folder, "a.o", functions(count))]


def orphans(folder: Path, count: int) -> tuple[str, list[str]]:
    return "SECTIONS { .text 0x10000 : { *(.text) } }", [assemble(folder, "a.o", functions(count))]


def symbols(folder: Path, count: int) -> tuple[str, list[str]]:
    lines = [f".globl v{n}\nv{n}: .quad v{(n + 1) % count}" for n in range(count)]
    return SCRIPT, [assemble(folder, "a.o", [".data", *lines])]


def section_rules(folder: Path, count: int) -> tuple[str, list[str]]:
    rules = "\n".join(f"at{n} = .; *(.text.f{n} .text.f{n}.*)" for n in range(count))
    return f"SECTIONS {{ .text 0x10000 : {{ {rules} }} }}", [assemble(folder, "a.o", functions(count))]


def linted_orphans(folder: Path, count: int) -> tuple[str, list[str]]:
    script, names = orphans(folder, count)
    return script, ["--lint=all", *names]


def script_symbols(folder: Path, count: int) -> tuple[str, list[str]]:
    """As in the table of a ROM's functions."""
    lines = [f"rom{n} = {4 * n};" for n in range(count)]
    return "\n".join([SCRIPT, *lines]), [assemble(folder, "a.o", functions(1))]


def text_script(rules: list[str]) -> str:
    return "\n".join(["SECTIONS { .text 0x10000 : {", *rules, "} }"])


def archive(folder: Path, members: list[str]) -> str:
    (folder / "members").write_text("\n".join(members))
    subprocess.run(["riscv64-unknown-elf-ar", "qcs", "liball.a", "@members"], cwd=folder, check=True)
    return "liball.a"


def file_patterns(folder: Path, count: int) -> tuple[str, list[str]]:
    _, names = objects(folder, count)
    return text_script([f"*/{name}(.text .text.*)" for name in names]), [f"./{name}" for name in names]


def file_names(folder: Path, count: int) -> tuple[str, list[str]]:
    _, names = objects(folder, count)
    return text_script([f"{name}(.text .text.*)" for name in names]), names


def excluded_files(folder: Path, count: int) -> tuple[str, list[str]]:
    """As ESP-IDF writes them: one rule leaves out every other member, and each of those has a rule of its own."""
    _, names = objects(folder, count)
    patterns = [f"*liball.a:{name.removesuffix('o')}*" for name in names[::2]]
    rules = [f"*(EXCLUDE_FILE({' '.join(patterns)}) .text)", *(f"{pattern}(.text .text.*)" for pattern in patterns)]
    return text_script(rules), ["--whole-archive", archive(folder, names)]


def version_patterns(folder: Path, count: int) -> tuple[str, list[str]]:
    patterns = [f"v{n}_*;" if n % 2 else f"*v{n}_x;" for n in range(count)]
    (folder / "versions").write_text("\n".join(["V1 { global:", *patterns, "local: *; };"]))
    lines = [f".globl v{n}_x\nv{n}_x: .word 0" for n in range(count)]
    return SCRIPT, ["-shared", "--version-script=versions", assemble(folder, "a.o", [".data", *lines])]


def reversed_members(folder: Path, count: int) -> tuple[str, list[str]]:
    """Each member needs the one before it."""
    _, names = objects(folder, count)
    return SCRIPT, [names[0], archive(folder, names[:0:-1])]


def near_calls(folder: Path, count: int) -> tuple[str, list[str]]:
    return SCRIPT, [assemble(folder, "a.o", [f"f{n}: call f{(n + n % 1000) % count}" for n in range(count)])]


def scattered_calls(folder: Path, count: int) -> tuple[str, list[str]]:
    """The larger link is past the reach of a short call, so each round of shrinking brings more calls within it."""
    lines = [f"f{n}: call f{n * 7919 % count}" for n in range(count)]
    return SCRIPT, [assemble(folder, "a.o", lines)]


CASES: list[tuple[str, Generator, int]] = [
    ("objects", objects, 2_000),
    ("sections", sections, 5_000),
    ("orphan sections", orphans, 2_000),
    ("symbols", symbols, 50_000),
    ("rules by section name", section_rules, 2_000),
    ("orphan sections under `--lint=all`", linted_orphans, 2_000),
    ("symbols of a script", script_symbols, 2_000),
    ("files, each with a pattern", file_patterns, 2_000),
    ("files, each with a rule that names it", file_names, 2_000),
    ("archive members, half of them in `EXCLUDE_FILE`", excluded_files, 2_000),
    ("symbols, each with a pattern in a version script", version_patterns, 2_000),
    ("archive members, needed in reverse order", reversed_members, 2_000),
    ("relaxable calls in one section, to near targets", near_calls, 30_000),
    ("the same, to targets all over it", scattered_calls, 30_000),
]


def cost(tsugi: Path, generate: Generator, count: int) -> Cost:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A child's peak memory starts from its parent's, so this process must stay small.
        with ProcessPoolExecutor(1) as pool:
            script, inputs = pool.submit(generate, folder, count).result()
        (folder / "link.ld").write_text(script)
        (folder / "inputs").write_text("\n".join(inputs))
        command = [str(tsugi), "--threads=1", "-T", "link.ld", "@inputs", "-o", "out"]
        return medians({"": command}, folder, folder / "out", runs=11)[""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tsugi", type=Path)
    tsugi = parser.parse_args().tsugi.resolve()
    print("| what grows | from | wall, ms | time grows | memory grows |\n" + "| --- " * 5 + "|")
    for what, generate, count in CASES:
        small, large = cost(tsugi, generate, count), cost(tsugi, generate, 10 * count)
        growth = f"{large.wall_ms / small.wall_ms:.1f} | {large.peak_mib / small.peak_mib:.1f}"
        print(f"| {what} | {count:,} | {small.wall_ms:.1f} to {large.wall_ms:.1f} | {growth} |", flush=True)


if __name__ == "__main__":
    main()
