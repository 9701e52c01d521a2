//! The chat platforms: the messages that come in from them, and the cards that go out.
//!
//! [`Chats`] holds a connection for each account. Events arrive as the platform-neutral types of
//! `message.rs`, and cards leave through the [`outbox`]. A platform's wire types stay in its own
//! module. To add a platform, start at `channel.rs`.

pub mod access;
mod account_fact;
mod cards;
mod channel;
mod channel_context;
mod connection;
mod console;
mod direct;
mod directory;
mod epoch;
#[cfg(test)]
pub mod fake;
mod feishu;
mod files;
mod health;
mod inbox;
pub mod inspection;
mod live;
mod live_message;
pub mod markdown;
mod message;
pub mod observed_delivery;
pub mod outbox;
mod pacer;
pub mod settings;
mod telegram;
pub mod webhook;
mod written;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use self::cards::CardRenderer;
pub use self::cards::{Card, Layout, Text, Tone};
use self::channel::Channel;
pub use self::channel::DocumentError;
use self::connection::Connection;
pub use self::console::ConsoleChannel;
pub use self::directory::{Contact, QuotableMessage};
pub use self::epoch::{EpochSnapshot, Epochs, Halt, StopSignals};
pub use self::feishu::registration::{NewApp, Registration};
pub use self::files::{MAX_FILE_BYTES, image_type};
pub use self::health::{AccountHealth, ConnectionState};
pub use self::inbox::{EventSink, Receipt};
pub use self::live::LiveCard;
pub use self::live_message::LiveMessage;
pub use self::message::{
    Event, File, FileKind, Incoming, MessageId, Person, Place, Quote, Sequel, Span, Topic,
};
use self::pacer::Pacer;
pub use self::written::WrittenAt;
use crate::base::http::HttpClients;
use crate::config::{self, Account, AccountId, BotId, Config, Language, Platform};
use crate::store::Store;

/// All the fleet's accounts, through which it receives and sends.
pub struct Chats {
    store: Store,
    clients: Arc<HttpClients>,
    snapshot: watch::Sender<Arc<Snapshot>>,
    pacer: Mutex<Pacer>,
    in_flight: outbox::InFlight,
}

/// Everything that depends on the configuration. A reload replaces it whole.
struct Snapshot {
    config: Arc<Config>,
    renderer: CardRenderer,
    connections: Vec<Arc<Connection>>,
}

/// The task that keeps one account connected. Dropping it disconnects the account.
struct Listener {
    connection: Arc<Connection>,
    _task: AbortOnDropHandle<()>,
}

impl Chats {
    pub fn new(
        store: Store,
        clients: Arc<HttpClients>,
        config: Arc<Config>,
    ) -> Result<Self, config::Error> {
        let snapshot = Snapshot::new(config, &store, &clients, &[])?;
        Ok(Self {
            store,
            clients,
            snapshot: watch::Sender::new(Arc::new(snapshot)),
            pacer: Mutex::default(),
            in_flight: Default::default(),
        })
    }

    /// Applies a new configuration, or on an error keeps the old. An unchanged account stays
    /// connected.
    pub fn configure(&self, config: Arc<Config>) -> Result<(), config::Error> {
        let old = self.snapshot();
        let new = Snapshot::new(config, &self.store, &self.clients, &old.connections)?;
        self.snapshot.send_replace(Arc::new(new));
        Ok(())
    }

    /// Keeps every account connected until the future is dropped. It returns only if the platforms
    /// refuse all accounts from the start.
    pub async fn listen(&self, inbox: Arc<dyn EventSink>) -> Vec<AccountHealth> {
        let mut snapshots = self.snapshot.subscribe();
        let refused = Arc::new(Notify::new());
        let mut listeners: HashMap<AccountId, Listener> = HashMap::new();
        let mut was_reloaded = false;
        loop {
            let snapshot = snapshots.borrow_and_update().clone();
            listeners.retain(|_, listener| snapshot.has_connection(&listener.connection));
            for connection in &snapshot.connections {
                listeners
                    .entry(connection.account.id.clone())
                    .or_insert_with(|| {
                        self.spawn_listener(connection, &inbox, &snapshot.config, &refused)
                    });
            }

            tokio::select! {
                _ = snapshots.changed() => was_reloaded = true,
                () = refused.notified(), if !was_reloaded => {
                    let health = self.health();
                    if health.iter().all(|account| account.state == ConnectionState::Refused) {
                        return health;
                    }
                }
            }
        }
    }

