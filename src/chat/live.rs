//! The one card that shows a slow turn at work. Its updates are lossy: none is queued, and only its
//! id is stored.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::cards::{Form, People};
use super::channel::{Post, SendError};
use super::{Card, Chats, MessageId, Place, Said, outbox};
use crate::base::lock;
use crate::base::time::{DAY, MINUTE, Timestamp};
use crate::config::AccountId;
use crate::store::{Commit, Lease, Result, patiently};

const FIRST_SHOWN_AFTER: Duration = Duration::from_millis(1500);
const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// A live card that is, or may be, in the chat. The turn's last word takes its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Live {
    pub(super) account: AccountId,
    /// The key under which it was sent.
    pub(super) key: String,
    /// `None` if the platform's answer never came.
    pub(super) message: Option<MessageId>,
}

pub struct LiveCard<'a> {
    /// Names the turn, across restarts.
    pub turn: &'a str,
    pub lease: &'a Lease,
    pub place: &'a Place,
    pub reply_to: Option<&'a MessageId>,
}

/// The wait after a card has been shown `times` times. It grows, because each update counts against
/// a quota.
fn pause_after(times: u32) -> Duration {
    (Duration::from_secs(3) * 3u32.pow(times.clamp(1, 9) - 1) / 2u32.pow(times.clamp(1, 9) - 1))
        .min(MINUTE)
}

impl LiveCard<'_> {
    fn key(&self) -> String {
        format!("live:{}", self.turn)
    }

    /// Shows `progress`, where it has something to show, until `done`. A call in flight is awaited,
    /// so that it cannot land on top of the final card.
    pub async fn run(
        &self,
        chats: &Chats,
        progress: impl Fn() -> Option<Card>,
        done: &CancellationToken,
    ) -> Result<Option<Live>> {
        let key = self.key();
        let mut live: Option<Live> = patiently(|| chats.store.get(&key)).await?;
        let (mut wait, mut times, mut shown) = (FIRST_SHOWN_AFTER, 0, None);
        while done.run_until_cancelled(sleep(wait)).await.is_some() {
            let Some(card) = progress().filter(|card| shown.as_ref() != Some(card)) else {
                wait = LOOK_AGAIN;
                continue;
            };
            wait = match self.show(chats, &card, &mut live).await {
                Ok(Some(least)) => {
                    times += 1;
                    shown = Some(card).filter(|_| live.is_some());
                    pause_after(times).max(least)
                }
                Ok(None) => LOOK_AGAIN,
                Err(error) => {
                    tracing::warn!(%error, "cannot show progress");
                    MINUTE
                }
            };
        }
        Ok(live)
    }

    /// Forgets the card, in the commit that hands it to the outbox.
    pub fn close(&self, commit: &mut Commit) {
        commit.delete(&self.key());
    }

    /// Returns the least time to wait after a call, or `None` if now is not the moment for one.
    async fn show(
        &self,
        chats: &Chats,
        card: &Card,
        live: &mut Option<Live>,
    ) -> Result<Option<Duration>> {
        let view = chats.view();
        let connection = match live {
            Some(live) => view.connection(&live.account),
            None => view.voice(card.author.as_ref(), self.place),
        };
        let Some(connection) = connection else {
            return Ok(None);
        };
        let channel = &connection.channel;
        let may_repeat =
            !channel.is_idempotent() && live.as_ref().is_some_and(|live| live.message.is_none());
        // Waiting messages go first: they were said earlier, and may be waiting out a rate limit.
        if may_repeat
            || !outbox::waiting(&chats.store, &self.place.chat, 1)
                .await?
                .is_empty()
            || !lock(&chats.pacer).admit_spare(Instant::now(), &connection.limits(self.place))
        {
            return Ok(None);
        }

        let (content, _) =
            view.cards
                .first_part(card, self.place, &People::default(), Form::default());
        let outcome = if let Some(message) = live.as_ref().and_then(|live| live.message.as_ref()) {
            channel.edit(self.place, message, &content).await
        } else {
            let sending = Live {
                account: connection.account.id.clone(),
                key: format!("{}-live", self.turn),
                message: None,
            };
            // Stored first: after a crash in between, the same key finds the card again.
            self.keep(chats, card, &sending).await?;
            let post = Post {
                place: self.place,
                reply_to: self.reply_to,
                content: &content,
                key: &sending.key,
            };
            let sent = channel.send(post).await;
            let may_exist = live.is_some() || matches!(sent, Ok(_) | Err(SendError::Unknown(_)));
            *live = may_exist.then(|| Live {
                message: sent.as_ref().ok().cloned(),
                ..sending
            });
            if let Some(live) = live.as_ref().filter(|_| sent.is_ok()) {
                self.keep(chats, card, live).await?;
            }
            sent.map(drop)
        };
        let failure = outcome
            .inspect_err(|error| tracing::debug!(%error, "a progress update was lost"))
            .err();
        Ok(Some(if let Some(SendError::RetryAfter(wait)) = failure {
            wait
        } else {
            Duration::ZERO
        }))
    }

    async fn keep(&self, chats: &Chats, card: &Card, live: &Live) -> Result<()> {
        let mut commit = Commit::default();
        commit.hold(self.lease);
        commit.put_until(&self.key(), live, Timestamp::now() + 14 * DAY);
        if let Some(message) = &live.message {
            Said::by(card.author.as_ref(), &card.markdown).record(
                &mut commit,
                &self.place.chat,
                message,
            );
        }
        chats.store.commit(commit).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ten_minute_turn_costs_few_updates() {
        let mut elapsed = FIRST_SHOWN_AFTER;
        let moments = (1..).map(|times| {
            let shown_at = elapsed;
            elapsed += pause_after(times);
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
}
