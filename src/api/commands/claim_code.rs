//! The secret code with which `/claim` makes a fleet's first lead.

use crate::base::random;
use crate::base::time::{DAY, Timestamp};
use crate::store::{Collection, Commit, Key, Result, Store, Transaction};

/// The digests of the codes that the gateways of a shared store have printed.
const SHARED_CODES: Collection<()> = Collection::new("claim-code:");

/// It is new at each start, and stored only as a digest. It has 64 bits, so guessing is hopeless at
/// any rate that a chat allows.
pub struct ClaimCode(String);

impl ClaimCode {
    pub fn new() -> Self {
        Self(random::id())
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    /// Lets the other gateways accept this code for a day.
    pub(super) async fn share(&self, store: &Store) -> Result<()> {
        let mut commit = Commit::default();
        commit.put_until(&key(&self.0), &(), Timestamp::now() + DAY);
        store.commit(commit).await
    }

    /// Whether `code` is this one, or one that another gateway has shared.
    pub(super) async fn is_valid(
        &self,
        transaction: &mut Transaction<'_>,
        code: &str,
    ) -> Result<bool> {
        // Digests are compared, so that the time taken says nothing about the code.
        let given = key(code);
        if given.as_str() == key(&self.0).as_str() {
            return Ok(true);
        }
        Ok(transaction.read(&given).await?.is_some())
    }
}

fn key(code: &str) -> Key<()> {
    SHARED_CODES.key(random::fingerprint(&code.to_lowercase()))
}
