//! One turn of one bot: ask the model, run its tools, and ask again until it has spoken.

mod history;
pub mod prompt;
mod speech;
pub mod tool;

use std::sync::{Arc, Mutex};

pub use self::history::History;
use self::tool::{Answer, Tool};
use crate::base::lock;
use crate::base::secret::redact;
use crate::base::time::Timestamp;
use crate::chat::{Epochs, Place, Stamp};
use crate::config::{BotId, Config, Profile};
use crate::model::{self, Caller, Completion, Delta, Kind, Message, Request, ToolCall};
use crate::store::{self, Commit, Lease, Store, settle};

const MOST_STEPS: usize = 100;
const MOST_REPEATS: usize = 3;
const MOST_SHRINKS: usize = 3;
const REMINDER: &str = "A person addressed you and is waiting, so you cannot pass. Answer them, however briefly.";

/// On whose authority a turn acts, and for how long.
pub struct Mandate {
    pub turn: String,
    pub bot: BotId,
    pub place: Place,
    pub stamp: Stamp,
    pub lease: Lease,
    pub config: Arc<Config>,
}

/// What a turn is doing, for whoever shows it.
#[derive(Default)]
pub struct Progress {
    output: String,
    /// The last tool that it called, and how many calls it has made.
    pub tool: Option<(String, usize)>,
}

impl Progress {
    pub fn text(&self) -> Option<String> {
        speech::so_far(&redact(&self.output))
    }
}

pub struct Speech {
    pub text: String,
    /// The model that stood in for the bot's own.
    pub fallback: Option<String>,
    pub cut_off: bool,
}

pub enum Failure {
    Model(model::Error),
    TooManySteps,
    /// It kept making the same failing call to this tool.
    Stuck(String),
    /// A reload has removed the bot.
    NoProfile,
    Internal,
}

pub enum Outcome {
    Spoke(Speech),
    Passed,
    Failed(Failure),
    Stopped,
}

impl Outcome {
    fn was_filtered(&self) -> bool {
        matches!(self, Self::Failed(Failure::Model(error)) if error.kind == Kind::Filtered)
    }
}

pub struct Agent<'a> {
    pub store: &'a Store,
    pub caller: &'a Caller,
    pub mandate: &'a Mandate,
    pub profile: &'a Profile,
    pub system: String,
    pub tools: Vec<&'a dyn Tool>,
    pub progress: &'a Mutex<Progress>,
    /// A person addressed the bot, so a pass earns a reminder.
    pub must_answer: bool,
}

/// What a turn has yet to store.
pub struct Work {
    pub history: History,
    tokens: i64,
}

impl Work {
    pub fn new(history: History) -> Self {
        Self { history, tokens: 0 }
    }

    /// Leaves out what a provider's filter refused: read again, it would fail every later turn too.
    pub fn close(&mut self, outcome: &Outcome) {
        if outcome.was_filtered() {
            self.history.drop_unsaved();
        }
    }

    /// Adds the last of the turn to the commit of its outcome. After a failure the news stays unread, so that
    /// "try again" finds the question.
    pub fn save(&self, outcome: &Outcome, commit: &mut Commit, config: &Config) {
        if matches!(outcome, Outcome::Spoke(_) | Outcome::Passed) || outcome.was_filtered() {
            self.history.save(commit, None);
        }
        self.count_tokens(commit, config);
    }

    fn count_tokens(&self, commit: &mut Commit, config: &Config) {
        commit.add(&model::daily_tokens(Timestamp::now(), &config.timezone), self.tokens);
    }
}

