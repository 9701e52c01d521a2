//! What people and bots can have done to routines, and why not.

use serde::Serialize;

use super::desk::{Desk, Obstacle};
use super::destination::Astray;
use super::state::{Pause, Routine};
use super::view::Line;
use crate::base::text::head;
use crate::base::time::DAY;
use crate::chat::Place;
use crate::config::{
    Agenda, BadSchedule, BotId, LONGEST_PROMPT, MAX_ROUTINES, Origin, Platform, Schedule,
};
use crate::store::Result;

pub enum Order {
    Add {
        bot: BotId,
        title: String,
        schedule: String,
        prompt: String,
    },
    Change(Verb, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Pause,
    Resume,
    Run,
    Remove,
}

/// Its `Display` is for a model. People get the text `routine_refused`.
#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum Refusal {
    #[error("`{}` is {}, or \"in 30m\" or \"tomorrow 09:00\".", .0, BadSchedule)]
    BadSchedule(String),
    #[error("That time has passed. It is now {0}.")]
    Past(String),
    #[error("The prompt must be 1 to {0} characters long.")]
    BadPrompt(usize),
    #[error("There is no routine {0} here.")]
    NoRoutine(u64),
    #[error("Routine {0} does that already.")]
    Twin(u64),
    #[error("There are {0} routines already, which is the limit.")]
    Full(usize),
    #[error("It is written in fleet.toml, so it can only be paused from here.")]
    InFile,
    #[error("It cannot run: {0}.")]
    Astray(Astray),
    #[error("The fleet is halted.")]
    Halted,
    #[error("Its last run has not ended, or its chat has too much waiting.")]
    Busy,
}

impl Desk<'_, '_> {
    /// Carries out an order given in `here`, and returns the routine as it then is. A refusal
    /// writes nothing.
    pub async fn obey(&mut self, order: &Order, here: &Place) -> Result<Result<Line, Refusal>> {
        match order {
            Order::Change(verb, number) => self.change(*verb, *number, here).await,
            Order::Add {
                bot,
                title,
                schedule: typed,
                prompt,
            } => {
                let Ok(schedule) = Schedule::parse_at(typed, self.now, &self.config.timezone)
                else {
                    return Ok(Err(Refusal::BadSchedule(head(typed.trim(), 40))));
                };
                match Agenda::new(bot.clone(), title, schedule, prompt) {
                    Some(agenda) => self.add(agenda, here).await,
                    None => Ok(Err(Refusal::BadPrompt(LONGEST_PROMPT))),
                }
            }
        }
    }

    async fn add(&mut self, agenda: Agenda, here: &Place) -> Result<Result<Line, Refusal>> {
        let routine = Routine::new(agenda, Some(here.clone()), self.now, &self.config.timezone);
        if let Some(refusal) = self.why_never(&routine).await? {
            return Ok(Err(refusal));
        }
        let (mut index, mut kept, mut spent) = (self.index().await?, 0, Vec::new());
        // Not the whole place, whose account is whichever heard the message first.
        let is_here = |old: &Routine| {
            old.place
                .as_ref()
                .is_some_and(|it| it.conversation() == here.conversation())
        };
        for (number, _) in index
            .entries
            .iter()
            .filter(|(_, origin)| *origin == Origin::Chat)
        {
            match self.peek(*number).await? {
                Some(old) if old.agenda == routine.agenda && is_here(&old) => {
                    return Ok(Err(Refusal::Twin(*number)));
                }
                Some(old)
                    if old.is_over()
                        && old.records.iter().all(|it| self.now.since(it.at) > DAY) =>
                {
                    spent.push(*number)
                }
                _ => kept += 1,
            }
        }
        if kept >= MAX_ROUTINES {
            return Ok(Err(Refusal::Full(MAX_ROUTINES)));
        }
        spent
            .into_iter()
            .for_each(|number| self.delete(&mut index, number));
        let number = index.add(Origin::Chat);
        self.save_index(&index);
        self.save(number, &routine);
        self.line(number, &Origin::Chat, routine).await.map(Ok)
    }

    async fn change(
        &mut self,
        verb: Verb,
        number: u64,
        here: &Place,
    ) -> Result<Result<Line, Refusal>> {
        let (mut index, zone) = (self.index().await?, &self.config.timezone);
        let Some((_, origin)) = index
            .entries
            .iter()
            .find(|(listed, _)| *listed == number)
            .cloned()
        else {
            return Ok(Err(Refusal::NoRoutine(number)));
        };
        let routine = self.load(number).await?;
        if !self.shows(routine.as_ref(), here).await? {
            return Ok(Err(Refusal::NoRoutine(number)));
        }
        let Some(mut routine) = routine else {
            if verb != Verb::Remove {
                return Ok(Err(Refusal::NoRoutine(number)));
            }
            self.delete(&mut index, number);
            self.save_index(&index);
            return Ok(Ok(Line::unreadable(number)));
        };
        // One that has no chat yet takes this one. The console only administers, and leaves that
        // open.
        let is_unplaced = routine.pause == Some(Pause::Off) && routine.place.is_none();
        let place = if is_unplaced && here.chat.0 != Platform::Web {
            Some(here.clone())
        } else {
            routine.place.clone()
        };
        match (verb, &origin) {
            (Verb::Pause, _) => routine.pause(routine.pause.unwrap_or(Pause::Asked)),
            (Verb::Resume, _) => {
                routine.place = place;
                routine.resume(self.now, zone);
                if let Some(refusal) = self.why_never(&routine).await? {
                    return Ok(Err(refusal));
                }
            }
            (Verb::Run, _) => {
                let mut for_once = routine.clone();
                for_once.place = place;
                let destination = match self.destination(&for_once).await? {
                    Ok(destination) => destination,
                    Err(astray) => return Ok(Err(Refusal::Astray(astray))),
                };
                match self.begin(number, &mut routine, &destination).await? {
                    Ok(()) => {}
                    Err(Obstacle::Halted) => return Ok(Err(Refusal::Halted)),
                    Err(Obstacle::Busy) => return Ok(Err(Refusal::Busy)),
                }
            }
            (Verb::Remove, Origin::File(_)) => return Ok(Err(Refusal::InFile)),
            (Verb::Remove, Origin::Shipped(_)) => {
                routine.place = None;
                routine.pause(Pause::Off);
            }
            (Verb::Remove, Origin::Chat) => {
                self.delete(&mut index, number);
                self.save_index(&index);
                return self.line(number, &origin, routine).await.map(Ok);
            }
        }
        self.save(number, &routine);
        self.line(number, &origin, routine).await.map(Ok)
    }

    async fn why_never(&mut self, routine: &Routine) -> Result<Option<Refusal>> {
        if routine.is_over() {
            return Ok(Some(Refusal::Past(self.clock())));
        }
        Ok(self.destination(routine).await?.err().map(Refusal::Astray))
    }
}
