//! The addresses in `[server]`, above all `server.webhooks`, at which accounts' events arrive.

use std::net::SocketAddr;

use super::source::Source;
use super::{Account, Config, Error};

const WEBHOOKS_KEY: &str = "server.webhooks";

/// Reads an IP address with a port, and `localhost` as well.
pub(super) fn parse_socket_address(text: &str) -> Option<SocketAddr> {
    text.replace("localhost", "127.0.0.1").parse().ok()
}

/// Checks `server.webhooks`. `console` is the address of `server.listen`.
pub(super) fn check_webhook_address(
    source: &Source,
    configured: Option<&str>,
    console: SocketAddr,
    accounts: &[Account],
) -> Result<Option<SocketAddr>, Error> {
    let error = |problem: &str| {
        let problem = format!("{problem}; write it like \"127.0.0.1:8751\"");
        source.error(WEBHOOKS_KEY, problem)
    };
    let Some(configured) = configured else {
        if let Some(account) = first_with_webhook(accounts) {
            let problem = format!("missing, and {} has a webhook", account.table);
            return Err(error(&problem));
        }
        return Ok(None);
    };

    let address = parse_socket_address(configured).ok_or_else(|| error("not an address"))?;
    if address.port() != 0 && address.port() == console.port() {
        return Err(error(
            "this is the port of `server.listen`, which must stay private",
        ));
    }
    Ok(Some(address))
}

fn first_with_webhook(accounts: &[Account]) -> Option<&Account> {
    accounts.iter().find(|account| account.webhook.is_some())
}

impl Config {
    /// Refuses an edit that adds a webhook if the gateway, which was started with `self`, does not
    /// listen for any. That account would receive nothing.
    pub fn check_webhooks_after_edit(&self, edited: &Self) -> Result<(), Error> {
        if self.webhooks.is_none() && first_with_webhook(&edited.accounts).is_some() {
            let problem = "the gateway was started without it. Restart the gateway";
            return Err(edited.error(WEBHOOKS_KEY, problem));
        }
        Ok(())
    }
}
