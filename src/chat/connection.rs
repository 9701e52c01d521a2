//! Keeps one account connected, and tracks the state of its connection.
//!
//! When several gateways share a store, only one at a time connects each account.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::channel::{Channel, Disconnect};
use super::channel_context::ChannelContext;
use super::health::{AccountHealth, ConnectionState, SharedHealth};
use super::pacer::RateLimit;
use super::{EventSink, Place};
use crate::base::backoff;
use crate::base::secret::redact;
use crate::base::time::MINUTE;
use crate::config::{Account, AccountId, Config, Platform};
use crate::store::{AFFINITY_PREFIX, Store};

/// The loss of a connection that lasted this long resets the back-off.
const STABLE_AFTER: Duration = Duration::from_secs(30);
const HAND_OVER_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// An account that is down at this many checks in a row is left to another gateway.
const CHECKS_BEFORE_HAND_OVER: u32 = 4;
const REFUSED_RETRY_INTERVAL: Duration = MINUTE.saturating_mul(5);

/// A configured account, with its channel and its health.
pub struct Connection {
    pub account: Account,
    pub channel: Box<dyn Channel>,
    health: SharedHealth,
}

impl Connection {
    pub fn new(account: Account, channel: Box<dyn Channel>) -> Self {
        let health = SharedHealth::new(&account.id);
        Self {
            account,
            channel,
            health,
        }
    }

    /// The context in which the channel passes its events to `inbox`.
    pub fn context(&self, inbox: Arc<dyn EventSink>) -> ChannelContext {
        ChannelContext {
            inbox,
            account: self.account.clone(),
            health: self.health.clone(),
        }
    }

    /// The channel's rate limits, or none if the account is configured with `pace = false`.
    pub fn rate_limits(&self, place: &Place) -> Vec<RateLimit> {
        if self.account.is_paced {
            self.channel.rate_limits(place)
        } else {
            Vec::new()
        }
    }

    pub fn health(&self) -> AccountHealth {
        self.health.get()
    }

    pub fn is_up(&self) -> bool {
        self.health().state.is_up()
    }

    pub fn has_mention_name(&self, name: &str) -> bool {
        self.channel
            .mention_name()
            .is_some_and(|own| own.eq_ignore_ascii_case(name))
    }
}

/// The name that a gateway claims in the store while it holds the account's connection.
pub fn affinity_of(account: &AccountId) -> String {
    format!("{AFFINITY_PREFIX}account:{account}")
}

/// Keeps the account connected whenever no other gateway holds it. Notifies `refused` if the
/// platform rejects the very first attempt.
pub async fn run(
    store: Store,
    connection: Arc<Connection>,
    inbox: Arc<dyn EventSink>,
    config: Arc<Config>,
    refused: Arc<Notify>,
) {
    let connection = connection.as_ref();
    let context = connection.context(inbox);
    if !store.is_shared() || connection.account.id.platform() == Platform::Console {
        match keep_connected(connection, &context, &config, &refused).await {}
    }

    let connect = || async {
        tokio::select! {
            never = keep_connected(connection, &context, &config, &refused) => match never {},
            () = wait_until_hand_over(&store, connection) => {}
        }
    };
    let stand_by = |holder: Option<String>| async move {
        if let Some(holder) = holder {
            connection
                .health
                .set(ConnectionState::Standby, Some(holder));
            // This gateway's accounts must recognise mentions of it.
            connection.channel.load_mention_name().await;
        } else {
            connection.health.set(
                ConnectionState::Reconnecting,
                Some("the store is unavailable".into()),
            );
        }
    };
    store
        .while_holding_affinity(&affinity_of(&connection.account.id), connect, stand_by)
        .await;
}

/// Returns once the account has been down for a while and another gateway is up, since it may be
/// only this machine that cannot reach the platform.
async fn wait_until_hand_over(store: &Store, connection: &Connection) {
    let mut failed_checks = 0;
    loop {
        sleep(HAND_OVER_CHECK_INTERVAL).await;
        match connection.health().state {
            ConnectionState::Connecting | ConnectionState::Reconnecting => failed_checks += 1,
            ConnectionState::Connected | ConnectionState::Standby | ConnectionState::Refused => {
                failed_checks = 0
            }
        }
        if failed_checks >= CHECKS_BEFORE_HAND_OVER && is_another_gateway_up(store).await {
            tracing::warn!(
                account = %connection.account.id,
                "leaving the connection to another gateway"
            );
            return;
        }
    }
}

