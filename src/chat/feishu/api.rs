//! Feishu's REST API: signing in with a tenant token, and turning error codes into [`SendError`]s.

use std::time::Duration;

use reqwest::multipart::Form;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::content::{array, field};
use crate::base::http::read_at_most;
use crate::base::secret::Secret;
use crate::base::text::truncate_end;
use crate::base::time::{MINUTE, Timestamp};
use crate::chat::channel::{RefusalKind, SendError, TRANSFER_TIMEOUT};
use crate::config::Account;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_REASON_CHARS: usize = 300;
/// How long before its expiry a token is renewed.
const TOKEN_RENEWAL_MARGIN: Duration = MINUTE.saturating_mul(10);

/// The codes for a bad parameter, an unusable app and a wrong secret.
pub const BAD_CREDENTIALS: [i64; 3] = [10003, 10014, 10015];
pub const BAD_CREDENTIALS_FIX: &str =
    "Copy the App ID and App Secret again from the app's Credentials page";
pub const MISSING_SCOPE: [i64; 1] = [99991672];
const BAD_TOKEN: [i64; 5] = [99991661, 99991663, 99991664, 99991665, 99991671];
const APP_RATE_LIMITED: i64 = 99991400;
const MESSAGE_RATE_LIMITED: [i64; 3] = [230020, 11232, 11233];
/// Failures inside Feishu, after which the message may or may not have been posted.
const UNKNOWN_OUTCOME: [i64; 5] = [230049, 1500, 2200, 5000, 55001];
/// Stands for many problems with a card, which only the message tells apart.
const CARD_FAILED: i64 = 230099;

/// A client for one app.
pub struct Api {
    pub client: Client,
    pub app_id: String,
    pub secret: Secret,
    pub base_url: String,
    /// Locked while a new one is fetched, so that callers who find it expired share one request.
    token: Mutex<Option<Token>>,
}

struct Token {
    value: String,
    renew_at: Timestamp,
}

/// An HTTP response. The `code` in its body tells success from failure, whatever the status is.
pub struct Reply {
    pub status: StatusCode,
    /// `Null` unless the body is JSON.
    pub body: Value,
    bytes: Vec<u8>,
    retry_after: Option<Duration>,
}

/// One page of a list.
pub struct Page {
    pub items: Vec<Value>,
    /// `None` on the last page.
    pub next_token: Option<String>,
}

impl Api {
    pub fn new(account: &Account, client: Client) -> Self {
        Self {
            client,
            app_id: account.id.raw().to_owned(),
            secret: account.secret.clone(),
            base_url: account.endpoint.base_url.clone(),
            token: Mutex::default(),
        }
    }

