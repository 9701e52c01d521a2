//! Makes the agent for a bot's work in a chat: its model, prompt, tools and folder.

use super::access;
use super::settings::room_of_work;
use crate::agent::models::Choices;
use crate::agent::tool::Toolbox;
use crate::agent::{Agent, Failure, Mandate, Services, prompt};
use crate::harness::memory;
use crate::store::Result;
use crate::workspace::Workspace;

pub struct Crew {
    pub services: Services,
    pub toolbox: Box<dyn Toolbox>,
}

impl Crew {
    pub(super) async fn agent<'a>(&'a self, mandate: &'a Mandate) -> Result<Result<Agent<'a>, Failure>> {
        let Mandate { bot, place, config, .. } = mandate;
        let Some(profile) = config.profiles.get(bot) else { return Ok(Err(Failure::NoProfile)) };
        let reading = &mut self.services.store.begin();
        let model = match Choices::read(reading).await?.model_of(config, profile) {
            Ok(model) => model,
            Err(name) => return Ok(Err(Failure::NoModel(name))),
        };
        let room = room_of_work(reading, config, place, bot).await?;
        // One folder for each chat, so that what is sent in private stays there.
        let chat = place.chat.to_string().replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "_");
        let readable =
            room.projects.iter().map(|project| &project.path).chain(profile.skills.iter().map(|skill| &skill.folder));
        Ok(Ok(Agent {
            services: &self.services,
            mandate,
            model,
            leads: access::leads(&self.services.store, config).await?,
            name: bot.to_string(),
            depth: 0,
            system: prompt::system(config, profile, &room, &memory::read(reading).await?),
            tools: self.toolbox.tools_for(profile, &room).await,
            workspace: Workspace::new(&config.home, &format!("{chat}/{bot}"), readable.cloned().collect()),
            cache: config.home.join(format!("data/cache/{chat}/{bot}")),
            must_answer: false,
            profile: profile.clone(),
            room,
        }))
    }
}
