//! The live card: the one message that shows a slow turn's progress, and is edited as it goes on.
//!
//! Updates bypass the outbox and may be lost. Only the card's id is stored.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::cards::RenderedMessage;
use super::channel::{OutgoingMessage, SendError};
use super::connection::Connection;
use super::{Card, Chats, LiveMessage, MessageId, Place, QuotableMessage, outbox};
use crate::base::lock;
use crate::base::time::{DAY, MINUTE, Timestamp};
use crate::config::ChatId;
use crate::store::{Collection, Commit, Key, Lease, Result, Store, retry_while_unavailable};

/// The live card of each running turn.
const LIVE_MESSAGES: Collection<LiveMessage> = Collection::new("live:");
const LIVE_MESSAGE_TTL: Duration = DAY.saturating_mul(14);

const FIRST_SHOWN_AFTER: Duration = Duration::from_millis(1500);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MIN_UPDATE_INTERVAL: Duration = Duration::from_secs(3);
const MAX_UPDATE_INTERVAL: Duration = MINUTE;
/// The console has no quota, so its text can flow.
const CONSOLE_INTERVAL: Duration = Duration::from_millis(250);

/// Sends and updates the live card of one turn.
pub struct LiveCard<'a> {
    /// The turn's id, which stays the same across restarts.
    pub turn: &'a str,
    pub lease: &'a Lease,
    pub place: &'a Place,
    pub reply_to: Option<&'a MessageId>,
}

/// The wait after a number of `updates`. It grows by half each time, because each update counts
/// against a quota.
fn interval_after(updates: u32) -> Duration {
    // The cap is reached by then, and a larger exponent could overflow.
    let exponent = updates.clamp(1, 9) - 1;
    let interval = MIN_UPDATE_INTERVAL * 3u32.pow(exponent) / 2u32.pow(exponent);
    interval.min(MAX_UPDATE_INTERVAL)
}

/// Sleeps for `wait`, but only for `min_wait` once `is_alarmed`.
async fn sleep_unless_alarmed(min_wait: Duration, wait: Duration, is_alarmed: impl Fn() -> bool) {
    let due = Instant::now() + wait;
    sleep(min_wait).await;
    while Instant::now() < due && !is_alarmed() {
        sleep_until(due.min(Instant::now() + POLL_INTERVAL)).await;
    }
}

