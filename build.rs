//! Has the linker put the functions of `layout/hot.txt` side by side in a release build for Linux.
//!
//! The kernel maps a program's code 64 kB at a time. Scattered among the rest, those functions would keep most of
//! the file in memory. `docs/performance.md` has the figures.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const HOT: &str = "layout/hot.txt";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed={HOT}");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" {
        return Ok(());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    let (script, hot) = (folder.join("hot.ld"), fs::read_to_string(HOT)?);
    let sections: String = hot.lines().map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)\n")).collect();
    // Start-up code and assembly have no sections of their own, and the stubs for library calls follow `.text`.
    fs::write(
        &script,
        format!("SECTIONS {{ .text.hot : {{ *(.text .text.startup*)\n{sections}}} }} INSERT AFTER .text;\n"),
    )?;
    fs::write(folder.join("probe.rs"), "fn main() {}")?;

    let argument = format!("-T{}", script.display());
    if works(&folder, &argument) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// Not every linker takes such a script, and the program is right without it.
fn works(folder: &Path, argument: &str) -> bool {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.current_dir(folder).args(["probe.rs", "--target", &variable("TARGET"), &format!("-Clink-arg={argument}")]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.output().is_ok_and(|output| output.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
