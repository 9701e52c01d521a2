//! What holds for a pull request as for any task: approvals, bounds, a halt. Also a project that
//! the gateway clones.

use super::*;
use crate::support::LEAD;

#[tokio::test]
async fn each_push_of_a_ci_file_needs_a_lead() {
    let forge = FakeForge::start(Kind::GitLab).await;
    let mut team = HostedTeam::on(&forge).await;
    let hidden_edit = "f=.gitlab-ci; echo 'a: 1' > $f.yml";
    team.script("work", [fix(), run(hidden_edit), submit()]);
    team.start_task().await;
    let question = team
        .expect_stop(&["May it be pushed?", ".gitlab-ci.yml"])
        .await;
    assert!(
        !team
            .person
            .git(&["ls-remote", "origin"])
            .await
            .contains("task")
    );
    team.chat.press(LEAD, &question, "Allow").await;
    let page = team.published(1, 1).await;

    team.script("work", add_line("# lint"));
    forge.fail_check(&page).await;
    let question = team.next_stop_after(question.number).await;
    question.assert_shows(&["May it be pushed?"]);
    assert_eq!(forge.pull_requests().await[0].head, page.head);

    // People need not wait for that.
    forge.merge(&page).await;
    team.chat
        .shown("DONE #1")
        .await
        .assert_shows(&["merged during a revision"]);
    team.wait_until_idle().await;
    assert_has(
        &team.git(&["show", &format!("{}:add.sh", team.branch(1).await)]),
        &["# lint"],
    );
}

#[tokio::test]
async fn ci_that_stays_red_blocks_after_three_revisions() {
    let forge = FakeForge::start(Kind::GitLab).await;
    let (team, mut page) = HostedTeam::with_pull_request(&forge).await;
    team.script_each_context("work", add_line("# again"));
    for count in 2..=4 {
        forge.fail_check(&page).await;
        page = team.published(1, count).await;
    }
    forge.fail_check(&page).await;
    team.expect_stop(&["BLOCKED", "failed checks or conflicts"])
        .await;
    team.chat.say("/unblock 1").await;
    team.published(1, 5).await;
}

#[tokio::test]
async fn a_halt_and_a_stop_hold_feedback_back() {
    let forge = FakeForge::start(Kind::GitLab).await;
    let (team, page) = HostedTeam::with_pull_request(&forge).await;
    for (count, stop, go_on) in [(2, "/halt", "/resume"), (3, "/stop", "/continue")] {
        let earlier = team.model.requests().len();
        team.chat.say(stop).await;
        forge.comment(&page, "owner", "Why?").await;
        forge.wait_for_a_look(page.number).await;
        assert_eq!(team.model.requests().len(), earlier);
        team.chat.say(go_on).await;
        team.published(1, count).await;
    }
    assert_eq!(forge.posted(&page).await.len(), 2);
}

#[tokio::test]
async fn a_strangers_comment_is_heard_once_a_member_links_it() {
    let forge = FakeForge::start(Kind::GitLab).await;
    let (team, page) = HostedTeam::with_pull_request(&forge).await;
    forge.comment(&page, "stranger", "not-linked").await;
    let link = forge.comment(&page, "stranger", "is-linked").await;
    team.chat
        .say(format!("/comment 1 do what {link} says"))
        .await;
    team.published(1, 2).await;
    team.latest_brief()
        .assert_prompt(&["is-linked"], &["not-linked"]);
}

#[tokio::test]
async fn a_project_with_a_url_is_cloned_and_deploys_after_the_merge() {
    let forge = FakeForge::start(Kind::GitLab).await;
    let mut team = HostedTeam::on(&forge).await;
    let url = format!("url = '{}/owner/app'", forge.access().url);
    team.home.replace(&format!("path = {PROJECT:?}"), &url);
    team.home.replace(
        "merge = 'pr'",
        "after_merge = 'sh add.sh 20 22 > ../../deployed'",
    );
    team.start_task().await;
    forge.merge(&team.published(1, 1).await).await;
    team.chat
        .shown("DONE #1")
        .await
        .assert_shows(&["and deployed"]);
    assert_eq!(team.home.read("deployed"), "42\n");

    let clone = first_entry(&team.home.path().join("clones"));
    let settings = std::fs::read_to_string(clone.join(".git/config")).unwrap();
    assert!(!settings.contains(&forge.access().token) && !settings.contains("Basic"));
    let worktree = team.home.path().join("data/work/task");
    crate::support::eventually("the clean-up", || worktree.read_dir().unwrap().count() == 0).await;
}

#[tokio::test]
async fn a_bot_cannot_choose_to_read_a_strangers_work() {
    let forge = FakeForge::start(Kind::GitHub).await;
    let mut team = HostedTeam::on(&forge).await;
    let issue = forge.open_issue("stranger", "said-by-stranger", "").await;
    team.person.commit_on("main", "add.sh", FIXED).await;
    team.person
        .push(&forge.git_address(true).await, "forked")
        .await;
    let forked = forge.open_pull_request("forked", true).await;
    let start = |request: Value| [Action::Call("task_start", request), Action::Say("On it.")];
    team.script(
        "chat",
        start(json!({"request": "Review it", "review": forked.link})),
    );
    team.connect().await;
    team.chat
        .ask("<@hermes> find something to review", "no member has named")
        .await;

    let question = Action::Call("task_block", json!({"reason": "Which issue?"}));
    team.script("order", [question, order()]);
    team.script(
        "chat",
        start(json!({"request": format!("Fix {}", issue.link)})),
    );
    team.chat
        .ask("<@hermes> find something to fix", "Which issue?")
        .await;
    team.requests("order")[0].assert_prompt(&["cannot be read"], &["said-by-stranger"]);
    team.chat.say(format!("/unblock 2 {}", issue.link)).await;
    team.wait_for_request("order", 1)
        .await
        .assert_prompt(&["said-by-stranger"], &[]);
}

#[tokio::test]
async fn of_a_split_issue_only_the_last_part_closes_it() {
    let forge = FakeForge::start(Kind::GitHub).await;
    let mut team = HostedTeam::on(&forge).await;
    let issue = forge.open_issue("reader", "said-in-the-issue", "").await;
    let parts = json!([{"request": issue.link}, {"request": "the rest", "after": [1]}]);
    team.script("order", [order().with("subtasks", parts), order()]);
    team.connect().await;
    team.chat.say(format!("/task {}", issue.link)).await;

    let first = team.published(2, 1).await;
    team.latest_brief()
        .assert_prompt(&["said-in-the-issue"], &[]);
    team.script("work", add_line("# the rest"));
    forge.merge(&first).await;
    let second = team.published(3, 1).await;
    assert!(!forge.is_closed(&issue).await);
    forge.merge(&second).await;
    team.chat.shown("DONE #1").await;
    assert!(forge.is_closed(&issue).await);
}
