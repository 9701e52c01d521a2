//! The web console's room as a [`Channel`]. Sending a message stores a document, which the browser
//! then reads.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cards::RenderedMessage;
use super::channel::{Channel, Disconnect, OutgoingMessage, RefusalKind, SendError, SendFuture};
use super::channel_context::ChannelContext;
use super::pacer::RateLimit;
use super::{File, MessageId, Place, files};
use crate::base::random;
use crate::base::secret::Secret;
use crate::base::time::{DAY, Timestamp};
use crate::config::{Account, AccountId, Endpoint};
use crate::store::{self, Collection, Commit, Key, Store, retry_on_conflict};

const MESSAGES: Collection<ConsoleMessage> = Collection::new("web-post:");
const LAST_NUMBER: Key<u64> = Key::fixed("web-last");
/// The number of the message that was added under each idempotency key.
const SENT_NUMBERS: Collection<u64> = Collection::new("web-sent:");

const MESSAGE_TTL: Duration = DAY.saturating_mul(30);
const IDEMPOTENCY_TTL: Duration = DAY.saturating_mul(2);
const PAGE_SIZE: u64 = 50;

/// A message in the console's room.
#[derive(Serialize, Deserialize)]
pub struct ConsoleMessage {
    pub number: u64,
    pub at: Timestamp,
    pub content: Value,
}

/// The messages and files of the console's room.
#[derive(Clone)]
pub struct ConsoleChannel {
    store: Store,
    files_folder: PathBuf,
}

/// The number is padded so that keys sort as numbers do.
fn message_key(number: u64) -> Key<ConsoleMessage> {
    MESSAGES.key(format!("{number:012}"))
}

/// The console's account, which every fleet has without configuring it.
pub(super) fn account() -> Account {
    let endpoint = Endpoint {
        base_url: String::new(),
        proxy: None,
    };
    Account {
        id: AccountId::console(),
        secret: Secret::unredacted(String::new()),
        endpoint,
        profile: None,
        webhook: None,
        is_paced: false,
        table: "server".into(),
    }
}

impl ConsoleChannel {
    pub fn new(store: Store, home: &Path) -> Self {
        Self {
            store,
            files_folder: home.join("data/files"),
        }
    }

    /// A page of the messages below the number `before`, or of the latest, the oldest first. Also
    /// returns the `before` of the page ahead of it, if there is one.
    pub async fn messages_before(
        &self,
        before: Option<u64>,
    ) -> store::Result<(Vec<ConsoleMessage>, Option<u64>)> {
        let end = match before {
            Some(number) => number,
            None => self.store.get(&LAST_NUMBER).await?.unwrap_or(0) + 1,
        };
        let start = end.saturating_sub(PAGE_SIZE).max(1);
        let after = message_key(start - 1);
        let size = PAGE_SIZE as usize;
        let page = self.store.list(&MESSAGES, after.as_str(), size).await?;
        let mut messages: Vec<_> = page.into_iter().map(|(_, message)| message).collect();
        messages.retain(|message| message.number < end);

        let oldest = self.store.list(&MESSAGES, "", 1).await?.pop();
        let has_earlier = oldest.is_some_and(|(_, oldest)| oldest.number < start);
        Ok((messages, has_earlier.then_some(start)))
    }

    pub async fn message(&self, number: u64) -> store::Result<Option<ConsoleMessage>> {
        self.store.get(&message_key(number)).await
    }

