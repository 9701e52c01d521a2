//! A commit is a value: guards that must hold, and writes that happen together.

use serde::{Deserialize, Serialize};

use super::format::encode;
use super::{Key, Lease};
use crate::base::random;
use crate::base::time::Timestamp;

/// Changes that [`super::Store::commit`] applies all together, or not at all.
#[derive(Debug, Default, Serialize)]
pub struct Commit {
    pub(super) guards: Vec<Guard>,
    pub(super) leases: Vec<Lease>,
    pub(super) writes: Vec<Write>,
    pub(super) signals: Vec<String>,
}

/// A condition of a commit: the document must have this version, or with `None` be absent.
#[derive(Debug, Serialize)]
pub(super) struct Guard {
    pub key: String,
    pub version: Option<String>,
}

/// One change. The Redis script gets it as JSON, and has a function for each `op`.
#[derive(Debug, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(super) enum Write {
    Put {
        key: String,
        version: String,
        value: String,
        expires: Option<Timestamp>,
    },
    Delete {
        key: String,
    },
    Append {
        log: String,
        value: String,
    },
    TrimLog {
        log: String,
        before: u64,
    },
    DeleteLog {
        log: String,
    },
    AddToCounter {
        counter: String,
        amount: i64,
    },
    ResetCounter {
        counter: String,
    },
    Enqueue {
        job: NewJob,
    },
    SetTimer {
        name: String,
        due: Timestamp,
        job: NewJob,
    },
    CancelTimer {
        name: String,
    },
    Finish {
        queue: String,
    },
    UpdatePayload {
        queue: String,
        payload: String,
    },
    Postpone {
        queue: String,
        until: Timestamp,
    },
}

/// A job to add to a queue, at once or when a timer is due.
#[derive(Debug, Serialize)]
pub(super) struct NewJob {
    pub queue: String,
    /// An encoded [`Placement`]. If empty, whichever gateway finds the job runs it.
    pub placement: String,
    pub payload: String,
}

/// Which of several gateways runs a job. Each string is the key of an affinity: a document that
/// holds a gateway's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// The gateway that commits the job or, while that is down, the one with the most free
    /// capacity.
    Here,
    /// The affinity's holder or, if it has none that is up, the gateway with the most free
    /// capacity.
    #[serde(rename = "near")]
    Preferred(String),
    /// Only the affinity's holder, for which the queue waits. While there is no holder, the gateway
    /// with the most free capacity.
    #[serde(rename = "at")]
    Pinned(String),
}

impl Placement {
    /// The form that `jobs.lua` reads, in which a newline would end it.
    fn encode(&self) -> String {
        let encoded = match self {
            Self::Here => "~@".into(),
            Self::Preferred(affinity) => format!("~{affinity}"),
            Self::Pinned(affinity) => affinity.clone(),
        };
        encoded.replace('\n', " ")
    }
}

impl NewJob {
    fn new(queue: &str, placement: String, payload: &impl Serialize) -> Self {
        Self {
            queue: queue.into(),
            placement,
            payload: encode(payload),
        }
    }
}

impl Commit {
    /// Refuses the commit unless the document has `version`, or with `None` is absent.
    pub(super) fn require_version(&mut self, key: &str, version: Option<String>) {
        self.guards.push(Guard {
            key: key.into(),
            version,
        });
    }

    /// Whether the commit would change nothing.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// Refuses the commit unless the lease is still held.
    pub fn require_lease(&mut self, lease: &Lease) {
        if !self.leases.contains(lease) {
            self.leases.push(lease.clone());
        }
    }

    /// Creates or replaces a document.
    pub fn put<T: Serialize>(&mut self, key: &Key<T>, value: &T) {
        self.put_document(key.as_str(), value, None);
    }

    /// Creates or replaces a document, which counts as absent from `expires` on.
    pub fn put_until<T: Serialize>(&mut self, key: &Key<T>, value: &T, expires: Timestamp) {
        self.put_document(key.as_str(), value, Some(expires));
    }

    fn put_document(&mut self, key: &str, value: &impl Serialize, expires: Option<Timestamp>) {
        // Unlike a counter, a random version does not repeat when a document is deleted and created
        // again.
        self.writes.push(Write::Put {
            key: key.into(),
            version: random::id(),
            value: encode(value),
            expires,
        });
    }

    pub fn delete<T>(&mut self, key: &Key<T>) {
        let key = key.as_str();
        self.writes.push(Write::Delete { key: key.into() });
    }

    /// Adds an entry to the end of a log.
    pub fn append<T: Serialize>(&mut self, log: &Key<T>, entry: &T) {
        let log = log.as_str();
        self.writes.push(Write::Append {
            log: log.into(),
            value: encode(entry),
        });
    }

    /// Removes the entries numbered below `before`. The newest always stays, so numbers never
    /// repeat.
    pub fn trim_log<T>(&mut self, log: &Key<T>, before: u64) {
        let log = log.as_str();
        self.writes.push(Write::TrimLog {
            log: log.into(),
            before,
        });
    }

    /// Removes the whole log. Its numbers begin again.
    pub fn delete_log<T>(&mut self, log: &Key<T>) {
        let log = log.as_str();
        self.writes.push(Write::DeleteLog { log: log.into() });
    }

    pub fn reset_counter(&mut self, counter: &str) {
        self.writes.push(Write::ResetCounter {
            counter: counter.into(),
        });
    }

    pub fn add_to_counter(&mut self, counter: &str, amount: i64) {
        self.writes.push(Write::AddToCounter {
            counter: counter.into(),
            amount,
        });
    }

    /// Adds a job to a queue. Jobs of one queue run one after another, and different queues run in
    /// parallel.
    pub fn enqueue(&mut self, queue: &str, payload: &impl Serialize) {
        self.writes.push(Write::Enqueue {
            job: NewJob::new(queue, String::new(), payload),
        });
    }

    /// Like [`Self::enqueue`], with a say in which gateway runs the job.
    pub fn enqueue_placed(&mut self, placement: &Placement, queue: &str, payload: &impl Serialize) {
        self.writes.push(Write::Enqueue {
            job: NewJob::new(queue, placement.encode(), payload),
        });
    }

    /// Enqueues a job at `due`, replacing any timer of the same name.
    pub fn set_timer(&mut self, name: &str, due: Timestamp, queue: &str, payload: &impl Serialize) {
        self.writes.push(Write::SetTimer {
            name: name.into(),
            due,
            job: NewJob::new(queue, String::new(), payload),
        });
    }

    pub fn cancel_timer(&mut self, name: &str) {
        self.writes.push(Write::CancelTimer { name: name.into() });
    }

    /// Ends the leased job.
    pub fn finish(&mut self, lease: &Lease) {
        self.require_lease(lease);
        self.writes.push(Write::Finish {
            queue: lease.queue.clone(),
        });
    }

    /// Replaces the payload of the leased job, to record its progress. The lease stays.
    pub fn update_payload(&mut self, lease: &Lease, payload: &impl Serialize) {
        self.require_lease(lease);
        self.writes.push(Write::UpdatePayload {
            queue: lease.queue.clone(),
            payload: encode(payload),
        });
    }

    /// Gives the leased job back, to run again at `until` in its old place.
    pub fn postpone(&mut self, lease: &Lease, until: Timestamp) {
        self.require_lease(lease);
        self.writes.push(Write::Postpone {
            queue: lease.queue.clone(),
            until,
        });
    }

    /// Wakes whatever waits for `topic` in [`super::Signals`], on every gateway, once the commit is
    /// applied.
    pub fn signal(&mut self, topic: &str) {
        self.signals.push(topic.into());
    }
}
