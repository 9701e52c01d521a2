//! An in-memory platform for the simulation. Like Feishu, it posts once for each idempotency key.
//! It can refuse calls and lose their responses at random.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;

use super::cards::{CardRenderer, RenderedMessage};
use super::channel::{Channel, Disconnect, OutgoingMessage, RefusalKind, SendError, SendFuture};
use super::channel_context::ChannelContext;
use super::connection::Connection;
use super::pacer::RateLimit;
use super::{Chats, File, MessageId, Place, Snapshot};
use crate::base::fake::{percent_chance, random_below, sleep_up_to_ms};
use crate::base::lock;
use crate::config::Config;
use crate::store::Store;

/// The one chat that all the fake accounts post to.
#[derive(Default)]
pub struct FakeChat {
    pub posts: Vec<FakeMessage>,
    /// The share of calls that go wrong.
    pub failure_percent: usize,
}

/// A message as people in the chat see it.
#[derive(Debug)]
pub struct FakeMessage {
    idempotency_key: String,
    pub reply_to: Option<String>,
    pub markdown: String,
    /// It is a progress card, with a stop button.
    pub is_live: bool,
}

/// Outlives the simulated gateways, each of which gets its [`Chats`] from it.
pub struct FakePlatform {
    pub chat: Arc<Mutex<FakeChat>>,
    snapshot: Arc<Snapshot>,
}

struct FakeChannel(Arc<Mutex<FakeChat>>);

impl FakePlatform {
    pub fn new(config: Arc<Config>) -> Self {
        let shared = Arc::<Mutex<FakeChat>>::default();
        let mut connections = Vec::new();
        for account in &config.accounts {
            let channel = Box::new(FakeChannel(shared.clone()));
            connections.push(Arc::new(Connection::new(account.clone(), channel)));
        }
        let snapshot = Snapshot {
            renderer: CardRenderer::load(config.clone()).unwrap(),
            config,
            connections,
        };
        Self {
            snapshot: Arc::new(snapshot),
            chat: shared,
        }
    }

    pub fn chats(&self, store: Store) -> Chats {
        Chats {
            store,
            clients: Arc::default(),
            snapshot: watch::Sender::new(self.snapshot.clone()),
            pacer: Mutex::default(),
            in_flight: Default::default(),
        }
    }
}

impl FakeChannel {
    /// Applies `effect` after a delay. A failing call fails either before the effect or after it.
    async fn call<T>(
        &self,
        effect: impl FnOnce(&mut Vec<FakeMessage>) -> T,
    ) -> Result<T, SendError> {
        sleep_up_to_ms(40).await;
        let fails = percent_chance(lock(&self.0).failure_percent);
        match random_below(3) {
            0 if fails => return Err(SendError::Unsent("refused".into())),
            1 if fails => return Err(SendError::RetryAfter(Duration::from_secs(1))),
            _ => {}
        }
        let answer = effect(&mut lock(&self.0).posts);
        sleep_up_to_ms(40).await;
        if fails {
            Err(SendError::Unknown("the answer was lost".into()))
        } else {
            Ok(answer)
        }
    }

    fn change(&self, message: &MessageId, markdown: String, is_live: bool) -> SendFuture<'_, ()> {
        let index: usize = message.id.parse().unwrap();
        Box::pin(self.call(move |posts| {
            posts[index].markdown = markdown;
            posts[index].is_live = is_live;
        }))
    }
}

fn is_live(content: &RenderedMessage) -> bool {
    content
        .buttons
        .iter()
        .any(|button| button.command == "/stop")
}

fn no_files<'a, T: Send + 'a>() -> SendFuture<'a, T> {
    let error = SendError::Refused(RefusalKind::Other, "it has no files".into());
    Box::pin(std::future::ready(Err(error)))
}

impl Channel for FakeChannel {
    fn listen<'a>(&'a self, _: &'a ChannelContext) -> BoxFuture<'a, Disconnect> {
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
        Box::pin(self.call(move |posts| {
            let key = message.idempotency_key;
            if let Some(index) = posts.iter().position(|post| post.idempotency_key == key) {
                return MessageId::shared(index.to_string());
            }
            posts.push(FakeMessage {
                idempotency_key: key.into(),
                reply_to: message.reply_to.map(|target| target.id.clone()),
                markdown: message.content.source.clone(),
                is_live: is_live(message.content),
            });
            MessageId::shared((posts.len() - 1).to_string())
        }))
    }

    fn edit<'a>(
        &'a self,
        _: &'a Place,
        message: &'a MessageId,
        content: &'a RenderedMessage,
    ) -> SendFuture<'a, ()> {
        self.change(message, content.source.clone(), is_live(content))
    }

    fn delete<'a>(&'a self, _: &'a Place, message: &'a MessageId) -> SendFuture<'a, ()> {
        self.change(message, String::new(), false)
    }

    fn send_file<'a>(
        &'a self,
        _: &'a Place,
        _: &'a str,
        _: &'a str,
        _: Vec<u8>,
    ) -> SendFuture<'a, MessageId> {
        no_files()
    }

    fn download<'a>(&'a self, _: &'a File, _: usize) -> SendFuture<'a, Vec<u8>> {
        no_files()
    }
}
