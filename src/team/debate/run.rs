//! Runs a debate: asks whoever the plan names next, until there is a verdict or none can be
//! reached.

use std::sync::Arc;

use futures_util::future::join_all;

use super::ending::{DebateEnding, Verdict};
use super::index::DebateIndex;
use super::markdown::DebateMarkdown;
use super::plan::{ChatDetail, NextStep};
use super::record::{DEBATE_NUMBERS, DEBATES, Debate, DebateRecord, Motion, SpeakingSlot};
use super::setup::{DebateSetup, SpendBaseline};
use super::sides::DebateRefusal;
use super::verdict::make_verdict;
use super::{cards, meta_review, speaker};
use crate::agent::{Interruption, RunContext, RunError, RunResult};
use crate::chat::{Epochs, outbox};
use crate::store::{Commit, Error, Result, Transaction, retry_on_conflict};
use crate::team::room::{RoomTransaction, TranscriptEntry};

/// What a run of a debate returns to its job or its task.
pub enum DebateOutcome {
    Verdict(Verdict),
    /// The reason, as Markdown. If the debate is run again, it asks those who were absent when it
    /// ended, and nobody who has answered.
    NoVerdict(String),
}

/// Runs the debate `motion.id`, from wherever it had got to. The future may be dropped at any
/// point. If the debate pauses, it is the caller's job to tell the chat.
pub async fn run(setup: &DebateSetup<'_>, motion: &Motion) -> RunResult<DebateOutcome> {
    let number = match retry_on_conflict(|| find_or_create(setup, motion)).await? {
        Lookup::Found(number) => number,
        Lookup::Refused(refusal) => return Ok(DebateOutcome::NoVerdict(refusal.to_string())),
        Lookup::Stopped => return Err(RunError::STOPPED),
    };
    let debate = load(setup, number).await?;
    let baseline = SpendBaseline {
        spent_earlier: debate.spent(),
        meter_at_start: setup.context().meter.total(),
    };
    match debate.record.ending {
        Some(DebateEnding::Verdict(verdict)) => return Ok(DebateOutcome::Verdict(verdict)),
        Some(DebateEnding::NoVerdict(_)) => {
            update(setup, &debate, baseline, Update::Reopen).await?
        }
        None => {}
    }

    // This ends, since the plan is finite and each pass stores a statement for every slot it asks.
    let language = setup.context().config.language;
    loop {
        let debate = load(setup, number).await?;
        match debate.next_step() {
            NextStep::Ask(slots) => ask_all(setup, debate, &slots, baseline).await?,
            NextStep::Decide(ruling) => {
                let verdict = make_verdict(&debate, ruling, language);
                let ending = DebateEnding::Verdict(verdict.clone());
                update(setup, &debate, baseline, Update::End(&ending)).await?;
                return Ok(DebateOutcome::Verdict(verdict));
            }
            NextStep::GiveUp(reason) => {
                let explanation = DebateMarkdown(&debate, language).no_verdict(&reason);
                let ending = DebateEnding::NoVerdict(reason);
                update(setup, &debate, baseline, Update::End(&ending)).await?;
                return Ok(DebateOutcome::NoVerdict(explanation));
            }
        }
    }
}

/// Asks for some statements of one round, all at once.
async fn ask_all(
    setup: &DebateSetup<'_>,
    debate: Debate,
    slots: &[SpeakingSlot],
    baseline: SpendBaseline,
) -> RunResult<()> {
    let round = slots[0].round;
    if debate.chat_detail() == ChatDetail::Digests && debate.record.digested_rounds < round {
        let post_digests = Update::PostDigests {
            before_round: round,
        };
        update(setup, &debate, baseline, post_digests).await?;
    }

    // All are awaited, so that a pause throws away nothing that is already being paid for.
    let debate = Arc::new(debate);
    let asking = slots
        .iter()
        .map(|slot| Box::pin(speaker::ask(setup, &debate, *slot, baseline)));
    let result: RunResult<()> = join_all(asking).await.into_iter().collect();
    if let Err(RunError::Interrupted(Interruption::Paused(_))) = result {
        update(setup, &debate, baseline, Update::SpendOnly).await?;
    }
    result
}

/// What came of looking for a motion's debate.
enum Lookup {
    /// The debate with this number is in the store.
    Found(u64),
    Refused(DebateRefusal),
    /// The run may no longer act.
    Stopped,
}

