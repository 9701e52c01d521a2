//! A back end under test, with shorthands for the calls that the suite makes.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use crate::base::random;
use crate::base::secret::Secret;
use crate::base::time::Timestamp;
use crate::store::backend::{Backend, Claim, ClaimedJobs};
use crate::store::redis::Redis;
use crate::store::sqlite::Sqlite;
use crate::store::{Commit, Job, RedisAddress, Result, SnapshotRecord, StoreLocation, format};

/// An empty store in a temporary folder, on SQLite or on a Redis server of its own.
pub struct TestStore {
    pub backend: Box<dyn Backend>,
    folder: tempfile::TempDir,
    server: Option<RedisServer>,
}

struct RedisServer {
    process: Child,
    address: RedisAddress,
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl TestStore {
    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            backend: Box::new(Sqlite::open(&folder.path().join("db")).unwrap()),
            folder,
            server: None,
        }
    }

    pub async fn redis() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let port = unused_port().to_string();
        let process = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--port", &port, "--save", ""])
            .current_dir(folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .expect("redis-server is installed");
        let url = Secret::unredacted(format!("redis://127.0.0.1:{port}"));
        let address = RedisAddress {
            url,
            password: None,
            certificates: None,
            prefix: "fleet".into(),
        };
        let mut server = RedisServer { process, address };
        let mut log = BufReader::new(server.process.stdout.as_mut().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().contains("Ready to accept connections")));
        Self {
            backend: Box::new(Redis::connect(&server.address).await.unwrap()),
            folder,
            server: Some(server),
        }
    }

    /// Opens the store again as after `kill -9`: nothing was released beforehand.
    pub async fn restart(self) -> Self {
        drop(self.backend);
        let backend: Box<dyn Backend> = match &self.server {
            Some(server) => Box::new(Redis::connect(&server.address).await.unwrap()),
            None => Box::new(Sqlite::open(&self.folder.path().join("db")).unwrap()),
        };
        backend.release("one").await.unwrap();
        Self {
            backend,
            folder: self.folder,
            server: self.server,
        }
    }

    pub fn redis_address(&self) -> &RedisAddress {
        &self.server.as_ref().unwrap().address
    }

    pub fn location(&self) -> StoreLocation {
        match &self.server {
            Some(server) => StoreLocation::Redis(server.address.clone()),
            None => StoreLocation::Sqlite(self.folder.path().join("db")),
        }
    }

    pub async fn export(&self) -> Vec<SnapshotRecord> {
        let mut records = Vec::new();
        let on_record = |record| {
            records.push(record);
            Ok(())
        };
        self.location().export(on_record).await.unwrap();
        records
    }

    pub async fn replace(self, records: Vec<SnapshotRecord>) -> Self {
        let location = self.location();
        // No gateway has the store open during a restore.
        let closed = Self {
            backend: Self::sqlite().backend,
            folder: self.folder,
            server: self.server,
        };
        drop(self.backend);
        location.replace(records.into_iter().map(Ok)).await.unwrap();
        closed.restart().await
    }

    pub async fn try_commit(
        &self,
        claim: Claim,
        build: impl FnOnce(&mut Commit),
    ) -> Result<ClaimedJobs> {
        let mut commit = Commit::default();
        build(&mut commit);
        self.backend.commit(commit, claim).await
    }

    pub async fn commit(&self, build: impl FnOnce(&mut Commit)) -> ClaimedJobs {
        self.try_commit(claim_at(0), build).await.unwrap()
    }

    pub async fn claim(&self, claim: Claim) -> ClaimedJobs {
        self.backend.claim(claim).await.unwrap()
    }

    pub async fn version(&self, key: &str) -> Option<String> {
        self.backend
            .get(key, time(0))
            .await
            .unwrap()
            .map(|document| document.version)
    }

    pub async fn value(&self, key: &str, ms: i64) -> Option<String> {
        let document = self.backend.get(key, time(ms)).await.unwrap()?;
        Some(format::decode(key, &document.value).unwrap())
    }

    pub async fn entries(&self, after: u64, last: u64) -> Vec<(u64, char)> {
        let entries = self.backend.entries("log", after, last).await.unwrap();
        entries
            .iter()
            .map(|(number, value)| (*number, format::decode("log", value).unwrap()))
            .collect()
    }
}

fn unused_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// The time `ms` milliseconds into the test.
pub fn time(ms: i64) -> Timestamp {
    Timestamp(1_800_000_000_000 + ms)
}

/// A claim by gateway `one`.
pub fn claim_at(ms: i64) -> Claim {
    Claim {
        gateway: "one".into(),
        token: random::id(),
        now: time(ms),
        max_jobs: 100,
        is_leaving: false,
    }
}

/// A claim by gateway `two`.
pub fn other_claim_at(ms: i64) -> Claim {
    Claim {
        gateway: "two".into(),
        ..claim_at(ms)
    }
}

pub fn payloads(jobs: &[Job]) -> Vec<String> {
    jobs.iter().map(|job| job.payload().unwrap()).collect()
}
