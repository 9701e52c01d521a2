//! Tests of the pure parts of a debate: the plan, the tally, the prompts and the Markdown.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::ballot::{Ballot, BallotKind, Ruling};
use super::ending::{NoVerdictReason, Verdict};
use super::markdown::DebateMarkdown;
use super::plan::{ChatDetail, NextStep};
use super::prompts;
use super::record::{
    Absence, Debate, DebateRecord, EarlierDebate, Motion, Side, SpeakingSlot, Statement,
    StatementContent,
};
use super::sides::{self, DebateRefusal};
use super::verdict::make_verdict;
use crate::base::time::Timestamp;
use crate::chat::Place;
use crate::config::debate::{DebateMode, MAX_SIDES};
use crate::config::{BotId, Language, Spend};
use crate::store::Placement;

fn motion(mode: DebateMode, question: &str, teams: &[&str]) -> Motion {
    Motion {
        id: "id".into(),
        question: question.into(),
        background: String::new(),
        mode,
        teams: teams.iter().map(|name| name.to_string()).collect(),
    }
}

fn earlier_debate(number: u64, unheard: [&str; 2]) -> EarlierDebate {
    EarlierDebate {
        number,
        report: "old".into(),
        unheard: unheard.map(String::from).into(),
    }
}

/// A debate with one side for each weight. The sides are named `t0`, `t1` and so on.
fn new_debate(mode: DebateMode, weights: &[u32]) -> Debate {
    let sides = weights.iter().enumerate().map(|(seat, weight)| Side {
        name: format!("t{seat}"),
        title: format!("T{seat}"),
        weight: *weight,
        is_bot: false,
    });
    let mut earlier_debates = Vec::new();
    if mode == DebateMode::MetaReview {
        earlier_debates.push(earlier_debate(2, ["AI", "Data"]));
        earlier_debates.push(earlier_debate(1, ["Data", "Testing"]));
    }
    let record = DebateRecord {
        number: 3,
        motion: motion(mode, "Ship?", &[]),
        quote: None,
        place: Place::console(),
        placement: Placement::Here,
        began: Timestamp(0),
        chair: BotId::new("hermes"),
        sides: sides.collect(),
        max_seats: 5,
        max_messages: 10,
        earlier_debates,
        stage_of: None,
        thread: None,
        task: None,
        digested_rounds: 0,
        spent: Spend::default(),
        ending: None,
    };
    Debate {
        record,
        statements: Vec::new(),
    }
}

/// A plain opinion, with `fields` added or replaced.
fn parse_ballot(seat: usize, fields: Value) -> Result<Ballot, String> {
    let mut ballot = json!({"position": format!("p{seat}"), "argument": "why", "confidence": 1});
    for (name, value) in fields.as_object().unwrap() {
        ballot[name] = value.clone();
    }
    serde_json::from_value(ballot).map_err(|error| error.to_string())
}

/// Plays a debate to its end, and returns the batches of slots that were asked. `fields` gives each
/// side's ballot, and one that is refused counts as an absence.
fn play(
    debate: &mut Debate,
    fields: impl Fn(&Debate, SpeakingSlot) -> Value,
) -> Vec<Vec<SpeakingSlot>> {
    let mut batches = Vec::new();
    while let NextStep::Ask(slots) = debate.next_step() {
        for &slot in &slots {
            let content = match debate.ballot_kind(slot) {
                Some(kind) => parse_ballot(slot.seat, fields(debate, slot))
                    .and_then(|ballot| ballot.validate(kind, &debate.candidates(slot)))
                    .map_or(
                        StatementContent::Absent(Absence::Malformed),
                        StatementContent::Ballot,
                    ),
                None => StatementContent::Ruling(Ruling {
                    decision: "judged".into(),
                    reasons: vec!["because".into()],
                    dissent: Vec::new(),
                    confidence: 0.9,
                }),
            };
            let statement = Statement {
                slot,
                content,
                models: Vec::new(),
                spent: Spend::default(),
            };
            debate.statements.push(statement);
        }
        debate
            .statements
            .sort_by_key(|statement| (statement.slot.round, statement.slot.seat));
        batches.push(slots);
        assert!(batches.len() <= MAX_SIDES + 1, "it does not end");
    }
    batches
}

fn verdict_of(debate: &Debate, language: Language) -> Verdict {
    match debate.next_step() {
        NextStep::Decide(ruling) => make_verdict(debate, ruling, language),
        other => panic!("{other:?}"),
    }
}

/// Fields that make a valid ballot of any kind, and that differ from seat to seat.
fn valid_fields(debate: &Debate, slot: SpeakingSlot) -> Value {
    let candidates = debate.candidates(slot);
    let candidate = candidates.get(slot.seat % 2).or(candidates.first());
    let (seat, name) = candidate.copied().unwrap_or((0, ""));
    let rating = slot.seat % 5 + 1;
    let risk = json!({
        "title": format!("r{}", slot.seat),
        "severity": rating,
        "likelihood": 4,
        "reversible": slot.seat != 1,
        "mitigation": "m",
    });
    json!({
        "supports": [seat + 1],
        "call_in": name,
        "score": rating,
        "risks": [risk],
        "conflicts": [{"with": name, "point": format!("c{}", slot.seat)}],
    })
}