async fn is_another_gateway_up(store: &Store) -> bool {
    let Ok(gateways) = store.gateways().await else {
        return false;
    };
    gateways.iter().filter(|gateway| gateway.is_up).count() > 1
}

/// Listens, and reconnects with a back-off for ever.
async fn keep_connected(
    connection: &Connection,
    context: &ChannelContext,
    config: &Config,
    refused: &Notify,
) -> Infallible {
    let account = &connection.account;
    let mut failures = 0;
    loop {
        let began = Instant::now();
        let disconnect = AssertUnwindSafe(connection.channel.listen(context))
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Disconnect::Lost("an internal error".into()));
        if began.elapsed() > STABLE_AFTER {
            failures = 0;
        }
        failures += 1;

        let wait = match disconnect {
            Disconnect::Lost(reason) => {
                let wait = backoff::after(failures);
                connection.health.set(
                    ConnectionState::Reconnecting,
                    Some(redact(&reason).into_owned()),
                );
                tracing::warn!(account = %account.id, %reason, ?wait, "reconnecting");
                wait
            }
            Disconnect::Refused { key, problem } => {
                let error = config.error(format!("{}.{key}", account.table), problem);
                tracing::error!(account = %account.id, "{error}");
                let previous = connection
                    .health
                    .set(ConnectionState::Refused, Some(error.to_string()));
                if previous == ConnectionState::Connecting {
                    refused.notify_one();
                }
                REFUSED_RETRY_INTERVAL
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
    use crate::config::{ChatId, FLEET_FILE};

    /// Counts the look-ups, all of which fail.
    #[derive(Default)]
    struct FailingResolver(AtomicUsize);

    impl Resolve for FailingResolver {
        fn resolve(&self, _: Name) -> Resolving {
            self.0.fetch_add(1, Ordering::Relaxed);
            let error = "Temporary failure in name resolution";
            Box::pin(std::future::ready(Err(error.into())))
        }
    }

    impl EventSink for FailingResolver {
        fn receive(&self, _: Event) -> BoxFuture<'_, crate::store::Result<Receipt>> {
            unreachable!("nothing can arrive")
        }
    }

    #[test]
    fn an_account_keeps_to_the_platforms_rates_unless_it_is_unpaced() {
        for (line, is_paced) in [("", true), ("pace = false", false)] {
            let source = format!("{BASE}[[telegram]]\ntoken = '1:telegram-secret'\n{line}");
            let config = load(&[(FLEET_FILE, &source)], &[]).unwrap();
            let account = config
                .accounts
                .iter()
                .find(|account| account.id.platform() == Platform::Telegram)
                .unwrap();
            let connection = Connection::new(
                account.clone(),
                Box::new(Telegram::new(account, reqwest::Client::new())),
            );
            let place = Place::new(ChatId::new(Platform::Telegram, -1), account.id.clone());
            assert_eq!(connection.rate_limits(&place).is_empty(), !is_paced);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_dns_lookup_is_retried_for_ever_with_a_back_off() {
        let source = format!("{BASE}[[telegram]]\ntoken = '1:telegram-secret'");
        let config = load(&[(FLEET_FILE, &source)], &[]).unwrap();
        for account in config
            .accounts
            .iter()
            .filter(|account| account.id.platform() != Platform::Console)
        {
            let resolver = Arc::new(FailingResolver::default());
            let client = reqwest::Client::builder()
                .no_proxy()
                .dns_resolver(resolver.clone())
                .build()
                .unwrap();
            let channel: Box<dyn Channel> = match account.id.platform() {
                Platform::Feishu => Box::new(Feishu::new(account, client)),
                Platform::Telegram => Box::new(Telegram::new(account, client)),
                Platform::Console => unreachable!("the console is filtered out"),
            };
            let connection = Connection::new(account.clone(), channel);
            let context = connection.context(resolver.clone());
            let refused = Notify::new();
            let mut trying = Box::pin(keep_connected(&connection, &context, &config, &refused));
            let mut tries_in = async |minutes: u32| {
                let _ = tokio::time::timeout(MINUTE * minutes, &mut trying).await;
                resolver.0.swap(0, Ordering::Relaxed)
            };
            let early = tries_in(10).await;
            let late = tries_in(10).await;
            assert!(
                early < 100 && late >= 5,
                "{}: {early}, then {late}",
                account.id
            );
            assert_eq!(connection.health().state, ConnectionState::Reconnecting);
        }
    }
}
