//! `six-stage`, and debates as stages.

use super::*;
use crate::support::{Ending, LEAD, Request};

fn is_ballot_request(request: &Request) -> bool {
    request.tools().contains(&"submit_ballot")
}

/// The first block of code of this language in a page of the manual.
fn first_example<'a>(page: &'a str, language: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    let (first_example, _) = rest.split_once("```").unwrap();
    first_example
}

impl Team {
    fn add_two_priced_models(&self) {
        for (name, price) in [("cheap", 1000), ("strong", 10_000)] {
            let endpoint = format!(
                "base_url = {:?}\napi_key = '${{MODEL_KEY}}'",
                self.model.url
            );
            self.home.append(&format!(
                "[models.{name}]\n\
                 {endpoint}\n\
                 model = '{name}'\n\
                 prices = {{ input = {price}, output = 0 }}"
            ));
        }
    }

    fn ballot_count(&self) -> usize {
        let requests = self.model.requests();
        requests.into_iter().filter(is_ballot_request).count()
    }
}

#[tokio::test]
async fn after_one_approval_it_runs_to_its_end_through_returns_and_a_crash_and_splits_the_cost() {
    let mut team = Team::new().await;
    team.add_two_priced_models();
    team.script_parallel_builders();
    team.set_project("branch = 'main'");
    team.home.set("[rooms.dev]", "max_messages = 1");
    team.script_for_prompt(
        "Judge the verdict on the direction",
        [ruling("rework"), ruling("accept")],
    );
    let subtasks = json!([{"request": "one half"}, {"request": "the other"}]);
    let split = order()
        .with("acceptance", json!(["a-smuggled-criterion"]))
        .with("subtasks", subtasks);
    team.script_for_prompt("split into `subtasks`", [split]);
    team.script_for_prompt(
        "Check the ranked risks",
        [hang(), rework_with_fixes(&["P1"]), ruling("accept")],
    );
    team.script_for_prompt(
        "that the jury rightly asks for",
        [rework_with_fixes(&["P2"]), ruling("accept")],
    );
    team.script(
        "complete",
        [
            write("feedback.md", "f"),
            complete("the-feedback").with("artifacts", json!(["feedback.md"])),
            complete("the-delivery"),
        ],
    );

    // A lead refuses the first plan, and allows the second.
    team.connect().await;
    team.chat.say("/task six-stage: a better calculator").await;
    let card = team.wait_for_question("Go ahead with this plan?", 0).await;
    card.assert_shows(&["the-criterion"]);
    assert_eq!(team.model.speakers(), ["strong"]);
    team.chat.press(LEAD, &card, "Deny").await;
    team.chat.shown("BLOCKED").await;
    team.chat.say("/unblock 1 the-other-way").await;
    let card = team
        .wait_for_question("Go ahead with this plan?", card.number)
        .await;
    team.requests("order")[1].assert_prompt(&["the-other-way"], &[]);
    team.git(&["switch", "-qc", "a-persons-own"]);
    team.chat.press(LEAD, &card, "Allow").await;

    // The gateway crashes while the choice among the risks hangs.
    team.chat.shown("DONE #3").await;
    let choosing = team
        .model
        .request_where("the choice", 0, |request| {
            request.prompt().contains("Check the ranked risks")
        })
        .await;
    choosing.assert_prompt(
        &["the-decision", "the-feedback", "the-criterion"],
        &["a-smuggled-criterion"],
    );
    let before = team.ballot_count();
    team.crash_and_restart().await;
    team.chat.shown("DONE #4").await;
    let card = team.chat.shown("DONE #1").await;

    assert_eq!(team.merge_count(), 4);
    // Eight teams assess, and five jurors speak twice.
    assert_eq!(team.ballot_count() - before, 8 + 2 * 5);

    let requests = team.model.requests();
    let strong_calls = requests
        .iter()
        .filter(|request| request.bot == "strong" && request.ending == Some(Ending::Finished))
        .count();
    card.assert_shows(&[
        "the-delivery",
        "cheap: ",
        "strong: ",
        &format!("cost {:.2}", strong_calls as f64 * 0.9),
    ]);

    let juror = requests
        .iter()
        .rfind(|request| is_ballot_request(request))
        .unwrap();
    juror.assert_prompt(
        &["documentation: view-of-documentation", "the-other-way"],
        &[],
    );
    let reopened = requests.iter().filter(|request| {
        is_ballot_request(request) && request.prompt().contains("the-reason-to-rework")
    });
    assert!(
        reopened.count() >= 3,
        "the second debate on the direction hears why the first was returned"
    );

    let posts = team.chat.posts();
    let stops = posts
        .iter()
        .filter(|post| post.shows("BLOCKED") || post.button("Allow").is_some());
    assert_eq!(stops.count(), 0);
    assert_eq!(team.chat.showing("It was blocked here").len(), 1);
}

#[tokio::test]
async fn a_workflow_a_team_and_a_bot_that_are_only_files_run_as_the_manual_has_them() {
    let mut team = Team::new().await;
    team.home.write(
        "playbooks/workflows/quick.toml",
        first_example(include_str!("../../../docs/reference/workflows.md"), "toml"),
    );
    team.home.write(
        "playbooks/debates/support.md",
        first_example(
            include_str!("../../../docs/reference/debates.md"),
            "markdown",
        ),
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
    team.expect_merge().await;

    let requests = team.model.requests();
    let has_teams_text =
        |request: &Request| request.prompt().contains("Every surprise becomes a ticket");
    assert!(requests.iter().any(has_teams_text));
    team.requests("work")[0].assert_prompt(&["the-decision"], &[]);
    team.requests("review")[0].assert_prompt(&["You doubt everything."], &[]);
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

    team.start_task().await;
    team.expect_merge().await;

    let side = team
        .model
        .request_where("a side", 0, is_ballot_request)
        .await;
    side.assert_prompt(&["+echo $(($1 + $2))", "/copy"], &[]);
}

#[tokio::test]
async fn work_that_is_left_on_a_branch_is_not_judged_as_merged() {
    let mut team = Team::new().await;
    team.script_parallel_builders();
    team.set_project("merge = 'branch'");
    let stages = "{ name = 'build', parallel = [{ request = 'a part', workflow = 'trio' }] },\n\
                  { name = 'judge', role = 'lead', submit = 'decision', checkout = true }";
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
