//! Routes a webhook request to its account's channel, and has the helpers that channels use to
//! authenticate one.

use std::sync::Arc;

use reqwest::header::HeaderMap;
use serde_json::Value;
use subtle::ConstantTimeEq;

use super::{Chats, EventSink};
use crate::config::Webhook;

/// An HTTP request to an account's webhook. It is not authenticated yet.
#[derive(Clone, Copy)]
pub struct WebhookRequest<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

/// How to answer a webhook request.
pub enum WebhookResponse {
    /// Whatever the request changed is stored. This is the response's body.
    Accepted(Value),
    /// The reason is only for the log, since it would help the sender to forge a request.
    Rejected(&'static str),
    /// It was not stored, and the platform must send it again.
    RetryLater,
    NoSuchWebhook,
}

impl WebhookRequest<'_> {
    /// Empty if it is missing.
    pub(super) fn header(&self, name: &str) -> &[u8] {
        self.headers.get(name).map_or(&[], |value| value.as_bytes())
    }
}

/// Compares with a secret in a time that does not reveal where the two differ.
pub(super) fn matches_secret(given: &[u8], expected: &str) -> bool {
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
    /// Passes `request` to the account whose webhook is at `path`.
    pub async fn handle_webhook(
        &self,
        inbox: Arc<dyn EventSink>,
        path: &str,
        request: WebhookRequest<'_>,
    ) -> WebhookResponse {
        let snapshot = self.snapshot();
        let path = path.trim_end_matches('/');
        let connection = snapshot.connections.iter().find(|connection| {
            connection.account.webhook.is_some() && Webhook::path(&connection.account.id) == path
        });
        let Some(connection) = connection else {
            return WebhookResponse::NoSuchWebhook;
        };

        let context = connection.context(inbox);
        connection.channel.handle_webhook(&context, request).await
    }
}