impl Agent<'_> {
    /// The tokens that the history may take, leaving a quarter of the window for the answer.
    pub fn room_for_history(&self) -> usize {
        let tools =
            self.tools.iter().map(|tool| tool.spec()).map(|spec| spec.parameters.to_string() + &spec.description);
        let fixed: usize =
            tools.map(|text| model::estimate_tokens(&text)).sum::<usize>() + model::estimate_tokens(&self.system);
        (self.profile.model.context / 4 * 3).saturating_sub(fixed).max(self.profile.model.context / 8)
    }

    /// Goes on from wherever the history stands, so it also resumes a turn after a crash.
    pub async fn run(&self, work: &mut Work) -> store::Result<Outcome> {
        let (mut reminded, mut fallback, mut said_before_calls) = (false, None, None);
        let mut failing: Option<(ToolCall, usize)> = None;
        for _ in 0..MOST_STEPS {
            while let Some(call) = work.history.open_call().cloned() {
                let Some(answer) = self.use_tool(&call, work).await? else { return Ok(Outcome::Stopped) };
                let same =
                    failing.take().filter(|(last, _)| last.name == call.name && last.arguments == call.arguments);
                let repeats = same.map_or(1, |(_, repeats)| repeats + 1);
                if answer.is_err() && repeats == MOST_REPEATS {
                    return Ok(Outcome::Failed(Failure::Stuck(call.name)));
                }
                failing = answer.is_err().then_some((call, repeats));
            }

            let Completion { mut message, cut_off } = match self.ask(work).await {
                Ok(completion) => completion,
                Err(error) => return Ok(Outcome::Failed(Failure::Model(error))),
            };
            fallback = fallback.or((message.model != self.profile.model.name).then(|| message.model.clone()));
            let (said, is_last) = (speech::of_whole(&message.text), message.calls.is_empty());
            if is_last && said.is_none() {
                // Providers refuse an empty message in a history.
                message.text = speech::PASS.into();
            }
            work.history.push(Message::Assistant(message));

            match said {
                said if !is_last => said_before_calls = said.or(said_before_calls),
                Some(text) => return Ok(Outcome::Spoke(Speech { text, fallback, cut_off })),
                None if cut_off => {
                    return Ok(Outcome::Failed(Failure::Model(model::Error::cut_off(&self.profile.model))));
                }
                None => match said_before_calls.take() {
                    Some(text) => return Ok(Outcome::Spoke(Speech { text, fallback, cut_off })),
                    None if self.must_answer && !std::mem::replace(&mut reminded, true) => {
                        work.history.push(Message::user(REMINDER));
                    }
                    None => return Ok(Outcome::Passed),
                },
            }
        }
        Ok(Outcome::Failed(Failure::TooManySteps))
    }

    async fn ask(&self, work: &mut Work) -> Result<Completion, model::Error> {
        let (history, used) = (&mut work.history, Mutex::new(0));
        let tools: Vec<_> = self.tools.iter().map(|tool| tool.spec()).collect();
        let watch = |delta: Delta| match delta {
            Delta::Hidden(_) => {}
            Delta::Usage(usage) => *lock(&used) = usage.input + usage.cached + usage.output,
            Delta::Begin(_) => lock(self.progress).output.clear(),
            Delta::Text(text) => lock(self.progress).output.push_str(text),
        };
        history.fit(self.room_for_history());
        let mut shrinks = 0;
        loop {
            let request = Request { system: &self.system, messages: history.messages(), tools: &tools };
            let outcome =
                self.caller.complete(&self.mandate.config.models, &self.profile.model, &request, &watch).await;
            work.tokens += std::mem::take(&mut *lock(&used)) as i64;
            // The estimate, or the configured window, was too generous.
            let overflowed = outcome.as_ref().is_err_and(|error| error.kind == Kind::Overflow);
            if !overflowed || shrinks == MOST_SHRINKS || !history.fit(history.estimate_tokens() / 2) {
                return outcome;
            }
            shrinks += 1;
        }
    }

    /// Commits a call with its effects and its result. Returns `None`, having done nothing, if the turn was stopped.
    async fn use_tool(&self, call: &ToolCall, work: &mut Work) -> store::Result<Option<Answer>> {
        let tool = self.tools.iter().find(|tool| tool.spec().name == call.name);
        {
            let step = &mut lock(self.progress).tool;
            let name = tool.map_or("?", |tool| &tool.spec().name);
            *step = Some((name.into(), step.as_ref().map_or(1, |(_, count)| count + 1)));
        }
        let result = |answer: &Answer| {
            let text = answer.clone().unwrap_or_else(|problem| format!("Error: {problem}"));
            Message::ToolResult { call: call.id.clone(), text, failed: answer.is_err() }
        };
        let unsaved = &*work;
        let answer = settle(|| async {
            let mut transaction = self.store.begin();
            transaction.hold(&self.mandate.lease);
            if !Epochs::read(&mut transaction, &self.mandate.place.chat).await?.allow(&self.mandate.stamp) {
                return Ok(None);
            }
            let answer = match tool {
                Some(tool) => tool.call(&call.arguments, self.mandate, &mut transaction).await?,
                None => Err(format!("You have no tool `{}`. Yours are: {}.", call.name, self.profile.tools.join(", "))),
            };
            unsaved.history.save(&mut transaction, Some(&result(&answer)));
            unsaved.count_tokens(&mut transaction, &self.mandate.config);
            transaction.commit().await.map(|()| Some(answer))
        });
        let Some(answer) = answer.await? else { return Ok(None) };
        work.history.push(result(&answer));
        work.history.mark_saved();
        work.tokens = 0;
        Ok(Some(answer))
    }
}
