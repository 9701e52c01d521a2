//! How the command line reaches the board: through a running gateway, or with none, the store itself.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};

use super::data::Data;
use crate::base::http::{Clients, explain};
use crate::base::random;
use crate::base::secret::Secret;
use crate::board::Fault;
use crate::board::api::{self, Answer, Call};
use crate::config::{Config, Current, Env};
use crate::store::Store;
use crate::tools;

const ROUTE: &str = "/control/task";
/// In `data/`, where no bot can read it: the address and a token, both new at each start.
const FILE: &str = "control";
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn routes(data: &Data, mut address: SocketAddr, store: Store, config: Current) -> Result<Router> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (token, file) = (Secret::new(random::id() + &random::id()), data.folder.join(FILE));
    let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(&file);
    opened
        .and_then(|mut file| write!(file, "{address} {}", token.expose()))
        .with_context(|| format!("cannot write {}", file.display()))?;

    // Digests are compared, so that the time taken says nothing about the token.
    let expected = random::fingerprint(&format!("Bearer {}", token.expose()));
    let answer = async move |headers: HeaderMap, body: Bytes| {
        let given = headers.get("authorization").and_then(|value| value.to_str().ok()).unwrap_or_default();
        if random::fingerprint(given) != expected {
            return Err((StatusCode::UNAUTHORIZED, "the token is wrong".to_owned()));
        }
        let call = serde_json::from_slice(&body)
            .map_err(|_| (StatusCode::BAD_REQUEST, "the gateway is another version; restart it".to_owned()))?;
        api::perform(&store, &config.get(), call).await.map(Json).map_err(|fault| match fault {
            Fault::Refused(refusal) => (StatusCode::CONFLICT, refusal.to_string()),
            Fault::Store(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
        })
    };
    Ok(Router::new().route(ROUTE, post(answer)))
}

/// With no gateway, what is asked is stored, and its work begins at the next start.
pub async fn ask(home: &Path, env: &Env, call: Call) -> Result<Answer> {
    anyhow::ensure!(home.join(crate::config::FILE).exists(), "{} has no fleet.toml; is --home right?", home.display());
    if let Some(data) = Data::try_lock(home)? {
        let config = Config::load(home, env, &tools::NAMES)?;
        let (store, _worker) = data.open_store(&config).await?;
        return Ok(api::perform(&store, &config, call).await?);
    }
    let written = fs::read_to_string(home.join("data").join(FILE)).unwrap_or_default();
    let (address, token) = written.split_once(' ').context("the gateway is still starting; try again")?;
    let request =
        Clients::default().get(&None)?.post(format!("http://{address}{ROUTE}")).bearer_auth(token).json(&call);
    match request.timeout(TIMEOUT).send().await {
        Ok(response) if response.status().is_success() => Ok(response.json().await?),
        Ok(response) => bail!(response.text().await?),
        Err(error) => bail!("the gateway at {address} does not answer: {}. Try again", explain(&error)),
    }
}
