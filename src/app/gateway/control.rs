//! How the command line reaches the fleet: through a running gateway, or with none, the store
//! itself.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};

use super::data::Data;
use crate::api::console::control::{Call, FILE, ROUTE, perform};
use crate::api::tools;
use crate::base::http::{HttpClients, describe_error};
use crate::config::{Config, Env, MISSING_HOME_FIX};
use crate::team::board::api::Answer;

const TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_WAIT: Duration = Duration::from_secs(10);
const BETWEEN_TRIES: Duration = Duration::from_millis(20);

/// With no gateway, what is asked is stored, and its work begins at the next start.
pub async fn ask(home: &Path, env: &Env, call: Call) -> Result<Answer> {
    anyhow::ensure!(
        home.join(crate::config::FLEET_FILE).exists(),
        "{} has no fleet.toml. {MISSING_HOME_FIX}",
        home.display()
    );
    // The lock may be another command's, or a gateway's that is still starting.
    let (deadline, mut written) = (Instant::now() + LOCK_WAIT, String::new());
    let (address, token) = loop {
        if let Some(data) = Data::try_lock(home)? {
            let config = Config::load(home, env, &tools::NAMES)?;
            let (store, _worker) = data.open_store(&config).await?;
            return Ok(perform(&store, &config, None, call).await?);
        }
        match written.split_once(' ') {
            Some(found) => break found,
            None if Instant::now() > deadline => {
                bail!("another botfleet command is using this home; try again when it has ended")
            }
            None => sleep(BETWEEN_TRIES).await,
        }
        written = fs::read_to_string(home.join(FILE)).unwrap_or_default();
    };
    let request = HttpClients::default()
        .get(&None)?
        .post(format!("http://{address}{ROUTE}"))
        .bearer_auth(token)
        .json(&call);
    match request.timeout(TIMEOUT).send().await {
        Ok(response) if response.status().is_success() => Ok(response.json().await?),
        Ok(response) => bail!(response.text().await?),
        Err(error) => bail!(
            "the gateway at {address} does not answer: {}. Try again",
            describe_error(&error)
        ),
    }
}
