"""Reads images as a device would get them, and computes checksums, without any code of the linker's."""

import os
import struct
import subprocess


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def symbols(path="out"):
    rows = (line.split() for line in run(*os.environ["NM"].split(), path).splitlines())
    return {row[2]: int(row[0], 16) for row in rows if len(row) == 3}


def put(memory, address, data):
    for at, byte in enumerate(data, address):
        assert at not in memory, f"{at:#x} is written twice"
        memory[at] = byte


def from_hex(path):
    """Each reader gives a dictionary from addresses to bytes."""
    memory, base = {}, 0
    for line in open(path):
        record = bytes.fromhex(line.strip()[1:])
        assert sum(record) % 256 == 0 and record[0] == len(record) - 5
        if record[3] == 0:
            put(memory, base + int.from_bytes(record[1:3], "big"), record[4:-1])
        elif record[3] in (2, 4):
            base = int.from_bytes(record[4:-1], "big") << (4 if record[3] == 2 else 16)
    return memory


def through_objcopy(path, *options):
    run(*os.environ["OBJCOPY"].split(), *options, "-O", "ihex", path, "objcopy.hex")
    return from_hex("objcopy.hex")


def from_segments(path):
    """Of a 32-bit ELF file."""
    memory, data = {}, open(path, "rb").read()
    (table,), (count,) = struct.unpack_from("<I", data, 28), struct.unpack_from("<H", data, 44)
    for kind, offset, _, address, size, *_ in struct.iter_unpack("<8I", data[table:table + 32 * count]):
        if kind == 1:
            put(memory, address, data[offset:offset + size])
    return memory


def from_uf2(path, family):
    memory, blocks = {}, list(struct.iter_unpack("<8I476sI", open(path, "rb").read()))
    for number, (*header, data, last) in enumerate(blocks):
        address = header[3]
        assert header == [0x0A324655, 0x9E5D5157, 0x2000 if family else 0, address, 256, number, len(blocks), family]
        assert address % 256 == 0 and last == 0x0AB16F30 and not any(data[256:])
        put(memory, address, data[:256])
    return memory


def take(memory, *bounds):
    """Fails for an address that the image does not write."""
    return bytes(memory[at] for start, end in zip(bounds[::2], bounds[1::2]) for at in range(start, end))


def number(memory, address, size=4):
    return int.from_bytes(take(memory, address, address + size), "little")


def stm32_crc(data):
    """The unit of the reference manual: a word is added to the register, which then shifts 32 times."""
    crc = 0xFFFFFFFF
    for (word,) in struct.iter_unpack("<I", data):
        crc ^= word
        for _ in range(32):
            crc = (crc << 1 ^ (0x04C11DB7 if crc >> 31 else 0)) & 0xFFFFFFFF
    return crc