async fn find_or_create(setup: &DebateSetup<'_>, motion: &Motion) -> Result<Lookup> {
    let context = setup.context();
    let config = &context.config;
    let mut transaction = setup.store().begin();
    if !context.may_act(&mut transaction).await? {
        return Ok(Lookup::Stopped);
    }
    if let Some(number) = transaction.read(&DEBATE_NUMBERS.key(&motion.id)).await? {
        return Ok(Lookup::Found(number));
    }

    let index = DebateIndex::read(&mut transaction).await?;
    let room = &setup.chair.room;
    let new_record = index.new_record(setup.store(), config, room, &context.place, motion);
    let mut record = match new_record.await? {
        Ok(record) => record,
        Err(refusal) => return Ok(Lookup::Refused(refusal)),
    };
    if let Some(assignment) = &context.assignment {
        record.stage_of = Some(assignment.task);
        record.thread.clone_from(&setup.thread);
    }

    let number = record.number;
    index.save_new_debate(&mut transaction, config, record);
    transaction.commit().await?;
    Ok(Lookup::Found(number))
}

async fn load(setup: &DebateSetup<'_>, number: u64) -> Result<Debate> {
    let debate = Debate::load(setup.store(), number).await?;
    debate.ok_or_else(|| Error::Unreadable {
        key: DEBATES.key(number).as_str().to_owned(),
        reason: "it is missing".into(),
    })
}

/// A change to a debate's record.
#[derive(Clone, Copy)]
enum Update<'a> {
    /// Takes back an ending without a verdict, and the absences that led to it.
    Reopen,
    PostDigests {
        before_round: usize,
    },
    /// Changes nothing but what has been spent.
    SpendOnly,
    End(&'a DebateEnding),
}

/// Commits a change to the debate, together with the charges so far.
async fn update(
    setup: &DebateSetup<'_>,
    debate: &Debate,
    baseline: SpendBaseline,
    update: Update<'_>,
) -> RunResult<()> {
    let context = setup.context();
    let attempt = || async {
        let mut transaction = setup.store().begin();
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
        match update {
            Update::Reopen => reopen(&mut transaction, &mut debate),
            Update::PostDigests { before_round } => {
                post_digests(&mut transaction, context, &mut debate, before_round);
            }
            Update::SpendOnly => {}
            Update::End(ending) => end(&mut transaction, setup, &mut debate, ending).await?,
        }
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

fn reopen(commit: &mut Commit, debate: &mut Debate) {
    for slot in debate.slots_to_retry() {
        commit.delete(&slot.statement_key(debate.record.number));
    }
    debate.record.ending = None;
}

fn post_digests(
    commit: &mut Commit,
    context: &RunContext,
    debate: &mut Debate,
    before_round: usize,
) {
    for round in debate.record.digested_rounds..before_round {
        if debate.ballots(round).next().is_none() {
            continue;
        }
        let card = cards::digest(debate, round, context.config.language);
        let mut delivery = debate.record.delivery(card);
        delivery.epoch_snapshot = Some(context.epoch_snapshot.clone());
        outbox::post(commit, &delivery);
    }
    debate.record.digested_rounds = before_round;
}

async fn end(
    transaction: &mut Transaction<'_>,
    setup: &DebateSetup<'_>,
    debate: &mut Debate,
    ending: &DebateEnding,
) -> Result<()> {
    debate.record.ending = Some(ending.clone());
    let record = &debate.record;
    let card = cards::ending(debate, setup.context().config.language);
    outbox::post(transaction, &record.delivery(card));

    if let DebateEnding::Verdict(verdict) = ending {
        meta_review::remember_verdict(transaction, record).await?;
        add_to_transcript(transaction, setup, record, verdict).await?;
    }
    if record.stage_of.is_none() {
        let mut index = DebateIndex::read(transaction).await?;
        index.remove(record.number);
        index.save(transaction);
    }
    Ok(())
}

/// Shows the verdict to the room's bots, so that they know what "do it, then" means.
async fn add_to_transcript(
    transaction: &mut Transaction<'_>,
    setup: &DebateSetup<'_>,
    record: &DebateRecord,
    verdict: &Verdict,
) -> Result<()> {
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

    let config = &setup.context().config;
    let room = &setup.chair.room;
    let epochs = Epochs::read(transaction, &record.place.chat).await?;
    let mut room_transaction =
        RoomTransaction::open(transaction, config, room, &epochs, &record.place).await?;
    room_transaction.record(&entry).await?;
    Ok(())
}
