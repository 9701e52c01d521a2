//! `botfleet run`.

use std::path::Path;
use std::time::Duration;

use crate::app::gateway;
use crate::config::{self, Env};

/// The work is mostly waiting, and each further thread only costs memory.
const MAX_THREADS: usize = 4;

pub fn run(home: &Path) -> anyhow::Result<()> {
    let env = Env::of_process();
    if config::starter::write_if_missing(home, &env)? {
        println!(
            "Wrote {}. Edit it to change the model or the accounts.",
            home.join(config::FILE).display()
        );
    }
    on_a_runtime(gateway::run(home, env))
}

pub fn on_a_runtime(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let threads =
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    // A name look-up that hangs must not keep the process alive.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}
