//! What keeps a client within a forge's rate limits: waiting when told to, a pause between writes,
//! and conditional requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::header::{ETAG, HeaderMap, HeaderValue};
use tokio::time::{Instant, sleep_until};

use super::{Error, Result};
use crate::base::lock;

/// When the remembered answers grow beyond this, all are forgotten.
const MAX_REMEMBERED_BYTES: usize = 4 << 20;
/// No forge's limit lasts longer, whatever its answer says.
const MAX_PAUSE_SECONDS: u64 = 3600;

/// A successful answer.
#[derive(Clone)]
pub(super) struct Answer {
    pub headers: HeaderMap,
    pub body: Arc<[u8]>,
    /// It is a remembered one, which the forge has confirmed.
    pub is_unchanged: bool,
}

impl Answer {
    pub fn etag(&self) -> Option<&HeaderValue> {
        self.headers.get(ETAG)
    }
}

#[derive(Default)]
pub(super) struct Pacing {
    paused_until: Mutex<Option<Instant>>,
    next_write: Mutex<Option<Instant>>,
    by_path: Mutex<HashMap<String, Answer>>,
}

impl Pacing {
    /// Fails for as long as the forge has asked for no calls.
    pub fn check(&self) -> Result<()> {
        let until = *lock(&self.paused_until);
        match until.and_then(|until| until.checked_duration_since(Instant::now())) {
            Some(left) => Err(Error::RateLimited {
                seconds: left.as_secs().cast_signed() + 1,
            }),
            None => Ok(()),
        }
    }

    pub fn note(&self, error: &Error) {
        if let Error::RateLimited { seconds } = error {
            let pause = Duration::from_secs(seconds.unsigned_abs().min(MAX_PAUSE_SECONDS));
            *lock(&self.paused_until) = Some(Instant::now() + pause);
        }
    }

    /// Waits until `gap` has passed since the write before.
    pub async fn wait_to_write(&self, gap: Duration) {
        let turn = {
            let mut next_write = lock(&self.next_write);
            let turn = next_write.map_or(Instant::now(), |next| next.max(Instant::now()));
            *next_write = Some(turn + gap);
            turn
        };
        sleep_until(turn).await;
    }

    pub fn recall(&self, path: &str) -> Option<Answer> {
        lock(&self.by_path).get(path).cloned()
    }

    pub fn remember(&self, path: &str, answer: &Answer) {
        if answer.etag().is_none() {
            return;
        }
        let mut by_path = lock(&self.by_path);
        by_path.insert(path.into(), answer.clone());
        // The headers of an answer take about a kilobyte.
        let sizes = by_path.values().map(|answer| answer.body.len() + 1024);
        if sizes.sum::<usize>() > MAX_REMEMBERED_BYTES {
            by_path.clear();
        }
    }
}
