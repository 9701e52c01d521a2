//! A platform in memory that, like Feishu, posts once for each key. It refuses sends and loses
//! their answers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;

use super::cards::{Cards, Rendered};
use super::channel::{Channel, Disconnect, Post, Refusal, SendError, Sending};
use super::connection::{Connection, Link};
use super::pacer::Limit;
use super::{Chats, File, MessageId, Place, View};
use crate::base::fake::{below, pause_up_to, percent};
use crate::base::lock;
use crate::config::Config;
use crate::store::Store;

#[derive(Default)]
pub struct Wall {
    pub posts: Vec<Shown>,
    /// The share of calls that go wrong, in percent.
    pub trouble: usize,
}

#[derive(Debug)]
pub struct Shown {
    key: String,
    pub reply_to: Option<String>,
    pub markdown: String,
    pub is_live: bool,
}

pub struct Platform {
    pub wall: Arc<Mutex<Wall>>,
    view: Arc<View>,
}

struct Account(Arc<Mutex<Wall>>);

impl Platform {
    pub fn new(config: Arc<Config>) -> Self {
        let wall = Arc::<Mutex<Wall>>::default();
        let connect = |account| Arc::new(Connection::new(account, Box::new(Account(wall.clone()))));
        let connections = config.accounts.iter().cloned().map(connect).collect();
        Self {
            view: Arc::new(View {
                cards: Cards::load(config.clone()).unwrap(),
                config,
                connections,
            }),
            wall,
        }
    }

    pub fn chats(&self, store: Store) -> Chats {
        Chats {
            store,
            clients: Arc::default(),
            view: watch::Sender::new(self.view.clone()),
            pacer: Mutex::default(),
        }
    }
}

impl Account {
    async fn call<T>(&self, effect: impl FnOnce(&mut Vec<Shown>) -> T) -> Result<T, SendError> {
        pause_up_to(40).await;
        let is_troubled = percent(lock(&self.0).trouble);
        match below(3) {
            0 if is_troubled => return Err(SendError::Unsent("refused".into())),
            1 if is_troubled => return Err(SendError::RetryAfter(Duration::from_secs(1))),
            _ => {}
        }
        let answer = effect(&mut lock(&self.0).posts);
        pause_up_to(40).await;
        if is_troubled {
            Err(SendError::Unknown("the answer was lost".into()))
        } else {
            Ok(answer)
        }
    }

    fn change(&self, message: &MessageId, markdown: String, is_live: bool) -> Sending<'_, ()> {
        let index: usize = message.id.parse().unwrap();
        Box::pin(
            self.call(move |posts| {
                (posts[index].markdown, posts[index].is_live) = (markdown, is_live)
            }),
        )
    }
}

fn is_live(content: &Rendered) -> bool {
    content
        .buttons
        .iter()
        .any(|button| button.command == "/stop")
}

fn no_files<'a, T: Send + 'a>() -> Sending<'a, T> {
    Box::pin(std::future::ready(Err(SendError::Refused(
        Refusal::Other,
        "it has no files".into(),
    ))))
}

impl Channel for Account {
    fn listen<'a>(&'a self, _: &'a Link) -> BoxFuture<'a, Disconnect> {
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

    fn send<'a>(
        &'a self,
        Post {
            reply_to,
            content,
            key,
            ..
        }: Post<'a>,
    ) -> Sending<'a, MessageId> {
        Box::pin(self.call(move |posts| {
            let index = posts
                .iter()
                .position(|post| post.key == key)
                .unwrap_or_else(|| {
                    let (reply_to, markdown) = (
                        reply_to.map(|message| message.id.clone()),
                        content.source.clone(),
                    );
                    posts.push(Shown {
                        key: key.into(),
                        reply_to,
                        markdown,
                        is_live: is_live(content),
                    });
                    posts.len() - 1
                });
            MessageId::shared(index.to_string())
        }))
    }

    fn edit<'a>(
        &'a self,
        _: &'a Place,
        message: &'a MessageId,
        content: &'a Rendered,
    ) -> Sending<'a, ()> {
        self.change(message, content.source.clone(), is_live(content))
    }

    fn delete<'a>(&'a self, _: &'a Place, message: &'a MessageId) -> Sending<'a, ()> {
        self.change(message, String::new(), false)
    }

    fn send_file<'a>(
        &'a self,
        _: &'a Place,
        _: &'a str,
        _: &'a str,
        _: Vec<u8>,
    ) -> Sending<'a, MessageId> {
        no_files()
    }

    fn download<'a>(&'a self, _: &'a File, _: usize) -> Sending<'a, Vec<u8>> {
        no_files()
    }
}
