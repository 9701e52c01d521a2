//! A Redis server of a test's own.

use tempfile::TempDir;
use tokio::process::Command;

use super::{process::Process, server};

pub struct Redis {
    pub url: String,
    _process: Process,
    _data: TempDir,
}

impl Redis {
    /// Starts one if `BOTFLEET_TEST_STORE` asks for it.
    pub async fn if_chosen() -> Option<Self> {
        match std::env::var("BOTFLEET_TEST_STORE").as_deref() {
            Ok("redis") => Some(Self::start().await),
            Ok("sqlite") | Err(_) => None,
            Ok(other) => panic!("BOTFLEET_TEST_STORE is {other:?}, not \"redis\" or \"sqlite\""),
        }
    }

    pub async fn start() -> Self {
        // Redis cannot pick a port itself, and another test may take ours first.
        for _ in 0..5 {
            let port = server::listen().await.0.local_addr().unwrap().port().to_string();
            let data = TempDir::new().unwrap();
            let args = ["--bind", "127.0.0.1", "--port", &port, "--save", "", "--appendonly", "yes"];
            let mut process = Process::spawn(Command::new("redis-server").args(args).current_dir(&data));
            let log = process.stdout.clone();
            tokio::select! {
                _ = log.line(&["Ready to accept connections"]) => {}
                _ = process.exit() => continue,
            }
            return Self { url: format!("redis://127.0.0.1:{port}"), _process: process, _data: data };
        }
        panic!("redis-server does not start");
    }
}