    fn spawn_listener(
        &self,
        connection: &Arc<Connection>,
        inbox: &Arc<dyn EventSink>,
        config: &Arc<Config>,
        refused: &Arc<Notify>,
    ) -> Listener {
        let task = connection::run(
            self.store.clone(),
            connection.clone(),
            inbox.clone(),
            config.clone(),
            refused.clone(),
        );
        Listener {
            connection: connection.clone(),
            _task: AbortOnDropHandle::new(tokio::spawn(task)),
        }
    }

    /// The state of each account's connection, leaving out the console's.
    pub fn health(&self) -> Vec<AccountHealth> {
        self.snapshot()
            .connections
            .iter()
            .filter(|connection| connection.account.id.platform() != Platform::Console)
            .map(|connection| connection.health())
            .collect()
    }

    /// Renders `text` in the configured language.
    pub fn render_text(&self, text: &Text) -> String {
        self.snapshot().renderer.render_text(text, None)
    }

    pub fn render_text_in(&self, language: Language, text: &Text) -> String {
        self.snapshot().renderer.render_text_in(language, text)
    }

    /// Turns mentions of the fleet's other accounts into [`Span::Account`]. The receiving account
    /// sees them only as names, and a name that several accounts have is left alone.
    pub fn resolve_mentions(&self, incoming: &mut Incoming) {
        let snapshot = self.snapshot();
        let platform = incoming.place.chat.platform();
        for span in &mut incoming.spans {
            let (Span::Bot(name) | Span::Handle(name)) = span else {
                continue;
            };
            let named: Vec<_> = snapshot
                .connections_on(platform)
                .filter(|connection| connection.has_mention_name(name))
                .collect();
            if let [only] = named[..] {
                *span = Span::Account(only.account.id.clone());
            }
        }
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.borrow().clone()
    }
}

impl Snapshot {
    /// Reuses those of `old_connections` whose account has not changed.
    fn new(
        config: Arc<Config>,
        store: &Store,
        clients: &HttpClients,
        old_connections: &[Arc<Connection>],
    ) -> Result<Self, config::Error> {
        let console_account = console::account();
        let mut connections = Vec::new();
        for account in config.accounts.iter().chain([&console_account]) {
            if let Some(unchanged) = old_connections.iter().find(|old| old.account == *account) {
                connections.push(unchanged.clone());
            } else {
                let channel = new_channel(account, &config, store, clients)?;
                connections.push(Arc::new(Connection::new(account.clone(), channel)));
            }
        }
        Ok(Self {
            renderer: CardRenderer::load(config.clone())?,
            config,
            connections,
        })
    }

    fn has_connection(&self, connection: &Arc<Connection>) -> bool {
        self.connections
            .iter()
            .any(|own| Arc::ptr_eq(own, connection))
    }

    fn connections_on(&self, platform: Platform) -> impl Iterator<Item = &Arc<Connection>> {
        self.connections
            .iter()
            .filter(move |connection| connection.account.id.platform() == platform)
    }

    fn connection(&self, account: &AccountId) -> Option<&Arc<Connection>> {
        self.connections
            .iter()
            .find(|connection| connection.account.id == *account)
    }

    /// The account that sends for `bot` in `place`: its own, else a shared one, else the one that
    /// received the message.
    fn connection_for_bot(&self, bot: Option<&BotId>, place: &Place) -> Option<&Arc<Connection>> {
        let via = self.connection(&place.via);
        if place.direct || bot.is_none() {
            return via;
        }
        let with_profile = |profile| {
            via.into_iter()
                .chain(self.connections_on(place.chat.platform()))
                .find(|connection| connection.account.profile.as_ref() == profile)
        };
        with_profile(bot).or_else(|| with_profile(None)).or(via)
    }
}

fn new_channel(
    account: &Account,
    config: &Config,
    store: &Store,
    clients: &HttpClients,
) -> Result<Box<dyn Channel>, config::Error> {
    let client = || {
        clients.get(&account.endpoint.proxy).map_err(|error| {
            let key = format!("{}.proxy", account.table);
            config.error(key, format!("unusable: {error}"))
        })
    };
    Ok(match account.id.platform() {
        Platform::Feishu => Box::new(feishu::Feishu::new(account, client()?)),
        Platform::Telegram => Box::new(telegram::Telegram::new(account, client()?)),
        Platform::Console => Box::new(ConsoleChannel::new(store.clone(), &config.home)),
    })
}
