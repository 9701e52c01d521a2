//! The changes that people and bots can make to routines, and the reasons to refuse one.

use serde::Serialize;

use super::destination::DestinationError;
use super::state::{PauseReason, Routine};
use super::transaction::{RoutineTransaction, StartError};
use super::view::RoutineSummary;
use crate::base::text::truncate_end;
use crate::base::time::{DAY, Timestamp};
use crate::chat::Place;
use crate::config::{
    BotId, InvalidSchedule, MAX_ROUTINE_PROMPT_CHARS, MAX_ROUTINES, Platform, RoutineOrigin,
    RoutineSpec, Schedule,
};
use crate::store::Result;

/// How much of a bad schedule a refusal quotes.
const MAX_QUOTED_SCHEDULE_CHARS: usize = 40;

/// A request to add or change a routine, from the `/routine` command or the `routine` tool.
pub enum RoutineCommand {
    Add {
        bot: BotId,
        title: String,
        /// As it was typed.
        schedule: String,
        prompt: String,
    },
    /// Acts on the routine with this number.
    Change(RoutineAction, u64),
}

/// What can be done to an existing routine.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RoutineAction {
    Pause,
    Resume,
    /// Run it once, now.
    Run,
    Remove,
}

impl RoutineAction {
    /// The action as a lead reads it in a request for approval.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Run => "run",
            Self::Remove => "remove",
        }
    }
}

/// Why a command was not carried out. A model gets its `Display`, and people get the text
/// `routine_refused`, which reads its serialized form.
#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum RoutineRefusal {
    #[error("`{}` is {}, or \"in 30m\" or \"tomorrow 09:00\".", .0, InvalidSchedule)]
    BadSchedule(String),
    #[error("That time has passed. It is now {0}.")]
    #[serde(rename = "past")]
    TimePassed(String),
    #[error("The prompt must be 1 to {0} characters long.")]
    BadPrompt(usize),
    #[error("There is no routine {0} here.")]
    NoRoutine(u64),
    #[error("Routine {0} does that already.")]
    #[serde(rename = "twin")]
    Duplicate(u64),
    #[error("There are {0} routines already, which is the limit.")]
    #[serde(rename = "full")]
    TooMany(usize),
    #[error("It is written in fleet.toml, so it can only be paused from here.")]
    InFile,
    #[error("It cannot run: {0}.")]
    #[serde(rename = "astray")]
    NoDestination(DestinationError),
    #[error("The fleet is halted.")]
    Halted,
    #[error("Its last run has not ended, or its chat has too much waiting.")]
    Busy,
}

impl RoutineTransaction<'_, '_> {
    /// Carries out a command given in `here`, and returns the routine as it then is. A refusal
    /// writes nothing.
    pub async fn execute(
        &mut self,
        command: &RoutineCommand,
        here: &Place,
    ) -> Result<Result<RoutineSummary, RoutineRefusal>> {
        match command {
            RoutineCommand::Change(action, number) => self.change(*action, *number, here).await,
            RoutineCommand::Add {
                bot,
                title,
                schedule: typed,
                prompt,
            } => {
                let zone = &self.config.timezone;
                let Ok(schedule) = Schedule::parse_at(typed, self.now, zone) else {
                    let quoted = truncate_end(typed.trim(), MAX_QUOTED_SCHEDULE_CHARS);
                    return Ok(Err(RoutineRefusal::BadSchedule(quoted)));
                };
                let Some(spec) = RoutineSpec::new(bot.clone(), title, schedule, prompt) else {
                    return Ok(Err(RoutineRefusal::BadPrompt(MAX_ROUTINE_PROMPT_CHARS)));
                };
                self.add(spec, here).await
            }
        }
    }

    /// Adds a routine, and deletes the expired ones that were added in chats.
    async fn add(
        &mut self,
        spec: RoutineSpec,
        here: &Place,
    ) -> Result<Result<RoutineSummary, RoutineRefusal>> {
        let routine = Routine::new(spec, Some(here.clone()), self.now, &self.config.timezone);
        if let Err(refusal) = self.check_can_run(&routine).await? {
            return Ok(Err(refusal));
        }

        let mut index = self.load_index().await?;
        let mut kept_count = 0;
        let mut expired = Vec::new();
        for (number, origin) in &index.entries {
            if *origin != RoutineOrigin::Chat {
                continue;
            }
            match self.load_unguarded(*number).await? {
                Some(other) if other.spec == routine.spec && was_added_in(&other, here) => {
                    return Ok(Err(RoutineRefusal::Duplicate(*number)));
                }
                Some(other) if is_expired(&other, self.now) => expired.push(*number),
                _ => kept_count += 1,
            }
        }
        if kept_count >= MAX_ROUTINES {
            return Ok(Err(RoutineRefusal::TooMany(MAX_ROUTINES)));
        }

        for number in expired {
            self.delete(&mut index, number);
        }
        let number = index.add(RoutineOrigin::Chat);
        self.save_index(&index);
        self.save(number, &routine);
        Ok(Ok(self
            .summarize(number, &RoutineOrigin::Chat, routine)
            .await?))
    }

