//! Makes the agent for a bot's work in a chat: its model, prompt, tools and folder.

use futures_util::future::BoxFuture;

use super::access;
use super::settings::room_of_work;
use crate::agent::models::Choices;
use crate::agent::policy::memory::{self, Note};
use crate::agent::tool::{Post, Toolbox};
use crate::agent::{Agent, Duty, Failure, Mandate, Services, prompt};
use crate::chat::Place;
use crate::config::{ChatId, Config, Skill};
use crate::host::workspace::Workspace;
use crate::store::{Result, Store};

pub struct Crew {
    pub services: Services,
    pub toolbox: Box<dyn Toolbox>,
    pub bulletin: Bulletin,
}

/// The facts that a turn in this place is given besides the conversation.
pub type Bulletin =
    for<'a> fn(&'a Store, &'a Config, &'a Place) -> BoxFuture<'a, Result<Option<String>>>;

pub fn folder_of(chat: &(impl ToString + ?Sized)) -> String {
    chat.to_string().replace(
        |c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c),
        "_",
    )
}

/// Whether a bot has used its folder for this chat on this machine.
pub(super) fn has_files(config: &Config, chat: &ChatId) -> bool {
    Workspace::new(&config.home, &folder_of(chat), Vec::new())
        .root()
        .exists()
}

impl Crew {
    pub async fn agent<'a>(&'a self, mandate: &'a Mandate) -> Result<Result<Agent<'a>, Failure>> {
        let Mandate {
            bot, place, config, ..
        } = mandate;
        let Some(profile) = config.profiles.get(bot) else {
            return Ok(Err(Failure::NoProfile));
        };
        let reading = &mut self.services.store.begin();
        let model = match Choices::read(reading).await?.model_of(config, profile) {
            Ok(model) => model,
            Err(name) => return Ok(Err(Failure::NoModel(name))),
        };
        let room = room_of_work(reading, config, place, bot).await?;
        // One folder for each chat, so that what is sent in private stays there.
        let chat = folder_of(&place.chat);
        let readable = room
            .projects
            .iter()
            .map(|project| &project.path)
            .chain(profile.skills.iter().filter_map(Skill::folder));
        let leads = access::leads(&self.services.store, config).await?;
        let mut notes = memory::read(reading, &place.chat).await?;
        let is_with_a_lead =
            place.direct && place.peer.as_ref().is_some_and(|peer| leads.contains(peer));
        if is_with_a_lead && !profile.private_memory.is_empty() {
            notes.push(Note {
                bot: None,
                text: format!("About the user:\n{}", profile.private_memory),
                everywhere: false,
            });
        }
        Ok(Ok(Agent {
            services: &self.services,
            mandate,
            model,
            runtime: None,
            leads,
            name: bot.to_string(),
            depth: 0,
            system: prompt::system(config, profile, &room, &notes),
            tools: self.toolbox.tools_for(profile, &room, Post::Chat).await,
            workspace: Workspace::new(
                &config.home,
                &format!("{chat}/{bot}"),
                readable.cloned().collect(),
            )
            .mirroring(&room.projects),
            cache: config.home.join(format!("data/cache/{chat}/{bot}")),
            visible: Vec::new(),
            credentials: profile.credentials.clone(),
            is_disposable: false,
            post: Post::Chat,
            duty: Duty::None,
            steering: None,
            profile: profile.clone(),
            room,
        }))
    }
}
