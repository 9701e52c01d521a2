//! Loads the homes in `tests/fixtures/`, which people could have written against a release.
//! Together they use every key.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{ANY_NAME, FILE_STEMS, Keys, WORKFLOW, accepted_keys};
use crate::config::tests::TOOLS;
use crate::config::{Config, Env, files};

fn released_homes() -> Vec<PathBuf> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    fixtures
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|folder| folder.join("fleet.toml").exists())
        .collect()
}

/// Adds `key` to `used`, and the keys that its value has.
fn collect_keys(keys: &Keys, key: &str, value: &toml::Value, used: &mut BTreeSet<String>) {
    used.insert(key.into());
    match value {
        toml::Value::Array(items) => {
            for item in items {
                collect_keys(keys, key, item, used);
            }
        }
        toml::Value::Table(table) => {
            for (name, value) in table {
                if let Some(child) = keys.child(key, name) {
                    collect_keys(keys, &child, value, used);
                }
            }
        }
        _ => {}
    }
}

#[test]
fn every_released_home_still_loads_and_no_key_is_left_out() {
    let env = Env::from_iter([
        ("KEY", "model-key-value"),
        ("REDIS_PASSWORD", "redis-password"),
        ("HOME", "/nonexistent"),
    ]);
    let keys = accepted_keys();
    let mut used = BTreeSet::new();
    for home in released_homes() {
        Config::load(&home, &env, &TOOLS).unwrap_or_else(|error| panic!("{error}"));
        for entry in ignore::Walk::new(&home) {
            let file = entry.unwrap().into_path();
            let name = files::name_of(&file);
            let Some(stem) = name.strip_suffix(".toml") else {
                continue;
            };
            let root = if FILE_STEMS.contains(&stem) {
                stem
            } else {
                WORKFLOW
            };
            let table = toml::from_str(&std::fs::read_to_string(&file).unwrap()).unwrap();
            collect_keys(&keys, root, &toml::Value::Table(table), &mut used);
        }
    }

    let unused: Vec<_> = keys
        .0
        .difference(&used)
        .filter(|key| !key.ends_with(ANY_NAME))
        .collect();
    assert!(unused.is_empty(), "{unused:?}");
}
