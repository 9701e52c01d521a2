//! Snapshots of every layout and every text, and tests of a home's overrides.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::chat::{Contact, Place};
use crate::config::files::{CARDS, built_in};
use crate::config::{AccountId, ChatId, Platform, parse_literal};

/// Texts that the usual values do not suit. They are rendered only as variants.
const ONLY_AS_VARIANTS: &[&str] = &[
    "task_project",
    "task_stage",
    "bots",
    "usage",
    "models",
    "notes",
    "approval_asked",
    "task_card",
    "task_step",
    "task_pull_request",
    "task_forge_refused",
    "task_reviewed",
    "forge_words",
    "agent_waits",
    "audit_done",
    "proposal_card",
    "proposal_list",
    "proposal_settled",
    "routines",
    "routine_changed",
    "routine_refused",
    "routine_skipped",
    "routine_gave_up",
];

/// A text's key, and the values that differ from the usual ones.
type Variant = (&'static str, Value);

fn renderer(locale: &str) -> CardRenderer {
    let config = crate::config::tests::load(&[], &[("LANG", locale)]).unwrap();
    CardRenderer::load(Arc::new(config)).unwrap()
}

fn place(platform: Platform) -> Place {
    Place::new(ChatId::new(platform, 1), AccountId::new(platform, 1))
}

fn text(key: &str, values: &Value) -> Text {
    Text {
        values: values.as_object().unwrap().clone(),
        ..Text::new(key)
    }
}

fn cards_of_every_layout() -> Vec<Card> {
    const WORDS: &str = "**Plan** for `a<b` \"now\" <at id=all></at>";
    let [hermes, architect, coder] = crate::config::TRIO.map(BotId::new);
    let noted = |layout, author: &BotId, key: &str, values: Value| {
        Card::from_bot(layout, author, WORDS.into()).with_note(Some(text(key, &values)))
    };
    let pings = vec![PersonId::new(Platform::Feishu, "on_1")];

    let fallback = json!({"fallback": "spare", "cut_off": false});
    let hand_off = json!({"title": "B", "bot": "b_coder"});
    let progress = json!({"writing": true, "step": null, "calls": 0, "seconds": 75});
    let capped = json!({"cap": "rounds", "limit": 3, "next": ["<b>"]});
    let approval = json!({
        "bot": "b_coder", "tool": "terminal", "minutes": 10,
        "reason": {"kind": "outward", "detail": "git push"},
    });
    let step = json!({"id": 1, "kind": "design", "detail": false});
    let review = json!({"id": 1, "passed": true, "resolved": [], "cases": 2});
    let blocked = json!({"id": 1, "title": "<b>", "why": "question"});
    let round = json!({"id": 1, "round": 2});
    let verdict = json!({
        "id": 1, "title": "<b>", "mode": "jury_panel", "is_decided": true, "used": ["m"],
        "spent": {"tokens": 9, "cost": 0},
    });
    vec![
        Card::from_bot(Layout::Reply, &hermes, WORDS.into()),
        noted(Layout::Reply, &coder, "reply_note", fallback),
        noted(Layout::HandOff, &architect, "hand_off", hand_off),
        noted(Layout::Progress, &coder, "progress", progress).with_button("stop", "/stop"),
        Card::warning(text("capped", &capped)).with_button("continue", "/continue"),
        Card {
            markdown: "```\ngit push\n```".into(),
            pings: pings.clone(),
            ..noted(Layout::Approval, &coder, "approval_asked", approval)
        }
        .with_button("allow", "/approve 1a2b3c4d")
        .with_button("deny", "/deny 1a2b3c4d"),
        noted(Layout::Step, &architect, "task_step", step),
        noted(Layout::Review, &architect, "task_review", review),
        Card {
            pings,
            ..Card::task(Tone::Error, text("task_blocked", &blocked), WORDS.into())
        },
        Card {
            author: None,
            ..noted(Layout::Debate, &hermes, "debate_round", round)
        },
        noted(Layout::Verdict, &hermes, "debate_verdict", verdict)
            .with_button("make_task", "/debate task 1"),
        Card::info(Text::new("stopped_turn")).with_author(&coder),
        Card::error(text("no_profile", &json!({"bot": "gone"}))).with_author(&BotId::new("gone")),
    ]
}

#[test]
fn every_layout_on_every_platform() {
    let contact: Contact = serde_json::from_value(json!({"id": "ou_1", "name": "Li"})).unwrap();
    for (platform, locale) in [(Platform::Feishu, "zh"), (Platform::Telegram, "en")] {
        let renderer = renderer(locale);
        let mut shown = Vec::new();
        for card in cards_of_every_layout() {
            let people = PeopleInfo {
                name: None,
                pings: vec![contact.clone(); card.pings.len()],
            };
            for plain in [false, true] {
                let options = RenderOptions {
                    plain,
                    halvings: 0,
                    masked: false,
                };
                let (part, _) =
                    renderer.render_first_part(&card, &place(platform), &people, options);
                shown.push(part.body);
            }
        }
        insta::assert_snapshot!(platform.name(), shown.join("\n\n"));
    }
}

fn routine_variants() -> Vec<Variant> {
    let name = "[bot:hermes] Report";
    let time = "2026-12-28 09:00";
    let zone = "Asia/Shanghai";
    let routine = |pause: Option<&str>, next: Option<&str>, outcomes: &str| {
        let runs: Vec<_> = (1..)
            .zip(outcomes.split_whitespace())
            .map(|(times, outcome)| json!({"at": time, "outcome": outcome, "times": times}))
            .collect();
        json!({
            "id": 3, "bot": "hermes", "name": name, "schedule": "0 9 * * 1",
            "origin": "shipped", "room": "dev", "astray": null, "pause": pause, "next": next,
            "runs": runs,
        })
    };
    let busy = routine(
        None,
        Some(time),
        "running spoke passed postponed failed stopped missed halted busy",
    );
    let mut all = vec![busy.clone(), json!({"id": 4, "bot": null})];
    all.extend(
        [Some("off"), Some("asked"), Some("failing"), None].map(|pause| routine(pause, None, "")),
    );
    let mut texts = vec![
        (
            "routines",
            json!({"routines": all, "zone": zone, "in_full": false, "more": 2}),
        ),
        (
            "routines",
            json!({"routines": [busy], "zone": zone, "in_full": true, "more": null}),
        ),
        (
            "routines",
            json!({"routines": [], "zone": zone, "more": null}),
        ),
        ("routine_gave_up", json!({"name": name, "failures": 3})),
        ("reply_note", json!({"routine": "Report", "cut_off": false})),
    ];
    let verbs = [None, Some("resume"), Some("run"), Some("remove")];
    texts.extend(verbs.map(|verb| {
        (
            "routine_changed",
            json!({"verb": verb, "it": busy, "zone": zone}),
        )
    }));
    texts.push((
        "routine_changed",
        json!({"verb": "pause", "it": routine(Some("asked"), None, "")}),
    ));
    let refused = |kind, detail| {
        (
            "routine_refused",
            json!({"name": null, "refusal": {"kind": kind, "detail": detail}}),
        )
    };
    texts.extend(
        "bad_schedule past bad_prompt no_routine twin full in_file halted busy"
            .split(' ')
            .map(|kind| refused(kind, "X")),
    );
    texts.extend(
        ["no_bot", "no_room", "not_in_room", "not_a_lead"].map(|why| refused("astray", why)),
    );
    let skipped = |why| {
        (
            "routine_skipped",
            json!({"name": name, "due": time, "next": time, "outcome": why}),
        )
    };
    texts.extend(["missed", "halted", "busy"].map(skipped));
    texts
}

fn audit_variants() -> Vec<Variant> {
    let done = |result: &str, cause: Option<&str>| {
        let file = cause.map(|_| "data/tasks/1-ab12/audit-1a2b3c.md");
        json!({
            "result": result, "cause": cause, "workflow_is_at_fault": cause.is_some(),
            "proposals": 2, "file": file,
        })
    };
    let proposal = |state: &str, problem: Option<&str>, is_aside: Option<bool>| {
        let values = json!({
            "number": 3, "file": "SOUL.md", "reason": "Why.",
            "evidence": [{"task": 1, "quote": "Q"}], "state": state,
            "problem": problem.map(|kind| json!({"kind": kind, "detail": "X"})),
            "is_brief": problem.is_some(),
            "committed": is_aside.map(|aside| json!({
                "branch": "b", "commit": "1a2b3c4d5e6f", "is_aside": aside,
            })),
        });
        ("proposal_card", values)
    };
    let mut texts = vec![
        ("audit_done", done("right", None)),
        ("audit_done", done("partly", Some("dispatching"))),
        (
            "proposal_list",
            json!({
                "lines": [{"number": 3, "file": "SOUL.md", "state": "pending", "id": 1}],
                "next": 2,
            }),
        ),
        ("proposal_list", json!({"lines": [], "next": null})),
        proposal("accepted", None, Some(false)),
        proposal("undone", None, Some(true)),
        proposal("accepted", Some("changed"), None),
        proposal("outdated", Some("changed"), None),
    ];
    texts.extend(["pending", "accepting", "rejected"].map(|state| proposal(state, None, None)));
    let problems = [
        "link",
        "not_reloaded",
        "unloadable",
        "uncommitted",
        "failed",
    ];
    texts.extend(problems.map(|kind| proposal("pending", Some(kind), None)));
    texts.extend(
        ["undone", "undoing"]
            .map(|state| ("proposal_settled", json!({"number": 3, "state": state}))),
    );
    texts.extend(
        ["not_begun", "under_way", "halted"].map(|why| ("audit_refused", json!({"why": why}))),
    );
    texts.extend(
        ["model", "refused", "no_submission", "crashed"]
            .map(|why| ("audit_failed", json!({"why": why}))),
    );
    texts
}

fn spend() -> Value {
    json!({"tokens": 12_500, "cost": 1_250_000})
}

fn usage_rows() -> Value {
    json!([{"name": "hermes", "spent": spend()}])
}

fn task() -> Value {
    json!({
        "id": 1, "title": "T", "state": "running", "workflow": "trio", "stage": "build",
        "is_preparing": false, "bot": "b_coder",
        "step": "terminal make", "is_asking": false, "stage_title": null,
        "awaits_a_person": false, "pause": null, "waits_for": [2], "why": "no_branch",
        "comments": 1, "findings": 2, "silent_try": null,
    })
}

/// Values that suit most texts.
fn usual_values() -> Value {
    let account = json!({"account": "telegram:7", "state": "reconnecting", "detail": "timed out"});
    let usual = json!({
        "bot": "b_coder", "bots": ["hermes", "b_coder"], "title": "B", "tool": "message_agent",
        "calls": 2, "seconds": 5,
        "writing": false, "fallback": "spare", "cut_off": true, "cap": "messages", "limit": 10,
        "next": ["hermes"],
        "kind": "unavailable", "model": "default", "detail": "HTTP 503",
        "reason": "Feishu 230028", "since": "12-25 09:30",
        "meant": "halt", "command": "halt", "running": ["hermes ×2"], "queued": ["b_coder"],
        "unsent": 1, "others": true,
        "room": "dev", "listen": "leads", "rounds": 3, "messages": 10, "tokens": 1200,
        "accounts": [account],
        "version": "1.0.0", "people": ["Li"], "revoked": ["Li"], "listed": ["Wu"],
        "unknown": ["Xu"],
        "needs_restart": ["store.url"], "error": "fleet.toml: why", "id": "telegram:1",
        "chat": "telegram:-1", "role": null,
    });
    let spend = spend();
    let more = json!({
        "step": "terminal cargo test", "sandbox": "landlock",
        "servers": [{"server": "time", "tools": 2, "problem": null}],
        "minutes": 10, "state": "allowed", "most": 500, "notes": [[1, "b_coder", "Use tabs."]],
        "text": "Use tabs.",
        "percent": 80,
        "standing": {"limit": "daily_tokens", "used": 40_000_000, "budget": 50_000_000},
        "reset": "12-26 00:00 CST", "raised": true, "spent": spend, "daily": spend,
        "task": spend, "cached": 900,
        "models": usage_rows(), "days": [], "known": ["default", "strong"], "before": 9000,
        "after": 400,
        "projects": ["app"], "host": "github.com", "was_answered": true, "everywhere": [],
        "doubt": {"unmentioned": false, "press": false},
        "gateway": "one", "project": "app",
        "gateways": [{"name": "one", "is_up": true, "jobs": 3}, {"name": "two", "is_up": false}],
    });
    let task = task();
    let of_tasks = json!({
        "by_model": [["cheap", spend], ["strong", spend]], "stage": "review", "form": "review",
        "tasks": [1, 2], "unmerged": [2], "project": "app", "passed": false, "resolved": ["F1"],
        "cases": 2, "why": "internal", "base": "main",
        "commit": "1a2b3c4d5e", "branch": "botfleet/task-1-ab12", "deploy": null, "files": 2,
        "needs_care": false, "proof": null, "reviewer": "a_architect",
        "findings": 3, "left": 1, "is_blocked": true,
        "refusal": {"kind": "no_task", "detail": 7}, "english": "There is no task #7 here.",
        "workflows": [["solo", "One bot"]], "open": [task], "backlog": [task], "more": 3,
        "question": {"kind": "change_tests"},
        "upstream": "origin/main", "is_cancelled": false, "trouble": {"kind": "not_deployed"},
    });
    let of_debates = json!({
        "debates": [3], "mode": "jury_panel", "sides": ["Security", "Data"],
        "heading": "Round 1 · Data · 80%", "round": 1,
        "is_decided": true, "used": ["small", "large"], "modes": [["jury_panel", "陪审团"]],
        "teams": [["data", "数据"]], "number": 7,
        "attempt": 2, "words": "Look at the build", "link": "https://a.feishu.cn/docx/A",
        "scope": null,
    });
    let of_delivery =
        json!({"name": "Report", "is_paused": true, "is_retried": true, "is_kept": false});

    let mut values = Map::new();
    for group in [usual, more, of_tasks, of_debates, of_delivery] {
        values.extend(group.as_object().unwrap().clone());
    }
    Value::Object(values)
}

fn command_variants() -> Vec<Variant> {
    let bot = json!({
        "look": {"dot": "🟢", "title": "B"}, "names": ["b_coder", "b"], "description": "Codes",
        "model": "m", "roles": ["coder"],
    });
    let idle = json!({
        "running": [], "queued": [], "unsent": 0, "others": false, "room": null,
        "sandbox": "off", "tasks": [], "debates": [], "doubt": null,
    });
    let mut variants = vec![
        ("bots", json!({"bots": [bot]})),
        ("listening", json!({"listen": "mentions"})),
    ];
    variants.extend(["stopped", "halted", "status"].map(|key| (key, idle.clone())));
    variants.extend([
        ("usage", json!({"bots": usage_rows()})),
        (
            "models",
            json!({"bots": [{"bot": "hermes", "name": "default", "model": "m"}]}),
        ),
        ("notes", json!({"notes": [], "next": null})),
        ("notes", json!({"next": 2})),
        ("notes", json!({"everywhere": [1], "next": null})),
        ("remembered", json!({"everywhere": true})),
        ("memory_proposed", json!({"everywhere": true})),
        ("hosts_asked", json!({"projects": []})),
        ("host_revoked", json!({"was_answered": false})),
        (
            "budget_spent",
            json!({"standing": {"limit": "task_cost", "used": 3_000_000, "budget": 2_000_000}}),
        ),
    ]);
    let reasons = [
        "home",
        "protected_file",
        "outward",
        "no_sandbox",
        "destructive",
        "schedule",
        "unclear",
    ];
    variants.extend(reasons.map(|kind| {
        (
            "approval_asked",
            json!({"reason": {"kind": kind, "detail": "X"}}),
        )
    }));
    variants.extend(
        ["denied", "timed_out", "cancelled"]
            .map(|state| ("approval_outcome", json!({"state": state}))),
    );
    variants
}

fn with_task_id(mut values: Value) -> Value {
    values["id"] = 1.into();
    values
}

fn pull_request_variants() -> Vec<Variant> {
    let kinds_by_key = [
        (
            "task_pull_request",
            "opened revised answered feedback left_to_people person_pushed closed",
        ),
        (
            "task_forge_refused",
            "halted head_moved already_merged not_closed not_merged",
        ),
        (
            "forge_words",
            "order design findings proof resolved dismissed deferred no_checks",
        ),
        ("task_pull_request", "revert_conflicts"),
        ("forge_words", "review_red review_failed review_passed"),
    ];
    let mut variants = Vec::new();
    for (key, kinds) in kinds_by_key {
        for kind in kinds.split(' ') {
            variants.push((
                key,
                json!({"id": 1, "kind": kind, "has_checks": true, "is_revert": false}),
            ));
        }
    }
    let reviewed = json!({"id": 1, "is_red": false, "has_checks": true, "is_posted": true});
    let done = json!({
        "id": 1, "kind": "merged", "pull_request": {"has_unchecked_commits": true},
        "has_unpushed_work": true,
    });
    variants.extend([("task_reviewed", reviewed), ("task_done", done)]);
    variants
}

fn task_variants() -> Vec<Variant> {
    let mut variants = Vec::new();
    for state in [
        "running",
        "done",
        "unverified",
        "cancelled",
        "backlog",
        "blocked",
        "waiting",
        "ready",
        "in_review",
    ] {
        let mut task = task();
        task["state"] = state.into();
        variants.push(("task_card", json!({"task": task})));
    }
    let troubles = json!([{"kind": "not_deployed"}, {"kind": "diverged", "detail": "origin/main"}]);
    let mut troubled = task();
    troubled["state"] = "done".into();
    troubled["troubles"] = troubles.clone();
    variants.extend([
        ("task_stage", json!({"task": task()})),
        ("task_card", json!({"task": troubled})),
        ("board", json!({"troubled": [troubled]})),
        (
            "task_done",
            json!({"id": 1, "kind": "merged", "deploy": "failed", "troubles": troubles}),
        ),
        ("approval_outcome", json!({"task": 3})),
    ]);
    variants.extend(["none", "failed", "cut"].map(|kind| ("task_diff", json!({"kind": kind}))));
    let work = json!({"commit": "1a2b3c4d5e", "files": 2, "flags": 1});
    let steps = [
        ("order", json!(null)),
        ("revision", json!(null)),
        ("design", json!(true)),
        ("work", work.clone()),
        ("fix", work),
        ("objection", json!(null)),
        ("ruling", json!("accept")),
        ("decision", json!("rework")),
        ("result", json!(null)),
    ];
    variants.extend(steps.map(|(kind, detail)| {
        (
            "task_step",
            with_task_id(json!({"kind": kind, "detail": detail})),
        )
    }));
    variants.extend(
        [
            "red_base",
            "red",
            "conflict",
            "red_when_joined",
            "weakened",
            "flaky",
            "base_mended",
            "cases_not_run",
            "no_attack",
        ]
        .map(|kind| ("task_news", with_task_id(json!({"kind": kind})))),
    );
    let endings = [
        ("merged", json!(null)),
        ("merged", json!("failed")),
        ("on_branch", json!(null)),
        ("unverified", json!(null)),
        ("incomplete", json!(null)),
        ("already_there", json!(null)),
        ("delivered", json!("deployed")),
        ("delivered", json!("nothing")),
    ];
    variants.extend(endings.map(|(kind, deploy)| {
        (
            "task_done",
            with_task_id(json!({"kind": kind, "deploy": deploy})),
        )
    }));
    let proofs = [
        json!({
            "tests": {"passed": 716, "new": 2}, "is_pinned": true, "failed_before": 2,
            "pinning": ["a › b", "a › c"], "sabotaged": "t.py", "can_fail": true, "is_flaky": false,
        }),
        json!({
            "tests": null, "is_pinned": true, "failed_before": 0, "pinning": [],
            "sabotaged": "t.py", "can_fail": false, "is_flaky": true,
        }),
        json!({
            "tests": null, "is_pinned": false, "failed_before": 0, "pinning": [],
            "sabotaged": null, "can_fail": false, "is_flaky": false,
        }),
        json!(null),
    ]
    .map(|checks| {
        let list = ["a.py +9 −1", "t.py +3"];
        json!({"files": 2, "added": 12, "removed": 1, "list": list, "checks": checks})
    });
    for proof in &proofs {
        let values = json!({"kind": "merged", "proof": proof});
        variants.push(("task_done", with_task_id(values)));
    }
    let concerns = [
        "confirm",
        "high_risk",
        "protected",
        "tests",
        "huge",
        "own_work",
        "overruled",
        "cannot_fail",
    ]
    .map(|kind| json!({"kind": kind, "detail": ["X"]}));
    let lost = json!({"kind": "lost_tests", "detail": {"count": 2}});
    let concerns = [&concerns[..], &[lost]].concat();
    variants.push((
        "task_question",
        with_task_id(
            json!({"question": {"kind": "merge", "detail": concerns}, "proof": proofs[0]}),
        ),
    ));
    let blocks = "question escalated exhausted no_submission refused stalled denied unanswered \
                  crashed model_failed roles dependency too_many_tasks unproven no_project \
                  not_a_repository empty_repository no_branch uncommitted_work git not_reverted \
                  no_such_branch \
                  cannot_verify over_limit no_sandbox gate not_taken not_published no_verdict \
                  agent_missing agent_signed_out agent_model agent_failed";
    variants.extend(
        blocks
            .split(' ')
            .map(|why| ("task_blocked", with_task_id(json!({"why": why})))),
    );
    variants.extend(["work", "result"].map(|form| {
        (
            "task_your_turn",
            with_task_id(json!({"form": form, "role": "po"})),
        )
    }));
    let waits = |kind| {
        with_task_id(json!({"kind": kind, "runtime": "droid", "attach": "tmux -S s attach"}))
    };
    variants.extend(["login", "question", "stalled"].map(|kind| ("agent_waits", waits(kind))));
    variants.push((
        "agent_waits",
        with_task_id(json!({"kind": "stalled", "runtime": "codex", "attach": null})),
    ));
    variants
}

fn debate_variants() -> Vec<Variant> {
    let mut variants = vec![(
        "debate_verdict",
        json!({"is_decided": false, "used": [], "spent": {"tokens": 99, "cost": 40}}),
    )];
    variants.extend(
        ["unknown", "undecided", "decided"].map(|kind| ("debate_cannot", json!({"kind": kind}))),
    );
    let unknown = json!(["x", ["a", "b"]]);
    let refusals = [
        ("mode", &unknown),
        ("team", &unknown),
        ("sides", &json!([2, 24])),
        ("length", &json!(4000)),
    ];
    variants.extend(refusals.map(|(kind, detail)| {
        (
            "debate_refused",
            json!({"refusal": {"kind": kind, "detail": detail}}),
        )
    }));
    variants
}

fn failure_variants() -> Vec<Variant> {
    let mut variants = Vec::new();
    let kinds = ["bad_key", "overflow", "filtered", "cut_off", "rejected"];
    variants.extend(kinds.map(|kind| ("model_failed", json!({"kind": kind}))));
    let undelivered = [true, false].map(
        |retried| json!({"since": "12-25 09:30", "reason": "Feishu 2200", "is_retried": retried}),
    );
    variants.extend([
        ("status", json!({"undelivered": undelivered})),
        ("stopped", json!({"is_incomplete": true})),
        ("halted", json!({"is_incomplete": true})),
        ("stop_not_stored", json!({"command": "stop"})),
        ("skipped_stale", json!({"clock": "2026-12-25 09:30 CST"})),
        ("set_aside", json!({"is_retried": false})),
    ]);
    variants
}

fn text_keys(language: &str) -> BTreeSet<String> {
    let source = built_in(&CARDS, &format!("texts/{language}.toml")).unwrap();
    let texts: BTreeMap<String, String> = parse_literal("".as_ref(), source).unwrap();
    texts.into_keys().collect()
}

#[test]
fn every_text_in_both_languages() {
    let keys = text_keys("en");
    assert_eq!(keys, text_keys("zh"));

    let mut cases: Vec<(&str, Value)> = Vec::new();
    for key in &keys {
        if !ONLY_AS_VARIANTS.contains(&key.as_str()) {
            cases.push((key, json!({})));
        }
    }
    cases.extend(command_variants());
    cases.extend(task_variants());
    cases.extend(pull_request_variants());
    cases.extend(debate_variants());
    cases.extend(failure_variants());
    cases.extend(routine_variants());
    cases.extend(audit_variants());

    let usual = usual_values();
    for language in ["en", "zh"] {
        let renderer = renderer(language);
        let mut shown = String::new();
        for (key, changes) in &cases {
            let mut text = text(key, &usual);
            text.values.extend(changes.as_object().unwrap().clone());
            let words = renderer.render_text(&text, Some("Li"));
            assert!(
                !words.starts_with(&format!("{key} {{")),
                "{language} {key} is broken"
            );
            shown += &format!("[{key}] {words}\n");
        }
        insta::assert_snapshot!(language, shown);
    }
}

#[test]
fn a_home_overrides_layouts_and_texts_and_a_broken_one_is_refused() {
    let load = |name: &str, source: &str| {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join("cards").join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, source).unwrap();
        let config = crate::config::Config {
            home: home.path().into(),
            ..crate::config::tests::load(&[], &[]).unwrap()
        };
        let renderer = CardRenderer::load(Arc::new(config)).map_err(|error| error.to_string())?;
        let card = Card::info(Text::new("resumed"));
        let message = renderer.render_simple(&card, &place(Platform::Telegram));
        Ok::<_, String>(message.body)
    };
    assert_eq!(
        load("texts/en.toml", "resumed = 'Go <on>'").unwrap(),
        "ℹ️ Go &lt;on&gt;"
    );
    assert_eq!(load("telegram/notice.html", "{{ tone }}").unwrap(), "info");
    let broken = [
        ("texts/en.toml", "resumd = 'x'", "Did you mean `resumed`?"),
        (
            "texts/en.toml",
            "hand_off = '{{ titel }}'",
            "Did you mean `title`?",
        ),
        (
            "feishu/reply.json",
            "{\"a\": {{ body }}",
            "cards/feishu/reply.json: EOF while parsing",
        ),
        (
            "telegram/reply.html",
            "{{ bodey }}",
            "cards/telegram/reply.html: undefined value",
        ),
    ];
    for (name, source, expected) in broken {
        let error = load(name, source).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
