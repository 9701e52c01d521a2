//! Puts the files of `hooks/` where a command's runners load them, and reads what they record.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cap_std::fs::Dir;
use regex::Regex;

use super::files;
use super::report::{Run, TestResult};

const MAX_FOLDER_DEPTH: usize = 64;
const MAX_RECORDS_BYTES: u64 = 64 << 20;
const MAX_SCRIPTS_BYTES: u64 = 4 << 20;

const FILES: &[(&str, &str)] = &[
    ("env.sh", include_str!("hooks/env.sh")),
    ("bin/node", include_str!("hooks/node.sh")),
    ("node.cjs", include_str!("hooks/node.cjs")),
    (
        "python/sitecustomize.py",
        include_str!("hooks/sitecustomize.py"),
    ),
    ("go.env", "GOFLAGS=-test.v=true\n"),
];

/// Replaces whatever is in `folder` with the hooks.
pub fn install(folder: &Path) -> io::Result<Dir> {
    if !fs::symlink_metadata(folder).is_ok_and(|metadata| metadata.is_dir()) {
        let _ = fs::remove_file(folder);
        fs::create_dir_all(folder)?;
    }
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    let root = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    empty(&root, MAX_FOLDER_DEPTH)?;
    for name in ["bin", "python", "runs"] {
        root.create_dir(name)?;
    }
    for (path, text) in FILES {
        root.write(path, text)?;
    }
    root.set_permissions("bin/node", owner_only())?;
    Ok(root)
}

fn owner_only() -> cap_std::fs::Permissions {
    cap_std::fs::Permissions::from_std(fs::Permissions::from_mode(0o700))
}

/// Also removes folders that the last command has locked.
fn empty(folder: &Dir, depth_left: usize) -> io::Result<()> {
    if depth_left == 0 {
        return Err(io::Error::other(
            "the folder of test hooks is nested too deeply",
        ));
    }
    for entry in folder.entries()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            let _ = folder.set_permissions(entry.file_name(), owner_only());
            empty(&entry.open_dir()?, depth_left - 1)?;
            entry.remove_dir()?;
        } else {
            entry.remove_file()?;
        }
    }
    Ok(())
}

/// Whether a file of this name may start a runner.
pub fn is_script(name: &str) -> bool {
    let names = [
        "GNUmakefile",
        "Makefile",
        "makefile",
        "justfile",
        "package.json",
    ];
    names.contains(&name) || name.ends_with(".sh") || name.ends_with(".mk")
}

/// The lines of the project's scripts that may bear on our variables.
pub fn read_scripts(checkout: &Dir, paths: &[PathBuf]) -> String {
    let words = [
        "PYTHONPATH",
        "PYTEST_ADDOPTS",
        "NODE_OPTIONS",
        "-permission",
    ];
    let mut budget_bytes = MAX_SCRIPTS_BYTES;
    let mut lines = String::new();
    for path in paths {
        let text = files::read_text(checkout, path, &mut budget_bytes).unwrap_or_default();
        for line in text.lines() {
            if words.iter().any(|word| line.contains(word)) {
                lines.push_str(line);
                lines.push('\n');
            }
        }
    }
    lines
}

/// The shell commands that switch the hooks on, except those that could change what `scripts` do.
pub fn prefix(folder: &Path, scripts: &str) -> String {
    static NODE_PERMISSIONS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"--(experimental-)?permission[ \x22']").unwrap());

    let folder = folder.to_string_lossy();
    let mut steps = vec![
        format!("BOTFLEET_HOOKS={}", quote(&folder)),
        ". \"$BOTFLEET_HOOKS/env.sh\"".to_owned(),
        "botfleet_hook_go".to_owned(),
    ];
    // With nothing in it, `$PYTHONPATH:src` also adds the current folder.
    let expansions = ["$PYTHONPATH", "${PYTHONPATH}", "$(PYTHONPATH)"];
    let extends_path = expansions.iter().any(|text| scripts.contains(text));
    if !extends_path && !has_default(scripts, "PYTHONPATH") {
        steps.push("botfleet_hook_python".to_owned());
    }
    if !has_default(scripts, "PYTEST_ADDOPTS") {
        steps.push("botfleet_hook_pytest".to_owned());
    }
    // Node's permission model would refuse to load the hook.
    if !has_default(scripts, "NODE_OPTIONS") && !NODE_PERMISSIONS.is_match(scripts) {
        let escaped = folder.replace('\\', "\\\\").replace('"', "\\\"");
        let option = format!("--require \"{escaped}/node.cjs\"");
        steps.push(format!("botfleet_hook_node {}", quote(&option)));
        if scripts.contains("NODE_OPTIONS=") {
            steps.push("botfleet_wrap_node".to_owned());
        }
    }
    steps.join("; ")
}

/// Whether a script gives `variable` a value only if it has none.
fn has_default(scripts: &str, variable: &str) -> bool {
    scripts.split(variable).skip(1).any(|after| {
        let in_make = after.trim_start_matches([' ', '\t']).starts_with("?=");
        let is_empty = after.starts_with(":-}") || after.starts_with("-}");
        let operators = [":-", ":=", "-"];
        let in_shell = operators.iter().any(|operator| after.starts_with(operator));
        in_make || (in_shell && !is_empty)
    })
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The runs that the hooks recorded, with files relative to `checkout`.
pub fn read_runs(folder: &Dir, checkout: &Path) -> Vec<Run> {
    let mut budget_bytes = MAX_RECORDS_BYTES;
    let mut runs = Vec::new();
    for path in files::find(folder, |name| name.ends_with(".jsonl")) {
        let text = files::read_text(folder, &path, &mut budget_bytes).unwrap_or_default();
        for line in text.lines() {
            let Ok(run) = serde_json::from_str::<Run>(line) else {
                continue;
            };
            let tests = run.tests.into_iter().map(|test| relative(test, checkout));
            runs.push(Run::named(run.runner, tests.collect()));
        }
    }
    runs
}

fn relative(test: TestResult, checkout: &Path) -> TestResult {
    let file = Path::new(&test.file);
    let file = match file.strip_prefix(checkout) {
        Ok(inside) => inside,
        // A folder elsewhere may have another name on every run.
        Err(_) if file.is_absolute() => Path::new(file.file_name().unwrap_or_default()),
        Err(_) => file,
    };
    let mut path = test.groups;
    path.push(test.name);
    TestResult::new(&file.to_string_lossy(), &path, test.outcome)
}
