//! The `task_update` tool, with which a bot unblocks, retries or cancels a task on a person's
//! behalf.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::members_words::was_last_spoken;
use super::message_cap::finish_board_change;
use crate::agent::Agent;
use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Text};
use crate::config::TaskId;
use crate::store::{Result, Transaction};
use crate::team::board::view::TaskScope;
use crate::team::board::{BoardError, BoardTransaction, Comment};

const NO_PERSON_ASKED: &str =
    "Not done: only a person can ask for this. Tell them what you would do.";
const WAS_SPOKEN: &str = "Not done: speech may be misheard. Ask them to type it.";

/// Do to a task what a person has asked for. `retry` also starts a card of the backlog.
#[derive(Deserialize, JsonSchema)]
pub struct TaskUpdate {
    id: TaskId,
    action: Action,
    /// With `unblock`: the person's answer.
    answer: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Unblock,
    Retry,
    Cancel,
}

impl Action {
    /// The action as the audit log spells it.
    fn as_str(self) -> &'static str {
        match self {
            Self::Unblock => "Unblock",
            Self::Retry => "Retry",
            Self::Cancel => "Cancel",
        }
    }
}

impl ToolArguments for TaskUpdate {
    const NAME: &str = "task_update";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> PlanResult<'a> {
        let detail = format!("#{} {} {}", self.id, self.action.as_str(), self.answer());
        Ok(Plan::in_store(detail, self))
    }
}

impl TaskUpdate {
    fn answer(&self) -> &str {
        self.answer.as_deref().unwrap_or_default()
    }
}

impl StoreChange for TaskUpdate {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let context = agent.context;
            let store = &agent.services.store;
            if context.asker.is_none() {
                return Ok(Err(NO_PERSON_ASKED.into()));
            }
            if was_last_spoken(agent).await? {
                return Ok(Err(WAS_SPOKEN.into()));
            }

            let by = context.bot.as_str();
            let mut board = BoardTransaction::open(transaction, &context.config).await?;
            let scope = TaskScope::of_place(store, &context.config, &context.place).await?;
            let updated = match scope.task(store, self.id).await {
                Ok(_) => match self.action {
                    Action::Unblock => {
                        board
                            .unblock(self.id, Comment::amendment(by, self.answer()))
                            .await
                    }
                    Action::Retry => board.retry(self.id, by).await,
                    Action::Cancel => board.cancel(self.id, by).await,
                },
                Err(error) => Err(error),
            };
            let outcome =
                BoardError::split(updated)?.map(|()| "Done, and the chat has been told.".into());
            let result = finish_board_change(agent, board, outcome).await?;

            // People might miss the change otherwise: the task's card is edited in place, perhaps
            // far up in the chat, and the bot may say nothing more.
            if result.is_ok() {
                let text = Text::new("task_steered")
                    .with("id", self.id)
                    .with("command", self.action.as_str().to_lowercase());
                let card = Card::info(text).with_author(&context.bot);
                outbox::post(transaction, &Delivery::new(&context.place, card));
            }
            Ok(result)
        })
    }
}
