//! New tasks.

use std::collections::{BTreeMap, BTreeSet};

use super::{BoardTransaction, Result, TaskRefusal, title_of};
use crate::base::random;
use crate::base::time::Timestamp;
use crate::chat::{Person, Place};
use crate::config::{Actor, Config, Room, TaskId, suggest_names};
use crate::jobs::attachments::Attached;
use crate::team::board::boundary::Boundary;
use crate::team::board::roles;
use crate::team::board::task::{
    Details, Lifecycle, LogEvent, Relations, Reporting, Schedule, StageState, Status, Task,
};
use crate::team::board::view::TaskScope;
use crate::team::workflow::{Ending, Run};

const LONGEST_REQUEST: usize = 16_000;
const OVERRIDE: &str = "OVERRIDE_ROLE_BOUNDARY";
const MAX_OPEN: usize = 200;
const MAX_MADE: usize = 30;
const MAX_DEPENDENCIES: usize = 20;

/// How a task is to be done, as far as anyone has said.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskOptions {
    /// Its name, perhaps followed by options.
    pub workflow: Option<String>,
    pub project: Option<String>,
    pub lane: Option<String>,
    pub owner: Option<String>,
    pub after: Vec<TaskId>,
    pub priority: i32,
}

pub struct TaskRequest {
    pub text: String,
    pub choice: TaskOptions,
    pub place: Place,
    pub by: Option<Person>,
    pub attached: Vec<Attached>,
    /// It waits in the backlog until somebody starts it.
    pub is_for_later: bool,
    /// The tasks that it may build on, if not those that can be seen from its place.
    pub sight: Option<TaskScope>,
}

impl TaskRequest {
    pub fn new(text: String, choice: TaskOptions, place: &Place) -> Self {
        Self {
            text,
            choice,
            place: place.clone(),
            by: None,
            attached: Vec::new(),
            is_for_later: false,
            sight: None,
        }
    }
}

fn unknown<'a>(what: &str, typed: &str, known: impl IntoIterator<Item = &'a str>) -> TaskRefusal {
    TaskRefusal::Invalid(format!(
        "There is no {what} `{typed}` here. {}",
        suggest_names(typed, known)
    ))
}

fn check_count(dependencies: usize) -> Result<(), TaskRefusal> {
    if dependencies > MAX_DEPENDENCIES {
        return Err(TaskRefusal::Invalid(format!(
            "A task can wait for {MAX_DEPENDENCIES} others at most."
        )));
    }
    Ok(())
}

/// Checks a request, and makes all of its task but the number.
fn draft(config: &Config, room: &Room, request: TaskRequest) -> Result<Task, TaskRefusal> {
    let TaskRequest {
        text,
        choice,
        place,
        by,
        attached,
        is_for_later,
        ..
    } = request;
    if !(1..=LONGEST_REQUEST).contains(&text.trim().chars().count()) {
        return Err(TaskRefusal::Length(LONGEST_REQUEST));
    }
    let given = |field: Option<String>| {
        field
            .map(|text| text.trim().to_lowercase())
            .filter(|text| !text.is_empty())
    };
    let project = match given(choice.project) {
        Some(name) => Some(
            (room
                .projects
                .iter()
                .find(|project| project.name.eq_ignore_ascii_case(&name)))
            .ok_or_else(|| {
                unknown(
                    "project",
                    &name,
                    room.projects.iter().map(|project| project.name.as_str()),
                )
            })?,
        ),
        None => room.projects.first(),
    };
    let is_staffed = |name: &&str| {
        config
            .workflows
            .get(*name)
            .is_some_and(|it| roles::can_staff(it, config, room))
    };
    let usual = if project.is_some() {
        ["trio", "five-roles"]
            .into_iter()
            .find(is_staffed)
            .unwrap_or("trio")
    } else {
        "solo"
    };
    let words = given(choice.workflow)
        .or(room.workflow.clone())
        .unwrap_or(usual.into());
    let (name, options) = words.split_once(' ').unwrap_or((&words, ""));
    let workflow = config.workflows.get(name).ok_or_else(|| {
        unknown(
            "workflow",
            name,
            config.workflows.keys().map(String::as_str),
        )
    })?;
    let options: Vec<_> = options.split_whitespace().map(String::from).collect();
    if let Some(option) = options
        .iter()
        .find(|option| !workflow.options.contains(option))
    {
        return Err(unknown(
            "option",
            option,
            workflow.options.iter().map(String::as_str),
        ));
    }
    let own_tasks = workflow
        .stages
        .iter()
        .flat_map(|stage| stage.child_workflows())
        .filter_map(|name| config.workflows.get(name));
    if own_tasks.chain([workflow]).any(|it| it.uses_git()) && project.is_none() {
        return Err(TaskRefusal::NeedsProject(name.into()));
    }
    let lane = given(choice.lane);
    if let Some(lane) = lane
        .as_ref()
        .filter(|lane| !config.board.lanes.contains_key(*lane))
    {
        return Err(unknown(
            "lane",
            lane,
            config.board.lanes.keys().map(String::as_str),
        ));
    }
    let takers = lane
        .as_ref()
        .map_or(&room.bots, |lane| &config.board.lanes[lane]);
    let owner = given(choice.owner).map(|name| {
        let found = config
            .profiles
            .find(&name)
            .map(|bot| bot.id.clone())
            .filter(|bot| takers.contains(bot));
        found.ok_or_else(|| unknown("bot", &name, takers.iter().map(|bot| bot.as_str())))
    });
    Ok(Task {
        id: TaskId::default(),
        slug: String::new(),
        place,
        project: project.map(|project| project.name.clone()),
        run: Run::new(workflow.clone(), options),
        status: if is_for_later {
            Status::Backlog
        } else {
            Status::Ready
        },
        pause: None,
        details: Details {
            board: project.map_or("main".into(), |project| project.name.to_lowercase()),
            title: title_of(&text),
            request: text.trim().into(),
            attached,
            requester: by,
            comments: Vec::new(),
            metadata: BTreeMap::new(),
        },
        schedule: Schedule {
            lane,
            owner: owner.transpose()?,
            priority: choice.priority,
            waits_for: choice.after.clone(),
            depends_on: choice.after,
            acknowledged_dependencies: Vec::new(),
        },
        relations: Relations::default(),
        lifecycle: Lifecycle {
            created: Timestamp::now(),
            left_backlog: None,
            has_started: false,
            ended: None,
        },
        current_stage: StageState::default(),
        reporting: Reporting::default(),
    })
}

