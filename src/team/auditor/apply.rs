//! Writes the file of a proposal that a lead has accepted, or restores it after an undo.
//!
//! The lead's decision is stored first, and a file that already has the wanted text counts as
//! written. So after a crash at any point, the job can simply run again.

use super::agents_md::{self, AgentsMdChange, Committed};
use super::plain_file::{self, TextChange};
use super::problem::FileProblem;
use super::proposal::{Proposal, ProposalState, REVISIONS};
use super::revision::Revision;
use super::target::Target;
use crate::base::random;
use crate::chat::Place;
use crate::chat::outbox::{self, Delivery};
use crate::config::Config;
use crate::store::{Lease, Result, Store, retry_on_conflict};

/// How much of the diff's fingerprint is in the name of a proposal's branch.
const FINGERPRINT_CHARS_IN_BRANCH: usize = 4;

/// Reloads the running gateway's home after a proposal has changed a file in it.
///
/// Both methods fail while the settings on disk differ from those in force. Otherwise a proposal
/// could bring in a rule, an access or a budget that somebody has edited and not reloaded.
pub trait HomeReloader: Send + Sync {
    /// Checks that the home could be reloaded, and changes nothing.
    fn check(&self) -> Result<(), FileProblem>;

    /// Puts the home's files in force.
    fn reload_guidance(&self) -> Result<(), FileProblem>;
}

/// Performs the job that carries out a lead's decision on the proposal `number`.
pub async fn perform(
    store: &Store,
    config: &Config,
    reloader: &dyn HomeReloader,
    number: u64,
    asked_in: &Place,
    lease: &Lease,
) -> Result<()> {
    let revision = store.get(&REVISIONS.key(number)).await?;
    let proposal = Proposal::read(&mut store.begin(), number).await?;
    let mut write_result = None;
    if let Some(proposal) = proposal
        && let Some(revision) = revision
        && let ProposalState::Accepting | ProposalState::Undoing = proposal.state
    {
        write_result = Some(write_file(config, reloader, &proposal, &revision).await);
    }

    let attempt = || async {
        let mut transaction = store.begin();
        transaction.finish(lease);
        if let Some(proposal) = Proposal::read(&mut transaction, number).await?
            && let Some(result) = write_result.clone()
        {
            let answer = proposal.record_write(&mut transaction, result).await?;
            outbox::post(&mut transaction, &Delivery::new(asked_in, answer));
        }
        transaction.commit().await
    };
    retry_on_conflict(attempt).await
}

/// Returns the commit with the new text, if git tracks the file.
async fn write_file(
    config: &Config,
    reloader: &dyn HomeReloader,
    proposal: &Proposal,
    revision: &Revision,
) -> Result<Option<Committed>, FileProblem> {
    let target = &proposal.target;
    let is_undoing = proposal.state == ProposalState::Undoing;
    let text = if is_undoing {
        revision.text_change().reversed()
    } else {
        revision.validate(target).map_err(FileProblem::failed)?;
        revision.text_change()
    };

    match target {
        Target::AgentsMd(project) => {
            agents_md::write(config, project, agents_md_change(proposal, text)).await
        }
        Target::HomeFile(path) => {
            let may_write = is_undoing || is_still_applicable(config, target, revision);
            let current = plain_file::read(&config.home, path)?;
            if current.as_deref() == text.to {
                reloader.reload_guidance()?;
            } else if current.as_deref() == text.from && may_write {
                write_and_reload(config, reloader, path, text)?;
            } else {
                return Err(FileProblem::Changed);
            }
            Ok(None)
        }
    }
}

fn agents_md_change<'a>(proposal: &'a Proposal, text: TextChange<'a>) -> AgentsMdChange<'a> {
    let Proposal {
        number,
        task,
        reason,
        ..
    } = proposal;
    let is_undoing = proposal.state == ProposalState::Undoing;
    let verb = if is_undoing { "Undo" } else { "Apply" };
    let suffix = if is_undoing { "-undo" } else { "" };

    // A new store numbers its proposals from 1 again. With the fingerprint, it never mistakes an
    // old proposal's branch for one of its own.
    let fingerprint: String = random::fingerprint(&proposal.diff)
        .chars()
        .take(FINGERPRINT_CHARS_IN_BRANCH)
        .collect();
    AgentsMdChange {
        text,
        commit_message: format!(
            "{verb} proposal {number} to AGENTS.md\n\nFrom the audit of task #{task}: {reason}\n"
        ),
        review_branch: format!("botfleet/proposal-{number}-{fingerprint}{suffix}"),
        undoes: proposal.committed.as_ref(),
    }
}

/// Since the audit, the file's bot may have been removed, or a newer botfleet may have changed the
/// built-in text that the proposal edits.
fn is_still_applicable(config: &Config, target: &Target, revision: &Revision) -> bool {
    if Target::find(config, None, &target.name()).is_none() {
        return false;
    }
    revision.had_a_file || target.built_in_text(config) == revision.base
}

/// If the home does not load with the new text, the old text is put back.
fn write_and_reload(
    config: &Config,
    reloader: &dyn HomeReloader,
    path: &str,
    text: TextChange<'_>,
) -> Result<(), FileProblem> {
    reloader.check()?;
    plain_file::write(&config.home, path, text.to)?;
    if let Err(problem) = reloader.reload_guidance() {
        plain_file::write(&config.home, path, text.from)?;
        return Err(problem);
    }
    Ok(())
}
