//! One of several gateways, each with its own copy of the home.

use std::process::Command;

use tempfile::TempDir;

use super::{Fleet, gateway::Gateway};

pub struct Peer {
    pub home: TempDir,
    env: Vec<(&'static str, String)>,
    pub gateway: Gateway,
}

impl Fleet {
    /// Does not wait for it.
    pub fn peer(&self, name: &str) -> Peer {
        let (home, env) = (
            TempDir::new().unwrap(),
            [&self.env[..], &[("BOTFLEET_NAME", name.into())]].concat(),
        );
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

    /// Kills it first, if it still runs.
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
