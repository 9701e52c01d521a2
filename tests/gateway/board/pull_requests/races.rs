//! People who merge, reset or move the base while the task is at work.

use super::*;

#[tokio::test]
async fn a_revision_that_a_merge_overtakes_is_not_called_delivered() {
    let forge = FakeForge::start(Kind::GitLab).await;
    let (team, page) = HostedTeam::with_pull_request(&forge).await;
    team.script("work", add_line("# too late"));
    forge.merge_before_next_push(&page);
    forge.comment(&page, "owner", "Add a comment.").await;

    let done = team.chat.shown("DONE #1").await;
    assert!(done.shows("merged during a revision") && !done.shows("by a person"));
    assert!(forge.posted(&page).await.is_empty());
}

#[tokio::test]
async fn a_failed_check_is_mended_on_the_newest_base_and_a_reset_is_noticed() {
    let forge = FakeForge::start(Kind::GitLab).await;
    let (team, page) = HostedTeam::with_pull_request(&forge).await;
    team.person
        .commit_on("main", "newer.txt", "on-main\n")
        .await;
    team.person.push("origin", "main").await;
    team.script("work", [run("cat newer.txt"), submit()]);
    forge.fail_check(&page).await;
    team.published(1, 2).await;
    assert_has(&team.last_result("work", 3), &["on-main"]);

    forge.wait_for_a_look(page.number).await;
    let branch = team.branch(1).await;
    team.person.git(&["fetch", "-q", "origin", &branch]).await;
    team.person
        .git(&["push", "-qf", "origin", &format!("{}:{branch}", page.head)])
        .await;
    team.chat.shown("A person has pushed").await;
}

#[tokio::test]
async fn work_follows_a_base_that_was_rewritten() {
    let forge = FakeForge::start(Kind::GitLab).await;
    let mut team = HostedTeam::on(&forge).await;
    team.person.commit_on("main", "notes.txt", "one\n").await;
    team.person.push("origin", "main").await;
    team.start_task().await;
    team.published(1, 1).await;

    team.person.commit_on("main", "notes.txt", "two\n").await;
    team.person.git(&["reset", "-q", "--soft", "HEAD~2"]).await;
    team.person.git(&["commit", "-qm", "Squashed"]).await;
    team.person
        .git(&["push", "-qf", "origin", "HEAD:main"])
        .await;
    forge.merge(&team.published(1, 2).await).await;
    assert_eq!(team.person.read("main", "notes.txt").await, "two");
}
