//! The real SQLite back end, in memory and on the caller's thread, behind a line that is slow and
//! fails.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use rusqlite::Connection;

use super::writer::{Request, Writer};
use super::{Joined, Sqlite};
use crate::base::fake::{pause_up_to, percent};
use crate::base::lock;
use crate::base::time::Timestamp;
use crate::store::backend::{Backend, Claim, Claimed, Document, Page, Reply};
use crate::store::commit::Write;
use crate::store::{Commit, Error, Job, Store, Worker};

const GATEWAY: &str = "one";
const MAX_LATENCY_MS: usize = 4;

/// Given a document's key and value, returns what is stored instead, if anything. For planting
/// faults.
pub type Tamper = fn(&str, String) -> Option<String>;

pub struct Database {
    sqlite: Sqlite,
    writer: Mutex<(Writer, mpsc::Receiver<Request>)>,
    /// The share of commits that fail or lose their reply, in percent. A tenth as many reads fail.
    pub trouble: AtomicUsize,
    tamper: Tamper,
}

/// One process's way to it.
pub struct Line {
    database: Arc<Database>,
    is_cut: AtomicBool,
    /// Claimed by commits whose replies were lost. They come back, as when their leases run out.
    orphans: Mutex<Vec<Job>>,
}

impl Database {
    pub fn new(tamper: Tamper) -> Arc<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let open = |name: &str| Connection::open(name).unwrap();
        let name = format!(
            "file:pretend{}?mode=memory&cache=shared",
            COUNT.fetch_add(1, Relaxed)
        );
        let (writing, (requests, received)) = (open(&name), mpsc::channel());
        writing.execute_batch(include_str!("schema.sql")).unwrap();
        writing.set_prepared_statement_cache_capacity(32);
        let recent = Arc::default();
        let writer = Writer::new(writing, Arc::clone(&recent), Arc::default());
        let damage = Arc::default();
        let sqlite = Sqlite {
            reader: Mutex::new(open(&name)),
            recent,
            damage,
            requests,
            _writer: Joined(None),
        };
        Arc::new(Self {
            sqlite,
            writer: Mutex::new((writer, received)),
            trouble: 0.into(),
            tamper,
        })
    }

    pub async fn connect(self: &Arc<Self>) -> (Store, Worker, Arc<Line>) {
        self.write(self.sqlite.release(GATEWAY)).await.unwrap();
        let line = Arc::new(Line {
            database: self.clone(),
            is_cut: false.into(),
            orphans: Mutex::default(),
        });
        let (store, worker) = Store::over(line.clone(), None, GATEWAY);
        (store, worker, line)
    }

    /// Ends every lease while its job still runs, and has the jobs claimed again: so it is when a
    /// gateway freezes.
    pub async fn revoke_leases(&self, store: &Store) {
        self.write(self.sqlite.release(GATEWAY)).await.unwrap();
        store
            .hand_over(Ok(Claimed {
                jobs: Vec::new(),
                next_due: Some(Timestamp::now()),
            }))
            .unwrap();
    }

    pub fn busy_queues(&self) -> Vec<String> {
        super::rows(
            &lock(&self.sqlite.reader),
            "SELECT DISTINCT queue FROM jobs",
            [],
            |row| row.get(0),
        )
        .unwrap()
    }

    fn write<'a, T>(&self, asked: Reply<'a, T>) -> Reply<'a, T> {
        let (writer, requests) = &mut *lock(&self.writer);
        writer.serve(requests.try_recv().unwrap(), requests);
        asked
    }
}

impl Line {
    pub fn cut(&self) {
        self.is_cut.store(true, Relaxed);
    }

    fn is_troubled(&self) -> bool {
        self.is_cut.load(Relaxed) || percent(self.database.trouble.load(Relaxed))
    }

    fn read<'a, T: Send + 'a>(
        &'a self,
        read: impl FnOnce(&'a Sqlite) -> Reply<'a, T> + Send + 'a,
    ) -> Reply<'a, T> {
        Box::pin(async move {
            if percent(10) && self.is_troubled() {
                return Err(Error::unavailable("a read failed"));
            }
            let answer = read(&self.database.sqlite).await;
            // Late enough, now and then, for another commit to come between.
            if percent(20) {
                pause_up_to(MAX_LATENCY_MS).await;
            }
            answer
        })
    }

    async fn change<'a>(
        &'a self,
        ask: impl FnOnce(&'a Sqlite) -> Reply<'a, Claimed>,
    ) -> Result<Claimed, Error> {
        pause_up_to(MAX_LATENCY_MS).await;
        if self.is_troubled() {
            return Err(Error::unavailable("a commit failed"));
        }
        let claimed = self.database.write(ask(&self.database.sqlite)).await?;
        pause_up_to(MAX_LATENCY_MS).await;
        if self.is_troubled() {
            lock(&self.orphans).extend(claimed.jobs);
            return Err(Error::unavailable("a reply was lost"));
        }
        Ok(claimed)
    }
}

impl Backend for Line {
    fn get<'a>(&'a self, key: &'a str, now: Timestamp) -> Reply<'a, Option<Document>> {
        self.read(move |sqlite| sqlite.get(key, now))
    }

    fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &'a str,
        most: usize,
        now: Timestamp,
    ) -> Reply<'a, Page> {
        self.read(move |sqlite| sqlite.list(prefix, after, most, now))
    }

    fn entries<'a>(&'a self, log: &'a str, after: u64, last: u64) -> Reply<'a, Vec<(u64, String)>> {
        self.read(move |sqlite| sqlite.entries(log, after, last))
    }

    fn counter<'a>(&'a self, name: &'a str) -> Reply<'a, i64> {
        self.read(move |sqlite| sqlite.counter(name))
    }

    fn queued<'a>(&'a self, queue: &'a str, most: usize) -> Reply<'a, Vec<String>> {
        self.read(move |sqlite| sqlite.queued(queue, most))
    }

    fn commit(&self, mut commit: Commit, claim: Claim) -> Reply<'_, Claimed> {
        commit.writes.retain_mut(|write| {
            let Write::Put { key, value, .. } = write else {
                return true;
            };
            (self.database.tamper)(key, std::mem::take(value))
                .map(|stored| *value = stored)
                .is_some()
        });
        Box::pin(self.change(|sqlite| sqlite.commit(commit, claim)))
    }

    fn claim(&self, claim: Claim) -> Reply<'_, Claimed> {
        Box::pin(async {
            let mut claimed = self.change(|sqlite| sqlite.claim(claim)).await?;
            claimed.jobs.append(&mut lock(&self.orphans));
            Ok(claimed)
        })
    }

    fn release<'a>(&'a self, gateway: &'a str) -> Reply<'a, ()> {
        self.database.write(self.database.sqlite.release(gateway))
    }
}