    async fn change(
        &mut self,
        action: RoutineAction,
        number: u64,
        here: &Place,
    ) -> Result<Result<RoutineSummary, RoutineRefusal>> {
        let mut index = self.load_index().await?;
        let Some(origin) = index.origin_of(number).cloned() else {
            return Ok(Err(RoutineRefusal::NoRoutine(number)));
        };
        let routine = self.load(number).await?;
        if !self.is_visible(routine.as_ref(), here).await? {
            return Ok(Err(RoutineRefusal::NoRoutine(number)));
        }

        // A routine that cannot be read can only be removed.
        let Some(mut routine) = routine else {
            if action != RoutineAction::Remove {
                return Ok(Err(RoutineRefusal::NoRoutine(number)));
            }
            self.delete(&mut index, number);
            self.save_index(&index);
            return Ok(Ok(RoutineSummary::unreadable(number)));
        };

        let changed = match (action, &origin) {
            (RoutineAction::Pause, _) => {
                routine.pause(routine.pause.unwrap_or(PauseReason::Requested));
                Ok(())
            }
            (RoutineAction::Resume, _) => {
                routine.place = place_to_run_in(&routine, here);
                routine.resume(self.now, &self.config.timezone);
                self.check_can_run(&routine).await?
            }
            (RoutineAction::Run, _) => self.run_once(number, &mut routine, here).await?,
            (RoutineAction::Remove, RoutineOrigin::File(_)) => Err(RoutineRefusal::InFile),
            // A built-in routine would come back at the next start, so it is only switched off.
            (RoutineAction::Remove, RoutineOrigin::BuiltIn(_)) => {
                routine.place = None;
                routine.pause(PauseReason::Off);
                Ok(())
            }
            (RoutineAction::Remove, RoutineOrigin::Chat) => {
                self.delete(&mut index, number);
                self.save_index(&index);
                return Ok(Ok(self.summarize(number, &origin, routine).await?));
            }
        };
        if let Err(refusal) = changed {
            return Ok(Err(refusal));
        }

        self.save(number, &routine);
        Ok(Ok(self.summarize(number, &origin, routine).await?))
    }

    /// Starts a run outside the schedule. A routine without a chat runs `here`, this once.
    async fn run_once(
        &mut self,
        number: u64,
        routine: &mut Routine,
        here: &Place,
    ) -> Result<Result<(), RoutineRefusal>> {
        let mut placed = routine.clone();
        placed.place = place_to_run_in(routine, here);
        let destination = match self.destination(&placed).await? {
            Ok(destination) => destination,
            Err(error) => return Ok(Err(RoutineRefusal::NoDestination(error))),
        };

        let started = self.start_run(number, routine, &destination).await?;
        Ok(started.map_err(|error| match error {
            StartError::Halted => RoutineRefusal::Halted,
            StartError::Busy => RoutineRefusal::Busy,
        }))
    }

    /// Refuses a routine that has no time left to run at, or no chat to run in.
    async fn check_can_run(&mut self, routine: &Routine) -> Result<Result<(), RoutineRefusal>> {
        if routine.is_over() {
            return Ok(Err(RoutineRefusal::TimePassed(self.format_now())));
        }
        match self.destination(routine).await? {
            Ok(_) => Ok(Ok(())),
            Err(error) => Ok(Err(RoutineRefusal::NoDestination(error))),
        }
    }
}

/// Compares conversations, not places: a place also names the account that happened to receive the
/// message first.
fn was_added_in(routine: &Routine, here: &Place) -> bool {
    let place = routine.place.as_ref();
    place.is_some_and(|place| place.conversation() == here.conversation())
}

/// Whether the routine will not run again, and its last record is more than a day old.
fn is_expired(routine: &Routine, now: Timestamp) -> bool {
    let mut records = routine.records.iter();
    routine.is_over() && records.all(|record| now.since(record.at) > DAY)
}

/// A routine that is switched off and has no chat yet takes the one in which it is started. The
/// console is only for administration, so starting it there leaves its chat open.
fn place_to_run_in(routine: &Routine, here: &Place) -> Option<Place> {
    let is_unplaced = routine.pause == Some(PauseReason::Off) && routine.place.is_none();
    if is_unplaced && here.chat.platform() != Platform::Console {
        Some(here.clone())
    } else {
        routine.place.clone()
    }
}
