//! The job that gives a bot its turn: it runs the agent under a live card until it is done or
//! stopped.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::attachments::Fetcher;
use super::chore;
use super::compress::Compress;
use super::conclusion::Conclusion;
use super::crew::Crew;
use super::driver::current_floor;
use super::floor::{Reason, Turn};
use super::news::{self, Reader};
use super::seats;
use super::slots::Slots;
use crate::agent::{Agent, Duty, Failure, History, Mandate, Outcome};
use crate::base::lock;
use crate::chat::{
    Card, Chats, Epochs, Layout, LiveCard, MessageId, Person, Place, Stamp, StopSignals, Text,
};
use crate::config::{BotId, Current, Room};
use crate::model::Message;
use crate::store::{self, Commit, Job, Result, Store, patiently, settle};

/// The start of the names of its queues.
pub const QUEUE: &str = "turn:";
/// A stopped turn waits this long to update its card, so that in a halt the processor first ends
/// all the others.
const STOPPING_GOES_FIRST: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Payload {
    Turn(Box<Order>),
    Compress(Box<Compress>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub turn: Turn,
    pub asker: Option<Person>,
    pub place: Place,
    pub reply_to: Option<MessageId>,
    pub stamp: Stamp,
    /// The end of the transcript when the turn was given. What is said later belongs to a later
    /// turn.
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

    /// One queue for each conversation, so that a stopped turn has ended before the next one
    /// begins.
    pub fn enqueue(self, commit: &mut Commit, room: &Room) {
        commit.enqueue_placed(
            &seats::for_talk(room, &self.place.chat),
            &format!("{QUEUE}{}", self.conversation()),
            &Payload::Turn(Box::new(self)),
        );
    }
}

pub struct Turns {
    pub(super) crew: Arc<Crew>,
    pub(super) config: Current,
    chats: Arc<Chats>,
    slots: Slots,
    pub(super) shutdown: CancellationToken,
}

impl Turns {
    pub fn new(
        crew: Arc<Crew>,
        config: Current,
        chats: Arc<Chats>,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            slots: Slots::new(config.get().max_turns),
            crew,
            config,
            chats,
            shutdown,
        }
    }

    pub(super) fn store(&self) -> &Store {
        &self.crew.services.store
    }

    pub async fn take(&self, job: Job) -> Result<()> {
        let order = match job.payload()? {
            Payload::Turn(order) => order,
            Payload::Compress(compress) => {
                return Box::pin(compress.perform(self, job.lease)).await;
            }
        };
        let Order {
            turn, place, stamp, ..
        } = &*order;
        let span = tracing::info_span!("turn", bot = %turn.due.bot, chat = %place.chat);
        let mut mandate = Mandate::new(
            turn.id.clone(),
            turn.due.bot.clone(),
            place.clone(),
            stamp.clone(),
            job.lease,
            self.config.get(),
        );
        mandate.asker.clone_from(&order.asker);
        mandate.origin = format!("{}:{}", place.chat, turn.due.origin());
        self.take_ordered(&order, &mandate).instrument(span).await
    }

    async fn take_ordered(&self, order: &Order, mandate: &Mandate) -> Result<()> {
        let (began, done) = (Instant::now(), CancellationToken::new());
        let card = LiveCard {
            turn: &mandate.turn,
            lease: &mandate.lease,
            place: &order.place,
            reply_to: order.reply_to.as_ref(),
        };
        let mut history = None;
        let working = async {
            let _done = done.drop_guard_ref();
            self.shutdown
                .run_until_cancelled(self.work_until_stopped(order, mandate, &mut history))
                .await
        };
        let showing =
            AssertUnwindSafe(card.run(&self.chats, || progress_card(order, mandate, began), &done));
        let (outcome, live) = tokio::join!(working, showing.catch_unwind());
        // The job stays in the store, and the next start takes it up again.
        let Some(outcome) = outcome else {
            return mandate.pay(self.store()).await;
        };
        let (outcome, live) = match (outcome, live.unwrap_or(Ok(None))) {
            (Ok(outcome), Ok(live)) => (outcome, live),
            // The next try begins with an empty meter.
            (Err(error), _) | (_, Err(error)) => {
                return patiently(|| mandate.pay(self.store()))
                    .await
                    .and(Err(error));
            }
        };
        if live.is_some() && matches!(outcome, Outcome::Stopped) {
            sleep(STOPPING_GOES_FIRST).await;
        }
        if let Some(history) = history.as_mut().filter(|_| outcome.is_indigestible()) {
            history.abandon_turn();
        }
        let conclusion = Conclusion {
            order,
            mandate,
            outcome: &outcome,
            history: history.as_ref(),
            card: &card,
            live,
        };
        let ended = patiently(|| settle(|| conclusion.commit(self.store()))).await?;
        tracing::info!(ended, ms = began.elapsed().as_millis(), "turn over");
        Ok(())
    }

    async fn work_until_stopped(
        &self,
        order: &Order,
        mandate: &Mandate,
        history: &mut Option<History>,
    ) -> Result<Outcome> {
        let mut signals = StopSignals::new(self.store(), &order.place.chat);
        if !self.has_the_floor(order).await? {
            return Ok(Outcome::Stopped);
        }
        let stopped = signals.until(|| async { Ok(!self.has_the_floor(order).await?) });
        let working = AssertUnwindSafe(Box::pin(self.work(order, mandate, history))).catch_unwind();
        tokio::select! {
            biased;
            stopped = stopped => stopped.map(|()| Outcome::Stopped),
            ended = working => or_internal_failure(ended),
        }
    }

    async fn has_the_floor(&self, order: &Order) -> Result<bool> {
        let epochs = Epochs::read(&mut self.store().begin(), &order.place.chat).await?;
        if !epochs.allow(&order.stamp) {
            return Ok(false);
        }
        let floor = current_floor(self.store(), &epochs, &order.place.chat).await?;
        Ok(floor.is_some_and(|floor| floor.is_running(&order.turn.id)))
    }

    async fn work(
        &self,
        order: &Order,
        mandate: &Mandate,
        history: &mut Option<History>,
    ) -> Result<Outcome> {
        lock(&mandate.progress).is_queued = true;
        let _slot = self.slots.take(&order.place.chat).await;
        lock(&mandate.progress).is_queued = false;
        let (config, due) = (&*mandate.config, &order.turn.due);
        let agent = match self.crew.agent(mandate).await? {
            Ok(agent) => Agent {
                duty: if due.reason == Reason::Addressed {
                    Duty::Answer
                } else {
                    Duty::None
                },
                ..agent
            },
            Err(failure) => return Ok(Outcome::Failed(failure)),
        };
        let mut loaded = History::load(
            self.store(),
            &order.conversation(),
            &due.bot,
            config.store.keep_entries,
        )
        .await?;
        if let Some(spent) = loaded.spent_by(&order.turn.id) {
            mandate.meter.carry_over(spent);
        } else {
            let news = match &due.errand {
                Some(errand) if due.chore().is_some() => {
                    // Said again after a pause, since another routine may have used this Bot Chat
                    // meanwhile.
                    let told = due
                        .paused
                        .map(|_| news::GO_ON.into())
                        .into_iter()
                        .chain([news::of_errand(config, errand)]);
                    let facts = (self.crew.bulletin)(self.store(), config, &order.place).await?;
                    Message::user(told.chain(facts).collect::<Vec<_>>().join("\n"))
                }
                Some(_) if due.paused.is_some() => Message::user(news::GO_ON),
                Some(errand) => Message::user(news::of_errand(config, errand)),
                None => {
                    let reader = Reader {
                        fetcher: Fetcher::new(&agent, &self.chats),
                        due,
                    };
                    let facts = (self.crew.bulletin)(self.store(), config, &order.place).await?;
                    reader
                        .unread(loaded.cursor(), order.last_entry, facts)
                        .await?
                }
            };
            let start = if due.paused.is_some() {
                History::go_on
            } else {
                History::begin
            };
            start(&mut loaded, &order.turn.id, news, order.last_entry);
        }
        let history = history.insert(loaded);
        let outcome = agent.run(history).await?;
        Ok(if due.chore().is_some() {
            chore::silenced_by_a_pass(outcome, history)
        } else {
            outcome
        })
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

fn progress_card(order: &Order, mandate: &Mandate, began: Instant) -> Option<Card> {
    let (due, progress) = (&order.turn.due, lock(&mandate.progress));
    let text = progress.text();
    // A pass is never shown, so a turn that may end in one stays unseen until it has something to
    // show. A routine stays unseen to its end.
    if due.chore().is_some()
        || due.reason < Reason::HandedOff
            && text.is_none()
            && progress.step.is_none()
            && !progress.is_queued
    {
        return None;
    }
    // Without the time the card stays the same, and so costs no updates while people are being
    // waited for.
    let note = match mandate.is_waiting_for_a_lead() {
        _ if progress.is_queued => Text::new("queued_for_a_slot"),
        true => Text::new("waiting_for_a_lead"),
        false => {
            let note = Text::new("progress")
                .with("writing", text.is_some())
                .with("step", &progress.step);
            note.with("calls", progress.calls)
                .with("seconds", began.elapsed().as_secs())
        }
    };
    Some(
        Card::spoken(Layout::Progress, &due.bot, text.unwrap_or_default())
            .noting(Some(note))
            .button("stop", "/stop"),
    )
}

#[cfg(test)]
mod tests {
    use futures_util::future::BoxFuture;

    use super::*;
    use crate::agent::Services;
    use crate::agent::tool::{Post, Tool, Toolbox};
    use crate::chat::outbox;
    use crate::config::{AccountId, Env, Platform, Profile, Room};
    use crate::team::room::{Call, Driver};

    struct Broken;

    impl Toolbox for Broken {
        fn tools_for<'a>(
            &'a self,
            _: &'a Profile,
            _: &'a Room,
            _: Post,
        ) -> BoxFuture<'a, Vec<Arc<dyn Tool>>> {
            panic!("a bug");
        }
    }

    #[tokio::test]
    async fn a_turn_that_panics_fails_visibly_and_the_next_one_is_taken() {
        let (folder, config) = (
            tempfile::tempdir().unwrap(),
            Arc::new(crate::config::tests::load(&[], &[]).unwrap()),
        );
        let (store, worker) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        let (chat, room) = config.rooms.iter().next().unwrap();
        let place = Place::new(chat.clone(), AccountId::new(Platform::Feishu, "cli_1"));
        let mut transaction = store.begin();
        let epochs = Epochs::read(&mut transaction, chat).await.unwrap();
        let call = Call {
            cause: "1".into(),
            asker: None,
            place: place.clone(),
            message: None,
            addressees: room.bots[..2].into(),
            may_grow: false,
        };
        Driver::open(&mut transaction, &config, room, &epochs, &place)
            .await
            .unwrap()
            .call(call)
            .await
            .unwrap();
        transaction.commit().await.unwrap();

        let chats = Arc::new(Chats::new(store.clone(), Arc::default(), config.clone()).unwrap());
        let services = Services::new(store.clone(), Arc::default(), &config.home, &Env::default());
        let crew = Arc::new(Crew {
            services,
            toolbox: Box::new(Broken),
            bulletin: |_, _, _| Box::pin(async { Ok(None) }),
        });
        let turns = Arc::new(Turns::new(
            crew,
            Current::new(config.clone()),
            chats,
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
