//! Holds a debate: asks whoever the plan names next, until there is a verdict or none can be had.

use std::sync::Arc;

use futures_util::future::join_all;

use super::cards;
use super::docket::{self, Docket};
use super::plan::{Next, Showing};
use super::prose::Prose;
use super::record::{Debate, Motion, Record};
use super::seating::Refusal;
use super::speaker::{self, Spoken};
use super::verdict::{Ending, Verdict};
use crate::agent::{Agent, Pause};
use crate::chat::{Epochs, outbox};
use crate::config::Spend;
use crate::store::{Error, Result, Transaction, settle};
use crate::team::room::{Driver, Entry};

#[derive(Clone, Copy)]
pub(super) struct Tab {
    /// By the debate, before this sitting.
    earlier: Spend,
    /// What the meter showed when the sitting began.
    metered: Spend,
}

impl Tab {
    pub fn spent(self, agent: &Agent) -> Spend {
        self.earlier + (agent.mandate.meter.total() - self.metered)
    }
}

pub enum Held {
    Verdict(Verdict),
    /// Why, as Markdown. Held again, it asks only those who were absent when it ended.
    NoVerdict(String),
    /// The caller tells the chat.
    Paused(Pause),
    Stopped,
}

/// Holds the debate `motion.id` on the agent's mandate, or takes it up where it was. It may be
/// dropped at any point.
pub async fn hold(agent: &Agent<'_>, motion: &Motion) -> Result<Held> {
    let language = agent.mandate.config.language;
    let number = match settle(|| open(agent, motion)).await? {
        Some(Ok(number)) => number,
        Some(Err(refusal)) => return Ok(Held::NoVerdict(refusal.to_string())),
        None => return Ok(Held::Stopped),
    };
    let mut debate = load(agent, number).await?;
    let tab = Tab {
        earlier: debate.spent(),
        metered: agent.mandate.meter.total(),
    };
    if let Some(Ending::Verdict(verdict)) = debate.record.ending {
        return Ok(Held::Verdict(verdict));
    }
    if debate.record.ending.is_some() && !commit(agent, &debate, tab, Change::Reopen).await? {
        return Ok(Held::Stopped);
    }
    // Each pass stores a statement for every call of a finite plan, or returns.
    loop {
        debate = load(agent, number).await?;
        let (ending, held) = match debate.next() {
            Next::Ask(calls) => {
                let is_behind =
                    debate.showing() == Showing::Digests && debate.record.digests < calls[0].round;
                if is_behind && !commit(agent, &debate, tab, Change::Digest(calls[0].round)).await?
                {
                    return Ok(Held::Stopped);
                }
                let debate = Arc::new(debate);
                // All are awaited, so that a pause throws away nothing that is already being paid
                // for.
                let spoken = join_all(
                    calls
                        .iter()
                        .map(|call| Box::pin(speaker::ask(agent, &debate, *call, tab))),
                )
                .await;
                let spoken = spoken.into_iter().collect::<Result<Vec<_>>>()?;
                match spoken
                    .into_iter()
                    .find(|spoken| !matches!(spoken, Spoken::Stored))
                {
                    None => continue,
                    Some(Spoken::Paused(pause))
                        if commit(agent, &debate, tab, Change::Pause).await? =>
                    {
                        return Ok(Held::Paused(pause));
                    }
                    Some(_) => return Ok(Held::Stopped),
                }
            }
            Next::Decide(ruling) => {
                let verdict = debate.verdict(ruling, language);
                (Ending::Verdict(verdict.clone()), Held::Verdict(verdict))
            }
            Next::GiveUp(reason) => {
                let why = Prose(&debate, language).no_verdict(&reason);
                (Ending::NoVerdict(reason), Held::NoVerdict(why))
            }
        };
        return Ok(
            if commit(agent, &debate, tab, Change::End(&ending)).await? {
                held
            } else {
                Held::Stopped
            },
        );
    }
}

