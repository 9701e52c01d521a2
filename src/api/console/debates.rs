//! The debates, and one of them with every statement.

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::{Answer, Refused, Shared};
use crate::chat::markdown::to_tree;
use crate::team::debate::docket::DebateIndex;
use crate::team::debate::prose::Prose;
use crate::team::debate::{Debate, DebateRecord, Ending, Said};

const MAX_SHOWN: usize = 50;

fn summary(record: &DebateRecord, docket: &DebateIndex) -> Value {
    let (state, decision) = match (&record.ending, docket.entry(record.number)) {
        (_, Some(open)) if open.pause.is_some() => ("paused", None),
        (_, Some(_)) => ("running", None),
        (Some(Ending::Verdict(verdict)), _) => ("decided", Some(&verdict.decision)),
        (Some(Ending::NoVerdict(_)), _) => ("no_verdict", None),
        (None, None) if record.stage_of.is_some() => ("undecided", None),
        (None, None) => ("stopped", None),
    };
    json!({
        "number": record.number, "title": record.title(), "mode": record.motion.mode, "at": record.began,
        "state": state, "decision": decision, "task": record.stage_of.or(record.task),
    })
}

pub(super) async fn all(State(console): Shared) -> Answer {
    let (reading, mut all) = (&mut console.store().begin(), Vec::new());
    let docket = DebateIndex::read(reading).await?;
    for number in (1..=docket.count).rev().take(MAX_SHOWN) {
        all.extend(
            DebateRecord::read(reading, number)
                .await?
                .map(|record| summary(&record, &docket)),
        );
    }
    Ok(Json(all.into()))
}

pub(super) async fn one(State(console): Shared, Path(number): Path<u64>) -> Answer {
    let debate = Debate::load(console.store(), number)
        .await?
        .ok_or_else(Refused::missing)?;
    let (prose, docket) = (
        Prose(&debate, console.inbox.config.get().language),
        DebateIndex::read(&mut console.store().begin()).await?,
    );
    let side = |seat: usize| {
        let own = debate
            .statements
            .iter()
            .filter(|it| it.call.seat == seat && debate.form(it.call).is_some());
        let statements: Vec<_> = own
            .map(|statement| {
                let (confidence, markdown, absence) = match &statement.said {
                    Said::Ballot(ballot) => (Some(ballot.confidence), prose.statement(ballot), None),
                    Said::Absent(why) => (None, String::new(), Some(prose.absence(why))),
                    Said::Ruling(_) => Default::default(),
                };
                let form = debate.form(statement.call);
                json!({"form": form, "confidence": confidence, "words": to_tree(&markdown), "absence": absence})
            })
            .collect();
        let bot = Some(debate.side(seat))
            .filter(|side| side.is_bot)
            .map(|side| &side.name);
        (!statements.is_empty() || debate.seats(0).contains(&seat))
            .then(|| json!({"title": prose.side(seat), "bot": bot, "statements": statements}))
    };
    Ok(Json(json!({
        "debate": summary(&debate.record, &docket),
        "question": debate.record.motion.question,
        "ending": to_tree(&prose.ending().unwrap_or_default()),
        "sides": (0..debate.record.sides.len()).filter_map(side).collect::<Value>(),
        "tally": debate.tally(),
        "models": debate.models(),
        "spent": debate.spent(),
    })))
}
