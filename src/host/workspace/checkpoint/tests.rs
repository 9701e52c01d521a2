use std::fs::{self, File};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::base::time::{DAY, Timestamp};
use crate::host::workspace::tests::Scene;

fn save(scene: &Scene, limits: &Limits) -> History {
    let workspace = &scene.workspace;
    scan::save(
        &Store::lock(&workspace.home, &workspace.name).unwrap(),
        &workspace.open().unwrap(),
        "step",
        limits,
    )
    .unwrap()
}

fn restore(scene: &Scene, path: &str, at: Option<u64>) -> Vec<String> {
    scene.workspace.restore(Path::new(path), at).unwrap().files
}

#[test]
fn a_deleted_folder_comes_back_as_it_last_was() {
    let scene = Scene::new();
    for path in ["src/old", "src/a", "src/deep/b", "src/target/built", "src2"] {
        scene.put(path, path);
    }
    save(&scene, &LIMITS);
    fs::remove_file(scene.at("src/old")).unwrap();
    save(&scene, &LIMITS);
    assert_eq!(save(&scene, &LIMITS).checkpoints.len(), 2);
    fs::remove_dir_all(scene.workspace.root()).unwrap();
    assert_eq!(restore(&scene, "src", None), ["src/a", "src/deep/b"]);
}

#[test]
fn a_restore_loses_nothing() {
    let scene = Scene::new();
    scene.put("a", "one");
    save(&scene, &LIMITS);
    scene.put("a", "two");
    for expected in ["one", "two"] {
        restore(&scene, "a", None);
        assert_eq!(fs::read_to_string(scene.at("a")).unwrap(), expected);
    }
    File::create(scene.at("a"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    assert_eq!(
        scene
            .workspace
            .restore(Path::new("a"), None)
            .unwrap()
            .failures
            .len(),
        1
    );
    assert_eq!(scene.at("a").metadata().unwrap().len(), 1 << 30);
}

#[test]
fn the_store_stays_within_its_limits() {
    let scene = Scene::new();
    let limits = Limits {
        stored_bytes: 30,
        files: 1,
        ..LIMITS
    };
    for round in 0..9 {
        scene.put("z", format!("version {round}\n"));
        save(&scene, &limits);
        scene.put("a-newcomer", "x");
    }
    let history = save(&scene, &limits);
    assert_eq!(
        history
            .checkpoints
            .iter()
            .map(|it| it.number)
            .collect::<Vec<_>>(),
        [7, 8, 9]
    );
    let home = &scene.workspace.home;
    let folder = fs::read_dir(home.join("data/checkpoints"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(fs::read_dir(folder.join("objects")).unwrap().count(), 3);

    let kept_after = |days| {
        store::remove_abandoned(home, Timestamp::now() + DAY * days);
        folder.exists()
    };
    assert!(kept_after(31));
    fs::remove_dir_all(scene.workspace.root()).unwrap();
    assert!(kept_after(29) && !kept_after(31));
}

#[test]
fn turns_may_checkpoint_at_once() {
    let scene = &Scene::new();
    std::thread::scope(|threads| {
        for turn in 0..8 {
            threads.spawn(move || {
                scene.put(&format!("{turn}"), format!("{turn}"));
                scene.workspace.checkpoint("step").unwrap();
            });
        }
    });
    fs::remove_dir_all(scene.workspace.root()).unwrap();
    assert_eq!(restore(scene, "", None).len(), 8);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_kept_checkpoint_can_be_restored(steps in prop::collection::vec(("[ab]", prop::option::of("[xyz]")), 1..12)) {
        let scene = Scene::new();
        let state = || ["a", "b"].map(|name| fs::read(scene.at(name)).ok());
        let (mut states, mut kept) = (std::collections::BTreeMap::new(), Vec::new());
        for (name, content) in steps {
            match content {
                Some(content) => scene.put(&name, content),
                None => drop(fs::remove_file(scene.at(&name))),
            }
            kept = save(&scene, &Limits { checkpoints: 4, ..LIMITS }).checkpoints;
            states.extend(kept.last().map(|last| (last.number, state())));
        }
        for checkpoint in kept {
            fs::remove_dir_all(scene.workspace.root()).unwrap();
            let _ = scene.workspace.restore(Path::new(""), Some(checkpoint.number));
            prop_assert_eq!(&state(), &states[&checkpoint.number]);
        }
    }
}
