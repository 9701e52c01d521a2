//! The job that gives a bot its turn: it runs the agent under a live card until it is done or stopped.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::conclusion::Conclusion;
use super::driver::current_floor;
use super::floor::{Reason, Turn};
use super::news::{self, Reader};
use super::settings::room_of_work;
use crate::agent::tool::Tool;
use crate::agent::{Agent, Failure, History, Mandate, Outcome, Progress, Work, prompt};
use crate::base::{backoff, lock};
use crate::chat::{Card, Chats, Epochs, Layout, LiveCard, MessageId, Place, Stamp, StopSignals, Text};
use crate::config::{BotId, Current};
use crate::model::Caller;
use crate::store::{self, Commit, Job, Result, Store, settle};

/// The start of the names of its queues.
pub const QUEUE: &str = "turn:";
/// Each holds a connection, so this stays below the usual limit of 1024 open files.
const MOST_AT_ONCE: usize = 512;
/// A finished answer waits this often for the store, before the turn is taken again from its last commit.
const MOST_TRIES_TO_CONCLUDE: u32 = 10;

/// The payload of the job.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub turn: Turn,
    pub place: Place,
    pub reply_to: Option<MessageId>,
    pub stamp: Stamp,
    /// The end of the transcript when the turn was given. What is said later belongs to a later turn.
    pub last_entry: u64,
}

impl Order {
    pub fn bot_chat(place: &Place, bot: &BotId) -> String {
        format!("{}/@{bot}", place.chat)
    }

    fn conversation(&self) -> String {
        match self.turn.due.errand {
            Some(_) => Self::bot_chat(&self.place, &self.turn.due.bot),
            None => self.place.conversation(),
        }
    }

    /// One queue for each conversation, so that a stopped turn has ended before the next one begins.
    pub fn enqueue(&self, commit: &mut Commit) {
        commit.enqueue(&format!("{QUEUE}{}", self.conversation()), self);
    }
}

pub struct Turns {
    store: Store,
    config: Current,
    chats: Arc<Chats>,
    caller: Caller,
    tools: Vec<Box<dyn Tool>>,
    slots: Semaphore,
    shutdown: CancellationToken,
}

impl Turns {
    pub fn new(
        store: Store,
        config: Current,
        chats: Arc<Chats>,
        caller: Caller,
        tools: Vec<Box<dyn Tool>>,
        shutdown: CancellationToken,
    ) -> Self {
        Self { store, config, chats, caller, tools, slots: Semaphore::new(MOST_AT_ONCE), shutdown }
    }

    pub async fn take(&self, job: Job) -> Result<()> {
        let order: Order = job.payload()?;
        let span = tracing::info_span!("turn", bot = %order.turn.due.bot, chat = %order.place.chat);
        let mandate = Mandate {
            turn: order.turn.id.clone(),
            bot: order.turn.due.bot.clone(),
            place: order.place.clone(),
            stamp: order.stamp.clone(),
            lease: job.lease,
            config: self.config.get(),
        };
        self.take_ordered(&order, &mandate).instrument(span).await
    }

    async fn take_ordered(&self, order: &Order, mandate: &Mandate) -> Result<()> {
        let (began, progress, done) = (Instant::now(), Mutex::default(), CancellationToken::new());
        let card = LiveCard {
            turn: &mandate.turn,
            lease: &mandate.lease,
            place: &order.place,
            reply_to: order.reply_to.as_ref(),
        };
        let mut work = None;
        let working = async {
            let _done = done.drop_guard_ref();
            self.shutdown.run_until_cancelled(self.work_until_stopped(order, mandate, &progress, &mut work)).await
        };
        let showing = card.run(&self.chats, || progress_card(order, &lock(&progress), began), &done);
        let (outcome, live) = tokio::join!(working, showing);
        // The job stays in the store, and the next start takes it up again.
        let Some(outcome) = outcome else { return Ok(()) };

        let (outcome, live) = (outcome?, live?);
        if let Some(work) = &mut work {
            work.close(&outcome);
        }
        let conclusion = Conclusion { order, mandate, outcome: &outcome, work: work.as_ref(), card: &card, live };
        let mut tries = 0;
        loop {
            tries += 1;
            match settle(|| conclusion.commit(&self.store)).await {
                Err(store::Error::Unavailable(_)) if tries < MOST_TRIES_TO_CONCLUDE => {
                    sleep(backoff::after(tries)).await
                }
                concluded => {
                    break concluded.map(|ended| tracing::info!(ended, ms = began.elapsed().as_millis(), "turn over"));
                }
            }
        }
    }

    async fn work_until_stopped(
        &self,
        order: &Order,
        mandate: &Mandate,
        progress: &Mutex<Progress>,
        work: &mut Option<Work>,
    ) -> Result<Outcome> {
        let mut signals = StopSignals::new(&self.store, &order.place.chat);
        if !self.has_the_floor(order).await? {
            return Ok(Outcome::Stopped);
        }
        let stopped = async {
            loop {
                signals.next().await;
                if !self.has_the_floor(order).await? {
                    return Ok(Outcome::Stopped);
                }
            }
        };
        let working = AssertUnwindSafe(Box::pin(self.work(order, mandate, progress, work))).catch_unwind();
        tokio::select! {
            biased;
            stopped = stopped => stopped,
            ended = working => or_internal_failure(ended),
        }
    }

    async fn has_the_floor(&self, order: &Order) -> Result<bool> {
        let epochs = Epochs::read(&mut self.store.begin(), &order.place.chat).await?;
        let floor = current_floor(&self.store, &epochs, &order.place.chat).await?;
        Ok(floor.is_some_and(|floor| floor.is_running(&order.turn.id)))
    }

