//! The routes that list the debates, and show one with all its statements.

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::paging::{PageQuery, page_json};
use super::{ApiError, ConsoleState, JsonResult};
use crate::chat::markdown::to_tree;
use crate::config::Language;
use crate::team::debate::index::DebateIndex;
use crate::team::debate::markdown::DebateMarkdown;
use crate::team::debate::{Debate, DebateEnding, DebateRecord, StatementContent};

const PAGE_SIZE: usize = 20;

pub(super) async fn list(
    State(console): ConsoleState,
    Query(query): Query<PageQuery>,
) -> JsonResult {
    let mut transaction = console.store().begin();
    let index = DebateIndex::read(&mut transaction).await?;

    let total = index.count as usize;
    let range = query.range(total, PAGE_SIZE);
    let mut summaries = Vec::new();
    for position in range.clone() {
        let number = index.count - position as u64;
        if let Some(record) = DebateRecord::read(&mut transaction, number).await? {
            summaries.push(summary(&record, &index));
        }
    }
    Ok(Json(page_json(summaries, &range, total, PAGE_SIZE)))
}

pub(super) async fn show(
    State(console): ConsoleState,
    Extension(language): Extension<Language>,
    Path(number): Path<u64>,
) -> JsonResult {
    let Some(debate) = Debate::load(console.store(), number).await? else {
        return Err(ApiError::not_found());
    };
    let prose = DebateMarkdown(&debate, language);
    let index = DebateIndex::read(&mut console.store().begin()).await?;

    let seats = 0..debate.record.sides.len();
    let sides: Value = seats
        .filter_map(|seat| side(&debate, &prose, seat))
        .collect();
    Ok(Json(json!({
        "debate": summary(&debate.record, &index),
        "question": debate.record.motion.question,
        "ending": to_tree(&prose.ending().unwrap_or_default()),
        "sides": sides,
        "tally": debate.tally(),
        "models": debate.models(),
        "spent": debate.spent(),
    })))
}

fn summary(record: &DebateRecord, index: &DebateIndex) -> Value {
    let (state, decision) = match (&record.ending, index.find_open(record.number)) {
        (_, Some(open)) if open.pause.is_some() => ("paused", None),
        (_, Some(_)) => ("running", None),
        (Some(DebateEnding::Verdict(verdict)), _) => ("decided", Some(&verdict.decision)),
        (Some(DebateEnding::NoVerdict(_)), _) => ("no_verdict", None),
        (None, None) if record.stage_of.is_some() => ("undecided", None),
        (None, None) => ("stopped", None),
    };
    json!({
        "number": record.number,
        "title": record.title(),
        "mode": record.motion.mode,
        "at": record.began,
        "state": state,
        "decision": decision,
        "task": record.stage_of.or(record.task),
    })
}

/// `None` for a side that has said nothing and does not speak in the first round.
fn side(debate: &Debate, prose: &DebateMarkdown, seat: usize) -> Option<Value> {
    let statements = statements(debate, prose, seat);
    if statements.is_empty() && !debate.seats(0).contains(&seat) {
        return None;
    }
    let side = debate.side(seat);
    let bot = side.is_bot.then_some(&side.name);
    Some(json!({"title": prose.side(seat), "bot": bot, "statements": statements}))
}

fn statements(debate: &Debate, prose: &DebateMarkdown, seat: usize) -> Vec<Value> {
    let mut statements = Vec::new();
    for statement in &debate.statements {
        if statement.slot.seat != seat {
            continue;
        }
        let Some(form) = debate.ballot_kind(statement.slot) else {
            continue;
        };

        let mut confidence = None;
        let mut markdown = String::new();
        let mut absence = None;
        match &statement.content {
            StatementContent::Ballot(ballot) => {
                confidence = Some(ballot.confidence);
                markdown = prose.statement(ballot);
            }
            StatementContent::Absent(reason) => absence = Some(prose.absence(reason)),
            StatementContent::Ruling(_) => {}
        }
        statements.push(json!({
            "form": form,
            "confidence": confidence,
            "words": to_tree(&markdown),
            "absence": absence,
        }));
    }
    statements
}
