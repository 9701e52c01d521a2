//! What an audit's tools may reach: the logs of the tasks that can be seen from the audit's place,
//! and the files that it may propose to change. Every error is a text for the model.

use super::index::{self, Audit};
use super::target::Target;
use crate::agent::Agent;
use crate::base::secret::redact;
use crate::config::{Config, TaskId};
use crate::store::Store;
use crate::team::board::view::TaskScope;
use crate::team::board::{Task, report};

pub struct AuditScope<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub audit: Audit,
    /// The task that is being audited.
    pub task: Task,
    task_scope: TaskScope,
}

impl<'a> AuditScope<'a> {
    /// Loads the scope of the audit that `agent` is working on.
    pub async fn load(agent: &'a Agent<'a>) -> Result<Self, String> {
        let store = &agent.services.store;
        let config = &*agent.context.config;
        let turn = &agent.context.run_id;

        let audit = index::find(&mut store.begin(), |audit| audit.turn() == *turn)
            .await
            .map_err(|error| error.to_string())?
            .ok_or("This audit has ended.")?;
        let task_scope = TaskScope::of_place(store, config, &audit.place)
            .await
            .map_err(|error| error.to_string())?;
        let task = task_scope
            .task(store, audit.task)
            .await
            .map_err(|error| error.to_string())?;
        Ok(Self {
            store,
            config,
            audit,
            task,
            task_scope,
        })
    }

    pub fn find_target(&self, name: &str) -> Result<Target, String> {
        let project = self.task.project.as_deref();
        Target::find(self.config, project, name.trim()).ok_or_else(|| {
            "it is not in the list of files, and no other can be read or changed".into()
        })
    }

    /// A task's log as text, with its secrets hidden.
    pub async fn read_log(&self, id: TaskId) -> Result<String, String> {
        let task = self.task_scope.task(self.store, id).await;
        let task = task.map_err(|error| error.to_string())?;
        let log = report::render(self.store, self.config, &task).await;
        let log = log.map_err(|error| error.to_string())?;
        Ok(redact(&log).into_owned())
    }
}
