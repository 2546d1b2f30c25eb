"""Commands for GDB that walk through a program, from `main` to `exit`."""

import re

import gdb

FRAME_KINDS_WITHOUT_A_CALL = (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME)


def run_to_main():
    gdb.execute("set trust-readonly-sections on\ntbreak *main\ncontinue", to_string=True)


def preserved(frame):
    is_arm = "arm" in frame.architecture().name()
    names = [f"r{number}" for number in range(4, 12)] if is_arm else [f"s{number}" for number in range(12)]
    return {name: int(frame.read_register(name)) for name in ["sp", *names]}


def callers():
    frame = gdb.newest_frame()
    while frame.older():
        is_called = frame.type() not in FRAME_KINDS_WITHOUT_A_CALL
        frame = frame.older()
        while frame.type() == gdb.TAILCALL_FRAME:
            frame = frame.older()
        if is_called:
            yield frame


def symbol_at(address):
    return gdb.execute(f"info symbol {address}", to_string=True).split()[0]


def fault(calls):
    """How the frames differ from the calls that were really made, if they do."""
    found = callers()
    for address, registers in reversed(calls):
        frame = next(found, None)
        if frame is None or frame.pc() != address:
            return f"no frame returns to {address:#x}"
        for name, value in preserved(frame).items() if registers else []:
            if value != registers[name]:
                return f"{name} is wrong in the frame of {symbol_at(address)}"
    return None


def by_instructions():
    """Prints the symbol of each instruction, and what is wrong with the backtrace there."""
    run_to_main()
    calls, end = [], int(gdb.parse_and_eval("(unsigned long)&exit")) & ~1
    while (pc := gdb.newest_frame().pc()) != end:
        if calls and calls[-1][0] == pc:
            calls.pop()
        print("STEP", symbol_at(pc), f"{pc:#x}", fault(calls) or "right")
        instruction = gdb.newest_frame().architecture().disassemble(pc)[0]
        is_call = re.match(r"(jalr?|blx?)\s", instruction["asm"])
        registers = is_call and preserved(gdb.newest_frame())
        gdb.execute("stepi", to_string=True)
        if is_call:
            # A piece works on its caller's registers.
            is_function = not re.match("__shared_piece|__riscv_save", symbol_at(gdb.newest_frame().pc()))
            calls.append((pc + instruction["length"], is_function and registers))
    print("END")


def show(frame):
    values = []
    for symbol in frame.block():
        if symbol.type.code == gdb.TYPE_CODE_INT:
            value = symbol.value(frame)
            values.append(f"{symbol.name}={'?' if value.is_optimized_out else value}")
    print("LINE", frame.name(), frame.find_sal().line, *values)


def by_lines(names):
    """Stops in some functions of the second copy, and goes through each with `next`."""
    run_to_main()
    functions = [f"{name}_2" for name in names.split()]
    for function in [*functions, "exit"]:
        gdb.execute(f"break {function}", to_string=True)
    while (name := gdb.newest_frame().name()) != "exit":
        if name in functions:
            show(gdb.newest_frame())
        gdb.execute("next" if name in functions else "continue", to_string=True)
    print("END")