    /// Calls `/open-apis/<path>`, and returns the whole reply's JSON.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Value, SendError> {
        let build = |request: RequestBuilder| with_json(request.query(query), body);
        self.send_with_token(method, path, MAX_REPLY_BYTES, build)
            .await?
            .into_result()
    }

    pub async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, SendError> {
        self.call(Method::GET, path, query, None).await
    }

    /// Gets up to 100 items of a list. `page_token` is `None` for the first page.
    pub async fn get_page(
        &self,
        path: &str,
        query: &[(&str, &str)],
        page_token: Option<&str>,
    ) -> Result<Page, SendError> {
        let mut query = query.to_vec();
        query.push(("page_size", "100"));
        if let Some(token) = page_token {
            query.push(("page_token", token));
        }

        let reply = self.get(path, &query).await?;
        let data = &reply["data"];
        let next_token = if data["has_more"] == true {
            field(data, "page_token").map(String::from)
        } else {
            None
        };
        Ok(Page {
            items: array(&data["items"]).to_vec(),
            next_token,
        })
    }

    /// `form` is a function because the request may have to be made twice.
    pub async fn upload(
        &self,
        path: &str,
        form: impl Fn() -> Form + Sync,
    ) -> Result<Value, SendError> {
        let build = |request: RequestBuilder| request.multipart(form()).timeout(TRANSFER_TIMEOUT);
        self.send_with_token(Method::POST, path, MAX_REPLY_BYTES, build)
            .await?
            .into_result()
    }

    /// Here the status tells a file from an error, since the file may itself be JSON.
    pub async fn download(
        &self,
        path: &str,
        query: &[(&str, &str)],
        max_bytes: usize,
    ) -> Result<Vec<u8>, SendError> {
        let build = |request: RequestBuilder| request.query(query).timeout(TRANSFER_TIMEOUT);
        let reply = self
            .send_with_token(Method::GET, path, max_bytes, build)
            .await?;
        if reply.status == StatusCode::OK {
            Ok(reply.bytes)
        } else {
            Err(SendError::Unsent(reply.reason()))
        }
    }

    /// Sends a request with the tenant token. If that is rejected, it tries once with a new one.
    async fn send_with_token(
        &self,
        method: Method,
        path: &str,
        max_bytes: usize,
        build: impl Fn(RequestBuilder) -> RequestBuilder + Sync,
    ) -> Result<Reply, SendError> {
        let url = format!("{}/open-apis/{path}", self.base_url);
        let request =
            |token: &str| build(self.client.request(method.clone(), &url).bearer_auth(token));

        let token = self.token(None).await?;
        let reply = send(request(&token), max_bytes).await?;
        if !reply.code().is_some_and(|code| BAD_TOKEN.contains(&code)) {
            return Ok(reply);
        }
        let renewed = self.token(Some(&token)).await?;
        send(request(&renewed), max_bytes).await
    }

    /// The cached token, or a new one if that is about to expire or is the `rejected` one.
    async fn token(&self, rejected: Option<&str>) -> Result<String, SendError> {
        let mut cached = self.token.lock().await;
        let now = Timestamp::now();
        if let Some(token) = &*cached
            && now < token.renew_at
            && Some(token.value.as_str()) != rejected
        {
            return Ok(token.value.clone());
        }

        // Whatever goes wrong here, the message that needs the token has not been sent.
        let token = self.fetch_token(now).await.map_err(|error| match error {
            SendError::Refused(_, reason) => SendError::Refused(RefusalKind::Account, reason),
            error => SendError::Unsent(format!("no access token: {error}")),
        })?;
        let value = token.value.clone();
        *cached = Some(token);
        Ok(value)
    }

    async fn fetch_token(&self, now: Timestamp) -> Result<Token, SendError> {
        let url = format!(
            "{}/open-apis/auth/v3/tenant_access_token/internal",
            self.base_url
        );
        let login = json!({"app_id": self.app_id, "app_secret": self.secret.expose()});
        let body = send_json(self.client.post(url), &login)
            .await?
            .into_result()?;

        let lifetime = Duration::from_secs(body["expire"].as_u64().unwrap_or(0));
        let margin = TOKEN_RENEWAL_MARGIN.min(lifetime / 2);
        Ok(Token {
            value: field(&body, "tenant_access_token")
                .unwrap_or_default()
                .into(),
            renew_at: now + (lifetime - margin),
        })
    }
}

pub fn has_code(error: &SendError, codes: &[i64]) -> bool {
    let reason = error.to_string();
    codes
        .iter()
        .any(|code| reason.starts_with(&format!("Feishu {code}:")))
}

/// Sends a request that needs no token.
pub async fn send_json(request: RequestBuilder, body: &Value) -> Result<Reply, SendError> {
    send(with_json(request, Some(body)), MAX_REPLY_BYTES).await
}

fn with_json(mut request: RequestBuilder, body: Option<&Value>) -> RequestBuilder {
    if let Some(body) = body {
        request = request
            .header("Content-Type", "application/json; charset=utf-8")
            .body(body.to_string());
    }
    request.timeout(REQUEST_TIMEOUT)
}