#[test]
fn each_mode_asks_in_its_own_way_and_has_its_own_verdict() {
    let mut shown = String::new();
    for (mode, ..) in DebateMode::ALL {
        let has_bench = mode == DebateMode::DynamicAssembly;
        let side_count = if has_bench { 6 } else { 3 };
        let mut debate = new_debate(mode, &vec![1; side_count]);
        let batches = play(&mut debate, valid_fields);

        let seats: Vec<Vec<_>> = batches
            .iter()
            .map(|slots| slots.iter().map(|slot| slot.seat).collect())
            .collect();
        let [.., last_side_slot, judge_slot] = batches.concat()[..] else {
            panic!("too few were asked");
        };
        let side = prompts::opening_message(&debate, last_side_slot, 9000);
        let judge = prompts::opening_message(&debate, judge_slot, 9000);
        let judge = judge.split_once("# Your turn").unwrap().1.trim();
        let english = verdict_of(&debate, Language::English).markdown;
        let chinese = verdict_of(&debate, Language::Chinese).markdown;
        shown +=
            &format!("===== {mode} {seats:?}\n{side}\n--\n{judge}\n--\n{english}\n--\n{chinese}\n");
    }
    insta::assert_snapshot!(shown);
}

#[test]
fn a_jury_counts_weight_times_confidence_and_the_judge_cannot_overrule_it() {
    /// The proposals that a juror supports, and its confidence.
    type Vote = (&'static [usize], f64);
    // The weights, the votes, and the expected decision, confidence and number of dissenters.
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
    for (weights, votes, (decision, confidence, dissenters)) in cases {
        let mut jury = new_debate(DebateMode::JuryPanel, &weights);
        play(&mut jury, |_, slot| {
            let (supports, confidence) = votes[slot.seat];
            json!({"supports": supports, "confidence": confidence})
        });

        let verdict = verdict_of(&jury, Language::English);
        assert_eq!(verdict.decision, decision);
        assert_eq!(verdict.confidence, confidence);
        assert_eq!(verdict.dissent.len(), dissenters);
    }
}

#[test]
fn a_verdict_needs_two_ballots_and_half_of_those_asked() {
    // The sides, the valid ballots, and how many are needed if those are too few.
    let cases = [
        (2, 1, Some(2)),
        (4, 2, None),
        (5, 2, Some(3)),
        (5, 3, None),
        (16, 7, Some(8)),
    ];
    for (sides, ballots, needed) in cases {
        let mut debate = new_debate(DebateMode::ParallelDebate, &vec![1; sides]);
        play(&mut debate, |_, slot| {
            let confidence = if slot.seat < ballots { 1 } else { 7 };
            json!({"confidence": confidence})
        });

        if let Some(needed) = needed {
            let reason = NoVerdictReason::TooFewBallots { ballots, needed };
            assert_eq!(debate.next_step(), NextStep::GiveUp(reason));
        } else {
            let verdict = verdict_of(&debate, Language::English);
            assert_eq!(verdict.absent.len(), sides - ballots);
        }
    }
}

#[test]
fn an_invalid_ballot_is_refused_with_what_to_fix() {
    use BallotKind::{Audit, Comparison, Opinion, Referral, Risks, Vote};

    let risk = |severity: u32| {
        json!({
            "title": "t",
            "severity": severity,
            "likelihood": 1,
            "reversible": true,
            "mitigation": "",
        })
    };
    let conflict = json!({"with": "t0", "point": "p"});
    let cases = [
        (Opinion, json!({"position": " \n"}), "`position` is empty"),
        (Opinion, json!({"confidence": 80}), "from 0 to 1"),
        (Vote, json!({}), "`supports` is missing"),
        (Vote, json!({"supports": [0]}), "one or more of [2]"),
        (Referral, json!({"call_in": "t9"}), "one of: t1"),
        (Audit, json!({"score": 6}), "from 1 to 5"),
        (
            Risks,
            json!({"risks": [risk(4_000_000_000)]}),
            "from 1 to 5",
        ),
        (Risks, json!({"risks": vec![risk(1); 6]}), "Keep the 5"),
        (Comparison, json!({"conflicts": [conflict]}), "one of: t1"),
    ];
    for (kind, fields, expected) in cases {
        let ballot = parse_ballot(0, fields).unwrap();
        let error = ballot.validate(kind, &[(1, "t1")]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_ballot_keeps_one_short_line_as_its_position_and_no_field_of_another_kind() {
    let fields = json!({"position": format!("a\n# b{}", "长".repeat(999)), "supports": [0]});
    let ballot = parse_ballot(0, fields).unwrap();
    let ballot = ballot.validate(BallotKind::Opinion, &[]).unwrap();

    assert_eq!(ballot.position.chars().count(), 400);
    assert!(ballot.position.starts_with("a # b"));
    assert_eq!(ballot.supports, None);
}

#[test]
fn the_sides_are_those_named_or_else_the_nearest_teams() {
    let config = crate::config::tests::load(&[], &[]).unwrap();
    let room = config.rooms.values().next().unwrap();
    let choose = |question, teams: &[&str]| -> Result<String, DebateRefusal> {
        let motion = motion(DebateMode::JuryPanel, question, teams);
        let sides = sides::choose(&config, room, &motion)?;
        let names: Vec<_> = sides.into_iter().map(|side| side.name).collect();
        Ok(names.join(" "))
    };

    assert_eq!(
        choose("A rapid plan?", &[]).unwrap(),
        "architecture business security reliability testing"
    );
    assert_eq!(
        choose("Caching the API: less latency?", &[]).unwrap(),
        "performance api_design architecture business security"
    );
    assert_eq!(
        choose("用户手机号要不要加密", &[]).unwrap(),
        "security privacy architecture business reliability"
    );
    assert_eq!(
        choose("?", &["数据", "@B_Coder", "DATA"]).unwrap(),
        "data b_coder"
    );
    assert_eq!(
        choose("?", &["data", "data"]),
        Err(DebateRefusal::SideCount(2, 24))
    );

    let Err(DebateRefusal::UnknownTeam(name, known)) = choose("?", &["data", "hermes"]) else {
        panic!("the coordinator must be refused as a side");
    };
    assert_eq!(name, "hermes");
    assert_eq!(known.len(), 18);
}

/// Plays a debate in which some sides are absent, and retries it if it gives no verdict. Returns
/// the slots that were asked, without the absences that the retry replaced.
fn play_with_one_retry(
    debate: &mut Debate,
    is_absent: impl Fn(SpeakingSlot) -> bool,
) -> Vec<SpeakingSlot> {
    let batches = play(debate, |debate, slot| {
        if is_absent(slot) {
            json!({"argument": ""})
        } else {
            valid_fields(debate, slot)
        }
    });
    let mut asked = batches.concat();

    if let NextStep::GiveUp(_) = debate.next_step() {
        let retried = debate.slots_to_retry();
        assert!(!retried.is_empty());
        assert!(retried.iter().all(|slot| is_absent(*slot)));
        debate
            .statements
            .retain(|statement| !retried.contains(&statement.slot));
        asked.retain(|slot| !retried.contains(slot));
        asked.extend(play(debate, valid_fields).concat());
    }
    asked
}

/// Checks that the verdict names every absent side, that the report has every ballot, and that the
/// chat's messages stay within the cap.
fn check_what_the_chat_sees(debate: &Debate, asked_count: usize) {
    let verdict = verdict_of(debate, Language::English);
    let mut absent_count = 0;
    for statement in &debate.statements {
        if matches!(statement.content, StatementContent::Absent(_)) {
            absent_count += 1;
            let seat = statement.slot.seat;
            assert!(verdict.markdown.contains(&format!("- T{seat}: gave no")));
        }
    }

    // The judge was asked too.
    let ballot_count = asked_count - 1 - absent_count;
    let report = DebateMarkdown(debate, Language::Chinese).report();
    assert_eq!(report.matches("### ").count(), ballot_count);

    let posts_before_verdict = match debate.chat_detail() {
        ChatDetail::Statements => ballot_count,
        ChatDetail::Digests => debate.round_count(),
        ChatDetail::VerdictOnly => 0,
    };
    let max_messages = debate.record.max_messages as usize;
    assert!(posts_before_verdict < max_messages);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_debate_ends_within_its_limits_asks_nobody_twice_and_can_be_retried(
        mode_index in 0..8usize,
        side_count in 2..=MAX_SIDES,
        max_seats in 2..8usize,
        max_messages in 1..30u32,
        // For each round, one bit a seat.
        absence_masks: [u32; 2],
    ) {
        let mode = DebateMode::ALL[mode_index].0;
        let mut debate = new_debate(mode, &vec![1; side_count]);
        debate.record.max_seats = max_seats;
        debate.record.max_messages = max_messages;

        let is_absent = |slot: SpeakingSlot| (absence_masks[slot.round] >> slot.seat) & 1 == 1;
        let asked = play_with_one_retry(&mut debate, is_absent);

        for slot in &asked {
            prop_assert_eq!(asked.iter().filter(|other| *other == slot).count(), 1);
        }
        if mode == DebateMode::DynamicAssembly {
            prop_assert!(asked.len() <= max_seats + 1);
        }
        check_what_the_chat_sees(&debate, asked.len());
    }
}
