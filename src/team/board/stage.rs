//! A bot's stage: a fresh context, the folder that its form calls for, and its own tool to end
//! with.

use std::path::PathBuf;

use futures_util::future::BoxFuture;

use super::brief::{self, Brief};
use super::checks::Site;
use super::desk::HandedIn;
use super::worker::{Ended, Stepped, Worker};
use super::{Task, deliverable, prose};
use crate::agent::coding_agent::Fault;
use crate::agent::policy::memory;
use crate::agent::tool::{Extras, Post};
use crate::agent::{Agent, Duty, Failure, History, Outcome, Steering, prompt};
use crate::base::lock;
use crate::base::secret::redact;
use crate::config::workflow::{self, Form, Turn};
use crate::config::{Room, Skill};
use crate::model::{Image, Message};
use crate::store::{self, Commit};
use crate::team::room::{Attached, Fetcher};
use crate::team::workflow::{Block, Event, Setback, Submission, Why, Work};

const MAX_REFRESHES: u8 = 5;

impl Steering for Worker<'_> {
    fn since<'t>(
        &'t self,
        agent: &'t Agent<'t>,
        cursor: u64,
    ) -> BoxFuture<'t, store::Result<Option<(Message, u64)>>> {
        Box::pin(async move {
            let Some(task) = Task::load(self.all.store(), self.task.id)
                .await?
                .filter(|task| task.amendments() > cursor)
            else {
                return Ok(None);
            };
            let new = task
                .comments
                .iter()
                .filter(|comment| comment.amends)
                .skip(cursor as usize);
            let (attached, images) = self
                .fetch(
                    agent,
                    new.filter_map(|comment| comment.attached.as_ref())
                        .collect(),
                )
                .await?;
            Ok(Some((
                Message::User {
                    text: brief::amendments_since(&task, cursor) + &attached,
                    images,
                },
                task.amendments(),
            )))
        })
    }
}

