//! The console's room as a platform. Its messages are documents in the store, which the browser
//! reads.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cards::Rendered;
use super::channel::{Channel, Disconnect, Post, Refusal, SendError, Sending};
use super::connection::Link;
use super::pacer::Limit;
use super::{File, MessageId, Place, files};
use crate::base::random;
use crate::base::secret::Secret;
use crate::base::time::{DAY, Timestamp};
use crate::config::{Account, AccountId, Endpoint};
use crate::store::{self, Commit, Store, settle};

const POSTS: &str = "web-post:";
const LAST: &str = "web-last";
const KEEP: Duration = DAY.saturating_mul(30);
const MAX_SHOWN: u64 = 200;

#[derive(Serialize, Deserialize)]
pub struct Posted {
    pub number: u64,
    pub at: Timestamp,
    pub content: Value,
}

#[derive(Clone)]
pub struct Web {
    store: Store,
    files: PathBuf,
}

fn key(number: u64) -> String {
    format!("{POSTS}{number:012}")
}

pub(super) fn account() -> Account {
    let endpoint = Endpoint {
        base_url: String::new(),
        proxy: None,
    };
    Account {
        id: AccountId::console(),
        secret: Secret::unlisted(String::new()),
        endpoint,
        profile: None,
        webhook: None,
        is_paced: false,
        table: "server".into(),
    }
}

impl Web {
    pub fn new(store: Store, home: &Path) -> Self {
        Self {
            store,
            files: home.join("data/files"),
        }
    }

    /// The latest messages, the oldest first.
    pub async fn posts(&self) -> store::Result<Vec<Posted>> {
        let last: u64 = self.store.get(LAST).await?.unwrap_or(0);
        let page = self
            .store
            .list(
                POSTS,
                &key(last.saturating_sub(MAX_SHOWN)),
                MAX_SHOWN as usize,
            )
            .await?;
        Ok(page.into_iter().map(|(_, posted)| posted).collect())
    }

    /// Adds a message, once for each `name`, and returns its number.
    pub async fn add(&self, name: &str, content: &Value) -> store::Result<u64> {
        let attempt = || async {
            let (mut transaction, name, now) = (
                self.store.begin(),
                format!("web-sent:{name}"),
                Timestamp::now(),
            );
            if let Some(number) = transaction.read(&name).await? {
                return Ok(number);
            }
            let number = transaction.read::<u64>(LAST).await?.unwrap_or(0) + 1;
            transaction.put(LAST, &number);
            transaction.put_until(&name, &number, now + 2 * DAY);
            transaction.put_until(
                &key(number),
                &Posted {
                    number,
                    at: now,
                    content: content.clone(),
                },
                now + KEEP,
            );
            transaction.commit().await.map(|()| number)
        };
        settle(attempt).await
    }

    /// Returns the key under which it can be had.
    pub async fn keep_file(&self, bytes: Vec<u8>) -> std::io::Result<String> {
        let (key, folder) = (random::id(), self.files.clone());
        tokio::task::spawn_blocking(move || {
            files::keep(&folder, &folder.join(format!("web-{key}")), &bytes).map(|()| key)
        })
        .await?
    }

    pub async fn file(&self, key: &str) -> Option<Vec<u8>> {
        let is_a_key = key.chars().all(|c| c.is_ascii_hexdigit());
        if is_a_key {
            tokio::fs::read(self.files.join(format!("web-{key}")))
                .await
                .ok()
        } else {
            None
        }
    }

    async fn post(&self, name: &str, content: Value) -> Result<MessageId, SendError> {
        self.add(name, &content)
            .await
            .map(|number| MessageId::shared(number.to_string()))
            .map_err(unknown)
    }

    async fn replace(&self, message: &MessageId, content: Option<Value>) -> Result<(), SendError> {
        let (key, mut commit) = (key(message.id.parse().unwrap_or(0)), Commit::default());
        let old: Option<Posted> = self.store.get(&key).await.map_err(unknown)?;
        match (old, content) {
            (Some(old), Some(content)) => {
                commit.put_until(&key, &Posted { content, ..old }, Timestamp::now() + KEEP)
            }
            (None, Some(_)) => {
                return Err(SendError::Refused(
                    Refusal::Target,
                    "the message has expired".into(),
                ));
            }
            (_, None) => commit.delete(&key),
        }
        self.store.commit(commit).await.map_err(unknown)
    }
}

fn unknown(error: impl ToString) -> SendError {
    SendError::Unknown(error.to_string())
}

fn card(content: &Rendered) -> Value {
    serde_json::from_str(&content.body)
        .unwrap_or_else(|_| json!({"layout": "plain", "text": content.body}))
}

impl Channel for Web {
    fn listen<'a>(&'a self, link: &'a Link) -> BoxFuture<'a, Disconnect> {
        link.connected();
        Box::pin(std::future::pending())
    }

    fn name(&self) -> Option<&str> {
        None
    }

    fn is_idempotent(&self) -> bool {
        true
    }

    fn limits(&self, _: &Place) -> Vec<Limit> {
        Vec::new()
    }

    fn send<'a>(&'a self, post: Post<'a>) -> Sending<'a, MessageId> {
        Box::pin(self.post(post.key, card(post.content)))
    }

    fn edit<'a>(
        &'a self,
        _: &'a Place,
        message: &'a MessageId,
        content: &'a Rendered,
    ) -> Sending<'a, ()> {
        Box::pin(self.replace(message, Some(card(content))))
    }

    fn delete<'a>(&'a self, _: &'a Place, message: &'a MessageId) -> Sending<'a, ()> {
        Box::pin(self.replace(message, None))
    }

    fn send_file<'a>(
        &'a self,
        _: &'a Place,
        key: &'a str,
        name: &'a str,
        bytes: Vec<u8>,
    ) -> Sending<'a, MessageId> {
        Box::pin(async move {
            let file = self
                .keep_file(bytes)
                .await
                .map_err(|error| SendError::Refused(Refusal::Other, error.to_string()))?;
            self.post(
                key,
                json!({"layout": "file", "files": [{"key": file, "name": name}]}),
            )
            .await
        })
    }

    fn download<'a>(&'a self, file: &'a File, _: usize) -> Sending<'a, Vec<u8>> {
        Box::pin(async move {
            self.file(&file.key)
                .await
                .ok_or_else(|| SendError::Refused(Refusal::Other, "it is no longer kept".into()))
        })
    }
}
