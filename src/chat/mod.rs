//! The chat platforms: what comes in from them, and the cards that go out. Their wire types go no
//! further.

pub mod access;
mod cards;
mod channel;
mod connection;
mod direct;
mod directory;
mod epoch;
#[cfg(test)]
pub mod fake;
mod feishu;
mod files;
pub mod hearing;
pub mod inspection;
mod live;
pub mod markdown;
mod message;
pub mod outbox;
mod pacer;
pub mod settings;
mod telegram;
mod web;
pub mod webhook;
mod written;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use self::cards::Cards;
pub use self::cards::{Card, Layout, Text, Tone};
use self::channel::Channel;
use self::connection::{Connection, Link, hold};
pub use self::connection::{Health, State};
pub use self::directory::{Contact, Said};
pub use self::epoch::{Epochs, Halt, Stamp, StopSignals};
pub use self::feishu::registration::{NewApp, Registration};
pub use self::files::{LARGEST_FILE, image_type};
pub use self::live::{Live, LiveCard};
pub use self::message::{
    Event, File, Inbox, Incoming, MessageId, Person, Place, Quote, Receipt, Span, Topic,
};
use self::pacer::Pacer;
pub use self::web::Web;
pub use self::written::Written;
use crate::base::http::Clients;
use crate::config::{self, AccountId, BotId, Config, Platform};
use crate::store::Store;

/// All the fleet's accounts.
pub struct Chats {
    store: Store,
    clients: Arc<Clients>,
    view: watch::Sender<Arc<View>>,
    pacer: Mutex<Pacer>,
}

/// What a reload replaces.
struct View {
    config: Arc<Config>,
    cards: Cards,
    connections: Vec<Arc<Connection>>,
}

impl Chats {
    pub fn new(
        store: Store,
        clients: Arc<Clients>,
        config: Arc<Config>,
    ) -> Result<Self, config::Error> {
        let view = watch::Sender::new(Arc::new(View::new(config, &store, &clients, &[])?));
        Ok(Self {
            store,
            clients,
            view,
            pacer: Mutex::default(),
        })
    }

    /// Takes up a new configuration, or on an error keeps the old. An unchanged account stays
    /// connected.
    pub fn configure(&self, config: Arc<Config>) -> Result<(), config::Error> {
        self.view.send_replace(Arc::new(View::new(
            config,
            &self.store,
            &self.clients,
            &self.view().connections,
        )?));
        Ok(())
    }

    /// Keeps every account connected until it is dropped. Returns only if all of them are refused
    /// from the start.
    pub async fn listen(&self, inbox: Arc<dyn Inbox>) -> Vec<Health> {
        let (mut views, refused) = (self.view.subscribe(), Arc::new(Notify::new()));
        let mut tasks: HashMap<AccountId, (Arc<Connection>, AbortOnDropHandle<()>)> =
            HashMap::new();
        let mut reloaded = false;
        loop {
            let view = views.borrow_and_update().clone();
            tasks.retain(|_, (running, _)| {
                view.connections
                    .iter()
                    .any(|wanted| Arc::ptr_eq(wanted, running))
            });
            for connection in &view.connections {
                tasks
                    .entry(connection.account.id.clone())
                    .or_insert_with(|| {
                        let link = Link {
                            inbox: inbox.clone(),
                            connection: connection.clone(),
                        };
                        let task = tokio::spawn(hold(
                            self.store.clone(),
                            link,
                            view.config.clone(),
                            refused.clone(),
                        ));
                        (connection.clone(), AbortOnDropHandle::new(task))
                    });
            }
            tokio::select! {
                _ = views.changed() => reloaded = true,
                () = refused.notified(), if !reloaded => {
                    let health = self.health();
                    if health.iter().all(|account| account.state == State::Refused) {
                        return health;
                    }
                }
            }
        }
    }

    pub fn health(&self) -> Vec<Health> {
        let view = self.view();
        view.connections
            .iter()
            .filter(|it| it.account.id.0 != Platform::Web)
            .map(|connection| connection.health())
            .collect()
    }

    pub fn text(&self, text: &Text) -> String {
        self.view().cards.text(text, None)
    }

    /// Recognises mentions of the fleet's other accounts, which one account sees only by name.
    pub fn recognise(&self, incoming: &mut Incoming) {
        let view = self.view();
        for span in &mut incoming.spans {
            if let Span::Bot(name) | Span::Handle(name) = span {
                let mut named = view.on(incoming.place.chat.0).filter(|connection| {
                    connection
                        .channel
                        .name()
                        .is_some_and(|known| known.eq_ignore_ascii_case(name))
                });
                if let (Some(only), None) = (named.next(), named.next()) {
                    *span = Span::Account(only.account.id.clone());
                }
            }
        }
    }

    fn view(&self) -> Arc<View> {
        self.view.borrow().clone()
    }
}

impl View {
    fn new(
        config: Arc<Config>,
        store: &Store,
        clients: &Clients,
        old: &[Arc<Connection>],
    ) -> Result<Self, config::Error> {
        let connect = |account: &config::Account| {
            if let Some(unchanged) = old.iter().find(|connection| connection.account == *account) {
                return Ok(unchanged.clone());
            }
            let unusable = |error| {
                config.error(
                    format!("{}.proxy", account.table),
                    format!("unusable: {error}"),
                )
            };
            let client = || clients.get(&account.endpoint.proxy).map_err(unusable);
            let channel: Box<dyn Channel> = match account.id.0 {
                Platform::Feishu => Box::new(feishu::Feishu::new(account, client()?)),
                Platform::Telegram => Box::new(telegram::Telegram::new(account, client()?)),
                Platform::Web => Box::new(Web::new(store.clone(), &config.home)),
            };
            Ok(Arc::new(Connection::new(account.clone(), channel)))
        };
        let connections = config
            .accounts
            .iter()
            .chain([&web::account()])
            .map(connect)
            .collect::<Result<_, config::Error>>()?;
        Ok(Self {
            cards: Cards::load(config.clone())?,
            config,
            connections,
        })
    }

    fn on(&self, platform: Platform) -> impl Iterator<Item = &Arc<Connection>> {
        self.connections
            .iter()
            .filter(move |connection| connection.account.id.0 == platform)
    }

    fn connection(&self, account: &AccountId) -> Option<&Arc<Connection>> {
        self.connections
            .iter()
            .find(|connection| connection.account.id == *account)
    }

    /// The account that speaks for `bot` in `place`: its own, else a shared one, else the one that
    /// heard the message.
    fn voice(&self, bot: Option<&BotId>, place: &Place) -> Option<&Arc<Connection>> {
        let via = self.connection(&place.via);
        if place.direct || bot.is_none() {
            return via;
        }
        let having = |profile| {
            via.into_iter()
                .chain(self.on(place.chat.0))
                .find(|c| c.account.profile.as_ref() == profile)
        };
        having(bot).or_else(|| having(None)).or(via)
    }
}
