//! Proposals for a project's `AGENTS.md`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{AuditedFleet, proposal};
use crate::support::{Platform, assert_has, repository};

const AGENTS: &str = "projects/app/AGENTS.md";

#[track_caller]
fn git(project: &TempDir, line: &str) -> String {
    let output = Command::new("git")
        .current_dir(project)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .args(line.split(' '))
        .output()
        .unwrap();
    assert!(output.status.success(), "git {line}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// A fleet in which proposal 1 would add a line to the project's `AGENTS.md`.
async fn fleet_with_proposal(project: &Path, settings: &str) -> AuditedFleet {
    let mut fleet = AuditedFleet::prepare(Platform::Feishu).await;
    fleet.home.append(&format!(
        "project = 'app'\n[projects.app]\npath = {project:?}\n{settings}"
    ));
    fleet.run_a_task().await;
    fleet.propose(&[proposal(AGENTS, "", "Test first.")]).await;
    fleet
}

#[tokio::test]
async fn it_is_committed_beside_a_persons_work_and_never_over_it() {
    let project = repository(&[("AGENTS.md", "Be brief.\n"), ("代码.sh", "old")]);
    let fleet = fleet_with_proposal(project.path(), "").await;
    let file = project.path().join("AGENTS.md");

    fs::write(&file, "Mine.\n").unwrap();
    fleet.decide("accept 1", "the checkout is in the way").await;
    assert_eq!(fs::read_to_string(&file).unwrap(), "Mine.\n");

    // A person's staged change to another file stays out of the commit, and stays staged.
    git(&project, "checkout -q AGENTS.md");
    fs::write(project.path().join("代码.sh"), "staged").unwrap();
    git(&project, "add .");
    let before = git(&project, "status --short");
    fleet.decide("accept 1", "It is on main").await;
    assert_eq!(git(&project, "show --format= --name-only"), "AGENTS.md");
    assert_has(&fleet.system_prompt().await, &["Be brief.", "Test first."]);

    fleet.decide("undo 1", "Undone by").await;
    assert_eq!(git(&project, "diff main~2 main"), "");
    assert_eq!(git(&project, "status --short"), before);
}

#[tokio::test]
async fn a_new_one_is_committed_and_undoing_removes_it() {
    let project = repository(&[("a", "")]);
    let fleet = fleet_with_proposal(project.path(), "").await;
    fleet.decide("accept 1", "It is on main").await;
    assert_eq!(git(&project, "show main:AGENTS.md"), "Test first.");

    fleet.decide("undo 1", "Undone by").await;
    assert_eq!(git(&project, "ls-files"), "a");
    assert_eq!(git(&project, "status --short"), "");
}

#[tokio::test]
async fn killed_as_the_branch_moves_it_still_makes_one_commit() {
    let project = repository(&[("AGENTS.md", "Be brief.\n")]);
    let mut fleet = fleet_with_proposal(project.path(), "").await;
    fleet.terminate().await;

    // This git kills the gateway just after it has moved the branch.
    let path = std::env::var("PATH").unwrap();
    let bin = fleet.home.path().join("bin");
    let crash_after_merge = "git \"$@\" || exit\ncase \"$*\" in *--ff-only*) kill -9 $PPID;; esac";
    fleet.home.write(
        "bin/git",
        &format!("#!/bin/sh\nPATH='{path}'\n{crash_after_merge}\n"),
    );
    fs::set_permissions(bin.join("git"), PermissionsExt::from_mode(0o755)).unwrap();
    fleet.env = vec![("PATH", format!("{}:{path}", bin.display()))];

    fleet.connect().await;
    fleet
        .chat
        .offer(&fleet.chat.compose("/proposal accept 1").copies);
    fleet.wait_for_exit().await;

    fleet.connect().await;
    fleet.chat.shown("It is on main").await;
    assert_eq!(git(&project, "rev-list --count main"), "2");
}

#[tokio::test]
async fn a_project_of_pull_requests_gets_a_branch() {
    let project = repository(&[("AGENTS.md", "Be brief.\n")]);
    let fleet = fleet_with_proposal(project.path(), "merge = 'branch'").await;
    let branches = || {
        git(
            &project,
            "branch --list botfleet/* --format=%(refname:short)",
        )
    };

    fleet
        .decide("accept 1", "waits for a pull request")
        .await
        .assert_shows(&[&branches()]);
    assert_eq!(
        git(&project, &format!("show {}:AGENTS.md", branches())),
        "Be brief.\nTest first."
    );

    fleet.decide("undo 1", "Undone by").await;
    assert_eq!(branches(), "");
    assert_eq!(git(&project, "rev-list --count main"), "1");
}

#[tokio::test]
async fn one_that_git_does_not_track_is_simply_written() {
    for project in [
        TempDir::new().unwrap(),
        repository(&[(".gitignore", "AGENTS.md")]),
    ] {
        let file = project.path().join("AGENTS.md");
        fs::write(&file, "Be brief.\n").unwrap();
        let permissions = file.metadata().unwrap().permissions();

        let answer = fleet_with_proposal(project.path(), "")
            .await
            .decide("accept 1", "Accepted by")
            .await;

        assert!(!answer.shows("main"));
        assert_eq!(
            fs::read_to_string(&file).unwrap(),
            "Be brief.\nTest first.\n"
        );
        assert_eq!(file.metadata().unwrap().permissions(), permissions);
    }
}
