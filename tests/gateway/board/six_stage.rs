//! `six-stage`, and debates as stages.

use super::site::with_fixes;
use super::*;
use crate::support::LEAD;

impl Team {
    fn with_two_models(&self) {
        for (name, price) in [("cheap", 1000), ("strong", 10_000)] {
            let endpoint = format!(
                "base_url = {:?}\napi_key = '${{MODEL_KEY}}'",
                self.model.url
            );
            self.home.append(&format!(
                "[models.{name}]\n{endpoint}\nmodel = '{name}'\nprices = {{ input = {price}, \
                 output = 0 }}"
            ));
        }
    }

    fn ballots(&self) -> usize {
        self.model
            .requests()
            .iter()
            .filter(|request| request.tools().contains(&"submit_ballot"))
            .count()
    }
}

#[tokio::test]
async fn after_one_approval_it_runs_to_its_end_through_returns_and_a_crash_and_splits_the_cost() {
    let mut team = Team::new().await;
    team.with_two_models();
    team.with_builders();
    team.set("branch = 'main'");
    team.home.set("[rooms.dev]", "max_messages = 1");
    team.does_where(
        "Judge the verdict on the direction",
        [ruling("rework"), ruling("accept")],
    );
    team.does_where(
        "split into `subtasks`",
        [order()
            .with("acceptance", json!(["a-smuggled-criterion"]))
            .with(
                "subtasks",
                json!([{"request": "one half"}, {"request": "the other"}]),
            )],
    );
    team.does_where(
        "Check the ranked risks",
        [hang(), with_fixes(&["P1"]), ruling("accept")],
    );
    team.does_where(
        "that the jury rightly asks for",
        [with_fixes(&["P2"]), ruling("accept")],
    );
    team.does(
        "complete",
        [
            write("feedback.md", "f"),
            complete("the-feedback").with("artifacts", json!(["feedback.md"])),
            complete("the-delivery"),
        ],
    );
    team.connect().await;
    team.chat.say("/task six-stage: a better calculator").await;
    let card = team.is_asked("Go ahead with this plan?", 0).await;
    card.assert_shows(&["the-criterion"]);
    assert_eq!(team.model.speakers(), ["strong"]);
    team.chat.press(LEAD, &card, "Deny").await;
    team.chat.shown("BLOCKED").await;
    team.chat.say("/unblock 1 the-other-way").await;
    let card = team.is_asked("Go ahead with this plan?", card.number).await;
    team.asked("order")[1].assert_holds(&["the-other-way"], &[]);
    team.git(&["switch", "-qc", "a-persons-own"]);
    team.chat.press(LEAD, &card, "Allow").await;

    team.chat.shown("DONE #3").await;
    let choosing = team
        .model
        .request_where("the choice", 0, |it| {
            it.prompt().contains("Check the ranked risks")
        })
        .await;
    choosing.assert_holds(
        &["the-decision", "the-feedback", "the-criterion"],
        &["a-smuggled-criterion"],
    );
    let before = team.ballots();
    team.crash_and_restart().await;
    team.chat.shown("DONE #4").await;
    let card = team.chat.shown("DONE #1").await;
    // Eight teams assess, and five jurors speak twice.
    assert_eq!((team.merges(), team.ballots() - before), (4, 8 + 2 * 5));
    let requests = team.model.requests();
    let strong = requests
        .iter()
        .filter(|it| it.bot == "strong" && it.ending == Some(crate::support::Ending::Finished))
        .count();
    card.assert_shows(&[
        "the-delivery",
        "cheap: ",
        "strong: ",
        &format!("cost {:.2}", strong as f64 * 0.9),
    ]);
    let juror = requests
        .iter()
        .rfind(|it| it.tools().contains(&"submit_ballot"))
        .unwrap();
    juror.assert_holds(
        &["documentation: view-of-documentation", "the-other-way"],
        &[],
    );
    let reopened = requests.iter().filter(|it| {
        it.tools().contains(&"submit_ballot") && it.prompt().contains("the-reason-to-rework")
    });
    assert!(
        reopened.count() >= 3,
        "the second debate on the direction hears why the first was returned"
    );
    assert_eq!(
        team.chat
            .posts()
            .iter()
            .filter(|post| post.shows("BLOCKED") || post.button("Allow").is_some())
            .count(),
        1
    );
}

#[tokio::test]
async fn a_workflow_a_team_and_a_bot_that_are_only_files_run_as_the_manual_has_them() {
    let example = |page: &'static str, kind: &str| {
        page.split_once(&format!("```{kind}\n"))
            .unwrap()
            .1
            .split_once("```")
            .unwrap()
            .0
    };
    let mut team = Team::new().await;
    team.home.write(
        "playbooks/workflows/quick.toml",
        example(include_str!("../../../docs/workflows.md"), "toml"),
    );
    team.home.write(
        "playbooks/debates/support.md",
        example(include_str!("../../../docs/debates.md"), "markdown"),
    );
    team.home.write(
        "profiles/skeptic/profile.toml",
        "description = 'Doubts'\nroles = ['skeptic']",
    );
    team.home
        .write("profiles/skeptic/SOUL.md", "You doubt everything.");
    team.home
        .replace("\"b_coder\"]", "\"b_coder\", \"skeptic\"]");
    team.connect().await;
    team.chat.say("/task quick: make it add").await;
    team.is_done().await;
    assert!(
        team.model
            .requests()
            .iter()
            .any(|it| it.prompt().contains("Every surprise becomes a ticket"))
    );
    team.asked("work")[0].assert_holds(&["the-decision"], &[]);
    team.asked("review")[0].assert_holds(&["You doubt everything."], &[]);
}

#[tokio::test]
async fn a_debate_on_a_change_sees_that_change() {
    let mut team = Team::new().await;
    let trio = include_str!("../../../playbooks/workflows/trio.toml");
    let debated = trio.replacen(
        "name = \"review\"",
        "name = 'safe'\ndebate = 'parallel_debate'\n[[stage]]\nname = \"review\"",
        1,
    );
    team.home.write("playbooks/workflows/trio.toml", &debated);
    team.begin().await;
    team.is_done().await;
    let side = team
        .model
        .request_where("a side", 0, |it| it.tools().contains(&"submit_ballot"))
        .await;
    side.assert_holds(&["+echo $(($1 + $2))", "/copy"], &[]);
}

#[tokio::test]
async fn work_that_is_left_on_a_branch_is_not_judged_as_merged() {
    let mut team = Team::new().await;
    team.with_builders();
    team.set("merge = 'branch'");
    let stages = "{ name = 'build', parallel = [{ request = 'a part', workflow = 'trio' }] },\n{ \
                  name = 'judge', role = 'lead', submit = 'decision', checkout = true }";
    team.home.write(
        "playbooks/workflows/judged.toml",
        &format!("description = 'd'\nstage = [{stages}]"),
    );
    team.connect().await;
    team.chat.say("/task judged: make it add").await;
    team.chat
        .shown("BLOCKED #1")
        .await
        .assert_shows(&["without a merge", "#2"]);
    team.chat.say("/unblock 1").await;
    team.chat.shown("NOT MERGED").await;
}
