//! A store for simulations: the real SQLite back end, in memory and on the caller's thread, behind
//! a connection that adds random delays and failures.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use rusqlite::Connection;

use super::writer::{Writer, WriterRequest};
use super::{JoinOnDrop, STATEMENT_CACHE_SIZE, Sqlite, query_rows};
use crate::base::fake::{percent_chance, sleep_up_to_ms};
use crate::base::lock;
use crate::base::time::Timestamp;
use crate::store::backend::{Backend, BackendFuture, Claim, ClaimedJobs, Document, DocumentPage};
use crate::store::commit::Write;
use crate::store::{Commit, Error, Job, JobRunner, Store};

const GATEWAY: &str = "one";
const MAX_LATENCY_MS: usize = 4;

/// Given a document's key and value, returns what is stored instead, if anything. A test uses it to
/// plant faults.
pub type Tamper = fn(&str, String) -> Option<String>;

/// The stored data, which outlives the simulated processes that connect to it.
pub struct FakeDatabase {
    sqlite: Sqlite,
    writer: Mutex<(Writer, mpsc::Receiver<WriterRequest>)>,
    /// The share of commits that fail or lose their reply, in percent. A tenth as many reads fail.
    pub failure_percent: AtomicUsize,
    tamper: Tamper,
}

/// One simulated process's connection to the database.
pub struct FakeConnection {
    database: Arc<FakeDatabase>,
    is_disconnected: AtomicBool,
    /// Jobs that were claimed by commits whose replies were lost. The next claim returns them, as
    /// if their leases had run out.
    orphaned_jobs: Mutex<Vec<Job>>,
}

impl FakeDatabase {
    pub fn new(tamper: Tamper) -> Arc<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let open = |name: &str| Connection::open(name).unwrap();
        let name = format!(
            "file:fake{}?mode=memory&cache=shared",
            COUNT.fetch_add(1, Relaxed)
        );
        let connection = open(&name);
        connection
            .execute_batch(include_str!("schema.sql"))
            .unwrap();
        connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE_SIZE);

        let (requests, received) = mpsc::channel();
        let cache = Arc::default();
        let writer = Writer::new(connection, Arc::clone(&cache), Arc::default());
        let damage = Arc::default();
        let sqlite = Sqlite {
            reader: Mutex::new(open(&name)),
            cache,
            damage,
            requests,
            _writer: JoinOnDrop(None),
        };
        Arc::new(Self {
            sqlite,
            writer: Mutex::new((writer, received)),
            failure_percent: 0.into(),
            tamper,
        })
    }

    pub async fn connect(self: &Arc<Self>) -> (Store, JobRunner, Arc<FakeConnection>) {
        self.run_writer(self.sqlite.release(GATEWAY)).await.unwrap();
        let connection = Arc::new(FakeConnection {
            database: self.clone(),
            is_disconnected: false.into(),
            orphaned_jobs: Mutex::default(),
        });
        let (store, job_runner) = Store::with_backend(connection.clone(), None, GATEWAY);
        (store, job_runner, connection)
    }

    /// Ends every lease while its job still runs, and has the jobs claimed again, as happens
    /// when a gateway freezes.
    pub async fn revoke_leases(&self, store: &Store) {
        self.run_writer(self.sqlite.release(GATEWAY)).await.unwrap();
        store
            .dispatch_claimed(Ok(ClaimedJobs::retry_at(Timestamp::now())))
            .unwrap();
    }

    /// The queues that have a job.
    pub fn busy_queues(&self) -> Vec<String> {
        let sql = "SELECT DISTINCT queue FROM jobs";
        query_rows(&lock(&self.sqlite.reader), sql, [], |row| row.get(0)).unwrap()
    }

    /// Serves the request that was just sent, in place of the writer's thread.
    fn run_writer<'a, T>(&self, reply: BackendFuture<'a, T>) -> BackendFuture<'a, T> {
        let (writer, requests) = &mut *lock(&self.writer);
        writer.serve(requests.try_recv().unwrap(), requests);
        reply
    }
}

