//! Random LLVM IR on integers of odd widths, which C seldom makes, held against llc's code on edge and random values.
//!
//! Each function reads its operands from memory, and stores every value that it computes. None is ever poison.

use std::fmt::Write;

use fastrand::Rng;

use crate::workshop::{RICHEST, Workshop, assert_same_lines};

const FUNCTIONS: usize = 120;
const STEPS: usize = 14;
const WIDTHS: [u32; 22] = [1, 2, 3, 7, 8, 8, 12, 16, 16, 24, 31, 32, 32, 32, 33, 48, 63, 64, 64, 65, 96, 128];
const PREDICATES: [&str; 10] = ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];

const DRIVER: &str = r#"
#include <stdio.h>
extern void (*const functions[])(const void *, void *);
int main(void) {
  static const unsigned edges[] = {0, 0, 0, 1, 2, -1, -1, -1, 0x80000000, 0x7fffffff, 0x80, 0x7f, 0x8000, 0xffff, 31, 32, 64};
  unsigned long long state = 1;
  for (int index = 0; functions[index]; index++) {
    unsigned hashes[STEPS] = {0};
    for (int trial = 0; trial < 150; trial++) {
      _Alignas(16) unsigned in[16], out[8 * STEPS] = {0};
      for (int word = 0; word < 16; word++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        unsigned random = state >> 32;
        in[word] = trial % 4 == 0 || state >> 20 & trial & 1 ? random : word > 3 && random % 5 == 0 ? in[word - 4] : edges[random % 17];
      }
      functions[index](in, out);
      for (int word = 0; word < 8 * STEPS; word++) hashes[word / 8] = (hashes[word / 8] * 33 ^ out[word]) + (hashes[word / 8] >> 9);
    }
    for (int step = 0; step < STEPS; step++) printf("f%d step %d: %x\n", index, step, hashes[step]);
  }
  return 0;
}"#;

struct Generator {
    random: Rng,
    text: String,
    values: Vec<(String, u32)>,
    names: usize,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn emit(&mut self, instruction: String) -> String {
        let name = self.name();
        writeln!(self.text, "  %{name} = {instruction}").unwrap();
        format!("%{name}")
    }

    fn constant(&mut self, bits: u32) -> String {
        let power = 1i128 << self.random.u32(..bits);
        let choices = [
            0,
            1,
            -1,
            power,
            power.wrapping_sub(1),
            power.wrapping_neg(),
            self.random.i128(-40..40),
            self.random.i128(..),
        ];
        (self.pick(&choices) << (128 - bits) >> (128 - bits)).to_string()
    }

    /// Mostly a recent value, so that operations build on what is known about each other's results.
    fn variable(&mut self, bits: u32) -> String {
        let age = self.random.usize(..self.values.len()).min(self.random.usize(..self.values.len()));
        let (value, from) = self.values[self.values.len() - 1 - age].clone();
        let cast = if from > bits { "trunc" } else { self.pick(&["zext", "sext"]) };
        if from == bits { value } else { self.emit(format!("{cast} i{from} {value} to i{bits}")) }
    }

    fn operand(&mut self, bits: u32) -> String {
        if self.random.u8(..3) == 0 { self.constant(bits) } else { self.variable(bits) }
    }

    fn condition(&mut self, depth: u32) -> String {
        if depth > 0 && self.random.bool() {
            let (op, left, right) =
                (self.pick(&["and", "or", "xor"]), self.condition(depth - 1), self.condition(depth - 1));
            return self.emit(format!("{op} i1 {left}, {right}"));
        }
        let bits = self.pick(&WIDTHS);
        let (predicate, left, right) = (self.pick(&PREDICATES), self.operand(bits), self.operand(bits));
        self.emit(format!("icmp {predicate} i{bits} {left}, {right}"))
    }

