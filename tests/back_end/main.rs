//! The RV32 back end: what it compiles is run in QEMU, and must do what GCC's or llc's code does.
//!
//! A seed gives the same program on every run. `TSUGI_FIRST_SEED` and `TSUGI_SEEDS` ask for others.

mod assembly;
mod command;
mod csmith;
mod custom;
mod damage;
mod debugging;
mod integers;
mod linking;
mod programs;
mod signatures;
mod workshop;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use crate::workshop::Workshop;

#[derive(Default)]
struct Trials(Vec<Trial>);

impl Trials {
    /// A test that fails leaves its folder behind.
    fn add(&mut self, name: &str, test: impl FnOnce(&Workshop) + Send + 'static) {
        let name = format!("back-end/{name}");
        self.0.push(Trial::test(name.clone(), move || {
            let workshop = Workshop::new(&name);
            test(&workshop);
            Ok(std::fs::remove_dir_all(workshop.folder)?)
        }));
    }

    fn add_seeded(&mut self, name: &str, count: u64, test: fn(&Workshop, u64)) {
        let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a number"));
        let first = setting("TSUGI_FIRST_SEED", 1);
        for seed in first..first + setting("TSUGI_SEEDS", count) {
            self.add(&format!("{name}/seed-{seed}"), move |workshop| test(workshop, seed));
        }
    }
}

fn main() -> ExitCode {
    let mut trials = Trials::default();
    programs::add(&mut trials);
    command::add(&mut trials);
    custom::add(&mut trials);
    assembly::add(&mut trials);
    debugging::add(&mut trials);
    linking::add(&mut trials);
    trials.add_seeded("csmith", 5, csmith::check);
    trials.add_seeded("signatures", 4, signatures::check);
    trials.add_seeded("integers", 4, integers::check);
    trials.add_seeded("damage", 2, damage::check);
    libtest_mimic::run(&Arguments::from_args(), trials.0).exit_code()
}
