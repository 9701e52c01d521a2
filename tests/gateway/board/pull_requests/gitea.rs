//! What only the real Gitea can show.

use super::*;
use crate::support::forge::gitea::Gitea;

#[tokio::test]
#[ignore = "needs Gitea and openssl"]
async fn a_stranger_without_a_fork_gets_no_secrets_either() {
    let forge = Gitea::start().await;
    let mut team = HostedTeam::on(&forge).await;
    team.set_project("env = { SETTING = 'in-the-variable' }");
    team.person
        .commit_on("main", "add.sh", "echo $SETTING\n")
        .await;
    let address = forge
        .git_address(false)
        .await
        .replace("//owner:", "//reader:");
    team.person
        .git(&["push", "-q", &address, "HEAD:refs/for/main/topic"])
        .await;
    team.script("review", [review_with_places()]);
    team.connect().await;

    team.chat.ask("/review 1", "REVIEWED #1").await;
    team.requests("review")[0].assert_prompt(&["wanted five"], &["in-the-variable"]);
}

#[tokio::test]
#[ignore = "needs Gitea, openssl and git-lfs"]
async fn a_new_lfs_file_is_pushed_with_its_pointer() {
    let forge = Gitea::start().await;
    let mut team = HostedTeam::on(&forge).await;
    let attributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n";
    team.person
        .commit_on("main", ".gitattributes", attributes)
        .await;
    team.person.push("origin", "main").await;
    team.git(&["lfs", "install", "--local", "--skip-repo"]);
    team.script(
        "work",
        [fix(), write("tests/data.bin", "a large file"), submit()],
    );
    team.start_task().await;
    team.published(1, 1).await;

    let branch = team.branch(1).await;
    assert_has(
        &team.person.read(&branch, "tests/data.bin").await,
        &["oid sha256:"],
    );
    let path = format!("media/tests/data.bin?ref={branch}");
    assert_eq!(forge.download(&path).await, "a large file");
}
