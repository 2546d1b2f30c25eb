//! Calls in both directions between our code and GCC's, on random signatures.
//!
//! The callees print every scalar that they are given, and the callers print what comes back.

use std::fmt::Write;

use fastrand::Rng;

use crate::workshop::{MARCHES, Workshop, assert_same_lines};

const FUNCTIONS: usize = 60;
/// The first eight are not changed by being passed to `...`.
const SCALARS: [&str; 16] = [
    "int",
    "unsigned",
    "long long",
    "unsigned long long",
    "double",
    "long double",
    "long",
    "double _Complex",
    "float _Complex",
    "float",
    "_Bool",
    "signed char",
    "unsigned char",
    "short",
    "unsigned short",
    "long long",
];

struct Type {
    name: String,
    /// How to reach each scalar inside it, and that scalar's type.
    leaves: Vec<(String, &'static str)>,
}

struct Generator {
    random: Rng,
    header: String,
}

impl Generator {
    fn scalar(&mut self, choices: usize) -> Type {
        let name = SCALARS[self.random.usize(..choices)];
        let leaves = match name.strip_suffix(" _Complex") {
            Some(part) => vec![("__real__ (@)".into(), part), ("__imag__ (@)".into(), part)],
            None => vec![("@".into(), name)],
        };
        Type { name: name.into(), leaves }
    }

    fn any_type(&mut self, is_variadic: bool) -> Type {
        if self.random.u8(..3) > 0 {
            return self.scalar(if is_variadic { 8 } else { SCALARS.len() });
        }
        let (mut fields, mut leaves) = (String::new(), Vec::new());
        for index in 0..[1, 1, 2, 2, 3, 5][self.random.usize(..6)] {
            let (field, count) = (self.scalar(SCALARS.len()), [1, 1, 1, 3][self.random.usize(..4)]);
            write!(fields, "{} m{index}[{count}]; ", field.name).unwrap();
            for element in 0..count {
                leaves.extend(
                    field.leaves.iter().map(|(path, ty)| (path.replace('@', &format!("@.m{index}[{element}]")), *ty)),
                );
            }
        }
        let (name, packed) = (
            format!("struct s{}", self.header.len()),
            if self.random.u8(..5) == 0 { "__attribute__((packed))" } else { "" },
        );
        writeln!(self.header, "{name} {{ {fields}}} {packed};").unwrap();
        Type { name, leaves }
    }

    fn declare_filled(&mut self, ty: &Type, variable: &str) -> String {
        let fill = |(path, ty): &(String, &str)| {
            format!("{} = ({ty}){}LL; ", path.replace('@', variable), self.random.i64(..) >> self.random.u8(..64))
        };
        format!("{} {variable}; {}\n", ty.name, ty.leaves.iter().map(fill).collect::<String>())
    }
}

fn show(ty: &Type, variable: &str) -> String {
    ty.leaves.iter().map(|(path, _)| format!("show((long long){}); ", path.replace('@', variable))).collect::<String>()
        + "\n"
}

pub fn check(workshop: &Workshop, seed: u64) {
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        header: "#include <stdarg.h>\n#include <stdio.h>\nvoid show(long long);\n".into(),
    };
    let mut callees = String::from("#include \"types.h\"\nvoid show(long long value) { printf(\"%llx \", value); }\n");
    let (mut callers, mut calls) = (String::from("#include \"types.h\"\n"), String::new());
    for function in 0..FUNCTIONS {
        let count = generator.random.usize(1..14);
        let named = if generator.random.u8(..3) == 0 { generator.random.usize(1..=count) } else { count };
        let types: Vec<_> = (0..count).map(|index| generator.any_type(named < count && index + 1 >= named)).collect();
        let result = generator.any_type(false);
        let parameters = types[..named].iter().enumerate().map(|(index, ty)| format!("{} p{index}", ty.name));
        let parameters: Vec<_> = parameters.chain((named < count).then(|| "...".into())).collect();
        let prototype = format!("{} f{function}({})", result.name, parameters.join(", "));
        writeln!(generator.header, "{prototype};").unwrap();

        writeln!(callees, "{prototype} {{").unwrap();
        writeln!(callers, "void call{function}(void) {{").unwrap();
        if named < count {
            writeln!(callees, "va_list rest; va_start(rest, p{});", named - 1).unwrap();
        }
        for (index, ty) in types.iter().enumerate() {
            if index >= named {
                writeln!(callees, "{0} p{index} = va_arg(rest, {0});", ty.name).unwrap();
            }
            callees += &show(ty, &format!("p{index}"));
            callers += &generator.declare_filled(ty, &format!("p{index}"));
        }
        writeln!(callees, "{}return result; }}", generator.declare_filled(&result, "result")).unwrap();
        let arguments: Vec<_> = (0..count).map(|index| format!("p{index}")).collect();
        writeln!(
            callers,
            "{} result = f{function}({});\n{}puts(\"f{function}\"); }}",
            result.name,
            arguments.join(", "),
            show(&result, "result")
        )
        .unwrap();
        write!(calls, "call{function}(); ").unwrap();
    }
    workshop.write("types.h", generator.header);
    workshop.write("callees.c", callees);
    workshop.write("callers.c", format!("{callers}int main(void) {{ {calls}return 0; }}\n"));

    let march = MARCHES[seed as usize % MARCHES.len()];
    workshop.gcc(march, "-O1 -c callers.c callees.c");
    let expected = workshop.execute(march, "callers.o callees.o");
    for level in ["-O0", "-O2"] {
        for (ours, theirs) in [("callers", "callees"), ("callees", "callers")] {
            workshop.clang(march, &format!("{level} {ours}.c -o ours.bc"));
            workshop.run("tsugi compile ours.bc");
            assert_same_lines(
                &workshop.execute(march, &format!("ours.o {theirs}.o")),
                &expected,
                &format!("our {ours} at {level}"),
            );
        }
    }
}
