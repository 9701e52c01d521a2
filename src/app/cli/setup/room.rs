//! Makes the group of the live test a room, and stores which kinds of event arrived from it.

use anyhow::Result;
use toml_edit::value;

use super::Wizard;
use super::live_test::TestedGroup;
use crate::app::cli::terminal::{show, tr};
use crate::app::gateway::data_folder::DataFolder;
use crate::chat::Place;
use crate::chat::access;
use crate::chat::settings::ChatSettings;
use crate::config::Config;

impl Wizard<'_> {
    pub(super) async fn create_room(&mut self, group: &TestedGroup) -> Result<()> {
        let language = self.language;
        let config = self.draft_config()?;
        let data_folder = match self.data_folder.take() {
            Some(data_folder) => data_folder,
            None => DataFolder::lock(self.home)?,
        };
        let (store, _job_runner) = data_folder.open_store(&config).await?;

        let leads = access::leads(&store, &config).await?;
        let person = &group.sender.id;
        // Whoever scanned is listed by an open id only, so they are added again: cards can notify a
        // lead only by the id that all apps share.
        let local_id = group.sender.local_id.as_ref();
        let has_scanned = local_id.is_some_and(|id| leads.contains(id));
        let platform_has_lead = leads
            .iter()
            .any(|lead| lead.platform() == person.platform());
        if has_scanned || !platform_has_lead {
            self.add_lead(person);
            show(&tr!(
                language,
                "Whoever sent the code is a lead: {person}",
                "发送验证码的人已成为负责人：{person}"
            ));
        }

        let mut place = group.place.clone();
        let mut transaction = store.begin();
        let mut settings = ChatSettings::read(&mut transaction, &mut place).await?;
        let name = match settings.room(&config, &place) {
            Some(room) => room.name,
            None => self.add_room_table(&config, &place),
        };
        self.draft_config()?;
        self.draft.save()?;
        settings.record_observed(&mut transaction, &place, group.observed);
        transaction.commit().await?;
        show(&tr!(
            language,
            "The group is the room \"{name}\".",
            "该群已是房间“{name}”。"
        ));
        Ok(())
    }

    /// Adds a room for `place` to the draft, and returns its name.
    fn add_room_table(&mut self, config: &Config, place: &Place) -> String {
        let name = super::first_free_name("team", |name| {
            config.rooms.values().all(|room| room.name != name)
        });
        let table = self.draft.table(&["rooms", &name]);
        table["chat"] = value(place.address().to_string());
        if let Some(project) = &self.project {
            table["project"] = value(project);
        } else if let [only] = &config.projects[..] {
            table["project"] = value(&only.name);
        }
        name
    }

    /// Gives the chosen project to the home's only room. If there are several rooms, or the room
    /// has a project, the choice is left to the owner.
    pub(super) fn assign_project_to_only_room(&mut self) {
        let Ok(config) = self.draft_config() else {
            return;
        };
        let Some(project) = self.project.clone() else {
            return;
        };
        let mut room_projects = config.rooms.values().flat_map(|room| &room.projects);
        let is_in_a_room = room_projects.any(|other| other.name == project);
        let was_assigned = self.draft.assign_project_to_only_room(&config, &project);
        if !was_assigned && !is_in_a_room && !config.rooms.is_empty() {
            show(&tr!(
                self.language,
                "To have a room that was there before work on {project}, add it to that room's \
                 `project`.",
                "如需让原有的房间使用 {project}，请把它加入该房间的 `project`。"
            ));
        }
    }
}
