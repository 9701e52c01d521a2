//! Writes what a lead has accepted, or takes it back. The lead's word is stored first, and a file
//! that already has the new text counts as done, so a crash at any point is made good at the next
//! start.

use super::conventions::{self, Change, Committed};
use super::proposal::{self, Proposal, State};
use super::revision::Revision;
use super::target::Target;
use super::{Problem, plain_file};
use crate::chat::Place;
use crate::chat::outbox::{self, Delivery};
use crate::config::Config;
use crate::store::{Lease, Result, Store, retry_on_conflict};

/// The running gateway's home. Both refuse while its settings differ from those in force, so that
/// no proposal brings in a rule, an access or a budget that somebody has edited and not reloaded.
pub trait Home: Send + Sync {
    fn check(&self) -> Result<(), Problem>;
    fn take_up(&self) -> Result<(), Problem>;
}

pub async fn perform(
    store: &Store,
    config: &Config,
    home: &dyn Home,
    number: u64,
    asked_in: &Place,
    lease: &Lease,
) -> Result<()> {
    let revision: Option<Revision> = store.get(&proposal::revision_key(number)).await?;
    let outcome = match Proposal::read(&mut store.begin(), number)
        .await?
        .zip(revision)
    {
        Some((proposal, revision))
            if matches!(proposal.state, State::Accepting | State::Undoing) =>
        {
            Some(write(config, home, &proposal, &revision).await)
        }
        _ => None,
    };
    let attempt = || async {
        let mut transaction = store.begin();
        transaction.finish(lease);
        if let Some((proposal, outcome)) = Proposal::read(&mut transaction, number)
            .await?
            .zip(outcome.clone())
        {
            let answer = proposal.conclude(&mut transaction, outcome).await?;
            outbox::post(&mut transaction, &Delivery::new(asked_in, answer));
        }
        transaction.commit().await
    };
    retry_on_conflict(attempt).await
}

async fn write(
    config: &Config,
    home: &dyn Home,
    proposal: &Proposal,
    revision: &Revision,
) -> Result<Option<Committed>, Problem> {
    let (
        Proposal {
            number,
            task,
            target,
            reason,
            ..
        },
        is_undoing,
    ) = (proposal, proposal.state == State::Undoing);
    let (before, after) = (revision.before(), Some(revision.after.as_str()));
    let (from, to) = if is_undoing {
        (after, before)
    } else {
        (before, after)
    };
    if !is_undoing {
        revision.vet(target).map_err(Problem::failed)?;
    }
    match target {
        Target::Conventions(project) => {
            let (verb, suffix) = if is_undoing {
                ("Undo", "-undo")
            } else {
                ("Apply", "")
            };
            let message = format!(
                "{verb} proposal {number} to AGENTS.md\n\nFrom the audit of task #{task}: \
                 {reason}\n"
            );
            // With the diff in it, so that a new store never takes an old proposal's branch for its
            // own.
            let mark: String = crate::base::random::fingerprint(&proposal.diff)
                .chars()
                .take(4)
                .collect();
            let (aside, undoes) = (
                format!("botfleet/proposal-{number}-{mark}{suffix}"),
                proposal.committed.as_ref(),
            );
            conventions::change(
                config,
                project,
                Change {
                    from,
                    to,
                    message,
                    aside,
                    undoes,
                },
            )
            .await
        }
        Target::Home(path) => {
            // Its bot may be gone, or a newer botfleet may have another built-in text.
            let still_fits = is_undoing
                || Target::find(config, None, path).is_some()
                    && (revision.had_a_file || target.built_in(config) == revision.base);
            match plain_file::read(&config.home, path)?.as_deref() {
                now if now == to => home.take_up()?,
                now if now == from && still_fits => replace(config, home, path, from, to)?,
                _ => return Err(Problem::Changed),
            }
            Ok(None)
        }
    }
}

fn replace(
    config: &Config,
    home: &dyn Home,
    path: &str,
    from: Option<&str>,
    to: Option<&str>,
) -> Result<(), Problem> {
    home.check()?;
    plain_file::write(&config.home, path, to)?;
    home.take_up()
        .or_else(|problem| plain_file::write(&config.home, path, from).and(Err(problem)))
}
