//! A commit is a value: guards that must hold, and writes that happen together.

use serde::{Deserialize, Serialize};

use super::format::encode;
use super::{AnyKey, KeyOf, Lease};
use crate::base::random;
use crate::base::time::Timestamp;

#[derive(Debug, Default, Serialize)]
pub struct Commit {
    pub(super) guards: Vec<Guard>,
    pub(super) leases: Vec<Lease>,
    pub(super) writes: Vec<Write>,
    pub(super) signals: Vec<String>,
}

/// The document must have this version, or with `None` be absent.
#[derive(Debug, Serialize)]
pub(super) struct Guard {
    pub key: String,
    pub version: Option<String>,
}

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
    Trim {
        log: String,
        before: u64,
    },
    Erase {
        log: String,
    },
    Add {
        counter: String,
        amount: i64,
    },
    Reset {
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
    Amend {
        queue: String,
        payload: String,
    },
    Postpone {
        queue: String,
        until: Timestamp,
    },
}

#[derive(Debug, Serialize)]
pub(super) struct NewJob {
    pub queue: String,
    /// A [`Placement`], as `jobs.lua` reads it. If empty, whoever finds the job runs it.
    pub placement: String,
    pub payload: String,
}

/// Which of several gateways runs a job. A seat is the key of a document that holds a gateway's
/// name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// The one that commits it or, while that is down, the one with the most room.
    Here,
    /// The one in this seat or, if there is none that is up, the one with the most room.
    Near(String),
    /// Only the one in this seat, for which the queue waits. While the seat is empty, the one with
    /// the most room.
    At(String),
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
    pub(super) fn expect(&mut self, key: &str, version: Option<String>) {
        self.guards.push(Guard {
            key: key.into(),
            version,
        });
    }

    /// It would change nothing.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// Refuses the commit unless the lease is still held.
    pub fn hold(&mut self, lease: &Lease) {
        if !self.leases.contains(lease) {
            self.leases.push(lease.clone());
        }
    }

    pub fn put<T: Serialize>(&mut self, key: &(impl KeyOf<T> + ?Sized), value: &T) {
        self.put_document(key.name(), value, None);
    }

    /// From `expires` on, the document counts as absent.
    pub fn put_until<T: Serialize>(
        &mut self,
        key: &(impl KeyOf<T> + ?Sized),
        value: &T,
        expires: Timestamp,
    ) {
        self.put_document(key.name(), value, Some(expires));
    }

    fn put_document(&mut self, key: &str, value: &impl Serialize, expires: Option<Timestamp>) {
        // A random version cannot come round again after the document was deleted and made anew.
        self.writes.push(Write::Put {
            key: key.into(),
            version: random::id(),
            value: encode(value),
            expires,
        });
    }

    pub fn delete(&mut self, key: &(impl AnyKey + ?Sized)) {
        let key = key.any_name();
        self.writes.push(Write::Delete { key: key.into() });
    }

    pub fn append<T: Serialize>(&mut self, log: &(impl KeyOf<T> + ?Sized), entry: &T) {
        let log = log.name();
        self.writes.push(Write::Append {
            log: log.into(),
            value: encode(entry),
        });
    }

    /// Removes the entries numbered below `before`. The newest always stays, so numbers never
    /// repeat.
    pub fn trim(&mut self, log: &(impl AnyKey + ?Sized), before: u64) {
        let log = log.any_name();
        self.writes.push(Write::Trim {
            log: log.into(),
            before,
        });
    }

    /// Removes the whole log. Its numbers begin again.
    pub fn erase(&mut self, log: &(impl AnyKey + ?Sized)) {
        let log = log.any_name();
        self.writes.push(Write::Erase { log: log.into() });
    }

    pub fn reset(&mut self, counter: &str) {
        self.writes.push(Write::Reset {
            counter: counter.into(),
        });
    }

    pub fn add(&mut self, counter: &str, amount: i64) {
        self.writes.push(Write::Add {
            counter: counter.into(),
            amount,
        });
    }

    /// Jobs of one queue run one after another, and different queues run in parallel.
    pub fn enqueue(&mut self, queue: &str, payload: &impl Serialize) {
        self.writes.push(Write::Enqueue {
            job: NewJob::new(queue, String::new(), payload),
        });
    }

    pub fn enqueue_placed(&mut self, placement: &Placement, queue: &str, payload: &impl Serialize) {
        let placement = match placement {
            Placement::Here => "~@".into(),
            Placement::Near(seat) => format!("~{seat}"),
            Placement::At(seat) => seat.clone(),
        };
        self.writes.push(Write::Enqueue {
            job: NewJob::new(queue, placement.replace('\n', " "), payload),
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
        self.hold(lease);
        self.writes.push(Write::Finish {
            queue: lease.queue.clone(),
        });
    }

    /// Records how far the leased job has come. The lease stays.
    pub fn amend(&mut self, lease: &Lease, payload: &impl Serialize) {
        self.hold(lease);
        self.writes.push(Write::Amend {
            queue: lease.queue.clone(),
            payload: encode(payload),
        });
    }

    /// Gives the leased job back, to run again at `until` in its old place.
    pub fn postpone(&mut self, lease: &Lease, until: Timestamp) {
        self.hold(lease);
        self.writes.push(Write::Postpone {
            queue: lease.queue.clone(),
            until,
        });
    }

    /// Tells every gateway's [`super::Signals`] once the commit is applied.
    pub fn signal(&mut self, topic: &str) {
        self.signals.push(topic.into());
    }
}
