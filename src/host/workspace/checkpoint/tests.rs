//! Tests of taking, pruning and restoring checkpoints.

use std::collections::BTreeMap;
use std::fs::{self, File};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::base::time::{DAY, Timestamp};
use crate::host::workspace::tests::Fixture;

fn save(fixture: &Fixture, limits: &Limits) -> History {
    let workspace = &fixture.workspace;
    let store = CheckpointStore::lock(&workspace.home, &workspace.name).unwrap();
    let root = workspace.open_root().unwrap();
    scan::take_checkpoint(&store, &root, "step", limits).unwrap()
}

fn restore(fixture: &Fixture, path: &str, at: Option<u64>) -> Vec<String> {
    fixture
        .workspace
        .restore(Path::new(path), at)
        .unwrap()
        .files
}

#[test]
fn a_deleted_folder_comes_back_as_it_last_was() {
    let fixture = Fixture::new();
    for path in ["src/old", "src/a", "src/deep/b", "src/target/built", "src2"] {
        fixture.write(path, path);
    }
    save(&fixture, &LIMITS);
    fs::remove_file(fixture.path("src/old")).unwrap();
    save(&fixture, &LIMITS);
    assert_eq!(save(&fixture, &LIMITS).checkpoints.len(), 2);
    fs::remove_dir_all(fixture.workspace.root()).unwrap();
    assert_eq!(restore(&fixture, "src", None), ["src/a", "src/deep/b"]);
}

#[test]
fn a_restore_loses_nothing() {
    let fixture = Fixture::new();
    fixture.write("a", "one");
    save(&fixture, &LIMITS);
    fixture.write("a", "two");
    for expected in ["one", "two"] {
        restore(&fixture, "a", None);
        assert_eq!(fs::read_to_string(fixture.path("a")).unwrap(), expected);
    }

    // A file that is too large to be saved is not overwritten.
    let file = File::create(fixture.path("a")).unwrap();
    file.set_len(1 << 30).unwrap();
    let report = fixture.workspace.restore(Path::new("a"), None).unwrap();
    assert_eq!(report.failures.len(), 1);
    assert_eq!(fixture.path("a").metadata().unwrap().len(), 1 << 30);
}

#[test]
fn the_store_stays_within_its_limits() {
    let fixture = Fixture::new();
    let limits = Limits {
        max_stored_bytes: 30,
        max_files: 1,
        ..LIMITS
    };
    for round in 0..9 {
        fixture.write("z", format!("version {round}\n"));
        save(&fixture, &limits);
        fixture.write("a-newcomer", "x");
    }
    let history = save(&fixture, &limits);
    let numbers: Vec<_> = history
        .checkpoints
        .iter()
        .map(|checkpoint| checkpoint.number)
        .collect();
    assert_eq!(numbers, [7, 8, 9]);

    let home = &fixture.workspace.home;
    let mut folders = fs::read_dir(home.join("data/checkpoints")).unwrap();
    let folder = folders.next().unwrap().unwrap().path();
    assert_eq!(fs::read_dir(folder.join("objects")).unwrap().count(), 3);

    let is_kept_after = |days| {
        store::remove_abandoned(home, Timestamp::now() + DAY * days);
        folder.exists()
    };
    assert!(is_kept_after(31));
    fs::remove_dir_all(fixture.workspace.root()).unwrap();
    assert!(is_kept_after(29));
    assert!(!is_kept_after(31));
}

#[test]
fn turns_may_checkpoint_at_once() {
    let fixture = &Fixture::new();
    std::thread::scope(|threads| {
        for turn in 0..8 {
            threads.spawn(move || {
                fixture.write(&format!("{turn}"), format!("{turn}"));
                fixture.workspace.checkpoint("step").unwrap();
            });
        }
    });
    fs::remove_dir_all(fixture.workspace.root()).unwrap();
    assert_eq!(restore(fixture, "", None).len(), 8);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn every_kept_checkpoint_can_be_restored(
        steps in prop::collection::vec(("[ab]", prop::option::of("[xyz]")), 1..12)
    ) {
        let fixture = Fixture::new();
        let limits = Limits { max_checkpoints: 4, ..LIMITS };
        let read_state = || ["a", "b"].map(|name| fs::read(fixture.path(name)).ok());

        let mut states = BTreeMap::new();
        let mut kept = Vec::new();
        for (name, content) in steps {
            if let Some(content) = content {
                fixture.write(&name, content);
            } else if fixture.path(&name).exists() {
                fs::remove_file(fixture.path(&name)).unwrap();
            }
            kept = save(&fixture, &limits).checkpoints;
            if let Some(last) = kept.last() {
                states.insert(last.number, read_state());
            }
        }

        for checkpoint in kept {
            fs::remove_dir_all(fixture.workspace.root()).unwrap();
            // This fails for a checkpoint that holds no file, whose state is empty anyway.
            let _ = fixture.workspace.restore(Path::new(""), Some(checkpoint.number));
            prop_assert_eq!(&read_state(), &states[&checkpoint.number]);
        }
    }
}
