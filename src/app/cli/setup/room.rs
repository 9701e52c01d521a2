//! Makes the tested group a room, and has the store remember what was heard there.

use anyhow::Result;
use toml_edit::value;

use super::Wizard;
use super::trial::Seen;
use crate::app::cli::screen::{show, tr};
use crate::app::gateway::data::Data;
use crate::team::room::{Settings, access};

impl Wizard<'_> {
    pub(super) async fn make_room(
        &mut self,
        Seen {
            place,
            sender,
            hearing,
        }: &Seen,
    ) -> Result<()> {
        let (language, config, mut place) = (self.language, self.checked()?, place.clone());
        let data = self.data.take().map_or_else(|| Data::lock(self.home), Ok)?;
        let (store, _worker) = data.open_store(&config).await?;

        let (leads, person) = (access::leads(&store, &config).await?, &sender.id);
        // A scan gives only an open id, and cards can notify a lead only by the id that all apps
        // share.
        let has_scanned = sender
            .local_id
            .as_ref()
            .is_some_and(|id| leads.contains(id));
        if has_scanned || leads.iter().all(|lead| lead.0 != person.0) {
            self.add_lead(person);
            show(&tr!(
                language,
                "Whoever sent the code is a lead: {person}",
                "发送验证码的人已成为负责人：{person}"
            ));
        }
        let mut transaction = store.begin();
        let mut settings = Settings::read(&mut transaction, &mut place).await?;
        let name = match settings.room(&config, &place) {
            Some(room) => room.name,
            None => {
                let name = super::unused("team", |name| {
                    config.rooms.values().all(|room| room.name != name)
                });
                let only = if let [only] = &config.projects[..] {
                    Some(&only.name)
                } else {
                    None
                };
                let table = self.draft.table(&["rooms", &name]);
                table["chat"] = value(place.address().to_string());
                table.extend(
                    self.project
                        .as_ref()
                        .or(only)
                        .map(|project| ("project", value(project))),
                );
                name
            }
        };
        self.checked()?;
        self.draft.save()?;
        settings.note(&mut transaction, &place, *hearing);
        transaction.commit().await?;
        show(&tr!(
            language,
            "The group is the room \"{name}\".",
            "该群已是房间“{name}”。"
        ));
        Ok(())
    }

    /// With several rooms, or one that has a project, the choice is the owner's.
    pub(super) fn give_only_room_the_project(&mut self) {
        let (Some(project), Ok(config)) = (self.project.clone(), self.checked()) else {
            return;
        };
        let has_it = config
            .rooms
            .values()
            .any(|room| room.projects.iter().any(|it| it.name == project));
        if !self.draft.give_only_room(&config, &project) && !config.rooms.is_empty() && !has_it {
            show(&tr!(
                self.language,
                "To have a room that was there before work on {project}, add it to that room's \
                 `project`.",
                "如需让原有的房间使用 {project}，请把它加入该房间的 `project`。"
            ));
        }
    }
}
