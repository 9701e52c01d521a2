//! The job behind `/compress`. It waits in the conversation's queue, so that no turn runs beside it.

use serde::{Deserialize, Serialize};

use super::conclusion::explain;
use super::turn::{QUEUE, Task, Turns};
use crate::agent::{History, Mandate, Outcome};
use crate::base::random;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Place, Stamp, StopSignals, Text};
use crate::config::BotId;
use crate::store::{Commit, Error, Lease, Result, settle};

#[derive(Serialize, Deserialize)]
pub struct Compress {
    pub bot: BotId,
    pub place: Place,
    pub stamp: Stamp,
}

impl Compress {
    pub fn enqueue(self, commit: &mut Commit) {
        commit.enqueue(&format!("{QUEUE}{}", self.place.conversation()), &Task::Compress(Box::new(self)));
    }

    pub(super) async fn perform(self, turns: &Turns, lease: Lease) -> Result<()> {
        let mandate = &Mandate::new(random::id(), self.bot, self.place, self.stamp, lease, turns.config.get());
        let (store, chat) = (turns.store(), &mandate.place.chat);
        let mut signals = StopSignals::new(store, chat);
        let card = match mandate.stamp.is_void(store, chat).await? {
            true => None,
            false => {
                let stopped = async {
                    while !mandate.stamp.is_void(store, chat).await? {
                        signals.next().await;
                    }
                    Ok::<_, Error>(None)
                };
                let card = tokio::select! {
                    () = turns.shutdown.cancelled() => None,
                    card = stopped => Some(card?),
                    card = compress(turns, mandate) => Some(card?),
                };
                let Some(card) = card else { return mandate.pay(store).await };
                card
            }
        };
        let finish = || async {
            let mut transaction = store.begin();
            transaction.finish(&mandate.lease);
            if let Some(card) = &card {
                outbox::post(&mut transaction, &Delivery::new(&mandate.place, card.clone().by(&mandate.bot)));
            }
            let charges = mandate.wind_up(&mut transaction).await?;
            transaction.commit().await.map(|()| charges.stored())
        };
        settle(finish).await
    }
}

async fn compress(turns: &Turns, mandate: &Mandate) -> Result<Option<Card>> {
    let Mandate { bot, place, config, .. } = mandate;
    let outcome = match turns.crew.agent(mandate).await? {
        Ok(agent) => {
            let mut history =
                History::load(turns.store(), &place.conversation(), bot, config.store.keep_entries).await?;
            match agent.compress(&mut history).await {
                Ok((before, after)) => {
                    return Ok(Some(Card::info(Text::new("compressed").with("before", before).with("after", after))));
                }
                Err(interruption) => interruption.outcome()?,
            }
        }
        Err(failure) => Outcome::Failed(failure),
    };
    Ok(match outcome {
        Outcome::Failed(failure) => Some(Card::error(explain(&failure).with("bot", bot))),
        Outcome::Paused(_) => Some(Card::warning(Text::new("not_compressed"))),
        _ => None,
    })
}
