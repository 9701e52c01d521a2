//! The workflow `site`: lanes, QA's fixes, and a lead's approval before anything is published.

use super::*;
use crate::support::{LEAD, assert_has};

/// The documents that the stages deliver, in their order.
const FILES: [&str; 8] = [
    "market",
    "keywords",
    "requirements",
    "pricing",
    "compliance",
    "copy",
    "design",
    "launch",
];

/// Writes a document, and completes the stage with it.
fn deliver(name: &str) -> [Action; 2] {
    let file = format!("{name}.md");
    [
        write(&file, &format!("the-{name}")),
        complete(&format!("about-{name}")).with("artifacts", json!([file])),
    ]
}

impl Team {
    /// Each task of a parallel group makes a file of its own.
    pub(super) fn script_parallel_builders(&self) {
        self.commit("add.sh", FIXED);
        self.script_each_context("work", [run("date > $(mktemp part-XXXXXX)"), submit()]);
        self.script_each_context("review", [pass()]);
    }

    /// Waits for a request for approval that shows `question` and is newer than post number
    /// `after`.
    pub(super) async fn wait_for_question(&self, question: &str, after: u64) -> Post {
        self.chat
            .post_where(question, |post| {
                post.number > after && post.shows(question) && post.button("Allow").is_some()
            })
            .await
    }
}

#[tokio::test]
async fn it_goes_lane_by_lane_through_qas_fixes_and_a_crash_and_publishes_once_after_approval() {
    let mut team = Team::new().await;
    team.set_project("merge = 'auto'\nafter_merge = 'echo once >> ../published'");
    team.home.append("[lanes.keywords]\nbots = ['b_coder']");
    team.script_parallel_builders();

    // The first attempt delivers no file. After the first five documents a lead sends the work back
    // to the third. The sixth request hangs until the gateway crashes.
    let mut actions = vec![complete("No file.")];
    for name in FILES[..5].iter().chain(&FILES[2..]) {
        actions.extend(deliver(name));
    }
    actions.insert(5, hang());
    team.script("complete", actions);
    team.script_for_prompt(
        "Your folder holds the site",
        [
            run("ls part-*"),
            ruling("rework"),
            rework_with_fixes(&["P2", "P0", "P4"]),
            run("ls part-*"),
            ruling("accept"),
        ],
    );

    team.connect().await;
    team.chat.say("/task site: a calculator site").await;
    team.wait_for_request("complete", 5).await;
    team.crash_and_restart().await;

    let card = team.wait_for_question("Is this the direction?", 0).await;
    card.assert_shows(&["about-compliance"]);
    team.chat.press(LEAD, &card, "Deny").await;
    let card = team
        .wait_for_question("Is this the direction?", card.number)
        .await;
    team.chat.press(LEAD, &card, "Allow").await;

    let card = team.wait_for_question("Publish it?", card.number).await;
    assert_eq!(team.merge_count(), 4);
    assert!(!team.home.path().join("published").exists());
    team.chat.press(LEAD, &card, "Allow").await;
    team.chat.shown("DONE #1").await.assert_shows(&[
        "Published.",
        "about-launch",
        "Files to follow: 8",
    ]);
    assert_eq!(team.home.read("published"), "once\n");

    let lanes = team.requests("complete");
    assert_has(lanes[1].results()[0], &["Write market.md"]);
    lanes[3].assert_prompt(&["about-market", "artifacts/", "/market.md"], &[]);
    assert_eq!(lanes[0].bot, "hermes");
    assert_eq!(lanes[3].bot, "b_coder");
    assert_eq!(lanes[10].bot, "a_architect");

    team.requests("work")[0].assert_prompt(&["artifacts/", "/design.md"], &[]);

    // QA sees the two builders' files, and later those of the two fixes too.
    let mut qa = team.requests("ruling");
    qa.retain(|request| request.prompt().contains("Your folder holds the site"));
    assert_eq!(qa[1].results()[0].matches("part-").count(), 2);
    assert_eq!(qa[4].results()[0].matches("part-").count(), 4);
    assert_has(qa[2].results()[1], &["needs a fix of P0 to P2"]);

    let p2_fix = team.task(4).await;
    let p0_fix = team.task(5).await;
    let p4_fix = team.task(6).await;
    assert_eq!(p2_fix["priority"], 0);
    assert_eq!(p0_fix["priority"], 2);
    assert_eq!(p4_fix["state"], "backlog");
    assert_eq!(p4_fix["workflow"], "trio");
    assert_eq!(p4_fix["title"], "[P4] defect-P4");
}
