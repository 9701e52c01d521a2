//! A bot's stage: a fresh context, the folder that its form calls for, and its own tool to end
//! with.

use async_trait::async_trait;

use super::brief::{self, Brief};
use super::checks::OpenProject;
use super::desk::HandedIn;
use super::worker::{StepOutcome, StepResult, Worker};
use super::{Task, deliverable, prose};

use crate::agent::policy::memory;
use crate::agent::tool::{AgentMode, Extras};
use crate::agent::{
    Agent, AgentBuilder, Engine, Environment, Failure, History, Instructions, Interruption, Reply,
    RequiredEnding, RunError, Steering, prompt,
};
use crate::base::lock;

use crate::config::Skill;
use crate::config::workflow::{self, BotStage, SubmissionKind};
use crate::jobs::attachments::{Attached, AttachmentLoader};
use crate::model::{Image, Message};
use crate::store::{self, Commit};
use crate::team::workflow::{BlockReason, Event, ReworkReason, Submission, Work};

const MAX_REFRESHES: u8 = 5;

#[async_trait]
impl Steering for Worker<'_> {
    async fn since(&self, cursor: u64) -> store::Result<Option<(Message, u64)>> {
        let Some(task) = Task::load(self.all.store(), self.task.id).await? else {
            return Ok(None);
        };
        if task.amendments() <= cursor {
            return Ok(None);
        }
        let amendments = task
            .details
            .comments
            .iter()
            .filter(|comment| comment.amends);
        let attachments = amendments
            .skip(cursor as usize)
            .filter_map(|comment| comment.attached.as_ref())
            .collect();
        let (attached, images) = self.fetch(attachments).await?;
        let text = brief::amendments_since(&task, cursor) + &attached;
        Ok(Some((Message::User { text, images }, task.amendments())))
    }
}

