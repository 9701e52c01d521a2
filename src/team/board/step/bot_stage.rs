//! The step in which a bot works on a stage.
//!
//! The bot starts from a brief, in a context that holds no chat history, and ends by calling the
//! stage's `submit_*` tool. That tool stores the submission itself.

use async_trait::async_trait;

use super::brief::{self, Brief, Diffs};
use super::brief_repository::RepositoryNotes;
use super::outcome::{StepOutcome, StepResult};
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::agent::{
    Agent, Amendments, Engine, Failure, History, Interruption, Reply, RunError, prompt,
};
use crate::base::lock;
use crate::config::workflow::{BotStage, SubmissionKind};
use crate::jobs::attachments::{AttachmentLoader, Attachments};
use crate::model::{Image, Message};
use crate::store::{self, Commit};
use crate::team::board::task::Task;
use crate::team::board::task_folders::TaskFolder;
use crate::team::workflow::{BlockReason, Event};

/// How often a bot that runs out of steps while making progress gets a fresh context.
const MAX_REFRESHES: u8 = 5;

impl StepWorker<'_> {
    /// Runs the pending probes while the bot works. If they send the work back, the bot is cut off.
    pub async fn run_beside_probes(&self, stage: &BotStage) -> StepResult<StepOutcome> {
        let side_work = self.side_work.lock().await;
        let mut working = Box::pin(self.run_bot_stage(stage));
        let probing = async {
            let probes = Box::pin(self.run_pending_probes()).await?;
            if self.task.run.is_sent_back_by(&probes) {
                return StepResult::Ok(Some(Event::Probed(probes.into())));
            }
            self.store_event(Event::Probed(probes.into())).await?;
            Ok(None)
        };

        let ending_event = tokio::select! {
            outcome = &mut working => return outcome,
            event = probing => event?,
        };
        if let Some(event) = ending_event {
            return Ok(StepOutcome::Event(event));
        }
        drop(side_work);
        working.await
    }

    pub async fn run_bot_stage(&self, stage: &BotStage) -> StepResult<StepOutcome> {
        let task = self.task;
        if let Some(handed_in) = &task.current_stage.handed_in {
            return self.fetch_handed_in_work(handed_in).await;
        }

        let mut project = None;
        if task.run.workflow.uses_git() || (stage.checkout && task.project.is_some()) {
            project = Some(self.open_project().await?);
        }
        let upstream = self.upstream_tasks().await?;
        let mut agent = self.stage_agent(stage, project.as_ref(), &upstream).await?;
        let mut history = self.load_history().await?;
        // A context in which the bot has not yet answered is begun anew.
        let is_fresh = history.messages().len() <= 1;

        let kind = stage.submission_kind;
        let mut setup_failure = None;
        if let Some(project) = &project
            && kind != SubmissionKind::Result
        {
            setup_failure = self
                .prepare_checkout(project, &agent, kind, is_fresh)
                .await?;
        }
        // The file tools refresh the projects' mirrors themselves, but a coding agent reads files
        // without them.
        let workspace = &agent.environment.workspace;
        let refreshed = workspace.refresh_projects().await;
        refreshed.map_err(|problem| BlockReason::Git.because(problem))?;

        let turn = &self.context.run_id;
        if is_fresh {
            let notes = match &project {
                Some(project) => self.read_repository_notes(project, &upstream).await?,
                None => RepositoryNotes::default(),
            };
            let brief = Brief {
                notes,
                task,
                config: self.config,
                submission_kind: kind,
                upstream: &upstream,
                setup_failure,
                max_tokens: agent.max_history_tokens() / 2,
            };
            let message = self.first_message(brief, project.as_ref()).await?;
            history.begin_turn(turn, message, task.amendment_count());
        } else if history.spent_by(turn).is_none() {
            history.continue_turn(turn, Message::user(brief::why_resumed(task)), 0);
        }

        // A coding agent starts its commands itself, so it holds the lock for its whole turn.
        let mut _ports = None;
        if let Engine::CodingAgent(_) = agent.engine
            && let Some(port_lock) = agent.environment.port_lock.take()
        {
            _ports = Some(port_lock.read_owned().await);
        }
        self.run_agent(&agent, &mut history).await
    }

    async fn run_agent(&self, agent: &Agent<'_>, history: &mut History) -> StepResult<StepOutcome> {
        let result = agent.run(history).await;
        if result.as_ref().is_err_and(RunError::poisons_history) {
            let mut commit = Commit::default();
            history.abandon_turn();
            history.save(&mut commit, None, self.context.meter.total());
            self.store().commit(commit).await?;
        }

        let has_made_progress = lock(&self.context.progress).has_changed_files;
        let can_refresh = has_made_progress && self.task.current_stage.refreshes < MAX_REFRESHES;
        match result {
            Ok(Reply::Submitted) => Ok(StepOutcome::AlreadyStored),
            Ok(Reply::Spoke(speech)) => Err(BlockReason::NoSubmission.because(speech.text).into()),
            Ok(Reply::Passed) => Err(BlockReason::NoSubmission.because("").into()),
            Err(RunError::Interrupted(Interruption::Failed(Failure::TooManyModelCalls)))
                if can_refresh =>
            {
                Ok(StepOutcome::Event(Event::Refreshed))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn load_history(&self) -> store::Result<History> {
        let conversation = format!("task-{}-{}", self.task.slug, self.task.run.context_version);
        let keep_entries = self.config.store.keep_entries;
        History::load(self.store(), &conversation, &self.context.bot, keep_entries).await
    }

    /// The brief, with the task's attachments and, for a stage that judges the work, its diff.
    async fn first_message(
        &self,
        brief: Brief<'_>,
        project: Option<&OpenProject<'_>>,
    ) -> StepResult<Message> {
        let details = &self.task.details;
        let attachments = details
            .comments
            .iter()
            .rev()
            .filter_map(|comment| comment.attached.as_ref())
            .chain(&details.attached)
            .collect();
        let (attachment_text, images) = self.fetch_attachments(attachments).await?;

        let needs_diff = matches!(
            brief.submission_kind,
            SubmissionKind::Review | SubmissionKind::Ruling | SubmissionKind::Design
        );
        let mut diffs = None;
        if needs_diff
            && self.task.run.work.change.is_some()
            && let Some(project) = project
        {
            diffs = Some(self.read_diffs(project, brief.submission_kind).await?);
        }

        let text = brief.render(attachment_text, diffs);
        let message = Message::User { text, images };
        Ok(prompt::with_clock(message, self.config))
    }

    async fn read_diffs<'p>(
        &self,
        project: &OpenProject<'p>,
        kind: SubmissionKind,
    ) -> StepResult<Diffs<'p>> {
        let (base, commit) = self.base_and_commit()?;
        let repository = &project.repository;
        let mut since_last_review = None;
        if kind == SubmissionKind::Review
            && let Some(reviewed) = &self.task.run.work.reviewed_commit
        {
            // No branch holds that commit, so git may have removed it.
            since_last_review = repository.diff(reviewed, commit).await.ok();
        }
        Ok(Diffs {
            project: project.settings,
            whole: repository.diff(&base.commit, commit).await?,
            since_last_review,
        })
    }

    /// Downloads attachments to a folder that is part of no commit. Returns a text that describes
    /// them, and the images among them.
    async fn fetch_attachments(
        &self,
        attachments: Vec<&Attachments>,
    ) -> store::Result<(String, Vec<Image>)> {
        let folder = self.task.folder(self.config, TaskFolder::Files);
        let mut loader = AttachmentLoader::new(self.supervisor, self.context, &folder);

        let mut text = String::new();
        for attached in attachments {
            text += &loader.fetch(attached).await?;
        }
        if !text.is_empty() {
            text = format!("Paths are below {}.{text}", folder.root().display());
        }
        Ok((text, loader.images))
    }
}

/// Passes on to the working bot what people add to the work order. The cursor is the number of
/// amendments that the bot has seen.
#[async_trait]
impl Amendments for StepWorker<'_> {
    async fn since(&self, cursor: u64) -> store::Result<Option<(Message, u64)>> {
        let Some(task) = Task::load(self.store(), self.task.id).await? else {
            return Ok(None);
        };
        let count = task.amendment_count();
        if count <= cursor {
            return Ok(None);
        }

        let attachments = task
            .amending_comments()
            .skip(cursor as usize)
            .filter_map(|comment| comment.attached.as_ref())
            .collect();
        let (attachment_text, images) = self.fetch_attachments(attachments).await?;
        let text = brief::amendments_since(&task, cursor) + &attachment_text;
        Ok(Some((Message::User { text, images }, count)))
    }

    async fn wait_for_side_work(&self) {
        let _ended = self.side_work.lock().await;
    }
}