    async fn work(
        &self,
        order: &Order,
        mandate: &Mandate,
        progress: &Mutex<Progress>,
        work: &mut Option<Work>,
    ) -> Result<Outcome> {
        let _slot = self.slots.acquire().await;
        let (config, due, place) = (&*mandate.config, &order.turn.due, &order.place);
        let Some(profile) = config.profiles.get(&due.bot) else { return Ok(Outcome::Failed(Failure::NoProfile)) };
        let room = &room_of_work(&mut self.store.begin(), config, place, &due.bot).await?;
        let agent = Agent {
            store: &self.store,
            caller: &self.caller,
            mandate,
            profile,
            system: prompt::system(config, profile, room),
            tools: self
                .tools
                .iter()
                .map(AsRef::as_ref)
                .filter(|tool| profile.tools.contains(&tool.spec().name))
                .collect(),
            progress,
            must_answer: due.reason == Reason::Addressed,
        };
        let mut history = History::load(&self.store, &order.conversation(), &due.bot, config.keep_entries).await?;
        if !history.has_begun(&order.turn.id) {
            let news = match &due.errand {
                Some(errand) => news::of_errand(config, errand),
                None => {
                    let reader = Reader { store: &self.store, chats: &self.chats, place, room, due };
                    reader.unread(history.cursor(), order.last_entry, agent.room_for_history() / 2).await?
                }
            };
            history.begin(&order.turn.id, news, order.last_entry);
        }
        agent.run(work.insert(Work::new(history))).await
    }
}

/// A panic or an unreadable history ends this turn with a visible reason, and harms no other.
fn or_internal_failure(ended: std::thread::Result<Result<Outcome>>) -> Result<Outcome> {
    match ended {
        Ok(Err(error @ store::Error::Unreadable { .. })) => {
            tracing::error!(%error, "a turn failed");
            Ok(Outcome::Failed(Failure::Internal))
        }
        Ok(outcome) => outcome,
        Err(_panic) => Ok(Outcome::Failed(Failure::Internal)),
    }
}

fn progress_card(order: &Order, progress: &Progress, began: Instant) -> Option<Card> {
    let (due, text) = (&order.turn.due, progress.text());
    // A pass is never shown, so a turn that may end in one stays unseen until it has something to show.
    if due.reason < Reason::HandedOff && text.is_none() && progress.tool.is_none() {
        return None;
    }
    let (tool, calls) = progress.tool.clone().unzip();
    let note = Text::new("progress").with("writing", text.is_some()).with("tool", tool).with("calls", calls);
    let card = Card::spoken(Layout::Progress, &due.bot, text.unwrap_or_default());
    Some(card.noting(Some(note.with("seconds", began.elapsed().as_secs()))).button("stop", "/stop"))
}

#[cfg(test)]
mod tests {
    use futures_util::future::BoxFuture;

    use super::*;
    use crate::agent::tool::Answer;
    use crate::chat::outbox;
    use crate::config::{AccountId, Platform};
    use crate::model::ToolSpec;
    use crate::room::{Call, Driver};
    use crate::store::Transaction;

    struct Broken;

    impl Tool for Broken {
        fn spec(&self) -> &ToolSpec {
            panic!("a bug");
        }

        fn call<'a>(&'a self, _: &'a str, _: &'a Mandate, _: &'a mut Transaction<'_>) -> BoxFuture<'a, Result<Answer>> {
            panic!("a bug");
        }
    }

    #[tokio::test]
    async fn a_turn_that_panics_fails_visibly_and_the_next_one_is_taken() {
        let (folder, config) = (tempfile::tempdir().unwrap(), Arc::new(crate::config::tests::load(&[], &[]).unwrap()));
        let (store, worker) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        let (chat, room) = config.rooms.iter().next().unwrap();
        let place = Place::new(chat.clone(), AccountId::new(Platform::Feishu, "cli_1"));
        let mut transaction = store.begin();
        let epochs = Epochs::read(&mut transaction, chat).await.unwrap();
        let call = Call {
            cause: "1".into(),
            place: place.clone(),
            message: None,
            addressees: room.bots[..2].into(),
            may_grow: false,
        };
        Driver::open(&mut transaction, &config, room, &epochs, &place).await.unwrap().call(call).await.unwrap();
        transaction.commit().await.unwrap();

        let chats = Arc::new(Chats::new(store.clone(), Arc::default(), config.clone()).unwrap());
        let (current, tools): (_, Vec<Box<dyn Tool>>) = (Current::new(config.clone()), vec![Box::new(Broken)]);
        let turns = Arc::new(Turns::new(
            store.clone(),
            current,
            chats,
            Caller(Arc::default()),
            tools,
            CancellationToken::new(),
        ));
        let (done, mut taken) = tokio::sync::mpsc::unbounded_channel();
        let perform = move |job: Job| {
            let (turns, done) = (turns.clone(), done.clone());
            async move {
                // Nothing is sent, so the outbox keeps what the turns had to say.
                if job.queue().starts_with(QUEUE) {
                    done.send(turns.take(job).await).unwrap();
                }
                Ok(())
            }
        };
        let _worker = tokio::spawn(worker.run(perform, CancellationToken::new()));
        for _ in 0..2 {
            taken.recv().await.unwrap().unwrap();
        }
        let said = format!("{:?}", outbox::waiting(&store, chat, 9).await.unwrap());
        assert_eq!(said.matches("internal_failure").count(), 2, "{said}");
    }
}
