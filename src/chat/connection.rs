//! Keeps one account connected, and knows how that is going.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::channel::{Channel, Disconnect};
use super::pacer::Limit;
use super::{Inbox, Place};
use crate::base::secret::redact;
use crate::base::time::MINUTE;
use crate::base::{backoff, lock};
use crate::config::{Account, AccountId, Config, Platform};
use crate::store::{SEATS, Store};

/// A connection that lasted this long was sound, so its loss starts the back-off afresh.
const SOUND_AFTER: Duration = Duration::from_secs(30);
const HAND_OVER_AFTER: Duration = Duration::from_secs(20);
const RETRY_REFUSED: Duration = MINUTE.saturating_mul(5);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Connecting,
    Connected,
    /// Another gateway holds it.
    Standby,
    Reconnecting,
    Refused,
}

impl State {
    pub fn is_up(self) -> bool {
        matches!(self, Self::Connected | Self::Standby)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Health {
    pub account: String,
    pub state: State,
    pub detail: Option<String>,
}

pub struct Connection {
    pub account: Account,
    pub channel: Box<dyn Channel>,
    health: Mutex<Health>,
}

/// A listening channel's way to the rest of the gateway.
pub struct Link {
    pub inbox: Arc<dyn Inbox>,
    pub connection: Arc<Connection>,
}

impl Link {
    pub fn connected(&self) {
        if self.connection.set(State::Connected, None) != State::Connected
            && self.connection.account.id.0 != Platform::Web
        {
            tracing::info!(account = %self.connection.account.id, "connected");
        }
    }

    /// The platform answers, but its events do not arrive.
    pub fn troubled(&self, reason: &str) {
        self.connection
            .set(State::Reconnecting, Some(redact(reason).into_owned()));
        tracing::warn!(account = %self.connection.account.id, reason, "events do not arrive");
    }
}

impl Connection {
    pub fn new(account: Account, channel: Box<dyn Channel>) -> Self {
        let health = Health {
            account: account.id.to_string(),
            state: State::Connecting,
            detail: None,
        };
        Self {
            account,
            channel,
            health: Mutex::new(health),
        }
    }

    pub fn limits(&self, place: &Place) -> Vec<Limit> {
        if self.account.is_paced {
            self.channel.limits(place)
        } else {
            Vec::new()
        }
    }

    pub fn health(&self) -> Health {
        lock(&self.health).clone()
    }

    /// Returns the state before.
    fn set(&self, state: State, detail: Option<String>) -> State {
        let mut health = lock(&self.health);
        health.detail = detail;
        std::mem::replace(&mut health.state, state)
    }
}

/// Names the gateway that holds an account's connection.
pub fn seat_of(account: &AccountId) -> String {
    format!("{SEATS}account:{account}")
}

/// Connects whenever no other gateway has the account.
pub async fn hold(store: Store, link: Link, config: Arc<Config>, refused: Arc<Notify>) {
    let connection = &link.connection;
    if !store.is_shared() || connection.account.id.0 == Platform::Web {
        match keep_connected(&link, &config, &refused).await {}
    }
    let connect = || async {
        tokio::select! {
            never = keep_connected(&link, &config, &refused) => match never {},
            () = another_may_do_better(&store, connection) => {}
        }
    };
    let waiting = |holder: Option<String>| async move {
        match holder {
            Some(holder) => {
                connection.set(State::Standby, Some(holder));
                // This gateway's accounts must recognise mentions of it.
                connection.channel.learn_name().await;
            }
            None => {
                drop(connection.set(State::Reconnecting, Some("the store is unavailable".into())))
            }
        }
    };
    store
        .while_seated(&seat_of(&connection.account.id), connect, waiting)
        .await;
}

/// It may be only this machine that cannot reach the platform.
async fn another_may_do_better(store: &Store, connection: &Connection) {
    let mut looks = 0;
    loop {
        sleep(HAND_OVER_AFTER / 4).await;
        looks = if matches!(
            connection.health().state,
            State::Connecting | State::Reconnecting
        ) {
            looks + 1
        } else {
            0
        };
        if looks >= 4
            && store
                .gateways()
                .await
                .is_ok_and(|all| all.iter().filter(|it| it.is_up).count() > 1)
        {
            return tracing::warn!(account = %connection.account.id, "leaving the connection to another gateway");
        }
    }
}

/// Never gives up. Notifies `refused` when the platform turns down the very first attempt.
async fn keep_connected(link: &Link, config: &Config, refused: &Notify) -> Infallible {
    let Connection {
        account, channel, ..
    } = &*link.connection;
    let mut failures = 0;
    loop {
        let began = Instant::now();
        let ended = AssertUnwindSafe(channel.listen(link)).catch_unwind().await;
        failures = if began.elapsed() > SOUND_AFTER {
            1
        } else {
            failures + 1
        };
        let wait = match ended.unwrap_or_else(|_| Disconnect::Lost("an internal error".into())) {
            Disconnect::Lost(reason) => {
                let wait = backoff::after(failures);
                link.connection
                    .set(State::Reconnecting, Some(redact(&reason).into_owned()));
                tracing::warn!(account = %account.id, %reason, ?wait, "reconnecting");
                wait
            }
            Disconnect::Refused { key, problem } => {
                let error = config.error(format!("{}.{key}", account.table), problem);
                tracing::error!(account = %account.id, "{error}");
                if link.connection.set(State::Refused, Some(error.to_string())) == State::Connecting
                {
                    refused.notify_one();
                }
                RETRY_REFUSED
            }
        };
        sleep(wait).await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures_util::future::BoxFuture;
    use reqwest::dns::{Name, Resolve, Resolving};

    use super::*;
    use crate::chat::{Event, Receipt, feishu::Feishu, telegram::Telegram};
    use crate::config::tests::{BASE, load};
    use crate::config::{ChatId, FILE};

    /// Counts the look-ups, all of which fail.
    #[derive(Default)]
    struct Outage(AtomicUsize);

    impl Resolve for Outage {
        fn resolve(&self, _: Name) -> Resolving {
            self.0.fetch_add(1, Ordering::Relaxed);
            Box::pin(std::future::ready(Err("Temporary failure in name \
                                             resolution"
                .into())))
        }
    }

    impl Inbox for Outage {
        fn receive(&self, _: Event) -> BoxFuture<'_, crate::store::Result<Receipt>> {
            unreachable!("nothing can arrive")
        }
    }

    #[test]
    fn an_account_keeps_to_the_platforms_rates_unless_it_is_unpaced() {
        for (line, is_paced) in [("", true), ("pace = false", false)] {
            let config = load(
                &[(
                    FILE,
                    &format!("{BASE}[[telegram]]\ntoken = '1:telegram-secret'\n{line}"),
                )],
                &[],
            )
            .unwrap();
            let account = config
                .accounts
                .iter()
                .find(|account| account.id.0 == Platform::Telegram)
                .unwrap();
            let connection = Connection::new(
                account.clone(),
                Box::new(Telegram::new(account, reqwest::Client::new())),
            );
            let place = Place::new(ChatId::new(Platform::Telegram, -1), account.id.clone());
            assert_eq!(connection.limits(&place).is_empty(), !is_paced);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_name_that_does_not_resolve_is_tried_ever_more_slowly_and_never_given_up() {
        let config = load(
            &[(
                FILE,
                &format!("{BASE}[[telegram]]\ntoken = '1:telegram-secret'"),
            )],
            &[],
        )
        .unwrap();
        for account in config
            .accounts
            .iter()
            .filter(|account| account.id.0 != Platform::Web)
        {
            let outage = Arc::new(Outage::default());
            let client = reqwest::Client::builder()
                .no_proxy()
                .dns_resolver(outage.clone())
                .build()
                .unwrap();
            let channel: Box<dyn Channel> = match account.id.0 {
                Platform::Feishu => Box::new(Feishu::new(account, client)),
                _ => Box::new(Telegram::new(account, client)),
            };
            let link = Link {
                inbox: outage.clone(),
                connection: Arc::new(Connection::new(account.clone(), channel)),
            };
            let refused = Notify::new();
            let mut trying = Box::pin(keep_connected(&link, &config, &refused));
            let mut tries_in = async |minutes: u32| {
                let _ = tokio::time::timeout(MINUTE * minutes, &mut trying).await;
                outage.0.swap(0, Ordering::Relaxed)
            };
            let (early, late) = (tries_in(10).await, tries_in(10).await);
            assert!(
                early < 100 && late >= 5,
                "{}: {early}, then {late}",
                account.id
            );
            assert_eq!(link.connection.health().state, State::Reconnecting);
        }
    }
}