impl BoardTransaction<'_, '_> {
    pub async fn create(&mut self, room: &Room, request: TaskRequest) -> Result<TaskId> {
        let task = self.admit(room, request).await?;
        let overridden = self.cross_boundary(&task, room).await?;
        let id = self.file(task, None);
        if let Some(note) = overridden {
            let mut task = self.task(id).await?;
            self.record(&mut task, LogEvent::Note(note));
            self.log
                .last_mut()
                .into_iter()
                .for_each(|(_, entry)| entry.labels.push(OVERRIDE.into()));
            self.put(task);
        }
        Ok(id)
    }

    /// Returns a note for the log if the owner is to do another role's work, and a lead has
    /// overridden its refusal.
    async fn cross_boundary(&mut self, task: &Task, room: &Room) -> Result<Option<String>> {
        let owner = task
            .schedule
            .owner
            .as_ref()
            .and_then(|bot| self.config.profiles.get(bot))
            .filter(|bot| bot.keeps_to_role);
        let Some((owner, maker)) = owner.zip(task.run.workflow.main_work_stage()) else {
            return Ok(None);
        };
        let is_its_own_work = maker.role == "owner"
            || owner.roles.contains(&maker.role)
            || roles::usual_holder(maker, self.config, room) == Some(Actor::Bot(owner.id.clone()));
        let Some((lead, reason)) = Boundary::read(self.transaction, &task.place.chat, &owner.id)
            .await?
            .overridden
        else {
            return if is_its_own_work {
                Ok(None)
            } else {
                Err(TaskRefusal::Boundary(owner.id.clone(), maker.role.clone()).into())
            };
        };
        // Found out now, so that the override is not spent on a task that cannot run.
        roles::cast(task, self.config, room).map_err(|problem| {
            TaskRefusal::Invalid(format!(
                "Not started: {problem}. Give that review to another bot, in the room's `roles`."
            ))
        })?;
        self.stale.push(Boundary::key(&task.place.chat, &owner.id));
        Ok(Some(format!(
            "{OVERRIDE}: {lead} has {} do the work of `{}`: {reason}",
            owner.id, maker.role
        )))
    }

    /// One that a task's worker makes. It counts against that task's family.
    pub async fn create_from(
        &mut self,
        maker: TaskId,
        room: &Room,
        request: TaskRequest,
    ) -> Result<TaskId> {
        let maker = self.task(maker).await?;
        let task = self.admit_from(&maker, room, request).await?;
        self.cross_boundary(&task, room).await?;
        self.count_made(maker.relations.root_task, 1).await?;
        Ok(self.file(task, Some(&maker)))
    }

