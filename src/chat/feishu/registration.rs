//! Creates a Feishu app for a person who scans a QR code, by Feishu's device flow (RFC 8628).

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::{Client, Url};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::api::REQUEST_TIMEOUT;
use super::content::field;
use crate::base::http::{describe_error, read_at_most};
use crate::base::secret::Secret;
use crate::base::text::truncate_end;
use crate::config::PersonId;

const MAX_LIFETIME_SECONDS: u64 = 600;
const DEFAULT_POLL_SECONDS: u64 = 5;
const MAX_POLL_SECONDS: u64 = 60;
/// What RFC 8628 adds to the poll interval for each `slow_down`.
const SLOW_DOWN_STEP: Duration = Duration::from_secs(5);
const MAX_FAILURES_IN_A_ROW: u32 = 5;
const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_ERROR_CHARS: usize = 200;
/// The scopes that the gateway uses and Feishu's app template leaves out.
const EXTRA_SCOPES: [&str; 5] = [
    "im:message.group_msg",
    "im:chat.members:read",
    super::documents::TEXT_SCOPE,
    super::documents::WIKI_SCOPE,
    super::documents::SHEET_SCOPE,
];

/// A registration that waits for a person to confirm it.
pub struct Registration {
    /// For the person to scan or open.
    pub link: Url,
    client: Client,
    origin: String,
    device_code: Secret,
    poll_interval: Duration,
    expires: Instant,
}

/// The app that a registration has created.
pub struct NewApp {
    pub id: String,
    pub secret: Secret,
    /// The person who scanned the code.
    pub scanner: Option<PersonId>,
    pub is_lark: bool,
}

impl Registration {
    /// `base_url` is that of the API. A Lark tenant begins at Feishu too.
    pub async fn begin(client: Client, base_url: &str, name: &str) -> Result<Self> {
        let origin = match base_url {
            "https://open.feishu.cn" | "https://open.larksuite.com" => "https://accounts.feishu.cn",
            other => other,
        };
        let form = [
            ("action", "begin"),
            ("archetype", "PersonalAgent"),
            ("auth_method", "client_secret"),
            ("request_user_info", "open_id"),
        ];
        let reply = post(&client, origin, &form).await?;

        let mut link = field(&reply, "verification_uri_complete")
            .and_then(|link| Url::parse(link).ok())
            .with_context(|| error_message(&reply))?;
        let device_code = field(&reply, "device_code").with_context(|| error_message(&reply))?;
        link.query_pairs_mut()
            .append_pair("name", name)
            .append_pair("addons", &encode_extra_scopes()?);

        let seconds = |key, default, max| {
            Duration::from_secs(reply[key].as_u64().unwrap_or(default).clamp(1, max))
        };
        let lifetime = seconds("expires_in", MAX_LIFETIME_SECONDS, MAX_LIFETIME_SECONDS);
        Ok(Self {
            link,
            client,
            origin: origin.into(),
            device_code: Secret::new(device_code.into()),
            poll_interval: seconds("interval", DEFAULT_POLL_SECONDS, MAX_POLL_SECONDS),
            expires: Instant::now() + lifetime,
        })
    }

    /// Waits until the person has confirmed or declined, or the code has expired.
    pub async fn finish(mut self) -> Result<NewApp> {
        let mut failures = 0;
        let mut is_lark = false;
        while Instant::now() < self.expires {
            sleep(self.poll_interval).await;
            let reply = match self.poll().await {
                Ok(reply) => reply,
                Err(error) => {
                    failures += 1;
                    if failures == MAX_FAILURES_IN_A_ROW {
                        return Err(error);
                    }
                    continue;
                }
            };
            failures = 0;

            let turns_out_lark = !is_lark && reply["user_info"]["tenant_brand"] == "lark";
            if turns_out_lark {
                is_lark = true;
                self.origin = self
                    .origin
                    .replace("accounts.feishu.cn", "accounts.larksuite.com");
            }
            if let Some(app) = new_app(&reply, is_lark) {
                return Ok(app);
            }
            if turns_out_lark {
                // Whatever else Feishu's server says, it is Lark's that knows the result.
                continue;
            }
            match field(&reply, "error") {
                None | Some("authorization_pending") => {}
                Some("slow_down") => self.poll_interval += SLOW_DOWN_STEP,
                Some(_) => bail!(error_message(&reply)),
            }
        }
        bail!("the code has expired")
    }

    async fn poll(&self) -> Result<Value> {
        let form = [
            ("action", "poll"),
            ("device_code", self.device_code.expose()),
        ];
        post(&self.client, &self.origin, &form).await
    }
}

fn new_app(reply: &Value, is_lark: bool) -> Option<NewApp> {
    let id = field(reply, "client_id")?;
    let secret = field(reply, "client_secret")?;
    Some(NewApp {
        id: id.into(),
        secret: Secret::new(secret.into()),
        scanner: field(&reply["user_info"], "open_id").and_then(PersonId::parse),
        is_lark,
    })
}

/// Returns the reply's JSON even for a client error, since "not yet" comes as HTTP 400.
async fn post(client: &Client, origin: &str, form: &[(&str, &str)]) -> Result<Value> {
    let network_error = |error: reqwest::Error| anyhow::Error::msg(describe_error(&error));
    let response = client
        .post(format!("{origin}/oauth/v1/app/registration"))
        .form(form)
        .timeout(REQUEST_TIMEOUT)
        .send()
        .await
        .map_err(network_error)?;
    let status = response.status();
    let body = read_at_most(response, MAX_REPLY_BYTES)
        .await
        .map_err(network_error)?;

    if !status.is_server_error()
        && let Ok(reply) = serde_json::from_slice(&body)
    {
        return Ok(reply);
    }
    bail!("Feishu answered HTTP {status}")
}

fn error_message(reply: &Value) -> String {
    let message = field(reply, "error")
        .or(field(reply, "msg"))
        .unwrap_or("the answer was not understood");
    truncate_end(message, MAX_ERROR_CHARS)
}

/// The link's `addons` parameter: JSON, compressed with gzip, in base64.
fn encode_extra_scopes() -> Result<String> {
    let addons = json!({
        "scopes": {"tenant": EXTRA_SCOPES},
        "events": {"items": {"tenant": [super::event::RECALL_EVENT]}},
    })
    .to_string();
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(addons.as_bytes())?;
    Ok(URL_SAFE_NO_PAD.encode(encoder.finish()?))
}
