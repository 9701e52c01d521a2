//! Limits how many messages of one person may wake bots in a minute.

use crate::base::time::{MINUTE, Timestamp};
use crate::config::PersonId;
use crate::store::{Collection, Result, Transaction};

/// For each person, the messages in their current minute and when that minute ends.
const WINDOWS: Collection<(usize, Timestamp)> = Collection::new("rate:");

/// Counts one message. Returns false, and counts nothing, if the person has reached the limit.
pub async fn try_count_message(
    transaction: &mut Transaction<'_>,
    person: &PersonId,
    max_per_minute: usize,
) -> Result<bool> {
    let key = WINDOWS.key(person);
    let in_a_minute = Timestamp::now() + MINUTE;
    let (count, window_end) = match transaction.read(&key).await? {
        Some((count, window_end)) if window_end < in_a_minute + MINUTE => (count, window_end),
        // A window that ends far in the future began before the clock was set back.
        Some(_) | None => (0, in_a_minute),
    };

    if count >= max_per_minute {
        return Ok(false);
    }
    transaction.put_until(&key, &(count + 1, window_end), window_end);
    Ok(true)
}
