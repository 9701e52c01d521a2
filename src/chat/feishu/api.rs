//! Feishu's REST calls: the tenant token, and what each error code asks of us.

use std::time::Duration;

use reqwest::multipart::Form;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::base::http::read_at_most;
use crate::base::secret::Secret;
use crate::base::text::head;
use crate::base::time::{MINUTE, Timestamp};
use crate::chat::channel::{Refusal, SendError, TRANSFER_TIMEOUT};
use crate::config::Account;

pub const TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_REPLY: usize = 4 << 20;
const RENEW_EARLY: Duration = MINUTE.saturating_mul(10);
const BAD_TOKEN: [i64; 5] = [99991661, 99991663, 99991664, 99991665, 99991671];
/// Bad parameter, unusable app, wrong secret.
pub const BAD_CREDENTIALS: [i64; 3] = [10003, 10014, 10015];

pub struct Api {
    pub client: Client,
    pub app_id: String,
    pub secret: Secret,
    pub base_url: String,
    /// Held while a new one is fetched, so that callers who find it expired share one request.
    token: Mutex<Option<Token>>,
}

struct Token {
    value: String,
    renew_at: Timestamp,
}

/// Feishu is judged by `code`, whatever the HTTP status is.
pub struct Reply {
    pub status: StatusCode,
    pub body: Value,
    bytes: Vec<u8>,
    wait: Option<Duration>,
}

impl Api {
    pub fn new(account: &Account, client: Client) -> Self {
        let (app_id, base_url) = (account.id.1.to_string(), account.endpoint.base_url.clone());
        Self {
            client,
            app_id,
            secret: account.secret.clone(),
            base_url,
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
        self.authorised(method, path, LARGEST_REPLY, build)
            .await?
            .into_result()
    }

    pub async fn upload(
        &self,
        path: &str,
        form: impl Fn() -> Form + Sync,
    ) -> Result<Value, SendError> {
        let build = |request: RequestBuilder| request.multipart(form()).timeout(TRANSFER_TIMEOUT);
        self.authorised(Method::POST, path, LARGEST_REPLY, build)
            .await?
            .into_result()
    }

    /// Here the status tells a file from an error, since the file may itself be JSON.
    pub async fn download(
        &self,
        path: &str,
        query: &[(&str, &str)],
        most: usize,
    ) -> Result<Vec<u8>, SendError> {
        let build = |request: RequestBuilder| request.query(query).timeout(TRANSFER_TIMEOUT);
        let reply = self.authorised(Method::GET, path, most, build).await?;
        if reply.status == StatusCode::OK {
            Ok(reply.bytes)
        } else {
            Err(SendError::Unsent(reply.reason()))
        }
    }

    async fn authorised(
        &self,
        method: Method,
        path: &str,
        most: usize,
        build: impl Fn(RequestBuilder) -> RequestBuilder + Sync,
    ) -> Result<Reply, SendError> {
        let request = |token: &str| {
            build(
                self.client
                    .request(
                        method.clone(),
                        format!("{}/open-apis/{path}", self.base_url),
                    )
                    .bearer_auth(token),
            )
        };
        let token = self.token(None).await?;
        let reply = receive(request(&token), most).await?;
        if !reply.code().is_some_and(|code| BAD_TOKEN.contains(&code)) {
            return Ok(reply);
        }
        receive(request(&self.token(Some(&token)).await?), most).await
    }

    async fn token(&self, rejected: Option<&str>) -> Result<String, SendError> {
        let mut cached = self.token.lock().await;
        let now = Timestamp::now();
        if let Some(token) = cached
            .as_ref()
            .filter(|token| now < token.renew_at && Some(&*token.value) != rejected)
        {
            return Ok(token.value.clone());
        }
        let request = self.client.post(format!(
            "{}/open-apis/auth/v3/tenant_access_token/internal",
            self.base_url
        ));
        let login = json!({"app_id": self.app_id, "app_secret": self.secret.expose()});
        // Whatever went wrong, the message that needed the token was not sent.
        let unsent = |error| match error {
            SendError::Refused(_, reason) => SendError::Refused(Refusal::Account, reason),
            error => SendError::Unsent(format!("no access token: {error}")),
        };
        let body = exchange(request, Some(&login))
            .await
            .and_then(Reply::into_result)
            .map_err(unsent)?;
        let value = body["tenant_access_token"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        let life = Duration::from_secs(body["expire"].as_u64().unwrap_or(0));
        *cached = Some(Token {
            value: value.clone(),
            renew_at: now + (life - RENEW_EARLY.min(life / 2)),
        });
        Ok(value)
    }
}

pub async fn exchange(request: RequestBuilder, body: Option<&Value>) -> Result<Reply, SendError> {
    receive(with_json(request, body), LARGEST_REPLY).await
}

fn with_json(request: RequestBuilder, body: Option<&Value>) -> RequestBuilder {
    match body {
        Some(body) => request
            .header("Content-Type", "application/json; charset=utf-8")
            .body(body.to_string()),
        None => request,
    }
    .timeout(TIMEOUT)
}

async fn receive(request: RequestBuilder, most: usize) -> Result<Reply, SendError> {
    let response = request
        .send()
        .await
        .map_err(|error| SendError::from_network(&error))?;
    let reset = response
        .headers()
        .get("x-ogw-ratelimit-reset")
        .and_then(|value| value.to_str().ok()?.parse().ok());
    let status = response.status();
    let bytes = read_at_most(response, most)
        .await
        .map_err(|error| SendError::from_network(&error))?;
    let body = Some(&bytes)
        .filter(|bytes| bytes.len() <= LARGEST_REPLY)
        .and_then(|bytes| serde_json::from_slice(bytes).ok());
    Ok(Reply {
        status,
        body: body.unwrap_or_default(),
        bytes,
        wait: reset.map(Duration::from_secs),
    })
}

impl Reply {
    pub fn code(&self) -> Option<i64> {
        self.body["code"].as_i64()
    }

    pub fn reason(&self) -> String {
        match self.code() {
            Some(code) => format!(
                "Feishu {code}: {}",
                head(self.body["msg"].as_str().unwrap_or_default(), 300)
            ),
            None => format!("Feishu answered HTTP {}", self.status),
        }
    }

    fn into_result(self) -> Result<Value, SendError> {
        let (reason, refused) = (self.reason(), SendError::Refused);
        Err(match self.code() {
            Some(0) => return Ok(self.body),
            Some(99991400) => self
                .wait
                .map_or(SendError::Unsent(reason), SendError::RetryAfter),
            Some(230020 | 11232 | 11233) => SendError::Unsent(reason),
            Some(code) if BAD_TOKEN.contains(&code) => SendError::Unsent(reason),
            Some(230099) if reason.contains("card action is lock") => SendError::Unsent(reason),
            Some(230049 | 1500 | 2200 | 5000 | 55001) | None => SendError::Unknown(reason),
            _ if self.status.is_server_error() => SendError::Unknown(reason),
            Some(230025) => refused(Refusal::TooLong, reason),
            Some(230099 | 230001 | 99992402 | 230022 | 230028) => refused(Refusal::Content, reason),
            Some(230011 | 230110 | 230019 | 230050 | 230054 | 230111 | 230071 | 230072) => {
                refused(Refusal::Target, reason)
            }
            Some(230002) => refused(Refusal::NotInChat, reason),
            Some(_) => refused(Refusal::Other, reason),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_judged_by_its_code() {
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
                wait: Some(Duration::from_secs(7)),
            };
            let judged = format!("{:?}", reply.into_result());
            assert!(judged.starts_with(expected), "{judged} is not {expected}");
        }
    }
}