impl Worker<'_> {
    pub(super) async fn take_turn(&self, turn: &BotStage) -> StepResult<StepOutcome> {
        let (task, context, store) = (self.task, self.context, self.all.store());
        if let Some(handed_in) = &task.current_stage.handed_in {
            return self.take_from_branch(handed_in).await;
        }
        let site = if task.run.workflow.uses_git() || turn.checkout && task.project.is_some() {
            Some(self.site().await?)
        } else {
            None
        };
        let upstream = self.upstream().await?;
        let agent = self.agent(turn, site.as_ref(), &upstream).await?;
        let conversation = format!("task-{}-{}", task.slug, task.run.context_version);
        let mut history = History::load(
            store,
            &conversation,
            &context.bot,
            self.config.store.keep_entries,
        )
        .await?;
        let is_fresh = history.messages().len() <= 1;
        let trouble = match site
            .as_ref()
            .filter(|_| turn.submission_kind != SubmissionKind::Result)
        {
            Some(site) => {
                self.lay_out(site, &agent, turn.submission_kind, is_fresh)
                    .await?
            }
            None => None,
        };
        // A coding agent reads without the tools, which do this for themselves.
        agent
            .environment
            .workspace
            .refresh_projects()
            .await
            .map_err(|problem| BlockReason::Git.because(problem))?;
        if is_fresh {
            let brief = Brief {
                task,
                config: self.config,
                form: turn.submission_kind,
                upstream: &upstream,
                trouble,
                room: agent.max_history_tokens() / 2,
            };
            history.begin(
                &context.turn,
                self.opening(brief, site.as_ref()).await?,
                task.amendments(),
            );
        } else if history.spent_by(&context.turn).is_none() {
            history.go_on(&context.turn, Message::user(brief::after_a_block(task)), 0);
        }

        let result = agent.run(&mut history).await;
        if result.as_ref().is_err_and(RunError::poisons_history) {
            let mut commit = Commit::default();
            history.abandon_turn();
            history.save(&mut commit, None, context.meter.total());
            store.commit(commit).await?;
        }
        let deserves_a_fresh_context = lock(&context.progress).has_changed_files
            && task.current_stage.refreshes < MAX_REFRESHES;
        match result {
            Ok(Reply::Submitted) => Ok(StepOutcome::NothingToApply),
            Ok(Reply::Spoke(speech)) => Err(BlockReason::NoSubmission.because(speech.text).into()),
            Ok(Reply::Passed) => Err(BlockReason::NoSubmission.because("").into()),
            Err(RunError::Interrupted(Interruption::Failed(Failure::TooManySteps)))
                if deserves_a_fresh_context =>
            {
                Ok(StepOutcome::Event(Event::Refreshed))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The work of a person, who has committed it to the task's branch.
    async fn take_from_branch(
        &self,
        (person, summary, enclosure): &HandedIn,
    ) -> StepResult<StepOutcome> {
        let (site, task) = (self.site().await?, self.task);
        let (branch, base) = (
            task.branch(),
            task.run
                .work
                .base
                .iter()
                .map(|base| base.commit.as_str())
                .collect::<String>(),
        );
        let tip = site.repository.branch_tip(&branch).await?.ok_or_else(|| {
            BlockReason::NotTaken.because(format!("There is no branch {branch}."))
        })?;
        if !site.repository.contains(&tip, &base).await? {
            return Err(BlockReason::NotTaken
                .because(format!(
                    "{branch} does not hold {}. Rebase it.",
                    prose::short(&base)
                ))
                .into());
        }
        let (tree, author) = (
            site.repository.tree_of(&tip).await?,
            enclosure.person.as_deref().unwrap_or_default(),
        );
        let change = deliverable::inspect(
            self.config,
            site.project,
            &site.repository,
            task,
            &tree,
            author,
        )
        .await;
        let change = change.map_err(|problem| BlockReason::NotTaken.because(problem))?;
        site.repository
            .set_ref(&format!("refs/botfleet/task-{}", task.slug), &change.commit)
            .await?;
        let done = Submission::Work(
            Work {
                summary: summary.clone(),
                rebuttals: Vec::new(),
            },
            change,
        );
        Ok(StepOutcome::Event(Event::Submitted(
            person.clone(),
            done.into(),
            enclosure.clone().into(),
        )))
    }

    /// The task that it is a part of, and those that it builds on.
    async fn upstream(&self) -> store::Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for id in self
            .task
            .relations
            .parent
            .iter()
            .chain(&self.task.schedule.depends_on)
        {
            tasks.extend(Task::load(self.all.store(), *id).await?);
        }
        Ok(tasks)
    }

    /// A builder for the step's bot, which sees only the task's own project and hears its comments.
    pub(super) async fn agent_builder(&self) -> StepResult<AgentBuilder<'_>> {
        let mut builder = AgentBuilder::load(&self.all.supervisor.services, self.context).await?;
        let project = self
            .task
            .project
            .as_deref()
            .and_then(|name| self.config.project(name));
        builder.room.projects = project.into_iter().cloned().collect();
        builder.steering = Some(self);
        Ok(builder)
    }

    async fn agent(
        &self,
        turn: &BotStage,
        site: Option<&OpenProject<'_>>,
        upstream: &[Task],
    ) -> StepResult<Agent<'_>> {
        let builder = self.agent_builder().await?;
        let engine = self.engine(&builder, turn).await?;
        let instructions = self.instructions(&builder, turn).await?;
        let environment = self.environment(&builder, turn, site, upstream);
        Ok(builder.build(engine, instructions, environment))
    }

    /// A coding agent, else the model that the stage names, else the bot's own.
    async fn engine(&self, builder: &AgentBuilder<'_>, turn: &BotStage) -> StepResult<Engine> {
        let name = turn.model.as_deref();
        if let Some(runtime) = self.config.runtime_for(builder.profile(), name) {
            return Ok(Engine::CodingAgent(runtime.clone()));
        }
        let model = match name {
            Some(name) => builder.named_model(name)?,
            None => builder.own_model().await?,
        };
        Ok(Engine::Model(model))
    }

    async fn instructions(
        &self,
        builder: &AgentBuilder<'_>,
        turn: &BotStage,
    ) -> StepResult<Instructions> {
        let stage = self.task.run.stage();
        let extras = Extras {
            objection: self.task.run.can_object(),
            hand_off: turn.hand_off,
            document: stage.document.is_some(),
            fixes: turn.lists_fixes,
            own_fix: turn.submission_kind == SubmissionKind::Review
                && stage.on.contains_key(&workflow::StageOutcome::Fix),
        };
        let mode = AgentMode::Stage {
            form: turn.submission_kind,
            extras,
        };
        let notes = memory::read(&mut self.all.store().begin(), &self.task.place.chat).await?;
        Ok(Instructions {
            system_prompt: prompt::for_stage(
                self.config,
                builder.profile(),
                &builder.room,
                &notes,
                turn,
            ),
            tools: builder.tools(mode).await,
            mode,
            required_ending: RequiredEnding::Submission,
        })
    }

    fn environment(
        &self,
        builder: &AgentBuilder<'_>,
        turn: &BotStage,
        site: Option<&OpenProject<'_>>,
        upstream: &[Task],
    ) -> Environment {
        let task = self.task;
        let config = self.config;
        let profile = builder.profile();
        let project = builder.room.projects.first();
        let folder = match turn.submission_kind {
            SubmissionKind::Work => "tree",
            SubmissionKind::Result => "files",
            _ => "copy",
        };

        let mut readable = Vec::new();
        for task in upstream.iter().chain([task]) {
            readable.push(task.artifact_folder(config));
        }
        if folder != "files" {
            readable.push(task.folder(config, "files", Vec::new()).root().into());
        }
        let has_a_checkout = site.is_some() && turn.submission_kind != SubmissionKind::Result;
        if !has_a_checkout && let Some(project) = project {
            readable.push(project.path.clone());
        }
        readable.extend(profile.skills.iter().filter_map(Skill::folder).cloned());

        let mut credentials = profile.credentials.clone();
        if let Some(project) = project {
            credentials.env.splice(..0, project.env.env.clone());
        }
        let package_cache = match site {
            Some(site) => site.cache(&format!("bot-{}", profile.id)),
            None => builder.chat_environment().package_cache,
        };
        Environment {
            workspace: task
                .folder(config, folder, readable)
                .with_mirrors(&builder.room.projects),
            package_cache,
            extra_readable: site.iter().map(|site| site.history()).collect(),
            credentials,
            is_disposable: folder == "copy",
        }
    }

    /// Makes the stage's checkout ready. Returns what the bot should know if `setup` failed.
    async fn lay_out(
        &self,
        site: &OpenProject<'_>,
        agent: &Agent<'_>,
        form: SubmissionKind,
        is_fresh: bool,
    ) -> StepResult<Option<String>> {
        let (run, folder) = (&self.task.run, &agent.environment.workspace);
        let base = &match &run.work.base {
            Some(base) => base.commit.clone(),
            None => site.base().await?.1,
        };
        let commit = run
            .work
            .change
            .as_ref()
            .map_or(base, |change| &change.commit);
        let is_there =
            site.repository.find_worktree(folder.root()).is_some() && folder.root().is_dir();
        let mut needs_setup = !is_there || is_fresh && run.work.change.is_none();
        if form == SubmissionKind::Work {
            folder
                .ensure_exists()
                .map_err(|problem| BlockReason::Git.because(problem))?;
            let tree = site
                .repository
                .branch_worktree(folder.root(), &self.task.branch(), commit)
                .await?;
            let tip = site
                .repository
                .branch_tip(&self.task.branch())
                .await?
                .unwrap_or_default();
            let was_returned = matches!(
                run.work.rework_reason,
                Some(ReworkReason::Conflict(_) | ReworkReason::RedWhenJoined(_))
            );
            if is_fresh && was_returned && tip != *commit
                || !site.repository.contains(&tip, base).await?
            {
                let saving =
                    agent.on_files(|files| files.checkpoint("before the move to a newer base"));
                saving
                    .await
                    .map_err(|problem| BlockReason::Git.because(problem))?;
                site.repository
                    .set_ref(
                        &format!(
                            "refs/botfleet/task-{}-{}",
                            self.task.slug,
                            prose::short(&tip)
                        ),
                        &tip,
                    )
                    .await?;
                tree.reset(commit).await?;
                needs_setup = true;
            }
            tree.attach_to_mirror().await?;
        } else if is_fresh || !is_there {
            site.check_out(folder, commit).await?;
            needs_setup = matches!(form, SubmissionKind::Review | SubmissionKind::Ruling)
                || run.work.base.is_none();
        } else {
            if let Some(tree) = site.repository.find_worktree(folder.root()) {
                tree.attach_to_mirror().await?;
            }
            needs_setup = false;
        }
        let failed = if needs_setup {
            site.set_up(folder, &agent.environment.package_cache, commit)
                .await?
        } else {
            None
        };
        Ok(failed.map(|check| prose::checks([&check])))
    }

    /// Attachments go to a folder that is no part of any commit.
    async fn fetch(&self, all: Vec<&Attached>) -> store::Result<(String, Vec<Image>)> {
        let workspace = self.task.folder(self.config, "files", Vec::new());
        let chats = &self.all.supervisor.chats;
        let mut loader = AttachmentLoader::new(chats, &self.context.place, &workspace);
        let mut text = String::new();
        for attached in all {
            text += &loader.fetch(attached).await?;
        }
        if !text.is_empty() {
            text = format!("Paths are below {}.{text}", workspace.root().display());
        }
        Ok((text, loader.images))
    }

    async fn opening(
        &self,
        brief: Brief<'_>,
        site: Option<&OpenProject<'_>>,
    ) -> StepResult<Message> {
        let later = self
            .task
            .details
            .comments
            .iter()
            .rev()
            .filter_map(|comment| comment.attached.as_ref());
        let (attached, images) = self
            .fetch(later.chain(&self.task.details.attached).collect())
            .await?;
        let shows_the_diff = matches!(
            brief.form,
            SubmissionKind::Review | SubmissionKind::Ruling | SubmissionKind::Design
        ) && self.task.run.work.change.is_some();
        let diff = match site.filter(|_| shows_the_diff) {
            Some(site) => {
                let (base, commit) = self.commits()?;
                Some(site.repository.diff(&base.commit, commit).await?)
            }
            None => None,
        };
        Ok(Message::User {
            text: brief.write(attached, diff),
            images,
        })
    }
}