    /// Starts a task that takes back what task `id` merged.
    pub async fn revert(&mut self, id: TaskId, room: &Room, by: Option<Person>) -> Result<TaskId> {
        let mut merged = self.task(id).await?;
        let is_undone = match merged.relations.reverted_by {
            Some(earlier) => !matches!(self.task(earlier).await?.status, Status::Cancelled),
            None => false,
        };
        let (Some(Ending::Merged { merge: landing, .. }), false) = (merged.run.ending(), is_undone)
        else {
            return Err(TaskRefusal::NotMerged(id).into());
        };
        let choice = TaskOptions {
            project: merged.project.clone(),
            ..TaskOptions::default()
        };
        let request = TaskRequest {
            by,
            ..TaskRequest::new(
                format!("Revert #{id}: {}", merged.details.title),
                choice,
                &merged.place,
            )
        };
        let task = Task {
            run: Run::reverting(landing.new.clone()),
            ..self.admit(room, request).await?
        };
        let revert = self.file(task, None);
        merged.relations.reverted_by = Some(revert);
        self.record(
            &mut merged,
            LogEvent::Note(format!("#{revert} takes it back.")),
        );
        self.put(merged);
        Ok(revert)
    }

    async fn admit(&mut self, room: &Room, mut request: TaskRequest) -> Result<Task> {
        if !request.is_for_later {
            self.has_room()?;
        }
        check_count(request.choice.after.len())?;
        if !request.choice.after.is_empty() {
            // Its brief will hold their results.
            let sight = match request.sight.take() {
                Some(sight) => sight,
                None => {
                    TaskScope::from(self.transaction.store(), self.config, &request.place).await?
                }
            };
            for id in &request.choice.after {
                if !sight.sees(&self.task(*id).await?) {
                    return Err(TaskRefusal::NoTask(*id).into());
                }
            }
        }
        Ok(draft(self.config, room, request)?)
    }

    pub(super) async fn admit_from(
        &mut self,
        maker: &Task,
        room: &Room,
        mut request: TaskRequest,
    ) -> Result<Task> {
        request.choice.project = request.choice.project.or(maker.project.clone());
        self.admit(
            room,
            TaskRequest {
                by: maker.details.requester.clone(),
                ..request
            },
        )
        .await
    }

    pub(super) fn has_room(&self) -> Result<(), TaskRefusal> {
        if self.roster.open.len() < MAX_OPEN {
            Ok(())
        } else {
            Err(TaskRefusal::Full(MAX_OPEN))
        }
    }

    /// They must exist, and none of them may be waiting for `task`.
    pub(super) async fn check_more_dependencies(
        &mut self,
        task: &Task,
        more: &[TaskId],
    ) -> Result<()> {
        let mut count = more.len();
        for id in &task.schedule.depends_on {
            // Its own subtasks have a limit of their own.
            count += usize::from(self.task(*id).await?.relations.parent != Some(task.id));
        }
        check_count(count)?;
        let (mut pending, mut seen) = (more.to_vec(), BTreeSet::new());
        while let Some(next) = pending.pop() {
            if seen.insert(next) {
                // A cancelled task may be taken up again, and then waits again.
                let other = self.task(next).await?;
                if other.run.ending().is_none() {
                    pending.extend(other.schedule.depends_on);
                }
            }
        }
        if seen.contains(&task.id) {
            Err(TaskRefusal::Cycle(task.id).into())
        } else {
            Ok(())
        }
    }

    pub(super) async fn count_made(&mut self, root_task: TaskId, more: usize) -> Result<()> {
        let mut first = self.task(root_task).await?;
        first.relations.tasks_made += more;
        if first.relations.tasks_made > MAX_MADE {
            return Err(TaskRefusal::TooManyTasks(MAX_MADE).into());
        }
        self.put(first);
        Ok(())
    }

    pub(super) fn file(&mut self, mut task: Task, maker: Option<&Task>) -> TaskId {
        self.roster.last_id = self.roster.last_id.next();
        let id = self.roster.last_id;
        (task.id, task.slug, task.relations.root_task) = (
            id,
            format!("{id}-{:.4}", random::id()),
            maker.map_or(id, |maker| maker.relations.root_task),
        );
        let origin = maker
            .map(|maker| format!(" by task #{}", maker.id))
            .unwrap_or_default();
        self.record(&mut task, LogEvent::Note(format!("Created{origin}.")));
        self.put(task);
        id
    }
}
