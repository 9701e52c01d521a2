//! The homes in `tests/fixtures/`, which people could have written against a release. Together they
//! use every key.

use std::collections::BTreeSet;
use std::path::Path;

use super::{ANY, FILES, Keys, accepted};
use crate::config::Config;
use crate::config::tests::TOOLS;

fn note(keys: &Keys, at: &str, value: &toml::Value, used: &mut BTreeSet<String>) {
    used.insert(at.into());
    match value {
        toml::Value::Array(items) => items.iter().for_each(|item| note(keys, at, item, used)),
        toml::Value::Table(table) => {
            for (name, value) in table {
                keys.step(at, name)
                    .inspect(|key| note(keys, key, value, used));
            }
        }
        _ => {}
    }
}

#[test]
fn every_released_home_still_loads_and_no_key_is_left_out() {
    let (keys, mut used) = (accepted(), BTreeSet::new());
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let homes = fixtures
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|it| it.join("fleet.toml").exists());
    for home in homes {
        let env = [
            ("KEY", "model-key-value"),
            ("REDIS_PASSWORD", "redis-password"),
            ("HOME", "/nonexistent"),
        ];
        Config::load(&home, &env.into_iter().collect(), &TOOLS)
            .unwrap_or_else(|error| panic!("{error}"));
        let files = ignore::Walk::new(&home).map(|entry| entry.unwrap().into_path());
        for file in files.filter(|file| file.extension().is_some_and(|it| it == "toml")) {
            let root = FILES
                .into_iter()
                .find(|name| file.file_stem().is_some_and(|it| it == *name))
                .unwrap_or(FILES[2]);
            note(
                &keys,
                root,
                &toml::Value::Table(
                    toml::from_str(&std::fs::read_to_string(file).unwrap()).unwrap(),
                ),
                &mut used,
            );
        }
    }
    assert_eq!(
        keys.0
            .iter()
            .filter(|key| !key.ends_with(ANY) && !used.contains(*key))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}
