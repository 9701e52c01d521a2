//! Each bot's histories, as its model gets them.

use axum::Json;
use axum::extract::{Path, State};
use serde_json::json;

use super::{Answer, Refused, Shared};
use crate::agent::History;
use crate::config::BotId;
use crate::model::Message;

const MAX_SHOWN: usize = 200;

pub(super) async fn all(State(console): Shared) -> Answer {
    let mut all = History::list(console.store()).await?;
    all.retain(|summary| summary.messages > 0);
    all.sort_by_key(|summary| std::cmp::Reverse(summary.at));
    let shown = all.iter().take(MAX_SHOWN).filter_map(|summary| {
        let (conversation, bot) = summary.name.rsplit_once(':')?;
        Some(json!({"name": summary.name, "conversation": conversation, "bot": bot, "at": summary.at, "messages": summary.messages}))
    });
    Ok(Json(shown.collect()))
}

pub(super) async fn one(State(console): Shared, Path(name): Path<String>) -> Answer {
    let (conversation, bot) = name.rsplit_once(':').ok_or_else(Refused::missing)?;
    let history = History::load(console.store(), conversation, &BotId::new(bot), 0).await?;
    let messages = history.messages().iter().map(|message| match message {
        Message::User { text, images } => {
            json!({"role": "user", "text": text, "images": images.len()})
        }
        Message::ToolResult { text, .. } => json!({"role": "tool", "text": text}),
        Message::Assistant(said) => {
            let calls: Vec<_> = said
                .calls
                .iter()
                .map(|call| format!("{} {}", call.name, call.arguments))
                .collect();
            json!({"role": "assistant", "text": said.text, "calls": calls})
        }
    });
    Ok(Json(
        json!({"prompt": history.prompt(console.store()).await?, "messages": messages.collect::<Vec<_>>()}),
    ))
}
