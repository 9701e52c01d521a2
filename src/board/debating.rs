//! A stage that is a debate.

use super::brief::Brief;
use super::stage::block_for;
use super::worker::{Ended, Stepped, Worker};
use crate::agent::Agent;
use crate::base::text::head;
use crate::config::Room;
use crate::config::workflow::{Form, Motion};
use crate::debate::{self, Held};
use crate::workflow::{Event, Why};

/// Every team is sent it, so it is kept small.
const BACKGROUND_TOKENS: usize = 3000;
const LONGEST_QUESTION: usize = 3000;

impl Worker<'_> {
    pub(super) async fn debate(&self, Motion { mode, teams, question }: &Motion) -> Stepped<Ended> {
        let (task, config) = (self.task, self.config);
        let chatting = self.all.crew.agent(self.mandate).await?.map_err(block_for)?;
        let projects: Vec<_> = task.project.iter().filter_map(|name| config.project(name)).cloned().collect();
        let workspace = task.folder(config, "files", projects.iter().map(|project| project.path.clone()).collect());
        let agent = Agent { room: Room { projects, ..chatting.room.clone() }, workspace, ..chatting };
        let brief = Brief { task, config, form: Form::Decision, upstream: &[], trouble: None, room: BACKGROUND_TOKENS };
        let motion = debate::Motion {
            id: format!("task-{}-{}", task.slug, task.run.context),
            question: head(
                format!("{}\n{}", task.title, question.as_deref().unwrap_or_default()).trim(),
                LONGEST_QUESTION,
            ),
            background: brief.write(String::new(), None),
            mode: *mode,
            teams: teams.clone(),
        };
        Ok(match debate::hold(&agent, &motion).await? {
            Held::Verdict(verdict) => Ended::With(Event::Debated(verdict.debate, verdict.markdown)),
            Held::NoVerdict(why) => Ended::With(Event::Blocked(Why::NoVerdict.because(why))),
            Held::Paused(pause) => Ended::Paused(pause),
            Held::Stopped => Ended::Quietly,
        })
    }
}
