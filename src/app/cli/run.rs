//! `botfleet run` starts the gateway, after writing a starter `fleet.toml` if the home has none.

use std::path::Path;
use std::time::Duration;

use crate::app::gateway;
use crate::config::{self, Env};

/// The work is mostly waiting, and each further thread only costs memory.
const MAX_THREADS: usize = 4;
/// A name look-up that hangs must not keep the process alive.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

pub fn run(home: &Path) -> anyhow::Result<()> {
    let env = Env::from_process();
    if config::starter::write_if_missing(home, &env)? {
        println!(
            "Wrote {}. Edit it to change the model or the accounts.",
            home.join(config::FLEET_FILE).display()
        );
    }
    block_on_multi_thread(gateway::run(home, env))
}

pub fn block_on_multi_thread(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let threads =
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    result
}
