//! `site`: lanes, QA's fixes, and a lead's word before anything is published.

use super::*;
use crate::support::{LEAD, assert_has};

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

fn delivers(name: &str) -> [Move; 2] {
    let file = format!("{name}.md");
    [
        write(&file, &format!("the-{name}")),
        complete(&format!("about-{name}")).with("artifacts", json!([file])),
    ]
}

pub(super) fn with_fixes(severities: &[&str]) -> Move {
    let fixes: Vec<_> = severities
        .iter()
        .map(|it| json!({"severity": it, "title": format!("defect-{it}"), "evidence": "e"}))
        .collect();
    ruling("rework").with("fixes", json!(fixes))
}

impl Team {
    /// Each task of a parallel group makes a file of its own.
    pub(super) fn with_builders(&self) {
        self.commit("add.sh", FIXED);
        self.does_in_each("work", [run("mktemp part-XXXXXX"), submit()]);
        self.does_in_each("review", [pass()]);
    }

    pub(super) async fn is_asked(&self, question: &str, after: u64) -> Post {
        self.chat
            .post_where(question, |post| {
                post.number > after && post.shows(question) && post.button("Allow").is_some()
            })
            .await
    }
}

#[tokio::test]
async fn it_goes_lane_by_lane_through_qas_fixes_and_a_crash_and_publishes_once_on_a_leads_word() {
    let mut team = Team::new().await;
    team.set("merge = 'auto'\nafter_merge = 'echo once >> ../published'");
    team.home.append("[lanes.keywords]\nbots = ['b_coder']");
    team.with_builders();
    let mut lanes = vec![complete("No file.")];
    lanes.extend(
        FILES[..5]
            .iter()
            .chain(&FILES[2..])
            .flat_map(|name| delivers(name)),
    );
    lanes.insert(5, hang());
    team.does("complete", lanes);
    team.does_where(
        "Your folder holds the site",
        [
            run("ls part-*"),
            ruling("rework"),
            with_fixes(&["P2", "P0", "P4"]),
            run("ls part-*"),
            ruling("accept"),
        ],
    );
    team.connect().await;
    team.chat.say("/task site: a calculator site").await;
    team.reaches("complete", 5).await;
    team.crash_and_restart().await;

    let card = team.is_asked("Is this the direction?", 0).await;
    card.assert_shows(&["about-compliance"]);
    team.chat.press(LEAD, &card, "Deny").await;
    let card = team.is_asked("Is this the direction?", card.number).await;
    team.chat.press(LEAD, &card, "Allow").await;
    let card = team.is_asked("Publish it?", card.number).await;
    assert!(team.merges() == 4 && !team.home.path().join("published").exists());
    team.chat.press(LEAD, &card, "Allow").await;
    team.chat.shown("DONE #1").await.assert_shows(&[
        "Published.",
        "about-launch",
        "Files to follow: 8",
    ]);
    assert_eq!(team.home.read("published"), "once\n");

    let lanes = team.asked("complete");
    assert_has(lanes[1].results()[0], &["Write market.md"]);
    lanes[3].assert_holds(&["about-market", "artifacts/", "/market.md"], &[]);
    assert_eq!(
        [&lanes[0].bot, &lanes[3].bot, &lanes[10].bot],
        ["hermes", "b_coder", "a_architect"]
    );
    team.asked("work")[0].assert_holds(&["artifacts/", "/design.md"], &[]);
    let qa: Vec<_> = team
        .asked("ruling")
        .into_iter()
        .filter(|it| it.prompt().contains("Your folder holds the site"))
        .collect();
    assert_eq!(
        [1, 4].map(|nth| qa[nth].results()[0].matches("part-").count()),
        [2, 4]
    );
    assert_has(qa[2].results()[1], &["needs a fix of P0 to P2"]);
    let (minor, worst, nit) = (team.task(4).await, team.task(5).await, team.task(6).await);
    assert_eq!([&minor["priority"], &worst["priority"]], [0, 2]);
    assert_eq!(
        [&nit["state"], &nit["workflow"], &nit["title"]],
        ["backlog", "trio", "[P4] defect-P4"]
    );
}
