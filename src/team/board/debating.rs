//! A stage that is a debate.

use super::prose::{self, bullet_list, sections};

use super::task::LogEvent;
use super::worker::{StepError, StepOutcome, StepResult, Worker};
use crate::agent::Environment;
use crate::base::text::truncate_end;
use crate::chat::markdown::code_block;

use crate::config::workflow::DebateStage;
use crate::host::workspace::Workspace;
use crate::store;
use crate::team::debate::{self, Debate, DebateOutcome, Said, Venue};
use crate::team::workflow::{BlockReason, Event};

/// Every team is sent the background, so each of its parts is kept short.
const LONGEST_PART: usize = 2500;
const LONGEST_QUESTION: usize = 3000;

impl Worker<'_> {
    pub(super) async fn debate(
        &self,
        DebateStage {
            mode,
            teams,
            question,
        }: &DebateStage,
    ) -> StepResult<StepOutcome> {
        let task = self.task;
        let chair = self.agent_builder().await?;
        let projects = &chair.room.projects;
        let (workspace, diff) = match self.code_as_it_stands().await {
            Ok(found) => found,
            Err(StepError::Block(_)) if !task.run.workflow.uses_git() => {
                let readable = projects.iter().map(|it| it.path.clone()).collect();
                (
                    task.folder(self.config, "files", readable)
                        .with_mirrors(projects),
                    String::new(),
                )
            }
            Err(trouble) => return Err(trouble),
        };
        let environment = Environment {
            workspace,
            ..chair.chat_environment()
        };
        let venue = Venue::new(chair, environment).await?;
        let question = format!(
            "{}\n{}",
            task.details.title,
            question.as_deref().unwrap_or_default()
        );
        let motion = debate::Motion {
            id: format!("task-{}-{}", task.slug, task.run.context_version),
            question: truncate_end(question.trim(), LONGEST_QUESTION),
            background: self.background(diff).await?,
            mode: *mode,
            teams: teams.clone(),
        };
        Ok(match debate::hold(&venue, &motion).await? {
            DebateOutcome::Verdict(verdict) => {
                StepOutcome::Event(Event::Debated(verdict.debate, verdict.markdown))
            }
            DebateOutcome::NoVerdict(why) => {
                StepOutcome::Event(Event::Blocked(BlockReason::NoVerdict.because(why)))
            }
        })
    }

    /// A checkout of the task's commit with its diff, or else of the project's newest. People's own
    /// may be on any branch.
    async fn code_as_it_stands(&self) -> StepResult<(Workspace, String)> {
        let (site, folder) = (
            self.site().await?,
            self.task.folder(self.config, "copy", Vec::new()),
        );
        let (commit, diff) = match self.commits() {
            Ok((base, commit)) => (
                commit.to_owned(),
                site.repository.diff(&base.commit, commit).await?.patch,
            ),
            Err(_) => (site.base().await?.1, String::new()),
        };
        site.check_out(&folder, &commit).await?;
        Ok((folder, diff))
    }

    async fn background(&self, diff: String) -> store::Result<String> {
        let (run, short) = (&self.task.run, |text: String| {
            truncate_end(&text, LONGEST_PART)
        });
        let mut results = run
            .outputs
            .results
            .iter()
            .rev()
            .map(|(stage, result)| format!("### {stage}\n{}", prose::result(result)));
        Ok(sections(
            "##",
            [
                (
                    "The task",
                    short(
                        run.plan
                            .order
                            .as_ref()
                            .map_or_else(|| self.task.details.request.clone(), prose::order),
                    ),
                ),
                (
                    "Why it came back",
                    short(
                        run.work
                            .rework_reason
                            .as_ref()
                            .map(prose::setback)
                            .unwrap_or_default(),
                    ),
                ),
                (
                    "The latest result",
                    short(results.next().unwrap_or_default()),
                ),
                (
                    "What the sides of that debate said",
                    self.sides_just_heard().await?,
                ),
                (
                    "Contract",
                    short(
                        run.plan
                            .design
                            .as_ref()
                            .map(prose::design)
                            .unwrap_or_default(),
                    ),
                ),
                (
                    "The change",
                    if diff.is_empty() {
                        diff
                    } else {
                        code_block(&short(diff))
                    },
                ),
                (
                    "Earlier results, the newest first",
                    short(results.collect()),
                ),
            ],
        ))
    }

    /// Empty unless the last thing that gave a result was a debate.
    async fn sides_just_heard(&self) -> store::Result<String> {
        let log = self.task.log(self.all.store()).await?;
        let last = log.iter().rev().find(|it| {
            matches!(
                it.what,
                LogEvent::Event(Event::Debated(..) | Event::Submitted(..))
            )
        });
        let Some(LogEvent::Event(Event::Debated(number, _))) = last.map(|entry| &entry.what) else {
            return Ok(String::new());
        };
        let Some(debate) = Debate::load(self.all.store(), *number).await? else {
            return Ok(String::new());
        };
        let share = 2 * LONGEST_PART / debate.statements.len().max(1);
        Ok(bullet_list(debate.statements.iter().filter_map(
            |statement| {
                let Said::Ballot(ballot) = &statement.said else {
                    return None;
                };
                let side = &debate.record.sides.get(statement.call.seat)?.name;
                Some(truncate_end(
                    &format!("{side}: {} {}", ballot.position, ballot.argument),
                    share,
                ))
            },
        )))
    }
}
