//! The job behind `/compress`. It waits in the conversation's queue, so that no turn runs beside
//! it.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use super::conclusion::explain;
use super::turn::{Payload, QUEUE, Turns};
use crate::agent::{Failure, History, Mandate, Outcome};
use crate::base::random;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Place, Stamp, StopSignals, Text};
use crate::config::{BotId, MAX_BOTS};
use crate::store::{Commit, Error, Lease, Result, Store, settle};

#[derive(Serialize, Deserialize)]
pub struct Compress {
    pub bot: BotId,
    pub place: Place,
    pub stamp: Stamp,
}

impl Compress {
    pub fn enqueue(self, commit: &mut Commit) {
        commit.enqueue(
            &format!("{QUEUE}{}", self.place.conversation()),
            &Payload::Compress(Box::new(self)),
        );
    }

    pub(super) async fn is_pending(store: &Store, place: &Place) -> Result<bool> {
        let jobs = store
            .queued(&format!("{QUEUE}{}", place.conversation()), 2 * MAX_BOTS)
            .await?;
        Ok(jobs.iter().any(|job| matches!(job, Payload::Compress(_))))
    }

    pub(super) async fn perform(self, turns: &Turns, lease: Lease) -> Result<()> {
        let mandate = &Mandate::new(
            random::id(),
            self.bot,
            self.place,
            self.stamp,
            lease,
            turns.config.get(),
        );
        let (store, chat) = (turns.store(), &mandate.place.chat);
        let mut signals = StopSignals::new(store, chat);
        let is_stopped = || mandate.stamp.is_void(store, chat);
        let working = AssertUnwindSafe(compress(turns, mandate)).catch_unwind();
        let card = if is_stopped().await? {
            None
        } else {
            tokio::select! {
                () = turns.shutdown.cancelled() => return mandate.pay(store).await,
                stopped = signals.until(is_stopped) => stopped.map(|()| None)?,
                ended = working => match ended {
                    Ok(Err(Error::Unreadable { .. })) | Err(_) => Some(failed(&Failure::Internal, &mandate.bot)),
                    Ok(card) => card?,
                },
            }
        };
        let finish = || async {
            let mut transaction = store.begin();
            transaction.finish(&mandate.lease);
            if let Some(card) = &card {
                outbox::post(
                    &mut transaction,
                    &Delivery::new(&mandate.place, card.clone().by(&mandate.bot)),
                );
            }
            let charges = mandate.wind_up(&mut transaction).await?;
            transaction.commit().await.map(|()| charges.stored())
        };
        settle(finish).await
    }
}

fn failed(failure: &Failure, bot: &BotId) -> Card {
    Card::error(explain(failure).with("bot", bot))
}

async fn compress(turns: &Turns, mandate: &Mandate) -> Result<Option<Card>> {
    let Mandate {
        bot, place, config, ..
    } = mandate;
    let outcome = match turns.crew.agent(mandate).await? {
        Ok(agent) => {
            let mut history = History::load(
                turns.store(),
                &place.conversation(),
                bot,
                config.store.keep_entries,
            )
            .await?;
            match agent.compress(&mut history).await {
                Ok((before, after)) => {
                    return Ok(Some(Card::info(
                        Text::new("compressed")
                            .with("before", before)
                            .with("after", after),
                    )));
                }
                Err(interruption) => interruption.outcome()?,
            }
        }
        Err(failure) => Outcome::Failed(failure),
    };
    Ok(match outcome {
        Outcome::Failed(failure) => Some(failed(&failure, bot)),
        Outcome::Paused(_) => Some(Card::warning(Text::new("not_compressed"))),
        _ => None,
    })
}
