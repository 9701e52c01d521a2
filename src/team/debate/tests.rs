use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::ballot::{Ballot, Form, Ruling};
use super::plan::{Next, Showing};
use super::prose::Prose;
use super::record::{Absence, Call, Debate, DebateRecord, Motion, Said, Side, Statement};
use super::seating::{self, DebateRefusal};
use super::verdict::{Reason, Verdict};
use super::{briefs, record};
use crate::base::time::Timestamp;
use crate::chat::Place;
use crate::config::debate::{DebateMode, MAX_SIDES};
use crate::config::{BotId, Language, Spend};

fn motion(mode: DebateMode, question: &str, teams: &[&str]) -> Motion {
    let teams = teams.iter().map(|name| name.to_string()).collect();
    Motion {
        id: "id".into(),
        question: question.into(),
        background: String::new(),
        mode,
        teams,
    }
}

/// The sides are `t0`, `t1` and so on.
fn debate(mode: DebateMode, weights: &[u32]) -> Debate {
    let side = |(seat, weight): (usize, &u32)| Side {
        name: format!("t{seat}"),
        title: format!("T{seat}"),
        weight: *weight,
        is_bot: false,
    };
    let earlier = |(number, unheard): (u64, [&str; 2])| record::Earlier {
        number,
        report: "old".into(),
        unheard: unheard.map(String::from).into(),
    };
    let earlier = [(2, ["AI", "Data"]), (1, ["Data", "Testing"])].map(earlier);
    let record = DebateRecord {
        number: 3,
        motion: motion(mode, "Ship?", &[]),
        quote: None,
        place: Place::console(),
        placement: crate::store::Placement::Here,
        began: Timestamp(0),
        chair: BotId::new("hermes"),
        sides: weights.iter().enumerate().map(side).collect(),
        seats: 5,
        messages: 10,
        earlier: earlier
            .into_iter()
            .filter(|_| mode == DebateMode::MetaReview)
            .collect(),
        stage_of: None,
        task: None,
        digests: 0,
        spent: Spend::default(),
        ending: None,
    };
    Debate {
        record,
        statements: Vec::new(),
    }
}

fn ballot(seat: usize, fields: Value) -> Result<Ballot, String> {
    let mut all = json!({"position": format!("p{seat}"), "argument": "why", "confidence": 1});
    all.as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    serde_json::from_value(all).map_err(|error| error.to_string())
}

/// Plays it to its end, and returns the batches that were asked. A ballot that is refused is an
/// absence.
fn play(debate: &mut Debate, fields: impl Fn(&Debate, Call) -> Value) -> Vec<Vec<Call>> {
    let mut batches = Vec::new();
    while let Next::Ask(calls) = debate.next() {
        for &call in &calls {
            let said = match debate.form(call) {
                Some(form) => ballot(call.seat, fields(debate, call))
                    .and_then(|ballot| ballot.admit(form, &debate.choices(call)))
                    .map_or(Said::Absent(Absence::Malformed), Said::Ballot),
                None => Said::Ruling(Ruling {
                    decision: "judged".into(),
                    reasons: vec!["because".into()],
                    dissent: Vec::new(),
                    confidence: 0.9,
                }),
            };
            debate.statements.push(Statement {
                call,
                said,
                models: Vec::new(),
                spent: Spend::default(),
            });
        }
        debate
            .statements
            .sort_by_key(|statement| (statement.call.round, statement.call.seat));
        batches.push(calls);
        assert!(batches.len() <= MAX_SIDES + 1, "it does not end");
    }
    batches
}

fn verdict(debate: &Debate, language: Language) -> Verdict {
    let Next::Decide(ruling) = debate.next() else {
        panic!("{:?}", debate.next())
    };
    debate.verdict(ruling, language)
}

/// Fit for any form.
fn lively(debate: &Debate, call: Call) -> Value {
    let choices = debate.choices(call);
    let (seat, name) = choices
        .get(call.seat % 2)
        .or(choices.first())
        .copied()
        .unwrap_or((0, ""));
    let risk = json!({
        "title": format!("r{}", call.seat), "severity": call.seat % 5 + 1, "likelihood": 4, "reversible": call.seat != 1,
        "mitigation": "m",
    });
    json!({
        "supports": [seat + 1], "call_in": name, "score": call.seat % 5 + 1, "risks": [risk],
        "conflicts": [{"with": name, "point": format!("c{}", call.seat)}],
    })
}