impl FakeConnection {
    /// Makes every later commit fail, as if the process had been killed.
    pub fn disconnect(&self) {
        self.is_disconnected.store(true, Relaxed);
    }

    fn should_fail(&self) -> bool {
        self.is_disconnected.load(Relaxed)
            || percent_chance(self.database.failure_percent.load(Relaxed))
    }

    fn read<'a, T: Send + 'a>(
        &'a self,
        read: impl FnOnce(&'a Sqlite) -> BackendFuture<'a, T> + Send + 'a,
    ) -> BackendFuture<'a, T> {
        Box::pin(async move {
            if percent_chance(10) && self.should_fail() {
                return Err(Error::unavailable("a read failed"));
            }
            let result = read(&self.database.sqlite).await;
            // Late enough, now and then, for another commit to come between.
            if percent_chance(20) {
                sleep_up_to_ms(MAX_LATENCY_MS).await;
            }
            result
        })
    }

    async fn write<'a>(
        &'a self,
        send_request: impl FnOnce(&'a Sqlite) -> BackendFuture<'a, ClaimedJobs>,
    ) -> Result<ClaimedJobs, Error> {
        sleep_up_to_ms(MAX_LATENCY_MS).await;
        if self.should_fail() {
            return Err(Error::unavailable("a commit failed"));
        }
        let claimed = self
            .database
            .run_writer(send_request(&self.database.sqlite))
            .await?;
        sleep_up_to_ms(MAX_LATENCY_MS).await;
        if self.should_fail() {
            lock(&self.orphaned_jobs).extend(claimed.jobs);
            return Err(Error::unavailable("a reply was lost"));
        }
        Ok(claimed)
    }
}

impl Backend for FakeConnection {
    fn get<'a>(&'a self, key: &'a str, now: Timestamp) -> BackendFuture<'a, Option<Document>> {
        self.read(move |sqlite| sqlite.get(key, now))
    }

    fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &'a str,
        limit: usize,
        now: Timestamp,
    ) -> BackendFuture<'a, DocumentPage> {
        self.read(move |sqlite| sqlite.list(prefix, after, limit, now))
    }

    fn entries<'a>(
        &'a self,
        log: &'a str,
        after: u64,
        last: u64,
    ) -> BackendFuture<'a, Vec<(u64, String)>> {
        self.read(move |sqlite| sqlite.entries(log, after, last))
    }

    fn counter<'a>(&'a self, name: &'a str) -> BackendFuture<'a, i64> {
        self.read(move |sqlite| sqlite.counter(name))
    }

    fn queued<'a>(&'a self, queue: &'a str, limit: usize) -> BackendFuture<'a, Vec<String>> {
        self.read(move |sqlite| sqlite.queued(queue, limit))
    }

    fn commit(&self, mut commit: Commit, claim: Claim) -> BackendFuture<'_, ClaimedJobs> {
        commit.writes.retain_mut(|write| {
            let Write::Put { key, value, .. } = write else {
                return true;
            };
            let Some(tampered) = (self.database.tamper)(key, std::mem::take(value)) else {
                return false;
            };
            *value = tampered;
            true
        });
        Box::pin(self.write(|sqlite| sqlite.commit(commit, claim)))
    }

    fn claim(&self, claim: Claim) -> BackendFuture<'_, ClaimedJobs> {
        Box::pin(async {
            let mut claimed = self.write(|sqlite| sqlite.claim(claim)).await?;
            claimed.jobs.append(&mut lock(&self.orphaned_jobs));
            Ok(claimed)
        })
    }

    fn release<'a>(&'a self, gateway: &'a str) -> BackendFuture<'a, ()> {
        self.database
            .run_writer(self.database.sqlite.release(gateway))
    }
}