async fn send(request: RequestBuilder, max_bytes: usize) -> Result<Reply, SendError> {
    let response = request
        .send()
        .await
        .map_err(|error| SendError::from_network(&error))?;
    let status = response.status();
    let reset_seconds = response
        .headers()
        .get("x-ogw-ratelimit-reset")
        .and_then(|value| value.to_str().ok()?.parse().ok());

    let bytes = read_at_most(response, max_bytes)
        .await
        .map_err(|error| SendError::from_network(&error))?;
    let body = if bytes.len() <= MAX_REPLY_BYTES {
        serde_json::from_slice(&bytes).unwrap_or_default()
    } else {
        Value::Null
    };
    Ok(Reply {
        status,
        body,
        bytes,
        retry_after: reset_seconds.map(Duration::from_secs),
    })
}

impl Reply {
    pub fn code(&self) -> Option<i64> {
        self.body["code"].as_i64()
    }

    /// Describes the failure for people.
    pub fn reason(&self) -> String {
        let Some(code) = self.code() else {
            return format!("Feishu answered HTTP {}", self.status);
        };
        let message = self.body["msg"].as_str().unwrap_or_default();
        format!("Feishu {code}: {}", truncate_end(message, MAX_REASON_CHARS))
    }

    fn into_result(self) -> Result<Value, SendError> {
        match self.code() {
            Some(0) => Ok(self.body),
            Some(code) => Err(self.error_for(code)),
            None => Err(SendError::Unknown(self.reason())),
        }
    }

    fn error_for(&self, code: i64) -> SendError {
        if code == APP_RATE_LIMITED
            && let Some(wait) = self.retry_after
        {
            return SendError::RetryAfter(wait);
        }

        let reason = self.reason();
        let is_rate_limited = code == APP_RATE_LIMITED || MESSAGE_RATE_LIMITED.contains(&code);
        let is_card_locked = code == CARD_FAILED && reason.contains("card action is lock");
        if is_rate_limited || is_card_locked || BAD_TOKEN.contains(&code) {
            return SendError::Unsent(reason);
        }
        if UNKNOWN_OUTCOME.contains(&code) || self.status.is_server_error() {
            return SendError::Unknown(reason);
        }

        let kind = match code {
            230025 => RefusalKind::TooLong,
            CARD_FAILED | 230001 | 99992402 | 230022 => RefusalKind::Content,
            230028 => RefusalKind::ContactDetails,
            230054 => RefusalKind::MessageType,
            230011 | 230110 | 230019 | 230050 | 230111 | 230071 | 230072 => RefusalKind::Target,
            230002 => RefusalKind::NotInChat,
            _ => RefusalKind::Other,
        };
        SendError::Refused(kind, reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_classified_by_its_code() {
        let cases = [
            (200, json!({"code": 0}), "Ok"),
            (200, json!({"code": 99991663}), "Err(Unsent"),
            (429, json!({"code": 99991400}), "Err(RetryAfter(7s"),
            (400, json!({"code": 230020}), "Err(Unsent"),
            (
                400,
                json!({"code": 230099, "msg": "ErrMsg: card action is lock"}),
                "Err(Unsent",
            ),
            (
                400,
                json!({"code": 230099, "msg": "ErrMsg: card table number over limit"}),
                "Err(Refused(Content",
            ),
            (400, json!({"code": 230011}), "Err(Refused(Target"),
            (400, json!({"code": 99991403}), "Err(Refused(Other"),
            (502, Value::Null, "Err(Unknown"),
        ];
        for (status, body, expected) in cases {
            let reply = Reply {
                status: StatusCode::from_u16(status).unwrap(),
                body,
                bytes: Vec::new(),
                retry_after: Some(Duration::from_secs(7)),
            };
            let result = format!("{:?}", reply.into_result());
            assert!(result.starts_with(expected), "{result} is not {expected}");
        }
    }
}
