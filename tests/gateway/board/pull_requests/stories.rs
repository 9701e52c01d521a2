//! What every forge must do alike.

use std::fs;

use super::*;
use crate::support::forge::CHECK_DESCRIPTION;
use crate::support::forge::gitea::Gitea;
use crate::support::{LEAD, MEMBER, required_env, say};

const TEMPLATE: &str = "## Summary\n\n## How was it tested?\n\n- [ ] the-checklist\n";
const ACTIVE_TEXT: &str = "Fixes #2, says @owner.\n/merge";

/// Runs the `async fn(&dyn People)` of this name on each forge.
macro_rules! on_each_forge {
    ($story:ident) => {
        mod $story {
            use super::*;

            #[tokio::test]
            async fn github() {
                $story(&FakeForge::start(Kind::GitHub).await).await;
            }

            #[tokio::test]
            async fn gitlab() {
                $story(&FakeForge::start(Kind::GitLab).await).await;
            }

            #[tokio::test]
            #[ignore = "needs Gitea and openssl"]
            async fn gitea() {
                $story(&Gitea::start().await).await;
            }
        }
    };
}

on_each_forge!(an_issue_goes_through_red_ci_a_review_and_a_question_to_its_merge);
async fn an_issue_goes_through_red_ci_a_review_and_a_question_to_its_merge(forge: &dyn People) {
    let mut team = HostedTeam::on(forge).await;
    team.person
        .commit_on("main", "pull_request_template.md", TEMPLATE)
        .await;
    team.person.push("origin", "main").await;
    team.commit("unpushed.txt", "a person's own");
    let issue = forge
        .open_issue("reader", "It subtracts", "said-in-the-issue")
        .await;
    let other_issue = forge.open_issue("reader", "Something else", "").await;
    forge.comment(&issue, "stranger", "said-by-stranger").await;
    team.script(
        "design",
        [design().with("summary", json!(format!("the-contract. {ACTIVE_TEXT}")))],
    );
    team.script(
        "work",
        [
            fix(),
            submit().with("commit_message", json!(format!("Add\n\n{ACTIVE_TEXT}"))),
        ],
    );
    team.connect().await;
    team.chat.say(format!("/task {}", issue.link)).await;

    // It is opened.
    let page = team.published(1, 1).await;
    team.requests("order")[0].assert_prompt(&["said-in-the-issue"], &[]);
    let mut rest = page.body.as_str();
    for part in [
        "Closes #1",
        "## Summary",
        "the-criterion",
        "tested?",
        "$ sh tests/add.sh",
        "the-checklist",
        "the-contract",
    ] {
        rest = rest.split_once(part).expect(part).1;
    }
    assert!(forge.has_green_status(&page.head).await);
    assert!(!team.git(&["ls-tree", &page.head]).contains("unpushed"));
    let task = team.task(1).await;
    assert_eq!(
        (&task["state"], &task["worker"]),
        (&json!("in_review"), &Value::Null)
    );
    team.chat
        .ask("/board", "in review")
        .await
        .assert_shows(&[&page.link]);

    // Red CI.
    team.script("work", add_line("# lint"));
    forge.comment(&page, "reader", "said-by-reader").await;
    forge.comment(&page, "owner", "LGTM, thanks!").await;
    forge.fail_check(&page).await;
    let mended = team.published(1, 2).await;
    team.latest_brief()
        .assert_prompt(&[CHECK_DESCRIPTION], &["LGTM"]);
    if forge.access().kind != "gitea" {
        team.latest_brief()
            .assert_prompt(&["error: add.sh lacks a comment"], &["may-fail"]);
    }
    assert_eq!(
        team.git(&["rev-parse", &format!("{}^", mended.head)]),
        page.head
    );
    assert_has(&mended.body, &[&mended.head[..10], "the-checklist"]);
    assert!(forge.has_green_status(&mended.head).await);

    // A review. Its two parts may be seen in two looks, so it comes while nobody looks.
    let [edit, submit_it] = add_line("# It adds.");
    let answers = json!([{"id": "C2", "text": format!("said-in-answer {ACTIVE_TEXT}")}]);
    team.script("work", [edit, submit_it.with("answers", answers)]);
    team.terminate().await;
    forge
        .request_changes(&mended, "said-in-review", "said-on-a-line")
        .await;
    team.connect().await;
    let revised = team.published(1, 3).await;
    team.latest_brief()
        .assert_prompt(&["said-in-review", "add.sh:1\">\nsaid-on-a-line"], &[]);
    assert_eq!(team.requests("review").len(), 3);
    let posted = forge.posted(&page).await;
    assert_eq!(
        (
            posted.len(),
            posted.iter().filter(|it| it.is_inline).count()
        ),
        (2, 1)
    );
    let bodies: String = posted.into_iter().map(|it| it.body).collect();
    assert_has(&bodies, &["said-in-answer", "All tests pass."]);

    // A question.
    team.script(
        "work",
        [submit().with("summary", json!("Because it is portable."))],
    );
    forge.comment(&page, "owner", "Why a shell script?").await;
    assert_eq!(team.published(1, 4).await.head, revised.head);
    let mut posted = forge.posted(&page).await.into_iter();
    assert!(posted.any(|it| {
        it.body
            .contains("Why a shell script?\n\nBecause it is portable.")
    }));
    assert_eq!(team.requests("review").len(), 3);

    // The merge.
    let cards = team.merge_cards(1);
    team.chat.press(LEAD, &cards[0], "Merge").await;
    team.chat.shown("has changed since that card").await;
    team.chat
        .ask(say("/merge 1").by(MEMBER), "Only a lead")
        .await;
    team.chat.ask("/merge 1", "has not merged it").await;
    assert!(!team.chat.ever_showed("DONE"));
    forge.approve(&page).await;
    team.chat.press(LEAD, &cards[3], "Merge").await;
    team.chat
        .shown("DONE #1")
        .await
        .assert_shows(&["Merged into main", &page.link]);
    assert_has(
        &team.person.read("main", "add.sh").await,
        &[FIXED, "# lint", "# It adds."],
    );
    poll_until("the issue to be closed", async || {
        forge.is_closed(&issue).await
    })
    .await;
    assert!(!forge.is_closed(&other_issue).await);
    assert_eq!(forge.pull_requests().await.len(), 1);

    let token = forge.access().token;
    for request in team.model.requests() {
        request.assert_prompt(&[], &["said-by-stranger", "said-by-reader", &token]);
    }
    assert!(
        !fs::read_to_string(team.project().join(".git/config"))
            .unwrap()
            .contains(&token)
    );
}

