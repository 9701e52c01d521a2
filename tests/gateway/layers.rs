//! Holds the imports of `src/` to one direction, as `docs/architecture.md` draws it.

use std::fs;
use std::path::{Path, PathBuf};

/// A module may use those of earlier rows, and those before it in its own.
const ROWS: [&[&str]; 9] = [
    &["base"],
    &["store", "config", "import"],
    &[
        "chat",
        "model",
        "mcp",
        "web",
        "git",
        "sandbox",
        "workspace",
        "runtime",
    ],
    &["harness"],
    &["agent"],
    &["room", "debate", "workflow", "board", "auditor", "routine"],
    &["tools", "commands"],
    &["inbox", "console"],
    &["gateway", "demo", "cli"],
];

/// Libraries whose types stay inside the named folders.
const CONFINED: [(&str, &[&str]); 7] = [
    ("rusqlite::", &["store"]),
    ("redis::", &["store"]),
    ("teloxide::", &["chat/telegram"]),
    ("prost::", &["chat/feishu"]),
    ("sse_stream::", &["model", "mcp"]),
    ("agent_client_protocol::", &["runtime/acp"]),
    ("rmcp::", &["mcp"]),
];

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| {
        if path.is_dir() {
            rust_files(&path)
        } else {
            vec![path]
        }
    });
    files
        .filter(|file| file.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

/// What is wrong with the imports of one file, whose path starts below `src/`.
fn faults(file: &Path, source: &str) -> Vec<String> {
    let rank = |module: &str| ROWS.concat().iter().position(|known| *known == module);
    let Some(own) = file.iter().next().and_then(|module| rank(module.to_str()?)) else {
        return vec![format!("{} belongs to no row", file.display())];
    };
    let mut faults = Vec::new();
    for path in source.split("crate::").skip(1) {
        let module = path
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap_or_default();
        if rank(module).is_none_or(|used| used > own) {
            faults.push(format!("{} uses crate::{module}", file.display()));
        }
    }
    if source.contains("super::super") {
        faults.push(format!(
            "{} hides a path behind super::super",
            file.display()
        ));
    }
    let strays = CONFINED.iter().filter(|(library, homes)| {
        source.contains(library) && !homes.iter().any(|home| file.starts_with(home))
    });
    faults.extend(strays.map(|(library, _)| format!("{} uses {library}", file.display())));
    faults
}

#[test]
fn imports_go_one_way() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files: Vec<_> = rust_files(&source)
        .into_iter()
        .filter(|file| !file.ends_with("lib.rs") && !file.ends_with("main.rs"))
        .collect();
    let check = |file: &PathBuf| {
        faults(
            file.strip_prefix(&source).unwrap(),
            &fs::read_to_string(file).unwrap(),
        )
    };
    assert!(files.len() > 50);
    assert_eq!(
        files.iter().flat_map(check).collect::<Vec<_>>(),
        Vec::<String>::new()
    );
}

#[test]
fn each_way_round_it_is_caught() {
    let strays = [
        "use crate::room::Driver;",
        "use crate::{room, store};",
        "use super::super::room;",
        "use rusqlite::Row;",
    ];
    for source in strays {
        assert_eq!(
            faults(Path::new("chat/mod.rs"), source).len(),
            1,
            "{source}"
        );
    }
    assert_eq!(faults(Path::new("new/mod.rs"), "").len(), 1);
}