impl LiveCard<'_> {
    fn key(&self) -> Key<LiveMessage> {
        LIVE_MESSAGES.key(self.turn)
    }

    /// Shows what `progress` returns until `done` is cancelled. A call in flight is awaited, so
    /// that it cannot overwrite the final card.
    ///
    /// Updates grow rare, but one is made at once when `alarm` gives a new value.
    pub async fn run(
        &self,
        chats: &Chats,
        progress: impl Fn() -> Option<Card>,
        alarm: impl Fn() -> Option<u32>,
        done: &CancellationToken,
    ) -> Result<Option<LiveMessage>> {
        let key = self.key();
        let mut live = retry_while_unavailable(|| chats.store.get(&key)).await?;
        let is_console = self.place.chat == ChatId::console();
        let mut wait = FIRST_SHOWN_AFTER;
        let mut updates = 0;
        let mut shown = None;
        let mut min_wait = wait;
        let mut known_alarm = None;
        loop {
            if is_console {
                wait = CONSOLE_INTERVAL;
                min_wait = CONSOLE_INTERVAL;
            }
            let due = sleep_unless_alarmed(min_wait, wait, || alarm() > known_alarm);
            if done.run_until_cancelled(due).await.is_none() {
                break;
            }
            known_alarm = alarm();
            min_wait = POLL_INTERVAL;
            let Some(card) = progress().filter(|card| shown.as_ref() != Some(card)) else {
                wait = POLL_INTERVAL;
                continue;
            };
            wait = match self.show(chats, &card, &mut live).await {
                Ok(Some(asked_for)) => {
                    updates += 1;
                    min_wait = asked_for.max(MIN_UPDATE_INTERVAL);
                    shown = if live.is_some() { Some(card) } else { None };
                    interval_after(updates).max(min_wait)
                }
                Ok(None) => POLL_INTERVAL,
                Err(error) => {
                    tracing::warn!(%error, "cannot show progress");
                    MAX_UPDATE_INTERVAL
                }
            };
        }
        Ok(live)
    }

    /// Forgets the card, in the commit that hands it to the outbox.
    pub fn close(&self, commit: &mut Commit) {
        commit.delete(&self.key());
    }

    /// The card as the store knows it, for ending a turn that is not running.
    pub async fn stored(&self, store: &Store) -> Result<Option<LiveMessage>> {
        store.get(&self.key()).await
    }

    /// Sends or edits the card. Returns how long the platform asks to wait before the next call, or
    /// `None` if no call was made.
    async fn show(
        &self,
        chats: &Chats,
        card: &Card,
        live: &mut Option<LiveMessage>,
    ) -> Result<Option<Duration>> {
        let snapshot = chats.snapshot();
        let connection = match live {
            Some(live) => snapshot.connection(&live.account),
            None => snapshot.connection_for_bot(card.author.as_ref(), self.place),
        };
        let Some(connection) = connection else {
            return Ok(None);
        };

        let is_id_lost = live.as_ref().is_some_and(|live| live.message.is_none());
        if is_id_lost && !connection.channel.is_idempotent() {
            // Sending again might show a second card.
            return Ok(None);
        }
        // Waiting messages go first: they were said earlier, and may be waiting out a rate limit.
        let waiting = outbox::waiting(&chats.store, &self.place.chat, 1).await?;
        if !waiting.is_empty() {
            return Ok(None);
        }
        let limits = connection.rate_limits(self.place);
        let is_admitted = lock(&chats.pacer).admit_optional(Instant::now(), &limits);
        if !is_admitted {
            return Ok(None);
        }

        let content = snapshot.renderer.render_simple(card, self.place);
        let error = match live.as_ref().and_then(|live| live.message.as_ref()) {
            Some(message) => {
                // If another run has taken the turn over, the card may hold its answer by now.
                chats.store.check_lease(self.lease).await?;
                let edit = connection.channel.edit(self.place, message, &content);
                edit.await.err()
            }
            None => self.send(chats, connection, card, &content, live).await?,
        };
        if let Some(live) = live
            && error.is_none()
        {
            live.shown = content.source;
        }
        if let Some(error) = error {
            tracing::debug!(%error, "a progress update was lost");
            if let SendError::RetryAfter(wait) = error {
                return Ok(Some(wait));
            }
        }
        Ok(Some(Duration::ZERO))
    }

    /// Sends the card as a new message and updates `live`. Returns the platform's error, if any.
    async fn send(
        &self,
        chats: &Chats,
        connection: &Connection,
        card: &Card,
        content: &RenderedMessage,
        live: &mut Option<LiveMessage>,
    ) -> Result<Option<SendError>> {
        let mut pending = LiveMessage {
            account: connection.account.id.clone(),
            idempotency_key: format!("{}-live", self.turn),
            message: None,
            shown: String::new(),
        };
        // It is stored first, so that after a crash the same key finds the card again.
        self.save(chats, card, &pending).await?;

        let message = OutgoingMessage {
            place: self.place,
            reply_to: self.reply_to,
            in_thread: false,
            content,
            idempotency_key: &pending.idempotency_key,
        };
        let result = connection.channel.send(message).await;
        match result {
            Ok(id) => {
                pending.message = Some(id);
                let sent = live.insert(pending);
                self.save(chats, card, sent).await?;
                Ok(None)
            }
            Err(error) => {
                let may_exist = live.is_some() || matches!(error, SendError::Unknown(_));
                if may_exist {
                    *live = Some(pending);
                }
                Ok(Some(error))
            }
        }
    }

    async fn save(&self, chats: &Chats, card: &Card, live: &LiveMessage) -> Result<()> {
        let mut commit = Commit::default();
        commit.require_lease(self.lease);
        commit.put_until(&self.key(), live, Timestamp::now() + LIVE_MESSAGE_TTL);
        if let Some(message) = &live.message {
            let quotable = QuotableMessage::new(card.author.as_ref(), &card.markdown);
            quotable.record(&mut commit, &self.place.chat, message);
        }
        chats.store.commit(commit).await
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::sync::Arc;

    use tokio::sync::mpsc;

    use super::*;
    use crate::base::fake;
    use crate::chat::Layout;
    use crate::chat::fake::FakePlatform;
    use crate::store::fake::FakeDatabase;
    use crate::store::{Error, Job, JobRunner};

    /// Queues a job that never ends by itself, and returns its lease.
    async fn start_job(store: &Store, job_runner: JobRunner) -> Lease {
        let (sender, mut leases) = mpsc::unbounded_channel();
        let perform = move |job: Job| {
            sender.send(job.lease).unwrap();
            pending()
        };
        let give_up = |_| ready(Ok(()));
        tokio::spawn(job_runner.run(perform, give_up, CancellationToken::new()));

        let mut commit = Commit::default();
        commit.enqueue("turn", &());
        store.commit(commit).await.unwrap();
        leases.recv().await.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_turn_that_was_taken_over_leaves_its_card_alone() {
        fake::seed(0);
        let config = Arc::new(crate::config::tests::load(&[], &[]).unwrap());
        let (chat, room) = config.rooms.iter().next().unwrap();
        let place = Place::new(chat.clone(), config.accounts[0].id.clone());
        let platform = FakePlatform::new(config.clone());
        let database = FakeDatabase::new(|_, value| Some(value));
        let (store, job_runner, _connection) = database.connect().await;
        let chats = platform.chats(store.clone());
        let live_card = LiveCard {
            turn: "1",
            lease: &start_job(&store, job_runner).await,
            place: &place,
            reply_to: None,
        };
        let card = |text: &str| Card::from_bot(Layout::Progress, room.coordinator(), text.into());
        let mut live = None;

        for text in ["sent", "edited"] {
            live_card
                .show(&chats, &card(text), &mut live)
                .await
                .unwrap();
            sleep(MIN_UPDATE_INTERVAL).await;
        }
        database.revoke_leases(&store).await;
        let late = live_card.show(&chats, &card("late"), &mut live).await;

        assert!(matches!(late, Err(Error::LeaseLost)));
        assert_eq!(lock(&platform.chat).posts[0].markdown, "edited");
    }

    #[test]
    fn a_ten_minute_turn_costs_few_updates() {
        let mut elapsed = FIRST_SHOWN_AFTER;
        let moments = (1..).map(|updates| {
            let shown_at = elapsed;
            elapsed += interval_after(updates);
            shown_at.as_secs()
        });
        let moments: Vec<_> = moments.take_while(|seconds| *seconds < 600).collect();
        assert_eq!(
            moments,
            [
                1, 4, 9, 15, 25, 41, 63, 98, 149, 209, 269, 329, 389, 449, 509, 569
            ]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_alarm_cuts_a_long_wait_short() {
        for (alarm_after, expected) in [(0, 3), (20, 20), (99, 60)] {
            let began = Instant::now();
            let is_alarmed = || began.elapsed().as_secs() >= alarm_after;
            sleep_unless_alarmed(MIN_UPDATE_INTERVAL, MINUTE, is_alarmed).await;
            assert_eq!(began.elapsed().as_secs(), expected);
        }
    }
}
