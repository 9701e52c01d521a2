//! Makes agents. The builder loads what all of a bot's work needs, and the caller adds the engine,
//! the instructions and the environment for its purpose. So no work fails over a model that it
//! does not use.

use std::sync::Arc;

use super::models::ModelChoices;
use super::policy::memory::{self, MemoryNote};
use super::tool::{AgentMode, Tool};
use super::{
    Agent, Amendments, Engine, Environment, Failure, Identity, Instructions, RequiredEnding,
    RunContext, RunResult, Services, prompt,
};
use crate::chat::access;
use crate::chat::settings::room_of_work;
use crate::config::{Model, PersonId, Profile, Room, Skill};
use crate::host::workspace::Workspace;
use crate::store;

/// The parts of an [`Agent`] that do not depend on its purpose.
#[derive(Clone)]
pub struct AgentBuilder<'a> {
    pub services: &'a Services,
    pub context: &'a RunContext,
    pub identity: Identity,
    /// A task narrows its projects to the task's own.
    pub room: Room,
    pub amendments: Option<&'a dyn Amendments>,
    leads: Vec<PersonId>,
}

/// The name of the folder that holds the bots' folders for a chat.
pub fn chat_folder_name(chat: &str) -> String {
    let is_unsafe = |c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c);
    chat.replace(is_unsafe, "_")
}

impl<'a> AgentBuilder<'a> {
    /// For the bot and the place of `context`.
    pub async fn load(services: &'a Services, context: &'a RunContext) -> RunResult<Self> {
        let config = &context.config;
        let profile = config.profiles.get(&context.bot);
        let identity = Identity {
            profile: profile.ok_or(Failure::NoProfile)?.clone(),
            name: context.bot.to_string(),
            depth: 0,
            spender: context.bot.clone(),
        };
        let mut transaction = services.store.begin();
        let room = room_of_work(&mut transaction, config, &context.place, &context.bot).await?;
        Ok(Self {
            services,
            context,
            identity,
            room,
            amendments: None,
            leads: access::leads(&services.store, config).await?,
        })
    }

    pub fn build(
        self,
        engine: Engine,
        instructions: Instructions,
        environment: Environment,
    ) -> Agent<'a> {
        Agent {
            services: self.services,
            context: self.context,
            identity: self.identity,
            room: self.room,
            leads: self.leads,
            engine,
            instructions,
            environment,
            amendments: self.amendments,
        }
    }

    /// The bot as it talks in a chat, thinking with `model`.
    pub async fn build_for_chat(
        self,
        model: Arc<Model>,
        required_ending: RequiredEnding,
    ) -> store::Result<Agent<'a>> {
        let notes = self.notes_for_chat().await?;
        let config = &self.context.config;
        let instructions = Instructions {
            system_prompt: prompt::for_chat(config, self.profile(), &self.room, &notes),
            tools: self.tools(AgentMode::Chat).await,
            mode: AgentMode::Chat,
            required_ending,
        };
        let environment = self.chat_environment();
        Ok(self.build(Engine::Model(model), instructions, environment))
    }

    pub fn profile(&self) -> &Profile {
        &self.identity.profile
    }

    /// The model that a lead chose for the bot with `/model`, or else its profile's.
    pub async fn own_model(&self) -> RunResult<Arc<Model>> {
        let choices = ModelChoices::read(&mut self.services.store.begin()).await?;
        let model = choices.model_of(&self.context.config, self.profile());
        Ok(model.map_err(Failure::NoModel)?)
    }

    /// A model of the home, by its name in `fleet.toml`.
    pub fn named_model(&self, name: &str) -> Result<Arc<Model>, Failure> {
        self.require_models()?;
        let model = self.context.config.models.get(name).cloned();
        model.ok_or_else(|| Failure::NoModel(name.into()))
    }

    /// Fails in a new home that has no model yet.
    pub fn require_models(&self) -> Result<(), Failure> {
        if self.context.config.models.is_unconfigured() {
            return Err(Failure::NoModel(self.profile().model.name.clone()));
        }
        Ok(())
    }

    /// The tools that the bot's profile gives it in `mode`.
    pub async fn tools(&self, mode: AgentMode) -> Vec<Arc<dyn Tool>> {
        let toolbox = &self.services.toolbox;
        toolbox
            .tools_for(&self.context.config, self.profile(), &self.room, mode)
            .await
    }

    /// The bot's own folder for this chat, from which it can read the room's projects. Each chat
    /// has its own, so that what is sent in private stays there.
    pub fn chat_environment(&self) -> Environment {
        let home = &self.context.config.home;
        let chat = chat_folder_name(&self.context.place.chat.to_string());
        let folder = format!("{chat}/{}", self.context.bot);

        let projects = self.room.projects.iter().map(|project| &project.path);
        let skills = self.profile().skills.iter().filter_map(Skill::folder);
        let readable = projects.chain(skills).cloned().collect();

        let mut credentials = self.profile().credentials.clone();
        for project in &self.room.projects {
            credentials.files.extend_from_slice(&project.env.files);
        }
        Environment {
            workspace: Workspace::new(home, &folder, readable).with_mirrors(&self.room.projects),
            package_cache: home.join("data/cache").join(&folder),
            extra_readable: Vec::new(),
            credentials,
            is_disposable: false,
            port_lock: None,
        }
    }

    /// What the chat remembers, and in a lead's direct chat also the bot's private notes.
    async fn notes_for_chat(&self) -> store::Result<Vec<MemoryNote>> {
        let place = &self.context.place;
        let mut notes = memory::read(&mut self.services.store.begin(), &place.chat).await?;

        let peer_is_a_lead = self
            .leads
            .iter()
            .any(|lead| Some(lead) == place.peer.as_ref());
        let private_memory = &self.profile().private_memory;
        if place.direct && peer_is_a_lead && !private_memory.is_empty() {
            notes.push(MemoryNote {
                bot: None,
                text: format!("About the user:\n{private_memory}"),
                everywhere: false,
            });
        }
        Ok(notes)
    }
}
