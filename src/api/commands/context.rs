//! What the handling of a message has to work with, be it a command or plain talk: the gateway's
//! services, the message and its transaction.

use std::sync::Arc;

use super::claim_code::ClaimCode;
use super::parse::{SLASHES, split_first_word};
use super::reloader::Reloader;
use crate::agent::mcp::McpServers;
use crate::chat::access::Role;
use crate::chat::settings::ChatSettings;
use crate::chat::{Card, Chats, Epochs, Incoming, QuotableMessage, Text};
use crate::config::{Config, Room, TaskId};
use crate::host::sandbox::Sandbox;
use crate::jobs::control::ChatScope;
use crate::store::{Result, Store, Transaction};
use crate::team::board::view::TaskScope;
use crate::team::board::{BoardError, Task, TaskRefusal};
use crate::team::room::RoomTransaction;

/// The long-lived parts of the gateway that commands use.
pub struct CommandServices {
    pub store: Store,
    pub chats: Arc<Chats>,
    pub sandbox: Arc<Sandbox>,
    pub servers: Arc<McpServers>,
    pub reloader: Arc<Reloader>,
    pub claim_code: ClaimCode,
}

/// A message that is being handled, with the transaction that will store its effects.
pub struct MessageContext<'a> {
    pub transaction: Transaction<'a>,
    pub services: &'a CommandServices,
    pub config: &'a Config,
    pub incoming: Incoming,
    /// The message as the bots would read it.
    pub text: &'a str,
    /// `None` for a stranger.
    pub role: Option<Role>,
    pub settings: ChatSettings,
    pub epochs: Epochs,
}

impl<'a> MessageContext<'a> {
    pub async fn room_transaction<'b>(
        &'b mut self,
        room: &'b Room,
    ) -> Result<RoomTransaction<'b, 'a>> {
        let place = &self.incoming.place;
        RoomTransaction::open(
            &mut self.transaction,
            self.config,
            room,
            &self.epochs,
            place,
        )
        .await
    }

    pub(super) fn chat_scope<'b>(&'b mut self, room: &'b Room) -> ChatScope<'b, 'a> {
        ChatScope {
            transaction: &mut self.transaction,
            config: self.config,
            room,
            epochs: &self.epochs,
            place: &self.incoming.place,
        }
    }

    /// The tasks that can be seen from the message's chat.
    pub(super) async fn task_scope(&self) -> Result<TaskScope> {
        TaskScope::of_place(&self.services.store, self.config, &self.incoming.place).await
    }

    /// Loads a task, or refuses if it cannot be seen from the message's chat.
    pub async fn visible_task(&self, id: TaskId) -> Result<Result<Task, TaskRefusal>> {
        let task_scope = self.task_scope().await?;
        BoardError::split(task_scope.task(&self.services.store, id).await)
    }

    /// The task whose card the message replies to or is in the thread of, and the key of that
    /// card's text.
    pub async fn task_replied_to(&self) -> Result<Option<(TaskId, String)>> {
        let store = &self.services.store;
        let place = &self.incoming.place;
        let mut card = None;
        if let Some(quote) = &self.incoming.quote {
            let quoted = QuotableMessage::load(store, place, quote).await?;
            card = quoted.filter(|quoted| quoted.task.is_some());
        }
        if card.is_none() {
            card = place.task_card_above(store).await?;
        }
        Ok(card.and_then(|card| Some((card.task?, card.card))))
    }

    /// Names the message with this `key` as the origin of the work that it starts.
    pub fn origin_of(&self, key: &str) -> String {
        format!("{}:{}", self.incoming.place.chat, Incoming::trigger_id(key))
    }

    pub(super) fn is_from_lead(&self) -> bool {
        self.role >= Some(Role::Lead)
    }

    /// The message after the command's name, as it was written, with its code and its mentions.
    pub(super) fn argument_text(&self) -> &'a str {
        let (_, after_slash) = self.text.split_once(SLASHES).unwrap_or_default();
        let (_name, arguments) = split_first_word(after_slash);
        arguments.trim()
    }

    /// During a halt, the reply to anything that would start work. `None` at other times.
    pub fn halt_notice(&self) -> Option<Card> {
        let halt = self.epochs.current_halt()?;
        let since = halt.at.format(&self.config.timezone, "%m-%d %H:%M");
        let text = Text::new("is_halted")
            .with("since", since)
            .with_person(&halt.by);
        Some(Card::warning(text))
    }
}