on_each_forge!(a_persons_commit_outlasts_a_conflict_and_is_reverted_with_the_rest);
async fn a_persons_commit_outlasts_a_conflict_and_is_reverted_with_the_rest(forge: &dyn People) {
    let (team, page) = HostedTeam::with_pull_request(forge).await;
    let branch = team.branch(1).await;
    let theirs = team
        .person
        .commit_on(&branch, "notes.txt", "by a person\n")
        .await;
    team.person.push("origin", &branch).await;
    team.chat.shown("A person has pushed").await;
    forge.approve(&page).await;
    team.chat.ask("/merge 1", "has not checked").await;

    let resolved = format!("{FIXED}# on main\n");
    team.script("work", [write("add.sh", &resolved), submit()]);
    team.person
        .commit_on("main", "add.sh", &format!("{BROKEN}# on main\n"))
        .await;
    team.person.push("origin", "main").await;
    let joined = team.published(1, 2).await;
    team.latest_brief()
        .assert_prompt(&["Resolve the conflicts"], &[]);
    team.git(&["merge-base", "--is-ancestor", &theirs, &joined.head]);
    assert_eq!(team.person.read(&branch, "notes.txt").await, "by a person");

    // A reply steers it, while a person pushes again.
    let gate = Gate::default();
    let [edit, submit_it] = add_line("# from the chat");
    team.script("work", [edit, submit_it.after(&gate), submit()]);
    let earlier = team.requests("work").len();
    team.chat
        .say(say("add a comment too").quoting(team.merge_cards(1)[1].number))
        .await;
    team.wait_for_request("work", earlier + 1)
        .await
        .assert_prompt(&["add a comment too"], &[]);
    team.person
        .commit_on(&branch, "more.txt", "meanwhile\n")
        .await;
    team.person.push("origin", &branch).await;
    gate.open();
    let steered = team.published(1, 3).await;
    assert_eq!(team.person.read(&branch, "more.txt").await, "meanwhile");
    assert_has(
        &team.person.read(&branch, "add.sh").await,
        &["# from the chat"],
    );

    // A dependent task waits for the merge.
    team.script("work", [run("ls > tests/files.txt"), submit()]);
    team.chat
        .ask("/task after #1 list the files", "Waiting for #1")
        .await;
    forge.approve(&steered).await;
    forge.merge(&steered).await;
    team.chat.shown("DONE #1").await;
    team.published(2, 1).await;
    assert_has(
        &team
            .person
            .read(&team.branch(2).await, "tests/files.txt")
            .await,
        &["more.txt"],
    );
    assert_eq!(team.git(&["show", "main:more.txt"]), "meanwhile");

    // The base was red, so only a project without checks can go back to it.
    team.home.replace("verify = 'sh tests/add.sh'", "");
    team.chat.ask("/reload", "Reloaded").await;
    team.chat.say("/revert 1").await;
    let revert = team.published(3, 1).await;
    assert_has(&revert.title, &["Revert"]);
    assert!(!forge.has_green_status(&revert.head).await);
    assert_eq!(
        team.git(&["ls-tree", "--name-only", &revert.head]),
        "add.sh\ntests"
    );
    assert_eq!(
        team.git(&["show", &format!("{}:add.sh", revert.head)]),
        format!("{BROKEN}# on main")
    );
    forge.approve(&revert).await;
    forge.merge(&revert).await;
    team.chat.shown("DONE #3").await;
}

