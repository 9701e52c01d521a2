//! The routes under `/api/chats`, which show each bot's histories as its model gets them.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::{Path, Query, State};
use serde_json::{Value, json};

use super::paging::{PageQuery, page_json};
use super::{ApiError, ConsoleState, JsonResult};
use crate::agent::History;
use crate::config::BotId;
use crate::model::Message;

const PAGE_SIZE: usize = 60;

pub(super) async fn list(
    State(console): ConsoleState,
    Query(query): Query<PageQuery>,
) -> JsonResult {
    let mut summaries = History::list(console.store()).await?;
    summaries.retain(|summary| summary.messages > 0 && query.matches(&summary.name));
    summaries.sort_by_key(|summary| Reverse(summary.saved_at));

    let range = query.range(summaries.len(), PAGE_SIZE);
    let mut rows = Vec::new();
    for summary in &summaries[range.clone()] {
        let Some((conversation, bot)) = summary.name.rsplit_once(':') else {
            continue;
        };
        rows.push(json!({
            "name": summary.name,
            "conversation": conversation,
            "bot": bot,
            "at": summary.saved_at,
            "messages": summary.messages,
        }));
    }
    Ok(Json(page_json(rows, &range, summaries.len(), PAGE_SIZE)))
}

pub(super) async fn show(State(console): ConsoleState, Path(name): Path<String>) -> JsonResult {
    let (conversation, bot) = name.rsplit_once(':').ok_or_else(ApiError::not_found)?;
    let history = History::load(console.store(), conversation, &BotId::new(bot), 0).await?;
    let prompt = history.prompt(console.store()).await?;
    let messages: Vec<_> = history.messages().iter().map(message_json).collect();
    Ok(Json(json!({"prompt": prompt, "messages": messages})))
}

fn message_json(message: &Message) -> Value {
    match message {
        Message::User { text, images } => {
            json!({"role": "user", "text": text, "images": images.len()})
        }
        Message::ToolResult { text, .. } => json!({"role": "tool", "text": text}),
        Message::Assistant(reply) => {
            let calls: Vec<_> = reply
                .calls
                .iter()
                .map(|call| format!("{} {}", call.name, call.arguments))
                .collect();
            json!({"role": "assistant", "text": reply.text, "calls": calls})
        }
    }
}
