//! Creating an app from a QR scan: Feishu's device flow (RFC 8628).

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

use super::api::TIMEOUT;
use super::content::field;
use crate::base::http::{explain, read_at_most};
use crate::base::secret::Secret;
use crate::base::text::head;
use crate::config::PersonId;

const LONGEST_LIFE: u64 = 600;
const USUAL_INTERVAL: u64 = 5;
const MAX_FAILURES_IN_A_ROW: u32 = 5;
const LARGEST_REPLY: usize = 64 << 10;
/// What the gateway uses and Feishu's template leaves out.
const EXTRA_SCOPES: [&str; 2] = ["im:message.group_msg", "im:chat.members:read"];

pub struct Registration {
    /// For the person to scan or open.
    pub link: Url,
    client: Client,
    origin: String,
    device_code: Secret,
    interval: Duration,
    ends: Instant,
}

pub struct NewApp {
    pub id: String,
    pub secret: Secret,
    pub scanner: Option<PersonId>,
    pub is_lark: bool,
}

impl Registration {
    /// `base_url` is that of the API. A Lark tenant begins at Feishu too.
    pub async fn begin(client: Client, base_url: &str, name: &str) -> Result<Self> {
        let known = ["https://open.feishu.cn", "https://open.larksuite.com"].contains(&base_url);
        let origin = if known {
            "https://accounts.feishu.cn"
        } else {
            base_url
        }
        .to_owned();
        let form = [
            ("action", "begin"),
            ("archetype", "PersonalAgent"),
            ("auth_method", "client_secret"),
            ("request_user_info", "open_id"),
        ];
        let reply = post(&client, &origin, &form).await?;
        let link =
            field(&reply, "verification_uri_complete").and_then(|link| Url::parse(link).ok());
        let (mut link, code) = link
            .zip(field(&reply, "device_code"))
            .with_context(|| complaint(&reply))?;
        link.query_pairs_mut()
            .append_pair("name", name)
            .append_pair("addons", &addons()?);
        let seconds = |key, usual, most| {
            Duration::from_secs(reply[key].as_u64().unwrap_or(usual).clamp(1, most))
        };
        Ok(Self {
            link,
            client,
            origin,
            device_code: Secret::new(code.into()),
            interval: seconds("interval", USUAL_INTERVAL, 60),
            ends: Instant::now() + seconds("expires_in", LONGEST_LIFE, LONGEST_LIFE),
        })
    }

    /// Waits until the person has confirmed or declined, or the code has expired.
    pub async fn finish(mut self) -> Result<NewApp> {
        let (mut failures, mut is_lark) = (0, false);
        while Instant::now() < self.ends {
            sleep(self.interval).await;
            let form = [
                ("action", "poll"),
                ("device_code", self.device_code.expose()),
            ];
            let reply = match post(&self.client, &self.origin, &form).await {
                Ok(reply) => reply,
                Err(error) if failures + 1 == MAX_FAILURES_IN_A_ROW => return Err(error),
                Err(_) => {
                    failures += 1;
                    continue;
                }
            };
            failures = 0;
            let moves = !is_lark && reply["user_info"]["tenant_brand"] == "lark";
            is_lark |= moves;
            if let Some((id, secret)) =
                field(&reply, "client_id").zip(field(&reply, "client_secret"))
            {
                let scanner = field(&reply["user_info"], "open_id").and_then(PersonId::parse);
                return Ok(NewApp {
                    id: id.into(),
                    secret: Secret::new(secret.into()),
                    scanner,
                    is_lark,
                });
            }
            match field(&reply, "error") {
                _ if moves => {
                    self.origin = self
                        .origin
                        .replace("accounts.feishu.cn", "accounts.larksuite.com")
                }
                None | Some("authorization_pending") => {}
                Some("slow_down") => self.interval += Duration::from_secs(USUAL_INTERVAL),
                Some(_) => bail!(complaint(&reply)),
            }
        }
        bail!("the code has expired")
    }
}

/// A reply is JSON whatever its status, and "not yet" comes as HTTP 400.
async fn post(client: &Client, origin: &str, form: &[(&str, &str)]) -> Result<Value> {
    let request = client
        .post(format!("{origin}/oauth/v1/app/registration"))
        .form(form)
        .timeout(TIMEOUT);
    let exchange = async {
        let response = request.send().await?;
        Ok((
            response.status(),
            read_at_most(response, LARGEST_REPLY).await?,
        ))
    };
    let (status, body) = exchange
        .await
        .map_err(|error| anyhow::Error::msg(explain(&error)))?;
    let reply = serde_json::from_slice(&body)
        .ok()
        .filter(|_| !status.is_server_error());
    reply.with_context(|| format!("Feishu answered HTTP {status}"))
}

fn complaint(reply: &Value) -> String {
    head(
        field(reply, "error")
            .or(field(reply, "msg"))
            .unwrap_or("the answer was not understood"),
        200,
    )
}

fn addons() -> Result<String> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(
        json!({"scopes": {"tenant": EXTRA_SCOPES}})
            .to_string()
            .as_bytes(),
    )?;
    Ok(URL_SAFE_NO_PAD.encode(packer.finish()?))
}
