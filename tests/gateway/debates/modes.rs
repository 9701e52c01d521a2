//! One test for each mode: who sees what, in which order, and what code makes of it.

use serde_json::json;

use super::{requests_to, speakers, start};
use crate::support::debaters::{agreeable, has_heard, speaker, submission, submit};
use crate::support::{Gate, Reply, Request};

#[tokio::test]
async fn in_a_sequential_review_each_sees_those_before() {
    let fleet = start(agreeable).await;
    fleet
        .chat
        .ask(
            "/debate sequential_review testing,ai,data Ship?",
            "the-decision",
        )
        .await;

    assert_eq!(speakers(&fleet), ["testing", "ai", "data", "judge"]);
    requests_to(&fleet, "testing")[0].assert_prompt(&[], &["-of-"]);
    requests_to(&fleet, "ai")[0].assert_prompt(&["view-of-testing"], &["-of-data"]);
    requests_to(&fleet, "data")[0].assert_prompt(&["view-of-testing", "reply-of-ai"], &[]);
}

#[tokio::test]
async fn in_a_parallel_debate_all_speak_at_once_and_no_prompt_grows_with_their_number() {
    let all_were_asked = Gate::default();

    // No answer comes before all sixteen teams have been asked.
    let script = move |request: &Request| {
        let (tool, arguments) = submission(request, json!({}));
        if request.nth == 15 {
            all_were_asked.open();
        }
        Reply::after(&all_were_asked).and_call(tool, &arguments.to_string())
    };
    let fleet = start(script).await;

    fleet
        .chat
        .ask("/debate parallel_debate all_teams Ship?", "the-decision")
        .await
        .assert_shows(&["cheap, strong"]);

    assert_eq!(
        fleet.model.speakers(),
        [vec!["cheap"; 16], vec!["strong"]].concat()
    );
    requests_to(&fleet, "judge")[0]
        .assert_prompt(&["view-of-ai", "view-of-testing"], &["assigned"]);
    // Sixteen statements would break the cap of ten messages.
    assert_eq!(fleet.chat.posts().len(), 3);
    fleet.chat.posts()[1].assert_shows(&["view-of-ai", "view-of-testing"]);

    fleet
        .chat
        .ask("/debate security,data Ship?", "Verdict of debate 2")
        .await;
    let [among_sixteen, among_two] = &requests_to(&fleet, "security")[..] else {
        panic!("the team was not asked once in each debate")
    };
    assert_eq!(among_sixteen.body, among_two.body);
    among_two.assert_prompt(&["Every input is hostile"], &["-of-"]);
}

#[tokio::test]
async fn an_adversarial_debate_assigns_stances_has_rebuttals_and_must_name_dissent() {
    // The judge names no dissent until its ruling has been refused.
    let script = |request: &Request| {
        if request.follows_tool() {
            submit(request, json!({}))
        } else {
            submit(request, json!({"dissent": []}))
        }
    };
    let fleet = start(script).await;

    fleet
        .chat
        .ask(
            "/debate adversarial_debate ai,data,testing Ship?",
            "the-dissent",
        )
        .await;

    for (team, stance) in [
        ("ai", "argue FOR"),
        ("data", "argue AGAINST"),
        ("testing", "the CHALLENGER"),
    ] {
        let [opening, rebuttal] = &requests_to(&fleet, team)[..] else {
            panic!("{team}")
        };
        opening.assert_prompt(&[stance], &["-of-"]);
        rebuttal.assert_prompt(
            &[stance, "view-of-ai", "view-of-data", "view-of-testing"],
            &["reply-of"],
        );
    }
    requests_to(&fleet, "judge")[1].assert_prompt(
        &["view-of-ai", "reply-of-data", "losing side's best point"],
        &[],
    );
}