/// `None` if the agent may no longer act.
async fn open(agent: &Agent<'_>, motion: &Motion) -> Result<Option<Result<u64, Refusal>>> {
    let (store, mandate) = (&agent.services.store, agent.mandate);
    let mut transaction = store.begin();
    if !mandate.holds(&mut transaction).await? {
        return Ok(None);
    }
    if let Some(number) = transaction.read(&docket::id_key(&motion.id)).await? {
        return Ok(Some(Ok(number)));
    }
    let docket = Docket::read(&mut transaction).await?;
    let record = match docket
        .draft(store, &mandate.config, &agent.room, &mandate.place, motion)
        .await?
    {
        Ok(record) => Record {
            stage_of: mandate.assignment.as_ref().map(|it| it.task),
            ..record
        },
        Err(refusal) => return Ok(Some(Err(refusal))),
    };
    let number = record.number;
    docket.file(&mut transaction, &mandate.config, record);
    transaction.commit().await.map(|()| Some(Ok(number)))
}

async fn load(agent: &Agent<'_>, number: u64) -> Result<Debate> {
    let lost = || Error::Unreadable {
        key: format!("debate:{number}"),
        reason: "it is missing".into(),
    };
    Debate::load(&agent.services.store, number)
        .await?
        .ok_or_else(lost)
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Reopen,
    /// Of the rounds before this one.
    Digest(usize),
    /// Only what was spent.
    Pause,
    End(&'a Ending),
}

/// Returns false if the agent may no longer act.
async fn commit(agent: &Agent<'_>, debate: &Debate, tab: Tab, change: Change<'_>) -> Result<bool> {
    let attempt = || async {
        let (mandate, mut transaction) = (agent.mandate, agent.services.store.begin());
        let stored = Record::read(&mut transaction, debate.record.number).await?;
        let (Some(record), true) = (stored, mandate.holds(&mut transaction).await?) else {
            return Ok(false);
        };
        let mut debate = Debate {
            record: Record {
                spent: tab.spent(agent),
                ..record
            },
            ..debate.clone()
        };
        apply(agent, &mut transaction, &mut debate, change).await?;
        debate.record.save(&mut transaction);
        let charges = mandate.meter.enter(&mut transaction, &mandate.config);
        transaction
            .commit()
            .await
            .map(|()| charges.stored())
            .map(|()| true)
    };
    settle(attempt).await
}

async fn apply(
    agent: &Agent<'_>,
    transaction: &mut Transaction<'_>,
    debate: &mut Debate,
    change: Change<'_>,
) -> Result<()> {
    let (mandate, language) = (agent.mandate, agent.mandate.config.language);
    match change {
        Change::Pause => {}
        Change::Reopen => {
            debate
                .to_ask_again()
                .into_iter()
                .for_each(|call| transaction.delete(&call.key(debate.record.number)));
            debate.record.ending = None;
        }
        Change::Digest(until) => {
            for round in (debate.record.digests..until)
                .filter(|round| debate.ballots(*round).next().is_some())
            {
                let mut delivery = debate
                    .record
                    .delivery(cards::digest(debate, round, language));
                delivery.stamp = Some(mandate.stamp.clone());
                outbox::post(transaction, &delivery);
            }
            debate.record.digests = until;
        }
        Change::End(ending) => {
            debate.record.ending = Some(ending.clone());
            let record = &debate.record;
            outbox::post(
                transaction,
                &record.delivery(cards::ending(debate, language)),
            );
            if let Ending::Verdict(verdict) = ending {
                docket::note_decided(transaction, record).await?;
                // So that the room's bots know what "do it, then" means.
                let text = format!(
                    "Verdict of debate {} on: {}\n{}",
                    record.number,
                    record.title(),
                    verdict.markdown
                );
                let entry = Entry::Bot {
                    bot: record.chair.clone(),
                    text,
                    to: None,
                    elsewhere: true,
                };
                let epochs = Epochs::read(transaction, &record.place.chat).await?;
                Driver::open(
                    transaction,
                    &mandate.config,
                    &agent.room,
                    &epochs,
                    &record.place,
                )
                .await?
                .record(&entry)
                .await?;
            }
            if record.stage_of.is_none() {
                let mut docket = Docket::read(transaction).await?;
                docket.strike(record.number);
                docket.save(transaction);
            }
        }
    }
    Ok(())
}
