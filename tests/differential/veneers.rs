//! Random links with crowded pools of veneers. Their order depends on all that GNU ld has opened before.

use fastrand::Rng;

const OBJECTS: usize = 3;
const ARCHIVES: usize = 2;
const MEMBERS: usize = 3;
const SCRIPT: &str = "SECTIONS {
  .text 0x10000000 : { *(.text .text.*) }
  .other 0x30000000 : { *(.other*) }
  .fast 0x20000000 : { *(.fast*) }
  .data 0x21000000 : { *(.data*) *(.bss COMMON) }
}
";

struct Generator {
    rng: Rng,
    is_arm: bool,
    /// The instruction sets that functions may be in.
    sets: &'static [&'static str],
    far_functions: Vec<String>,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn function(&mut self, name: &str, body: &str) -> String {
        format!("{}\n.balign 4\n.type {name}, %function\n{name}:\n{body}nop\nnop\n", self.pick(self.sets))
    }

    fn object(&mut self, name: &str, needs: &[String]) -> String {
        let mut text =
            format!("-- {name}.s --\n{}\n.global {name}\n", if self.is_arm { ".syntax unified" } else { "" });
        for number in 0..self.rng.usize(..4) {
            text += &match self.rng.u8(..5) {
                0 => format!(".section .text.shared{number}, \"axG\", %progbits, shared{number}, comdat\nnop\nnop\n"),
                1 => format!(".section .note.{number}, \"\"\n.long {name}\n"),
                2 => format!(".comm common_{name}_{number}, 4, 4\n"),
                _ => format!(".section .data.{number}, \"aw\"\n.long {name}\n"),
            };
        }
        let locals: Vec<String> = (0..self.rng.usize(..4)).map(|number| format!("local{number}")).collect();
        let most = self.pick(&[4, 10, 100]);
        let far = (0..self.rng.usize(1..most)).map(|_| &self.far_functions[self.rng.usize(..self.far_functions.len())]);
        let calls: String = far.chain(&locals).chain(needs).map(|callee| format!("bl {callee}\n")).collect();
        text += &format!(".section {}, \"ax\"\n", self.pick(&[".text", ".text.own", ".other"]));
        text += &self.function(name, &calls);
        if !self.is_arm {
            text += &"ldr x1, [x2]\nmadd x3, x4, x5, x6\n".repeat(self.rng.usize(..3));
            let risky = ".balign 4096\n.rept 1022\nnop\n.endr\nadrp x0, origin\nldr x1, [x2]\nldr x3, [x0, 8]\n";
            text += &risky.repeat(self.pick(&[0, 0, 0, 4]));
        }
        text += ".section .fast.local, \"ax\"\n";
        text + &locals.iter().map(|local| self.function(local, "")).collect::<String>()
    }
}

pub fn case(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let (cpu, sets): (_, &[&str]) = match rng.u8(..8) {
        0 => ("cortex-m0plus", &[".thumb"]),
        1 => ("cortex-m4", &[".thumb"]),
        2 | 3 => ("arm7tdmi -marm", &[".thumb", ".arm"]),
        4 => ("cortex-a9", &[".thumb", ".arm"]),
        _ => ("cortex-a53", &[""]),
    };
    let far_functions = (0..120).map(|number| format!("f{:x}_{number}", rng.u32(..) >> rng.u32(..32))).collect();
    let mut own = Generator { rng, is_arm: sets != [""], sets, far_functions };
    let [little, big] = if own.is_arm { ["arm", "armeb8"] } else { ["aarch64", "aarch64_be"] };
    let mut head = format!("arch: {}\ncflags: -mcpu={cpu}\n", if seed.is_multiple_of(3) { big } else { little });
    head += own.pick(&["", "", "compiler: clang\n"]);

    let mut files = format!("-- link.ld --\n{SCRIPT}-- far.s --\n.section .fast, \"ax\"\n.global origin\norigin:\n");
    for name in own.far_functions.clone() {
        files += &format!(".global {name}\n{}", own.function(&name, ""));
    }
    let member = |archive: usize, number: usize| format!("member{archive}_{number}");
    let mut line = Vec::new();
    for number in 0..OBJECTS {
        let needs = [member(own.rng.usize(..ARCHIVES), own.rng.usize(..MEMBERS))];
        files += &own.object(&format!("object{number}"), &needs);
        // A member that has this symbol too is opened, whether or not it is linked.
        files += own.pick(&["", "", ".comm shared_common, 4, 4\n"]);
        line.push(format!("object{number}.o"));
    }
    line.push("--start-group".into());
    for archive in 0..ARCHIVES {
        head += &format!("archive: lib{archive}.a");
        for number in 0..MEMBERS {
            let needs = Vec::from_iter(own.rng.bool().then(|| member(own.rng.usize(..ARCHIVES), number)));
            files += &own.object(&member(archive, number), &needs);
            files += own.pick(&["", "", "", ".comm shared_common, 4, 4\n"]);
            head += &format!(" {}.o", member(archive, number));
        }
        head += "\n";
        files += &format!("-- lib{archive}.ld --\nINPUT(lib{archive}.a)\n");
        let ways = ["libN.a", "-lN", "-lN", "-T libN.ld", "--whole-archive -lN --no-whole-archive"];
        line.push(own.pick(&ways).replace('N', &archive.to_string()));
    }
    line.push("--end-group".into());
    line.insert(own.pick(&[0, line.len()]), "far.o".into());
    let of_cpu = if own.is_arm { "--pic-veneer" } else { "--fix-cortex-a53-835769 --fix-cortex-a53-843419" };
    let options = [of_cpu, own.pick(&["", "-static", "--hash-size=31", "--stub-group-size=200"])];
    let options = options[own.rng.usize(..2)..].join(" ");
    format!("# Seed {seed}\n{head}link: -T link.ld -e object0 -Lnowhere -L. {options} {}\n{files}", line.join(" "))
}
