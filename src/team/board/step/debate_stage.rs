//! The step that holds a debate about a task, and gives the debaters its background.

use super::outcome::{StepError, StepOutcome, StepResult};
use super::worker::StepWorker;
use crate::agent::Environment;
use crate::base::text::{bullet_list, truncate_end};
use crate::chat::markdown::code_block;
use crate::config::workflow::DebateStage;
use crate::host::workspace::Workspace;
use crate::store;
use crate::team::board::markdown::{self, optional, sections};
use crate::team::board::task_folders::TaskFolder;
use crate::team::board::task_log::LogEvent;
use crate::team::debate::{self, Debate, DebateOutcome, DebateSetup, StatementContent};
use crate::team::workflow::{BlockReason, Event};

/// Every team is sent the background, so each of its sections is kept short.
const MAX_SECTION_CHARS: usize = 2500;
/// The limit for all the statements of an earlier debate together.
const MAX_STATEMENTS_CHARS: usize = 2 * MAX_SECTION_CHARS;
const MAX_QUESTION_CHARS: usize = 3000;

impl StepWorker<'_> {
    pub async fn run_debate_stage(&self, stage: &DebateStage) -> StepResult<StepOutcome> {
        let task = self.task;
        let chair = self.agent_builder().await?;
        let (workspace, diff) = match self.check_out_for_debate().await {
            Ok(checkout) => checkout,
            // Such a workflow needs no repository, so the debaters read the project as it is.
            Err(StepError::Block(_)) if !task.run.workflow.uses_git() => {
                let projects = &chair.room.projects;
                let paths = projects.iter().map(|project| project.path.clone());
                let folder =
                    task.folder_with_readable(self.config, TaskFolder::Files, paths.collect());
                (folder.with_mirrors(projects), String::new())
            }
            Err(error) => return Err(error),
        };
        let environment = Environment {
            workspace,
            ..chair.chat_environment()
        };
        let thread = task.thread(&chair.room);
        let mut setup = DebateSetup::new(chair, environment).await?;
        setup.thread = thread;

        let stage_question = stage.question.as_deref().unwrap_or_default();
        let question = format!("{}\n{stage_question}", task.details.title);
        let motion = debate::Motion {
            id: format!("task-{}-{}", task.slug, task.run.context_version),
            question: truncate_end(question.trim(), MAX_QUESTION_CHARS),
            background: self.debate_background(&diff).await?,
            mode: stage.mode,
            teams: stage.teams.clone(),
        };
        let event = match debate::run(&setup, &motion).await? {
            DebateOutcome::Verdict(verdict) => Event::Debated(verdict.debate, verdict.markdown),
            DebateOutcome::NoVerdict(reason) => {
                Event::Blocked(BlockReason::NoVerdict.because(reason))
            }
        };
        Ok(StepOutcome::Event(event))
    }

    /// Checks out the task's commit and returns it with its diff. A task without one gets the
    /// newest base, since the project's own folder may be on any branch.
    async fn check_out_for_debate(&self) -> StepResult<(Workspace, String)> {
        let project = self.open_project().await?;
        let folder = self.task.folder(self.config, TaskFolder::Copy);

        let Ok((base, commit)) = self.base_and_commit() else {
            let newest = self.choose_base(&project).await?.commit;
            project.check_out(&folder, &newest).await?;
            return Ok((folder, String::new()));
        };
        let diff = project.repository.diff(&base.commit, commit).await?;
        project.check_out(&folder, commit).await?;
        Ok((folder, diff.patch))
    }

    async fn debate_background(&self, diff: &str) -> store::Result<String> {
        let statements = self.previous_debate_statements().await?;

        let run = &self.task.run;
        let order = markdown::order_or_request(self.task);
        let rework_reason = optional(&run.work.rework_reason, markdown::rework_reason);
        let design = optional(&run.plan.design, markdown::design);
        let mut results = run.outputs.results.iter().rev().map(markdown::stage_result);
        let latest_result = results.next().unwrap_or_default();
        let earlier_results: String = results.collect();
        let change = if diff.is_empty() {
            String::new()
        } else {
            code_block(&shorten(diff))
        };

        Ok(sections([
            ("The task", shorten(&order)),
            ("Why it came back", shorten(&rework_reason)),
            ("The latest result", shorten(&latest_result)),
            ("What the sides of that debate said", statements),
            ("Contract", shorten(&design)),
            ("The change", change),
            (
                "Earlier results, the newest first",
                shorten(&earlier_results),
            ),
        ]))
    }

    /// What each side said, if the task's latest result came from a debate. Otherwise it is empty.
    async fn previous_debate_statements(&self) -> store::Result<String> {
        let mut debate_number = None;
        for entry in self.task.log(self.store()).await? {
            match entry.event {
                LogEvent::Event(Event::Debated(number, _)) => debate_number = Some(number),
                LogEvent::Event(Event::Submitted(..)) => debate_number = None,
                _ => {}
            }
        }
        let Some(number) = debate_number else {
            return Ok(String::new());
        };
        let Some(debate) = Debate::load(self.store(), number).await? else {
            return Ok(String::new());
        };

        let max_chars_each = MAX_STATEMENTS_CHARS / debate.statements.len().max(1);
        let mut lines = Vec::new();
        for statement in &debate.statements {
            if let StatementContent::Ballot(ballot) = &statement.content
                && let Some(side) = debate.record.sides.get(statement.slot.seat)
            {
                let line = format!("{}: {} {}", side.name, ballot.position, ballot.argument);
                lines.push(truncate_end(&line, max_chars_each));
            }
        }
        Ok(bullet_list(lines))
    }
}

fn shorten(section: &str) -> String {
    truncate_end(section, MAX_SECTION_CHARS)
}