    /// The numbers of the messages whose content `is_wanted`, the oldest first.
    pub async fn find_messages(
        &self,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> store::Result<Vec<u64>> {
        let collection = MESSAGES;
        let mut messages = self.store.each(&collection);
        let mut numbers = Vec::new();
        while let Some((_, message)) = messages.try_next().await? {
            if is_wanted(&message.content) {
                numbers.push(message.number);
            }
        }
        Ok(numbers)
    }

    /// Adds a message, only once for each `idempotency_key`, and returns its number.
    pub async fn add_message(&self, idempotency_key: &str, content: &Value) -> store::Result<u64> {
        let attempt = || async {
            let mut transaction = self.store.begin();
            let sent_key = SENT_NUMBERS.key(idempotency_key);
            let now = Timestamp::now();
            if let Some(number) = transaction.read(&sent_key).await? {
                return Ok(number);
            }

            let number = transaction.read(&LAST_NUMBER).await?.unwrap_or(0) + 1;
            let message = ConsoleMessage {
                number,
                at: now,
                content: content.clone(),
            };
            transaction.put(&LAST_NUMBER, &number);
            transaction.put_until(&sent_key, &number, now + IDEMPOTENCY_TTL);
            transaction.put_until(&message_key(number), &message, now + MESSAGE_TTL);
            transaction.commit().await?;
            Ok(number)
        };
        retry_on_conflict(attempt).await
    }

    /// Saves a file, and returns the key with which to read it.
    pub async fn save_file(&self, bytes: Vec<u8>) -> std::io::Result<String> {
        let key = random::id();
        let folder = self.files_folder.clone();
        let path = self.file_path(&key);
        tokio::task::spawn_blocking(move || files::save(&folder, &path, &bytes)).await??;
        Ok(key)
    }

    pub async fn read_file(&self, key: &str) -> Option<Vec<u8>> {
        // The key comes from the browser, and becomes a part of a path.
        if !key.chars().all(|c| c.is_ascii_hexdigit()) {
            return None;
        }
        tokio::fs::read(self.file_path(key)).await.ok()
    }

    fn file_path(&self, key: &str) -> PathBuf {
        self.files_folder.join(format!("web-{key}"))
    }

    async fn post(&self, idempotency_key: &str, content: Value) -> Result<MessageId, SendError> {
        let number = self
            .add_message(idempotency_key, &content)
            .await
            .map_err(unknown_outcome)?;
        Ok(MessageId::shared(number.to_string()))
    }

    /// Gives a message new content, or with `None` deletes it.
    async fn replace(&self, message: &MessageId, content: Option<Value>) -> Result<(), SendError> {
        let key = message_key(message.id.parse().unwrap_or(0));
        let old = self.store.get(&key).await.map_err(unknown_outcome)?;

        let mut commit = Commit::default();
        if let Some(content) = content {
            let Some(old) = old else {
                let reason = "the message has expired".into();
                return Err(SendError::Refused(RefusalKind::Target, reason));
            };
            let edited = ConsoleMessage { content, ..old };
            commit.put_until(&key, &edited, Timestamp::now() + MESSAGE_TTL);
        } else {
            commit.delete(&key);
        }
        self.store.commit(commit).await.map_err(unknown_outcome)
    }
}

fn unknown_outcome(error: impl ToString) -> SendError {
    SendError::Unknown(error.to_string())
}

/// A card is rendered as JSON for the console, unless it fell back to plain text.
fn card_json(content: &RenderedMessage) -> Value {
    serde_json::from_str(&content.body)
        .unwrap_or_else(|_| json!({"layout": "plain", "text": content.body}))
}

impl Channel for ConsoleChannel {
    fn listen<'a>(&'a self, context: &'a ChannelContext) -> BoxFuture<'a, Disconnect> {
        context.report_connected();
        Box::pin(std::future::pending())
    }

    fn mention_name(&self) -> Option<&str> {
        None
    }

    fn is_idempotent(&self) -> bool {
        true
    }

    fn rate_limits(&self, _: &Place) -> Vec<RateLimit> {
        Vec::new()
    }

    fn send<'a>(&'a self, message: OutgoingMessage<'a>) -> SendFuture<'a, MessageId> {
        Box::pin(self.post(message.idempotency_key, card_json(message.content)))
    }

    fn edit<'a>(
        &'a self,
        _: &'a Place,
        message: &'a MessageId,
        content: &'a RenderedMessage,
    ) -> SendFuture<'a, ()> {
        Box::pin(self.replace(message, Some(card_json(content))))
    }

    fn delete<'a>(&'a self, _: &'a Place, message: &'a MessageId) -> SendFuture<'a, ()> {
        Box::pin(self.replace(message, None))
    }

    fn send_file<'a>(
        &'a self,
        _: &'a Place,
        idempotency_key: &'a str,
        name: &'a str,
        bytes: Vec<u8>,
    ) -> SendFuture<'a, MessageId> {
        Box::pin(async move {
            let file = self
                .save_file(bytes)
                .await
                .map_err(|error| SendError::Refused(RefusalKind::Other, error.to_string()))?;
            let content = json!({"layout": "file", "files": [{"key": file, "name": name}]});
            self.post(idempotency_key, content).await
        })
    }

    fn download<'a>(&'a self, file: &'a File, _: usize) -> SendFuture<'a, Vec<u8>> {
        Box::pin(async move {
            self.read_file(&file.key).await.ok_or_else(|| {
                SendError::Refused(RefusalKind::Other, "it is no longer kept".into())
            })
        })
    }
}
