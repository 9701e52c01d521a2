//! A Redis server of a test's own.

use tempfile::TempDir;
use tokio::process::Command;

use super::{process::Process, server};

/// A `redis-server`, which is killed when this is dropped.
pub struct Redis {
    pub url: String,
    process: Option<Process>,
    settings: Vec<String>,
    data: TempDir,
}

impl Redis {
    /// Starts one if `BOTFLEET_TEST_STORE` asks for it.
    pub async fn start_if_chosen() -> Option<Self> {
        match std::env::var("BOTFLEET_TEST_STORE").as_deref() {
            Ok("redis") => Some(Self::start().await),
            Ok("sqlite") | Err(_) => None,
            Ok(other) => panic!("BOTFLEET_TEST_STORE is {other:?}, not \"redis\" or \"sqlite\""),
        }
    }

    pub async fn start() -> Self {
        Self::with("--port PORT --appendonly yes --appendfsync always").await
    }

    /// Starts one with these arguments, in which `PORT` stands for a free port.
    pub async fn with(settings: &str) -> Self {
        // Redis cannot pick a port itself, and another test may take ours first.
        for _ in 0..5 {
            let port = server::listen().await.0.local_addr().unwrap().port();
            let settings = settings
                .replace("PORT", &port.to_string())
                .split(' ')
                .map(String::from)
                .collect();
            let url = format!("redis://127.0.0.1:{port}");
            let data = TempDir::new().unwrap();
            let mut redis = Self {
                url,
                process: None,
                settings,
                data,
            };
            if redis.try_to_start().await {
                return redis;
            }
        }
        panic!("redis-server does not start");
    }

    async fn try_to_start(&mut self) -> bool {
        let mut command = Command::new("redis-server");
        command
            .args(["--bind", "127.0.0.1", "--save", ""])
            .args(&self.settings)
            .current_dir(&self.data);
        let process = self.process.insert(Process::spawn(&mut command));
        let log = process.stdout.clone();
        tokio::select! {
            _ = log.line(&["Ready to accept connections"]) => true,
            _ = process.exit() => false,
        }
    }

    /// Ends the server with SIGKILL.
    pub async fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().await;
        }
    }

    /// Kills the server, and starts it again on the same port and files.
    pub async fn restart(&mut self) {
        self.kill().await;
        assert!(
            self.try_to_start().await,
            "redis-server does not start again"
        );
    }
}