#[tokio::test]
async fn a_jury_votes_on_anonymous_proposals_and_a_teams_weight_beats_the_majority_and_the_judge() {
    let script = |request: &Request| match speaker(request) {
        "security" => submit(request, json!({"supports": [3]})),
        "judge" => agreeable(request),
        _ => submit(request, json!({"supports": [1], "confidence": 0.6})),
    };
    let fleet = start(script).await;

    let verdict = fleet
        .chat
        .ask("/debate jury_panel ai,data,security Ship?", "Verdict of")
        .await;

    verdict.assert_shows(&[
        "Decision: view-of-security",
        "AI: reply-of-ai",
        "Data: reply-of-data",
        "Confidence: 62%",
    ]);
    assert!(!verdict.shows("the-decision"));
    requests_to(&fleet, "ai")[1].assert_prompt(
        &[r#"{"proposal":3,"position":"view-of-security""#],
        &[r#""side""#],
    );
}

#[tokio::test]
async fn a_dynamic_assembly_seats_by_topic_calls_in_whom_it_misses_and_records_the_rest() {
    let script = |request: &Request| {
        let call_in = if speaker(request) == "data" { "ai" } else { "" };
        submit(request, json!({"call_in": call_in}))
    };
    let fleet = start(script).await;

    let verdict = fleet
        .chat
        .ask(
            "/debate dynamic_assembly Cache the login in Postgres?",
            "the-decision",
        )
        .await;

    // The first three speak at once, in any order.
    let mut heard = speakers(&fleet);
    heard[..3].sort();
    assert_eq!(heard, ["data", "performance", "security", "ai", "judge"]);
    requests_to(&fleet, "ai")[0].assert_prompt(&["view-of-data", "view-of-security"], &[]);
    verdict.assert_shows(&[
        "Left out",
        "Architecture, Business, Reliability, Testing, API design",
    ]);
}

#[tokio::test]
async fn a_meta_review_audits_earlier_reports_and_names_who_was_never_heard() {
    // The scores differ with the length of the team's name: 2, 4 and 5.
    let script =
        |request: &Request| submit(request, json!({"score": speaker(request).len().min(5)}));
    let fleet = start(script).await;

    fleet
        .chat
        .ask("/debate meta_review Sound?", "no earlier verdict")
        .await;
    assert!(fleet.model.requests().is_empty());

    fleet
        .chat
        .ask(
            "/debate api_design,architecture the-old-question",
            "the-decision",
        )
        .await;
    let verdict = fleet
        .chat
        .ask(
            "/debate meta_review ai,data,testing Sound?",
            "Verdict of debate 3",
        )
        .await;

    requests_to(&fleet, "data")[0].assert_prompt(
        &["the-old-question", "view-of-architecture", "the-decision"],
        &["-of-ai"],
    );
    verdict.assert_shows(&[
        "Debates: 2",
        "Median score: 4/5",
        "Never heard: AI, Business,",
    ]);
}

#[tokio::test]
async fn a_risk_matrix_is_ranked_by_code_before_the_judge_sees_it() {
    let risk = |title, severity, likelihood, reversible| {
        json!({
            "title": title,
            "severity": severity,
            "likelihood": likelihood,
            "reversible": reversible,
            "mitigation": "m",
        })
    };
    let script = move |request: &Request| match speaker(request) {
        "ai" => submit(
            request,
            json!({"risks": [risk("rare", 5, 1, true), risk("common", 3, 4, true)]}),
        ),
        _ => submit(request, json!({"risks": [risk("final", 4, 2, false)]})),
    };
    let fleet = start(script).await;

    let verdict = fleet
        .chat
        .ask("/debate risk_priority_matrix ai,data Ship?", "the-decision")
        .await;

    verdict.assert_shows(&[
        "16 final (Data, irreversible, for a lead to accept)",
        "12 common (AI)",
        "5 rare (AI)",
    ]);
    for text in [
        verdict.content.text,
        requests_to(&fleet, "judge")[0].new_input(),
    ] {
        let positions = ["final", "common", "rare"].map(|title| text.find(title).unwrap());
        assert!(positions.is_sorted(), "{text}");
    }
}

#[tokio::test]
async fn a_mutual_conflict_survives_a_judge_who_sees_none() {
    let script = |request: &Request| {
        let with = if speaker(request) == "ai" {
            "data"
        } else {
            "ai"
        };
        let point = format!("point-of-{}", speaker(request));
        submit(
            request,
            json!({"conflicts": [{"with": with, "point": point}], "dissent": []}),
        )
    };
    let fleet = start(script).await;

    let verdict = fleet
        .chat
        .ask(
            "/debate cross_team_conflict_detector ai,data,testing Ship?",
            "the-decision",
        )
        .await;

    let (dissent, further) = verdict
        .content
        .text
        .split_once("Further conflicts")
        .unwrap();
    assert!(
        dissent.contains("AI ↔ Data: point-of-ai / point-of-data"),
        "{dissent}"
    );
    assert!(!dissent.contains("Testing"), "{dissent}");
    assert!(
        further.contains("AI ↔ Testing: point-of-testing"),
        "{further}"
    );
    let requests = requests_to(&fleet, "data");
    let had_heard_others: Vec<_> = requests.iter().map(has_heard).collect();
    assert_eq!(had_heard_others, [false, true]);
}