#[test]
fn each_mode_asks_in_its_own_way_and_has_its_own_verdict() {
    let mut shown = String::new();
    for (mode, ..) in DebateMode::ALL {
        let mut debate = debate(
            mode,
            if mode == DebateMode::DynamicAssembly {
                &[1; 6]
            } else {
                &[1; 3]
            },
        );
        let batches = play(&mut debate, lively);
        let last = *batches
            .iter()
            .flatten()
            .rfind(|call| debate.form(**call).is_some())
            .unwrap();
        let seats: Vec<Vec<_>> = batches
            .iter()
            .map(|calls| calls.iter().map(|call| call.seat).collect())
            .collect();
        let [side, judge] =
            [last, batches.last().unwrap()[0]].map(|call| briefs::opening(&debate, call, 9000));
        let judge = judge.split_once("# Your turn").unwrap().1.trim();
        let [english, chinese] =
            [Language::English, Language::Chinese].map(|it| verdict(&debate, it).markdown);
        shown +=
            &format!("===== {mode} {seats:?}\n{side}\n--\n{judge}\n--\n{english}\n--\n{chinese}\n");
    }
    insta::assert_snapshot!(shown);
}

#[test]
fn a_jury_counts_weight_times_confidence_and_the_judge_cannot_overrule_it() {
    type Vote = (&'static [usize], f64);
    let cases: [(_, [Vote; 3], _); 4] = [
        (
            [1, 1, 1],
            [(&[1], 1.0), (&[2], 1.0), (&[2], 0.5)],
            ("p1", 0.6, 1),
        ),
        (
            [3, 1, 1],
            [(&[1], 1.0), (&[2], 1.0), (&[2], 1.0)],
            ("p0", 0.6, 2),
        ),
        (
            [1, 1, 1],
            [(&[1, 3, 3], 1.0), (&[2, 3], 1.0), (&[3], 0.0)],
            ("p2", 1.0, 0),
        ),
        (
            [1, 2, 1],
            [(&[3], 1.0), (&[2], 1.0), (&[3], 1.0)],
            ("p1", 0.5, 2),
        ),
    ];
    for (weights, votes, expected) in cases {
        let mut jury = debate(DebateMode::JuryPanel, &weights);
        play(
            &mut jury,
            |_, call| json!({"supports": votes[call.seat].0, "confidence": votes[call.seat].1}),
        );
        let Verdict {
            decision,
            confidence,
            dissent,
            ..
        } = verdict(&jury, Language::English);
        assert_eq!((decision.as_str(), confidence, dissent.len()), expected);
    }
}

#[test]
fn a_verdict_needs_two_ballots_and_half_of_those_asked() {
    for (sides, present, needed) in [
        (2, 1, Some(2)),
        (4, 2, None),
        (5, 2, Some(3)),
        (5, 3, None),
        (16, 7, Some(8)),
    ] {
        let mut debate = debate(DebateMode::ParallelDebate, &vec![1; sides]);
        play(
            &mut debate,
            |_, call| json!({"confidence": if call.seat < present { 1 } else { 7 }}),
        );
        match needed {
            Some(needed) => assert_eq!(
                debate.next(),
                Next::GiveUp(Reason::TooFewBallots {
                    ballots: present,
                    needed
                })
            ),
            None => assert_eq!(
                verdict(&debate, Language::English).absent.len(),
                sides - present
            ),
        }
    }
}

#[test]
fn a_ballot_that_cannot_be_counted_says_what_to_mend() {
    let risk = |severity| json!({"title": "t", "severity": severity, "likelihood": 1, "reversible": true, "mitigation": ""});
    let cases = [
        (
            Form::Opinion,
            json!({"position": " \n"}),
            "`position` is empty",
        ),
        (Form::Opinion, json!({"confidence": 80}), "from 0 to 1"),
        (Form::Vote, json!({}), "`supports` is missing"),
        (Form::Vote, json!({"supports": [0]}), "one or more of [2]"),
        (Form::Referral, json!({"call_in": "t9"}), "one of: t1"),
        (Form::Audit, json!({"score": 6}), "from 1 to 5"),
        (
            Form::Risks,
            json!({"risks": [risk(4_000_000_000u32)]}),
            "from 1 to 5",
        ),
        (
            Form::Risks,
            json!({"risks": vec![risk(1); 6]}),
            "Keep the 5",
        ),
        (
            Form::Comparison,
            json!({"conflicts": [{"with": "t0", "point": "p"}]}),
            "one of: t1",
        ),
    ];
    for (form, fields, fix) in cases {
        let problem = ballot(0, fields)
            .unwrap()
            .admit(form, &[(1, "t1")])
            .unwrap_err();
        assert!(problem.contains(fix), "{problem}");
    }
    let stray = json!({"position": format!("a\n# b{}", "长".repeat(999)), "supports": [0]});
    let kept = ballot(0, stray).unwrap().admit(Form::Opinion, &[]).unwrap();
    assert_eq!(
        (
            kept.position.chars().count(),
            kept.position.starts_with("a # b"),
            kept.supports
        ),
        (400, true, None)
    );
}

#[test]
fn who_takes_part() {
    let config = crate::config::tests::load(&[], &[]).unwrap();
    let seat = |question, teams: &[&str]| {
        let sides = seating::seat(
            &config,
            config.rooms.values().next().unwrap(),
            &motion(DebateMode::JuryPanel, question, teams),
        );
        sides.map(|sides| {
            sides
                .into_iter()
                .map(|side| side.name)
                .collect::<Vec<_>>()
                .join(" ")
        })
    };
    assert_eq!(
        seat("A rapid plan?", &[]).unwrap(),
        "architecture business security reliability testing"
    );
    assert_eq!(
        seat("Caching the API: less latency?", &[]).unwrap(),
        "performance api_design architecture business security"
    );
    assert_eq!(
        seat("用户手机号要不要加密", &[]).unwrap(),
        "security privacy architecture business reliability"
    );
    assert_eq!(
        seat("?", &["数据", "@B_Coder", "DATA"]).unwrap(),
        "data b_coder"
    );
    assert_eq!(
        seat("?", &["data", "data"]),
        Err(DebateRefusal::Sides(2, 24))
    );
    assert!(
        matches!(seat("?", &["data", "hermes"]), Err(DebateRefusal::Team(name, known)) if name == "hermes" && known.len() == 18)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_debate_ends_within_its_limits_asks_nobody_twice_and_can_be_mended(
        mode in 0..8usize, sides in 2..=MAX_SIDES, seats in 2..8usize, messages in 1..30u32, absences: [u32; 2],
    ) {
        let mut debate = debate(DebateMode::ALL[mode].0, &vec![1; sides]);
        (debate.record.seats, debate.record.messages) = (seats, messages);
        let is_absent = |call: Call| absences[call.round] >> call.seat & 1 == 1;
        let mut asked = play(&mut debate, |it, call| if is_absent(call) { json!({"argument": ""}) } else { lively(it, call) }).concat();
        if let Next::GiveUp(_) = debate.next() {
            let again = debate.to_ask_again();
            prop_assert!(!again.is_empty() && again.iter().all(|call| is_absent(*call)));
            debate.statements.retain(|statement| !again.contains(&statement.call));
            asked.retain(|call| !again.contains(call));
            asked.extend(play(&mut debate, lively).concat());
        }
        prop_assert!(asked.iter().all(|call| asked.iter().filter(|other| *other == call).count() == 1));
        prop_assert!(DebateMode::ALL[mode].0 != DebateMode::DynamicAssembly || asked.len() <= seats + 1);

        let verdict = verdict(&debate, Language::English);
        let absent = debate.statements.iter().filter(|statement| matches!(statement.said, Said::Absent(_)));
        let is_named = |it: &Statement| verdict.markdown.contains(&format!("- T{}: gave no", it.call.seat));
        prop_assert!(absent.clone().all(is_named));
        let ballots = asked.len() - 1 - absent.count();
        prop_assert_eq!(Prose(&debate, Language::Chinese).report().matches("### ").count(), ballots);
        let posts = match debate.showing() {
            Showing::Statements => ballots,
            Showing::Digests => debate.rounds().len(),
            Showing::OnlyTheVerdict => 0,
        };
        prop_assert!(posts < messages as usize);
    }
}
