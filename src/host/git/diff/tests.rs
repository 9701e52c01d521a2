//! Reads diffs from real repositories.

use std::fs;

use super::*;
use crate::host::git::command::GitCommand;

type Files<'a> = &'a [(&'a str, &'a [u8])];

/// A repository, and a tree for each of the two sets of files. The second is left checked out.
async fn repository(
    old: Files<'_>,
    new: Files<'_>,
) -> (tempfile::TempDir, Repository, [String; 2]) {
    let folder = tempfile::tempdir().unwrap();
    let init = GitCommand::offline(folder.path()).args(["init", "-q"]);
    init.run().await.unwrap();
    let repository = Repository::open(folder.path()).await.unwrap();

    let mut trees = Vec::new();
    for (stale, files) in [(&[][..], old), (old, new)] {
        for (path, _) in stale {
            fs::remove_file(folder.path().join(path)).unwrap();
        }
        for (path, content) in files {
            fs::write(folder.path().join(path), content).unwrap();
        }
        repository.git(["add", "-A", "-f"]).run().await.unwrap();
        trees.push(repository.git(["write-tree"]).run().await.unwrap());
    }
    (folder, repository, trees.try_into().unwrap())
}

async fn diff(old: Files<'_>, new: Files<'_>) -> Diff {
    let (_folder, repository, [from, to]) = repository(old, new).await;
    repository.diff(&from, &to).await.unwrap()
}

#[tokio::test]
async fn a_huge_lock_file_is_read_but_takes_no_room() {
    let lock = format!("{}\n", "x".repeat(999)).repeat(3000) + "last\n";
    let diff = diff(&[], &[("Cargo.lock", lock.as_bytes()), ("z.rs", b"go\n")]).await;

    assert!(!diff.is_huge());
    assert!(diff.patch.contains("+go\n") && diff.patch.contains("Cargo.lock"));
    assert!(diff.patch.len() < 500);
    assert_eq!(diff.file_diffs[0].added_lines().last(), Some("last"));
}

#[tokio::test]
async fn a_huge_source_file_is_cut_and_leaves_room_for_the_others() {
    let huge = format!("{}\n", "x".repeat(999)).repeat(3000);
    let diff = diff(&[], &[("a.rs", huge.as_bytes()), ("z.rs", b"go\n")]).await;

    assert!(diff.is_truncated && diff.is_huge());
    assert!(diff.patch.contains("+go\n"));
    assert_eq!(diff.file_diffs[0].added, 3000);
}

#[tokio::test]
async fn a_change_cannot_hide_its_own_source() {
    let old_attributes = b"api.ts linguist-generated\n";
    let new_attributes = b"a.py linguist-generated\nb.py -diff\n";
    let new: Files = &[
        (".gitattributes", new_attributes),
        ("api.ts", b"generated\n"),
        ("a.py", b"# @generated\nfirst()\n"),
        ("b.py", b"second()\n"),
        ("c \"说\".js", b"third() // \0\n"),
    ];
    let diff = diff(&[(".gitattributes", old_attributes)], new).await;

    for line in ["+first()", "+second()", "+third()"] {
        assert!(diff.patch.contains(line), "{}", diff.patch);
    }
    assert!(diff.patch.contains("api.ts") && !diff.patch.contains("+generated"));
}

#[tokio::test]
async fn only_new_binary_content_counts_towards_the_size() {
    let large = vec![0; 3 << 20];
    assert!(diff(&[], &[("a.min.js", &large)]).await.is_huge());
    assert!(diff(&[("a", &[0; 9])], &[("a", &large)]).await.is_huge());
    assert!(!diff(&[("a", &large)], &[("b", &large)]).await.is_huge());
    assert!(!diff(&[("a", &large)], &[]).await.is_huge());

    let small = diff(&[], &[("a.png", &[0; 500])]).await;
    assert!(small.file_diffs[0].is_binary && !small.is_huge());
}

#[tokio::test]
async fn a_renamed_file_shows_only_its_changed_lines() {
    let old: Files = &[("a", b"one\ntwo\nthree\nfour\n"), ("empty", b"")];
    let new: Files = &[("b", b"one\ntwo\nthree\nfour\n++ five\n")];
    let (_folder, repository, [from, to]) = repository(old, new).await;

    let renames = repository.renames(&from, &to).await.unwrap();
    assert_eq!(renames, [("a".to_owned(), "b".to_owned())]);

    let diff = repository.diff(&from, &to).await.unwrap();
    let deleted: Vec<_> = diff.files.iter().map(|file| file.is_deleted).collect();
    assert_eq!(deleted, [true, false, true]);
    let added: Vec<_> = diff.file_diffs[0].added_lines().collect();
    assert_eq!((added, diff.is_truncated), (vec!["++ five"], false));
}
