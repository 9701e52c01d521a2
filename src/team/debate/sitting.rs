//! Holds a debate: asks whoever the plan names next, until there is a verdict or none can be had.

use std::sync::Arc;

use futures_util::future::join_all;

use super::cards;
use super::docket::{self, DebateIndex};
use super::plan::{Next, Showing};
use super::prose::Prose;
use super::record::{Call, Debate, DebateRecord, Motion};
use super::seating::DebateRefusal;
use super::speaker;
use super::venue::{SpendBaseline, Venue};
use super::verdict::{Ending, Verdict};
use crate::agent::{Interruption, RunError, RunResult};
use crate::chat::{Epochs, outbox};
use crate::store::{Error, Result, Transaction, retry_on_conflict};
use crate::team::room::{RoomTransaction, TranscriptEntry};

pub enum DebateOutcome {
    Verdict(Verdict),
    /// Why, as Markdown. Held again, it asks only those who were absent when it ended.
    NoVerdict(String),
}

/// Holds the debate `motion.id`, or takes it up where it was. It may be dropped at any point. Of a
/// pause, the caller tells the chat.
pub async fn hold(venue: &Venue<'_>, motion: &Motion) -> RunResult<DebateOutcome> {
    let language = venue.context().config.language;
    let opened = retry_on_conflict(|| open(venue, motion)).await?;
    let number = match opened.ok_or(RunError::STOPPED)? {
        Ok(number) => number,
        Err(refusal) => return Ok(DebateOutcome::NoVerdict(refusal.to_string())),
    };
    let debate = load(venue, number).await?;
    let baseline = SpendBaseline {
        earlier: debate.spent(),
        metered: venue.context().meter.total(),
    };
    match debate.record.ending {
        Some(Ending::Verdict(verdict)) => return Ok(DebateOutcome::Verdict(verdict)),
        Some(Ending::NoVerdict(_)) => commit(venue, &debate, baseline, Change::Reopen).await?,
        None => {}
    }

    // Each pass stores a statement for every call of a finite plan, or returns.
    loop {
        let debate = load(venue, number).await?;
        match debate.next() {
            Next::Ask(calls) => ask_all(venue, debate, &calls, baseline).await?,
            Next::Decide(ruling) => {
                let verdict = debate.verdict(ruling, language);
                let ending = Ending::Verdict(verdict.clone());
                commit(venue, &debate, baseline, Change::End(&ending)).await?;
                return Ok(DebateOutcome::Verdict(verdict));
            }
            Next::GiveUp(reason) => {
                let why = Prose(&debate, language).no_verdict(&reason);
                let ending = Ending::NoVerdict(reason);
                commit(venue, &debate, baseline, Change::End(&ending)).await?;
                return Ok(DebateOutcome::NoVerdict(why));
            }
        }
    }
}

/// Asks for some statements of one round, all at once.
async fn ask_all(
    venue: &Venue<'_>,
    debate: Debate,
    calls: &[Call],
    baseline: SpendBaseline,
) -> RunResult<()> {
    let round = calls[0].round;
    if debate.showing() == Showing::Digests && debate.record.digests < round {
        commit(venue, &debate, baseline, Change::Digest(round)).await?;
    }

    // All are awaited, so that a pause throws away nothing that is already being paid for.
    let debate = Arc::new(debate);
    let asking = calls
        .iter()
        .map(|call| Box::pin(speaker::ask(venue, &debate, *call, baseline)));
    let result: RunResult<()> = join_all(asking).await.into_iter().collect();
    if let Err(RunError::Interrupted(Interruption::Paused(_))) = result {
        commit(venue, &debate, baseline, Change::Pause).await?;
    }
    result
}

/// Returns the debate's number, having stored it if it is new. `None` if the run may no longer act.
async fn open(venue: &Venue<'_>, motion: &Motion) -> Result<Option<Result<u64, DebateRefusal>>> {
    let context = venue.context();
    let mut transaction = venue.store().begin();
    if !context.may_act(&mut transaction).await? {
        return Ok(None);
    }
    if let Some(number) = transaction.read(&docket::id_key(&motion.id)).await? {
        return Ok(Some(Ok(number)));
    }

    let docket = DebateIndex::read(&mut transaction).await?;
    let room = &venue.chair.room;
    let drafted = docket.draft(venue.store(), &context.config, room, &context.place, motion);
    let mut record = match drafted.await? {
        Ok(record) => record,
        Err(refusal) => return Ok(Some(Err(refusal))),
    };
    record.stage_of = context
        .assignment
        .as_ref()
        .map(|assignment| assignment.task);
    let number = record.number;
    docket.file(&mut transaction, &context.config, record);
    transaction.commit().await?;
    Ok(Some(Ok(number)))
}

async fn load(venue: &Venue<'_>, number: u64) -> Result<Debate> {
    let debate = Debate::load(venue.store(), number).await?;
    debate.ok_or_else(|| Error::Unreadable {
        key: format!("debate:{number}"),
        reason: "it is missing".into(),
    })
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

/// Stores a change to the debate, with the charges so far.
async fn commit(
    venue: &Venue<'_>,
    debate: &Debate,
    baseline: SpendBaseline,
    change: Change<'_>,
) -> RunResult<()> {
    let context = venue.context();
    let attempt = || async {
        let mut transaction = venue.store().begin();
        let Some(record) = DebateRecord::read(&mut transaction, debate.record.number).await? else {
            return Ok(Err(RunError::STOPPED));
        };
        if !context.may_act(&mut transaction).await? {
            return Ok(Err(RunError::STOPPED));
        }
        let mut debate = Debate {
            record,
            statements: debate.statements.clone(),
        };
        debate.record.spent = baseline.spent(context);
        apply(venue, &mut transaction, &mut debate, change).await?;
        debate.record.save(&mut transaction);
        let charges = context
            .meter
            .write_charges(&mut transaction, &context.config);
        transaction.commit().await?;
        charges.mark_stored();
        Ok(Ok(()))
    };
    retry_on_conflict(attempt).await?
}

async fn apply(
    venue: &Venue<'_>,
    transaction: &mut Transaction<'_>,
    debate: &mut Debate,
    change: Change<'_>,
) -> Result<()> {
    let context = venue.context();
    let language = context.config.language;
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
                delivery.stamp = Some(context.stamp.clone());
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
                let entry = TranscriptEntry::Bot {
                    bot: record.chair.clone(),
                    text,
                    to: None,
                    elsewhere: true,
                };
                let epochs = Epochs::read(transaction, &record.place.chat).await?;
                RoomTransaction::open(
                    transaction,
                    &context.config,
                    &venue.chair.room,
                    &epochs,
                    &record.place,
                )
                .await?
                .record(&entry)
                .await?;
            }
            if record.stage_of.is_none() {
                let mut docket = DebateIndex::read(transaction).await?;
                docket.strike(record.number);
                docket.save(transaction);
            }
        }
    }
    Ok(())
}
