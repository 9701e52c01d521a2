//! A day's work in the console, in a real browser. Each story has a script in `tests/console`.

use super::*;
use crate::support::forge::fake::{FakeForge, Kind};
use crate::support::forge::{Checkout, People};
use crate::support::scratch::Scratch;
use crate::support::{
    Fleet, MODEL_KEY, Place, Reply, Request, assert_has, browse, poll_until, repository, say,
};

/// Runs the `async fn(&str)` of this name once on each screen.
macro_rules! on_both_screens {
    ($test:ident) => {
        mod $test {
            #[tokio::test]
            #[ignore = "needs Chromium, and `npm ci` in tests/console"]
            async fn desktop() {
                super::$test("desktop").await;
            }

            #[tokio::test]
            #[ignore = "needs Chromium, and `npm ci` in tests/console"]
            async fn phone() {
                super::$test("phone").await;
            }
        }
    };
}

async fn play(fleet: &Fleet, script: &str, screen: &str, arguments: &[&str]) {
    let link = fleet.gateway().process.stdout.line(&["#code="]).await;
    browse(script, &link, screen, arguments).await;
}

on_both_screens!(what_is_typed_is_never_lost_or_doubled);
async fn what_is_typed_is_never_lost_or_doubled(screen: &str) {
    let mut team = Team::new().await;
    let refused = Action::Fail(401, "the-key-is-wrong");
    team.script("order", [refused.clone(), refused, order()]);
    team.script_for_prompt("a second task", [hang()]);
    team.start_task().await;
    team.expect_stop(&["BLOCKED"]).await;

    play(&team, "drafts.js", screen, &[]).await;

    let sentence = "Whatever you do, do not delete the old tables";
    team.requests("work")[0].assert_prompt(&[sentence, "schema.sql"], &[]);
    assert_eq!(team.merge_count(), 1);
    team.cli(&["task", "show", "3"]).await.unwrap_err();
}

fn answer_at_length(request: &Request) -> Reply {
    if request.new_input().contains("break down") {
        return Reply::error(401, "invalid_api_key", "the-key-is-wrong");
    }
    if request.new_input().contains("here is the log") {
        return Reply::run("wc -l inbox/pasted.txt; tail -n 1 inbox/pasted.txt");
    }
    if !request.new_input().contains("compare") {
        return Reply::text("the-answer");
    }
    let row = format!("{}|\n", "| internationalisation ".repeat(9));
    let table = format!("{row}{}|\n{}", "|---".repeat(9), row.repeat(30));
    let code = format!("```sh\n{}\n```", "cargo test --locked ".repeat(20));
    Reply::text(format!("{table}\n{code}\n\nthe-end"))
}

on_both_screens!(answers_are_readable_and_files_arrive);
async fn answers_are_readable_and_files_arrive(screen: &str) {
    let fleet = Fleet::start(Platform::Feishu, answer_at_length).await;

    play(&fleet, "answers.js", screen, &[]).await;

    assert_has(
        &fleet.model.results().concat(),
        &["9000 inbox", "the-last-line"],
    );
    let with_upload = &fleet.model.request("hermes", 1).await;
    assert_has(&with_upload.new_input(), &["read this", "slow.txt"]);
}

on_both_screens!(text_streams_and_a_stopped_answer_is_an_estimate);
async fn text_streams_and_a_stopped_answer_is_an_estimate(screen: &str) {
    let gates: Vec<Gate> = (0..12).map(|_| Gate::default()).collect();
    let word_gates = gates.clone();
    let count_slowly = move |_: &Request| {
        let mut reply = Reply::default();
        for (number, gate) in (1..).zip(&word_gates) {
            reply = reply.then(format!("word-{number}. ")).wait(gate);
        }
        reply.wait(&Gate::default())
    };
    let fleet = Fleet::start_paced(Platform::Feishu, count_slowly).await;
    let seen = Scratch::with(&[]);

    let folder = seen.path("").display().to_string();
    let arguments = [folder.as_str(), &gates.len().to_string()];
    let writing = async {
        for (number, gate) in (1..).zip(&gates) {
            let mark = seen.path(&format!("word-{number}"));
            poll_until("the page to show the word", async || mark.exists()).await;
            gate.open();
        }
    };
    tokio::join!(play(&fleet, "streaming.js", screen, &arguments), writing);
}