impl Worker<'_> {
    pub(super) async fn take_turn(&self, turn: &Turn) -> Stepped<Ended> {
        let (task, mandate, store) = (self.task, self.mandate, self.all.store());
        if let Some(handed_in) = &task.handed_in {
            return self.take_from_branch(handed_in).await;
        }
        let site = if task.run.workflow.uses_git() || turn.checkout && task.project.is_some() {
            Some(self.site().await?)
        } else {
            None
        };
        let upstream = self.upstream().await?;
        let agent = self.agent(turn, site.as_ref(), &upstream).await?;
        let conversation = format!("task-{}-{}", task.slug, task.run.context);
        let mut history = History::load(
            store,
            &conversation,
            &mandate.bot,
            self.config.store.keep_entries,
        )
        .await?;
        let is_fresh = history.messages().len() <= 1;
        let trouble = match site.as_ref().filter(|_| turn.form != Form::Result) {
            Some(site) => self.lay_out(site, &agent, turn.form, is_fresh).await?,
            None => None,
        };
        // A coding agent reads without the tools, which do this for themselves.
        agent
            .workspace
            .refresh_projects()
            .await
            .map_err(|problem| Why::Git.because(problem))?;
        if is_fresh {
            let brief = Brief {
                task,
                config: self.config,
                form: turn.form,
                upstream: &upstream,
                trouble,
                room: agent.room_for_history() / 2,
            };
            history.begin(
                &mandate.turn,
                self.opening(brief, &agent, site.as_ref()).await?,
                task.amendments(),
            );
        } else if history.spent_by(&mandate.turn).is_none() {
            history.go_on(&mandate.turn, Message::user(brief::after_a_block(task)), 0);
        }

        let outcome = agent.run(&mut history).await?;
        if outcome.is_indigestible() {
            let mut commit = Commit::default();
            history.abandon_turn();
            history.save(&mut commit, None, mandate.meter.total());
            store.commit(commit).await?;
        }
        Ok(match outcome {
            Outcome::Concluded | Outcome::Stopped => Ended::Quietly,
            Outcome::Parked(approval) => Ended::Parked(approval),
            Outcome::Paused(pause) => Ended::Paused(pause),
            Outcome::Spoke(speech) => {
                Ended::With(Event::Blocked(Why::NoSubmission.because(speech.text)))
            }
            Outcome::Passed => Ended::With(Event::Blocked(Why::NoSubmission.because(""))),
            Outcome::Failed(Failure::TooManySteps)
                if lock(&mandate.progress).has_changed_files && task.refreshes < MAX_REFRESHES =>
            {
                Ended::With(Event::Refreshed)
            }
            Outcome::Failed(failure) => Ended::With(Event::Blocked(block_for(failure))),
        })
    }

    /// The work of a person, who has committed it to the task's branch.
    async fn take_from_branch(&self, (person, summary, enclosure): &HandedIn) -> Stepped<Ended> {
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
        let tip = site
            .repository
            .tip(&branch)
            .await?
            .ok_or_else(|| Why::NotTaken.because(format!("There is no branch {branch}.")))?;
        if !site.repository.contains(&tip, &base).await? {
            return Err(Why::NotTaken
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
        let change = change.map_err(|problem| Why::NotTaken.because(problem))?;
        site.repository
            .keep(&format!("refs/botfleet/task-{}", task.slug), &change.commit)
            .await?;
        let done = Submission::Work(
            Work {
                summary: summary.clone(),
                rebuttals: Vec::new(),
            },
            change,
        );
        Ok(Ended::With(Event::Submitted(
            person.clone(),
            done.into(),
            enclosure.clone().into(),
        )))
    }

    /// The task that it is a part of, and those that it builds on.
    async fn upstream(&self) -> store::Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for id in self.task.parent.iter().chain(&self.task.after) {
            tasks.extend(Task::load(self.all.store(), *id).await?);
        }
        Ok(tasks)
    }

    async fn agent<'a>(
        &'a self,
        turn: &Turn,
        site: Option<&Site<'_>>,
        upstream: &[Task],
    ) -> Stepped<Agent<'a>> {
        let (task, config, crew) = (self.task, self.config, &self.all.crew);
        let chatting = crew.agent(self.mandate).await?.map_err(block_for)?;
        let (profile, project) = (
            &chatting.profile,
            task.project
                .as_deref()
                .and_then(|name| config.project(name)),
        );
        let room = Room {
            projects: project.into_iter().cloned().collect(),
            ..chatting.room.clone()
        };
        let stage = task.run.stage();
        let extras = Extras {
            objection: task.run.may_object(),
            hand_off: turn.hand_off,
            document: stage.document.is_some(),
            fixes: turn.lists_fixes,
            own_fix: turn.form == Form::Review && stage.on.contains_key(&workflow::Outcome::Fix),
        };
        let post = Post::Stage {
            form: turn.form,
            extras,
        };
        let notes = memory::read(&mut self.all.store().begin(), &task.place.chat).await?;

        let name = match turn.form {
            Form::Work => "tree",
            Form::Result => "files",
            _ => "copy",
        };
        let has_a_checkout = site.is_some() && turn.form != Form::Result;
        let readable: Vec<PathBuf> = (upstream
            .iter()
            .chain([task])
            .map(|task| task.artifact_folder(config)))
        .chain((name != "files").then(|| task.folder(config, "files", Vec::new()).root().into()))
        .chain(
            project
                .filter(|_| !has_a_checkout)
                .map(|project| project.path.clone()),
        )
        .chain(profile.skills.iter().filter_map(Skill::folder).cloned())
        .collect();
        let mut credentials = chatting.credentials.clone();
        credentials.env.splice(
            ..0,
            project.iter().flat_map(|project| project.env.env.clone()),
        );
        let runtime = config.runtime_for(profile, turn.model.as_deref()).cloned();
        let model = turn
            .model
            .as_ref()
            .filter(|_| runtime.is_none())
            .map(|name| {
                config
                    .models
                    .get(name)
                    .ok_or_else(|| block_for(Failure::NoModel(name.clone())))
            });
        Ok(Agent {
            model: model.transpose()?.unwrap_or(&chatting.model).clone(),
            system: prompt::for_stage(config, profile, &room, &notes, turn),
            tools: crew.toolbox.tools_for(profile, &room, post).await,
            workspace: task
                .folder(config, name, readable)
                .mirroring(&room.projects),
            cache: site.map_or_else(
                || chatting.cache.clone(),
                |site| site.cache(&format!("bot-{}", profile.id)),
            ),
            visible: site.iter().map(|site| site.history()).collect(),
            is_disposable: name == "copy",
            duty: Duty::Submit,
            steering: Some(self),
            runtime,
            credentials,
            post,
            room,
            ..chatting.clone()
        })
    }

    /// Makes the stage's checkout ready. Returns what the bot should know if `setup` failed.
    async fn lay_out(
        &self,
        site: &Site<'_>,
        agent: &Agent<'_>,
        form: Form,
        is_fresh: bool,
    ) -> Stepped<Option<String>> {
        let (run, folder) = (&self.task.run, &agent.workspace);
        let base = &match &run.work.base {
            Some(base) => base.commit.clone(),
            None => site.base().await?.1,
        };
        let commit = run
            .work
            .change
            .as_ref()
            .map_or(base, |change| &change.commit);
        let is_there = site.repository.tree(folder.root()).is_some() && folder.root().is_dir();
        let mut needs_setup = !is_there || is_fresh && run.work.change.is_none();
        if form == Form::Work {
            folder
                .ensure()
                .map_err(|problem| Why::Git.because(problem))?;
            let tree = site
                .repository
                .branch_tree(folder.root(), &self.task.branch(), commit)
                .await?;
            let tip = site
                .repository
                .tip(&self.task.branch())
                .await?
                .unwrap_or_default();
            let was_returned = matches!(
                run.work.setback,
                Some(Setback::Conflict(_) | Setback::RedWhenJoined(_))
            );
            if is_fresh && was_returned && tip != *commit
                || !site.repository.contains(&tip, base).await?
            {
                let saving =
                    agent.on_files(|files| files.checkpoint("before the move to a newer base"));
                saving.await.map_err(|problem| Why::Git.because(problem))?;
                site.repository
                    .keep(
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
            tree.show().await?;
        } else if is_fresh || !is_there {
            site.check_out(folder, commit).await?;
            needs_setup = matches!(form, Form::Review | Form::Ruling) || run.work.base.is_none();
        } else {
            if let Some(tree) = site.repository.tree(folder.root()) {
                tree.show().await?;
            }
            needs_setup = false;
        }
        let failed = if needs_setup {
            site.set_up(folder, &agent.cache, commit).await?
        } else {
            None
        };
        Ok(failed.map(|check| prose::checks([&check])))
    }

    /// Attachments go to a folder that is no part of any commit.
    async fn fetch(
        &self,
        agent: &Agent<'_>,
        all: Vec<&Attached>,
    ) -> store::Result<(String, Vec<Image>)> {
        let receiver = Agent {
            workspace: self.task.folder(self.config, "files", Vec::new()),
            ..agent.clone()
        };
        let (mut fetcher, mut text) = (Fetcher::new(&receiver, &self.all.chats), String::new());
        for attached in all {
            text += &fetcher.fetch(attached).await?;
        }
        let folder = receiver.workspace.root().display();
        Ok((
            if text.is_empty() {
                text
            } else {
                format!("Paths are below {folder}.{text}")
            },
            fetcher.images,
        ))
    }

    async fn opening(
        &self,
        brief: Brief<'_>,
        agent: &Agent<'_>,
        site: Option<&Site<'_>>,
    ) -> Stepped<Message> {
        let later = self
            .task
            .comments
            .iter()
            .rev()
            .filter_map(|comment| comment.attached.as_ref());
        let (attached, images) = self
            .fetch(agent, later.chain(&self.task.attached).collect())
            .await?;
        let shows_the_diff = matches!(brief.form, Form::Review | Form::Ruling | Form::Design)
            && self.task.run.work.change.is_some();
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

pub(super) fn block_for(failure: Failure) -> Block {
    match failure {
        Failure::Model(error) => {
            Why::ModelFailed.because(format!("models.{}: {}", error.model, error.detail))
        }
        Failure::NoModel(name) => {
            Why::ModelFailed.because(format!("fleet.toml has no [models.{name}]"))
        }
        Failure::Refused(last) => Why::Refused.because(last),
        Failure::TooManySteps => Why::Stalled.because(""),
        Failure::Stuck(tool) => Why::Stalled.because(tool),
        Failure::NoProfile => Why::Roles.because("the bot's profile was removed"),
        Failure::Runtime(name, fault) => {
            let why = match fault {
                Fault::Missing(_) => Why::AgentMissing,
                Fault::SignedOut(_) => Why::AgentSignedOut,
                Fault::Model(_) => Why::AgentModel,
                Fault::TimedOut(_) | Fault::Broken(_) => Why::AgentFailed,
            };
            why.because(redact(&format!("runtimes.{name}: {fault}")))
        }
        Failure::Internal => Why::Internal.because(""),
    }
}
