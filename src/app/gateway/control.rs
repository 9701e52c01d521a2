//! Carries a request from the command line to the fleet: over HTTP if a gateway is running, and
//! otherwise straight to the store.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::time::{Instant, sleep};

use super::data_folder::DataFolder;
use crate::api::console::control::{ControlRequest, FILE, ROUTE, perform};
use crate::api::tools;
use crate::base::http::{HttpClients, describe_error};
use crate::config::{Config, Env, FLEET_FILE, MISSING_HOME_FIX};
use crate::team::board::task_command::CommandOutput;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// Has `request` carried out. If no gateway is running, its effect is stored, and any work that it
/// asks for begins at the next start.
pub async fn send(home: &Path, env: &Env, request: ControlRequest) -> Result<CommandOutput> {
    ensure!(
        home.join(FLEET_FILE).exists(),
        "{} has no fleet.toml. {MISSING_HOME_FIX}",
        home.display()
    );

    // The lock may be held by another command, or by a gateway that has not written its address
    // yet. The address is used only if the lock is still held after it was read.
    let deadline = Instant::now() + LOCK_TIMEOUT;
    let mut address_and_token = String::new();
    loop {
        if let Some(data_folder) = DataFolder::try_lock(home)? {
            let config = Config::load(home, env, &tools::NAMES)?;
            let (store, _job_runner) = data_folder.open_store(&config).await?;
            return Ok(perform(&store, &config, None, request).await?);
        }
        if let Some((address, token)) = address_and_token.split_once(' ') {
            return send_to_gateway(address, token, &request).await;
        }
        if Instant::now() > deadline {
            bail!("another botfleet command is using this home; try again when it has ended");
        }
        sleep(LOCK_RETRY_INTERVAL).await;
        address_and_token = fs::read_to_string(home.join(FILE)).unwrap_or_default();
    }
}

async fn send_to_gateway(
    address: &str,
    token: &str,
    request: &ControlRequest,
) -> Result<CommandOutput> {
    let http_request = HttpClients::default()
        .get(&None)?
        .post(format!("http://{address}{ROUTE}"))
        .bearer_auth(token)
        .json(request)
        .timeout(REQUEST_TIMEOUT);
    let response = match http_request.send().await {
        Ok(response) => response,
        Err(error) => bail!(
            "the gateway at {address} does not answer: {}. Try again",
            describe_error(&error)
        ),
    };
    if !response.status().is_success() {
        bail!(response.text().await?);
    }
    Ok(response.json().await?)
}
