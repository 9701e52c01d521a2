//! Builds the agent for a bot's stage: its model, its prompt and tools, and the folders that it can
//! reach.

use super::outcome::StepResult;
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::agent::policy::memory;
use crate::agent::tool::{AgentMode, StageExtras};
use crate::agent::{
    Agent, AgentBuilder, Engine, Environment, Instructions, RequiredEnding, prompt,
};
use crate::config::workflow::{BotStage, StageOutcome, SubmissionKind};
use crate::config::{Credentials, Skill};
use crate::team::board::task::Task;
use crate::team::board::task_folders::TaskFolder;

impl StepWorker<'_> {
    /// A builder for the step's bot, which sees only the task's own project and hears its comments.
    pub async fn agent_builder(&self) -> StepResult<AgentBuilder<'_>> {
        let mut builder = AgentBuilder::load(&self.supervisor.services, self.context).await?;
        let project = self.task.project_in(self.config);
        builder.room.projects = Vec::from_iter(project.cloned());
        builder.amendments = Some(self);
        Ok(builder)
    }

    pub async fn stage_agent(
        &self,
        stage: &BotStage,
        project: Option<&OpenProject<'_>>,
        upstream: &[Task],
    ) -> StepResult<Agent<'_>> {
        let builder = self.agent_builder().await?;
        let engine = self.engine(&builder, stage).await?;
        let instructions = self.instructions(&builder, stage).await?;
        let mut environment = self.environment(&builder, stage, project, upstream);
        if let Some(project) = project {
            environment.port_lock = project.port_lock().await?;
        }
        Ok(builder.build(engine, instructions, environment))
    }

    /// A coding agent if one is set, else the model that the stage names, else the bot's own.
    async fn engine(&self, builder: &AgentBuilder<'_>, stage: &BotStage) -> StepResult<Engine> {
        let model_name = stage.model.as_deref();
        if let Some(runtime) = self.config.runtime_for(builder.profile(), model_name) {
            return Ok(Engine::CodingAgent(runtime.clone()));
        }
        let model = match model_name {
            Some(name) => builder.named_model(name)?,
            None => builder.own_model().await?,
        };
        Ok(Engine::Model(model))
    }

    async fn instructions(
        &self,
        builder: &AgentBuilder<'_>,
        bot_stage: &BotStage,
    ) -> StepResult<Instructions> {
        let stage = self.task.run.stage();
        let is_review = bot_stage.submission_kind == SubmissionKind::Review;
        let extras = StageExtras {
            objection: self.task.run.can_object(),
            hand_off: bot_stage.hand_off,
            document: stage.document.is_some(),
            fixes: bot_stage.lists_fixes,
            answers: bot_stage.submission_kind == SubmissionKind::Work
                && !self.task.run.forge.feedback.is_empty(),
            locations: self.task.run.reviews.is_some(),
            own_fix: is_review && stage.on.contains_key(&StageOutcome::Fix),
        };
        let mode = AgentMode::Stage {
            submission_kind: bot_stage.submission_kind,
            extras,
        };

        let notes = memory::read(&mut self.store().begin(), &self.task.place.chat).await?;
        let profile = builder.profile();
        let room = &builder.room;
        Ok(Instructions {
            system_prompt: prompt::for_stage(self.config, profile, room, &notes, bot_stage),
            tools: builder.tools(mode).await,
            mode,
            required_ending: RequiredEnding::Submission,
        })
    }

    fn environment(
        &self,
        builder: &AgentBuilder<'_>,
        stage: &BotStage,
        open_project: Option<&OpenProject<'_>>,
        upstream: &[Task],
    ) -> Environment {
        let task = self.task;
        let config = self.config;
        let profile = builder.profile();
        let project = builder.room.projects.first();
        let folder = match stage.submission_kind {
            SubmissionKind::Work => TaskFolder::Worktree,
            SubmissionKind::Result => TaskFolder::Files,
            _ => TaskFolder::Copy,
        };

        let mut readable = Vec::new();
        for task in upstream.iter().chain([task]) {
            readable.push(task.artifact_folder(config));
        }
        if folder != TaskFolder::Files {
            readable.push(task.folder(config, TaskFolder::Files).root().into());
        }
        let has_checkout = open_project.is_some() && folder != TaskFolder::Files;
        if !has_checkout && let Some(project) = project {
            readable.push(project.path.clone());
        }
        readable.extend(profile.skills.iter().filter_map(Skill::folder).cloned());
        let workspace = task.folder_with_readable(config, folder, readable);

        let mut credentials = profile.credentials.clone();
        if task.is_from_fork() {
            credentials = Credentials::default();
        }
        if let Some(project) = project {
            credentials.env.splice(..0, project.env.env.clone());
            credentials.files.extend_from_slice(&project.env.files);
        }
        let package_cache = match open_project {
            Some(project) => project.folders().cache(&format!("bot-{}", profile.id)),
            None => builder.chat_environment().package_cache,
        };
        let git_folder = open_project.map(OpenProject::mirror_git_folder);
        Environment {
            workspace: workspace.with_mirrors(&builder.room.projects),
            package_cache,
            extra_readable: git_folder.into_iter().collect(),
            credentials,
            is_disposable: folder == TaskFolder::Copy,
            port_lock: None,
        }
    }
}