    fn step(&mut self, bits: u32) -> String {
        let (ty, left, right) = (format!("i{bits}"), self.variable(bits), self.operand(bits));
        let instruction = match self.random.u8(..16) {
            0..=3 => {
                let (left, right) = if self.random.bool() { (left, right) } else { (right, left) };
                format!("{} {ty} {left}, {right}", self.pick(&["add", "sub", "mul", "and", "and", "or", "xor"]))
            }
            4 | 5 if bits > 1 => {
                let amount = match self.random.bool() {
                    true => self.random.u32(..bits).to_string(),
                    false => self.emit(format!("call {ty} @llvm.umin.{ty}({ty} {right}, {ty} {})", bits - 1)),
                };
                format!("{} {ty} {left}, {amount}", self.pick(&["shl", "lshr", "ashr"]))
            }
            6 if (3..=64).contains(&bits) => {
                let divisor = if right.starts_with('%') || right == "0" || right == "-1" {
                    let (is_zero, is_minus_one) =
                        (self.emit(format!("icmp eq {ty} {right}, 0")), self.emit(format!("icmp eq {ty} {right}, -1")));
                    let is_unsafe = self.emit(format!("or i1 {is_zero}, {is_minus_one}"));
                    self.emit(format!("select i1 {is_unsafe}, {ty} 3, {ty} {right}"))
                } else {
                    right
                };
                format!("{} {ty} {left}, {divisor}", self.pick(&["udiv", "sdiv", "urem", "srem"]))
            }
            7 => {
                let name = self.pick(&["smin", "smax", "umin", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"]);
                format!("call {ty} @llvm.{name}.{ty}({ty} {left}, {ty} {right})")
            }
            8 => format!("call {ty} @llvm.{}.{ty}({ty} {left}, i1 false)", self.pick(&["ctlz", "cttz", "abs"])),
            9 => {
                let name = if bits.is_multiple_of(16) && self.random.bool() {
                    "bswap"
                } else {
                    self.pick(&["ctpop", "bitreverse"])
                };
                format!("call {ty} @llvm.{name}.{ty}({ty} {left})")
            }
            10 if bits <= 64 || bits == 128 => {
                let (low, amount) = (if self.random.bool() { left.clone() } else { right }, self.operand(bits));
                format!("call {ty} @llvm.{}.{ty}({ty} {left}, {ty} {low}, {ty} {amount})", self.pick(&["fshl", "fshr"]))
            }
            11 if bits <= 64 => {
                let name = self.pick(&["sadd", "uadd", "ssub", "usub", "smul", "umul"]);
                let pair =
                    self.emit(format!("call {{{ty}, i1}} @llvm.{name}.with.overflow.{ty}({ty} {left}, {ty} {right})"));
                let [result, flag] =
                    [0, 1].map(|index| self.emit(format!("extractvalue {{{ty}, i1}} {pair}, {index}")));
                format!("select i1 {flag}, {ty} {}, {ty} {result}", self.constant(bits))
            }
            12 => {
                return self.join(bits, |this, [then, otherwise, _]| {
                    format!("br i1 {}, label %{then}, label %{otherwise}", this.condition(2))
                });
            }
            13 => return self.join(bits, |this, labels| this.switch(bits, &left, labels)),
            _ => format!("select i1 {}, {ty} {}, {ty} {right}", self.condition(1), self.operand(bits)),
        };
        self.emit(instruction)
    }

    fn switch(&mut self, bits: u32, value: &str, labels: &[String; 3]) -> String {
        let near_zero = (-3..self.random.i128(..9)).map(|case| (case << (128 - bits) >> (128 - bits)).to_string());
        let mut cases: Vec<_> = near_zero.collect();
        cases.extend((0..self.random.u8(..8)).map(|_| self.constant(bits)));
        cases.sort();
        cases.dedup();
        let cases: String =
            cases.iter().map(|case| format!(" i{bits} {case}, label %{}", labels[self.random.usize(..3)])).collect();
        format!("switch i{bits} {value}, label %{} [{cases} ]", labels[0])
    }

    /// Three blocks that `branch` chooses between, and a phi after them.
    fn join(&mut self, bits: u32, branch: impl FnOnce(&mut Self, &[String; 3]) -> String) -> String {
        let (labels, end) = ([(); 3].map(|()| self.name()), self.name());
        let branch = branch(self, &labels);
        writeln!(self.text, "  {branch}").unwrap();
        let incoming = labels.map(|label| {
            writeln!(self.text, "{label}:").unwrap();
            let value = self.operand(bits);
            writeln!(self.text, "  br label %{end}").unwrap();
            format!("[{value}, %{label}]")
        });
        writeln!(self.text, "{end}:").unwrap();
        self.emit(format!("phi i{bits} {}", incoming.join(", ")))
    }

    fn function(&mut self, index: usize) {
        writeln!(self.text, "define void @f{index}(ptr %in, ptr %out) {{").unwrap();
        self.values.clear();
        let usual = self.pick(&WIDTHS);
        for operand in 0..4 {
            let (bits, alignment) =
                (if operand == 0 { self.pick(&WIDTHS) } else { usual }.next_multiple_of(8), self.pick(&[1, 2, 4, 16]));
            let address = self.emit(format!("getelementptr i8, ptr %in, i32 {}", 16 * operand));
            let value = self.emit(format!("load i{bits}, ptr {address}, align {alignment}"));
            self.values.push((value, bits));
        }
        for step in 0..STEPS {
            let bits = if self.random.bool() { usual } else { self.pick(&WIDTHS) };
            let value = self.step(bits);
            self.values.push((value.clone(), bits));
            let (stored, extension, alignment) =
                ((bits + 1).next_multiple_of(8), self.pick(&["zext", "sext"]), self.pick(&[1, 2, 4]));
            let wide = self.emit(format!("{extension} i{bits} {value} to i{stored}"));
            let address = self.emit(format!("getelementptr i8, ptr %out, i32 {}", 32 * step));
            writeln!(self.text, "  store i{stored} {wide}, ptr {address}, align {alignment}").unwrap();
        }
        self.text += "  ret void\n}\n";
    }
}

pub fn check(workshop: &Workshop, seed: u64) {
    let text =
        "target triple = \"riscv32-unknown-elf\"\ntarget datalayout = \"e-m:e-p:32:32-i64:64-n32-S128\"\n".into();
    let mut generator = Generator { random: Rng::with_seed(seed), text, values: Vec::new(), names: 0 };
    (0..FUNCTIONS).for_each(|index| generator.function(index));
    let table: String = (0..FUNCTIONS).map(|index| format!("ptr @f{index}, ")).collect();
    workshop.write(
        "random.ll",
        format!("{}@functions = constant [{} x ptr] [{table}ptr null]\n", generator.text, FUNCTIONS + 1),
    );
    workshop.write("driver.c", DRIVER);
    workshop.gcc("rv32im", &format!("-O2 -DSTEPS={STEPS} -c driver.c"));
    workshop.run("llvm-as-22 random.ll");
    workshop.run("llc-22 -O0 -mattr=+m -filetype=obj random.bc -o reference.o");
    let expected = workshop.execute("rv32im", "driver.o reference.o");
    workshop.copy("examples/custom-instructions/bitmanip.isa", "bitmanip.isa");
    for options in ["rv32i", "rv32imac", RICHEST, "rv32im --isa bitmanip.isa"] {
        workshop.run(&format!("tsugi compile random.bc --march {options}"));
        assert_same_lines(&workshop.execute("rv32im", "driver.o random.o"), &expected, options);
    }
}
