//! Holds the imports of `src/` to one direction: a module may use only those that are declared
//! before it, in `lib.rs` or in its layer's `mod.rs`.

use std::fs;
use std::path::{Path, PathBuf};

/// The layers whose own modules are in an order too.
const ORDERED_LAYERS: [&str; 4] = ["host", "team", "api", "app"];

/// Libraries whose types stay inside the named folders.
const CONFINED_LIBRARIES: [(&str, &[&str]); 7] = [
    ("rusqlite::", &["store"]),
    ("redis::", &["store"]),
    ("teloxide::", &["chat/telegram"]),
    ("prost::", &["chat/feishu"]),
    ("sse_stream::", &["model", "agent/mcp"]),
    ("agent_client_protocol::", &["agent/coding_agent/acp"]),
    ("rmcp::", &["agent/mcp"]),
];

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// The modules that a file below `src/` declares, in its order.
fn declared_modules(file: &str) -> Vec<String> {
    let source = fs::read_to_string(source_folder().join(file)).unwrap();
    let names = source.lines().filter_map(|line| {
        let declaration = line.trim_start_matches("pub ").strip_prefix("mod ")?;
        declaration.strip_suffix(';')
    });
    names.map(String::from).collect()
}

/// Whether `user` may import `used`, among modules that are declared in this `order`.
fn may_use(order: &[String], user: &str, used: &str) -> bool {
    let rank = |module| order.iter().position(|known| known == module);
    rank(used).is_some() && rank(used) <= rank(user)
}

/// What is wrong with the imports of one file, whose path starts below `src/`.
fn faults(file: &Path, source: &str) -> Vec<String> {
    let mut own_path = file.iter().map(|part| part.to_str().unwrap());
    let own_layer = own_path.next().unwrap();
    let own_module = own_path.next().unwrap().trim_end_matches(".rs");
    let layers = declared_modules("lib.rs");
    let siblings = if ORDERED_LAYERS.contains(&own_layer) {
        Some(declared_modules(&format!("{own_layer}/mod.rs")))
    } else {
        None
    };

    let mut faults = Vec::new();
    for import in source.split("crate::").skip(1) {
        let is_path_end = |c: char| !c.is_alphanumeric() && c != '_' && c != ':';
        let path = import.split(is_path_end).next().unwrap_or_default();
        let mut parts = path.split("::");
        let layer = parts.next().unwrap_or_default();
        let module = parts.next().unwrap_or_default();

        let mut is_allowed = may_use(&layers, own_layer, layer);
        if let Some(siblings) = &siblings
            && layer == own_layer
        {
            is_allowed = may_use(siblings, own_module, module);
        }
        if !is_allowed {
            faults.push(format!("uses crate::{path}"));
        }
    }
    if source.contains("super::super") {
        faults.push("hides a path behind super::super".into());
    }
    for (library, homes) in CONFINED_LIBRARIES {
        if source.contains(library) && !homes.iter().any(|home| file.starts_with(home)) {
            faults.push(format!("uses {library}"));
        }
    }
    faults
}

#[test]
fn imports_go_one_way() {
    let mut checked = 0;
    let mut all_faults = Vec::new();
    for layer in declared_modules("lib.rs") {
        for file in rust_files(&source_folder().join(layer)) {
            let source = fs::read_to_string(&file).unwrap();
            let file = file.strip_prefix(source_folder()).unwrap();
            for fault in faults(file, &source) {
                all_faults.push(format!("{} {fault}", file.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > 300);
    assert_eq!(all_faults, Vec::<String>::new());
}

#[test]
fn each_way_round_it_is_caught() {
    let cases = [
        ("chat/mod.rs", "use crate::team::room::Floor;"),
        ("chat/mod.rs", "use crate::{store, team};"),
        ("chat/mod.rs", "use super::super::team;"),
        ("chat/mod.rs", "use rusqlite::Row;"),
        ("team/room/turn.rs", "use crate::team::board::Task;"),
        ("team/room/turn.rs", "use crate::team::{board, room};"),
    ];
    for (file, source) in cases {
        assert_eq!(faults(Path::new(file), source).len(), 1, "{source}");
    }
    let allowed = "use crate::team::room::Floor; use crate::base::time;";
    assert!(faults(Path::new("team/board/task.rs"), allowed).is_empty());
}
