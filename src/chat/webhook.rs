//! A request to an account's webhook, and what becomes of it.

use std::sync::Arc;

use reqwest::header::HeaderMap;
use serde_json::Value;
use subtle::ConstantTimeEq;

use super::connection::Link;
use super::{Chats, Inbox};
use crate::config::Webhook;

#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

pub enum Answer {
    /// Whatever it changed is stored.
    Done(Value),
    /// The reason is for the log. Told to the sender, it would help to forge a request.
    Rejected(&'static str),
    /// It was not stored, and must come again.
    Later,
    NoSuchWebhook,
}

impl Delivery<'_> {
    /// Empty if it is missing.
    pub(super) fn header(&self, name: &str) -> &[u8] {
        self.headers.get(name).map_or(&[], |value| value.as_bytes())
    }
}

/// Takes the same time wherever the two differ.
pub(super) fn proves(given: &[u8], expected: &str) -> bool {
    given.ct_eq(expected.as_bytes()).into()
}

pub(super) fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl Chats {
    pub async fn accept(
        &self,
        inbox: Arc<dyn Inbox>,
        path: &str,
        delivery: Delivery<'_>,
    ) -> Answer {
        let view = self.view();
        let mut with_webhooks = view
            .connections
            .iter()
            .filter(|connection| connection.account.webhook.is_some());
        match with_webhooks
            .find(|connection| Webhook::path(&connection.account.id) == path.trim_end_matches('/'))
        {
            Some(connection) => {
                connection
                    .channel
                    .accept(
                        &Link {
                            inbox,
                            connection: connection.clone(),
                        },
                        delivery,
                    )
                    .await
            }
            None => Answer::NoSuchWebhook,
        }
    }
}