on_both_screens!(a_task_leads_to_its_subtasks_and_their_pull_requests);
async fn a_task_leads_to_its_subtasks_and_their_pull_requests(screen: &str) {
    let forge = FakeForge::start(Kind::GitHub).await;
    let mut team = Team::new().await;
    Checkout::publishing(&team.project(), &forge).await;
    team.set_project("merge = 'pr'");
    team.home.append(&forge.access().table());
    let subtasks = json!([{"request": "the code"}, {"request": "the notes", "after": [1]}]);
    team.script("order", [order().with("subtasks", subtasks), order()]);
    team.start_task().await;
    team.chat.shown("PULL REQUEST #2").await;
    let careless = [run("echo '#' >> add.sh"), submit()];
    team.script_each_context("work", careless);
    team.chat.ask("/task try in vain", "BLOCKED #4").await;
    team.script("order", [hang()]);

    let pull_request = forge.pull_requests().await.remove(0);
    play(&team, "following.js", screen, &[&pull_request.link]).await;
}

on_both_screens!(a_change_is_reviewed_approved_and_taken_back);
async fn a_change_is_reviewed_approved_and_taken_back(screen: &str) {
    let mut team = Team::new().await;
    team.set_project("merge = 'ask'");
    // The checks pass without the change too, so that it can be taken back.
    team.commit("tests/add.sh", "[ \"$(sh add.sh 2 0)\" = 2 ]\n");
    let write_many = "mkdir src; for n in $(seq 10 37); do \
                      seq -f \"%g: $(printf 'a long line %.0s' $(seq 20))\" 100 > src/part$n.txt; \
                      done; seq 5000 > package-lock.json";
    let finding = json!({"severity": "P3", "title": "the-remark", "evidence": "add.sh:1"});
    team.script("design", [design().with("files", json!(["**"]))]);
    team.script("work", [fix(), run(write_many), submit()]);
    team.script("review", [pass().with("findings", json!([finding]))]);
    team.start_task().await;
    team.next_stop_after(0).await;

    play(&team, "review.js", screen, &[]).await;

    assert_eq!(team.git(&["show", "main:add.sh"]), BROKEN.trim());
}

on_both_screens!(everything_can_be_found);
async fn everything_can_be_found(screen: &str) {
    let mut team = Team::new().await;
    team.script("order", [hang()]);
    let mut commands: Vec<_> = (1..=55).map(|n| run(&format!("echo call-{n}."))).collect();
    commands.push(Action::Say("the-answer"));
    team.script("chat", commands);
    team.script_for_prompt("in a topic", [Action::Say("(pass)")]);
    team.connect().await;
    for topic in 1..=60 {
        let message = say("<@a_architect> in a topic").to(Place::Topic(topic));
        team.chat.say(message).await;
        team.model.request("a_architect", topic as usize - 1).await;
    }

    play(&team, "finding.js", screen, &[]).await;
}

on_both_screens!(settings_are_mended_on_the_page);
async fn settings_are_mended_on_the_page(screen: &str) {
    let forge = FakeForge::start(Kind::GitHub).await;
    let other = repository(&[("Makefile", "test:\n\ttrue\n")]);
    let mut team = Team::new().await;
    team.home.append(&forge.access().table());
    team.connect().await;

    let arguments = [other.path().to_str().unwrap(), MODEL_KEY];
    play(&team, "mending.js", screen, &arguments).await;

    assert_eq!(team.model.take_refusals(), ["Incorrect API key provided"]);
    let config = team.home.read("fleet.toml");
    assert_has(&config, &["the-new-model", "make test"]);
    assert!(!team.home.read(".env").contains("the-wrong-key"));
}
