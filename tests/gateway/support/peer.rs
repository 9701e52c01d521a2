//! One of several gateways, each with its own copy of the home.

use std::process::Command;

use tempfile::TempDir;

use super::{Fleet, gateway::Gateway};

/// One gateway of a cluster.
pub struct Peer {
    pub home: TempDir,
    env: Vec<(&'static str, String)>,
    pub gateway: Gateway,
}

impl Fleet {
    /// Starts another gateway on a copy of the home, without waiting for it.
    pub fn peer(&self, name: &str) -> Peer {
        let home = TempDir::new().unwrap();
        let mut env = self.env.clone();
        env.push(("BOTFLEET_NAME", name.into()));
        let mut copy = Command::new("cp");
        copy.current_dir(self.home.path())
            .args(["-R", "fleet.toml", ".env", "profiles"])
            .arg(home.path());
        assert!(copy.status().unwrap().success());
        Peer {
            gateway: Gateway::spawn(home.path(), &env),
            home,
            env,
        }
    }
}

impl Peer {
    /// Returns once the others can hand it work.
    pub async fn joined(self) -> Self {
        self.gateway.logged(&["hearing the other gateways"]).await;
        self
    }

    /// Kills the gateway if it still runs, and starts it again.
    pub async fn restart(&mut self) {
        self.gateway.process.kill().await;
        let log = self.gateway.process.stderr.text();
        assert!(!log.contains("panicked"), "the gateway panicked:\n{log}");
        self.gateway = Gateway::spawn(self.home.path(), &self.env);
    }

    pub fn turns_ended(&self) -> usize {
        self.gateway
            .process
            .stderr
            .text()
            .matches("turn over")
            .count()
    }
}