on_each_forge!(closing_cancels_and_cancelling_closes);
async fn closing_cancels_and_cancelling_closes(forge: &dyn People) {
    let (team, first) = HostedTeam::with_pull_request(forge).await;
    forge.close(&first).await;
    team.chat.shown("closed without a merge").await;
    assert_eq!(team.task(1).await["state"], "cancelled");

    team.chat.say("/retry 1").await;
    let second = team.published(1, 2).await;
    assert_ne!(second.number, first.number);
    team.person
        .git(&["push", "-q", "origin", "--delete", &team.branch(1).await])
        .await;
    team.wait_for_state(1, "cancelled").await;

    team.chat.say("/retry 1").await;
    assert_eq!(team.published(1, 3).await.head, first.head);
    team.chat.say("/cancel 1").await;
    let are_closed = async || {
        forge
            .pull_requests()
            .await
            .iter()
            .all(|it| it.state == "closed")
    };
    poll_until("the pull request to be closed", are_closed).await;
    assert_eq!(team.requests("review").len(), 1);
}

on_each_forge!(a_persons_pull_request_is_reviewed_and_a_forks_gets_no_secrets);
async fn a_persons_pull_request_is_reviewed_and_a_forks_gets_no_secrets(forge: &dyn People) {
    let mut team = HostedTeam::on(forge).await;
    team.edit("private.txt", "in-the-file");
    team.set_project("copy = 'private.txt'\nenv = { SETTING = 'in-the-variable' }");
    let look = "echo $SETTING; cat private.txt";
    team.person
        .commit_on("main", "add.sh", &format!("echo 5\n({look}) >&2\ntrue\n"))
        .await;
    team.person.push("origin", "theirs").await;
    let page = forge.open_pull_request("theirs", false).await;
    let attack = format!("{look}; [ $(sh add.sh 1 1) = 2 ]");
    let review = review_with_places().with("falsification", cases(&[&attack]));
    team.script_each_context("review", [run(look), review]);
    team.connect().await;

    team.chat.say(format!("/review {}", page.link)).await;
    let card = team.chat.shown("REVIEWED #1").await;
    card.assert_shows(&["Mend the sum", "the checks pass", "on-the-line"]);
    assert_has(
        &team.last_result("review", 1),
        &["in-the-variable", "in-the-file"],
    );
    let (inline, whole): (Vec<_>, Vec<_>) = forge
        .posted(&page)
        .await
        .into_iter()
        .partition(|it| it.is_inline);
    assert_eq!((inline.len(), whole.len()), (1, 1));
    assert_has(&inline[0].body, &["on-the-line"]);
    assert_has(
        &whole[0].body,
        &[
            "needs changes",
            "far-away",
            "$ sh tests/add.sh",
            "sh add.sh 1 1",
        ],
    );
    assert!(!whole[0].body.contains("in-the-"), "{}", whole[0].body);
    assert_eq!(forge.pull_requests().await[0].head, page.head);
    assert!(team.requests("work").is_empty());

    // The same from a fork, asked for in words.
    team.person
        .push(&forge.git_address(true).await, "forked")
        .await;
    let forked = forge.open_pull_request("forked", true).await;
    let asking = json!({"request": "Review it", "review": forked.number.to_string()});
    team.script(
        "chat",
        [Action::Call("task_start", asking), Action::Say("On it.")],
    );
    team.chat
        .say(format!("<@a_architect> please review PR {}", forked.number))
        .await;
    assert!(
        team.chat
            .shown("REVIEWED #2")
            .await
            .button("Fix the findings")
            .is_none()
    );
    let report = team.cli(&["task", "show", "2"]).await.unwrap();
    let seen = team.requests("review")[3].prompt() + &report;
    assert!(
        !seen.contains("in-the-variable") && !seen.contains("in-the-file"),
        "{seen}"
    );
    assert_eq!(forge.posted(&forked).await.len(), 2);

    // The findings are mended in a pull request into their branch.
    team.script_each_context("review", [pass()]);
    team.chat.press(MEMBER, &card, "Fix the findings").await;
    assert_eq!(team.published(3, 1).await.base, "theirs");
    team.latest_brief()
        .assert_prompt(&["on-the-line", "In add.sh:1", "sh add.sh 1 1"], &[]);
    team.chat.ask("/mend 1", "another task is mending").await;
    team.chat.ask("/review 99", "nothing to review").await;
}

/// The script checks paths, parameters, bodies and status codes.
#[tokio::test]
#[ignore = "needs Python and GitHub's OpenAPI description"]
async fn the_fake_github_and_the_calls_to_it_follow_githubs_description() {
    let start = || FakeForge::start(Kind::GitHub);
    let forges = [start().await, start().await, start().await];
    tokio::join!(
        Box::pin(an_issue_goes_through_red_ci_a_review_and_a_question_to_its_merge(&forges[0])),
        Box::pin(closing_cancels_and_cancelling_closes(&forges[1])),
        Box::pin(a_persons_pull_request_is_reviewed_and_a_forks_gets_no_secrets(&forges[2])),
    );
    let exchanges: Vec<_> = forges.iter().flat_map(FakeForge::exchanges).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &exchanges).unwrap();

    let output = Command::new(required_env("BOTFLEET_TEST_PYTHON"))
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/python/github_description.py"
        ))
        .arg(required_env("BOTFLEET_TEST_GITHUB_DESCRIPTION"))
        .arg(file.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
