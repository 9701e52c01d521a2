//! Runs a bot's turn: the agent works, while a live card shows the chat its progress.

use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::compress::CompressRun;
use super::conclusion::Conclusion;
use super::floor::Reason;
use super::job::{ConversationJob, TurnJob};
use super::slots::Slots;
use super::turn_input::{self, TranscriptReader};
use super::{routine_run, stored_floor};
use crate::agent::{
    Agent, AgentBuilder, History, Interruption, Reply, RequiredEnding, RunContext, RunError,
    RunResult, prompt,
};
use crate::base::lock;
use crate::chat::{Card, Layout, LiveCard, LiveMessage, Place, Text};
use crate::config::Config;
use crate::jobs::attachments::AttachmentLoader;
use crate::jobs::{Outcome, Supervised, Supervisor};
use crate::model::Message;
use crate::store::{Job, Lease, Result, Store, Transaction};

/// A stopped turn waits this long before it updates its card, so that a halt spends the processor's
/// time on ending all other turns first.
const STOPPED_CARD_DELAY: Duration = Duration::from_millis(100);

/// Gives the facts that a turn in a place is told besides the conversation, such as the open tasks.
/// Its one implementation is `board::view::prompt_context`, which this module may not import.
pub type ExtraContext =
    for<'a> fn(&'a Store, &'a Config, &'a Place) -> BoxFuture<'a, Result<Option<String>>>;

/// Performs the jobs in the conversations' queues.
pub struct TurnRunner {
    supervisor: Supervisor,
    slots: Slots,
    extra_context: ExtraContext,
}

impl TurnRunner {
    pub fn new(supervisor: Supervisor, extra_context: ExtraContext) -> Self {
        Self {
            slots: Slots::new(supervisor.config.get().max_turns),
            supervisor,
            extra_context,
        }
    }

    pub async fn perform(&self, job: Job) -> Result<()> {
        let supervisor = &self.supervisor;
        let lease = &job.lease;
        match &job.payload()? {
            ConversationJob::Turn(job) => {
                let span =
                    tracing::info_span!("turn", bot = %job.turn.bot(), chat = %job.place.chat);
                let run = TurnRun { runner: self, job };
                supervisor.supervise(&run, lease).instrument(span).await
            }
            ConversationJob::Compress(job) => {
                let run = CompressRun { supervisor, job };
                Box::pin(supervisor.supervise(&run, lease)).await
            }
        }
    }
}

/// One turn, as the supervisor runs it.
struct TurnRun<'a> {
    runner: &'a TurnRunner,
    job: &'a TurnJob,
}

/// What a turn's work and its live card leave for its conclusion.
struct TurnState {
    began: Instant,
    /// Set when the agent's run has returned.
    history: OnceLock<History>,
    /// Set if a live card is, or may be, in the chat.
    live_card: OnceLock<LiveMessage>,
}

#[async_trait]
impl Supervised for TurnRun<'_> {
    type State = TurnState;
    type Output = Reply;

    /// More than for a task, since all turns that run beside a fatal one count its crashes too.
    const MAX_CRASHES: u8 = 3;

    async fn begin(
        &self,
        _transaction: &mut Transaction<'_>,
        lease: &Lease,
    ) -> Result<Option<(RunContext, TurnState)>> {
        let TurnJob {
            turn,
            place,
            epoch_snapshot,
            asker,
            ..
        } = self.job;
        let mut context = RunContext::new(
            turn.id.clone(),
            turn.bot().clone(),
            place.clone(),
            epoch_snapshot.clone(),
            lease.clone(),
            self.runner.supervisor.config.get(),
        );
        context.asker.clone_from(asker);
        let origin_of = |request: &str| format!("{}:{request}", place.chat);
        context.origin = origin_of(turn.pending.origin());
        context.requests = turn
            .pending
            .requests()
            .iter()
            .map(|id| origin_of(id))
            .collect();
        let state = TurnState {
            began: Instant::now(),
            history: OnceLock::new(),
            live_card: OnceLock::new(),
        };
        Ok(Some((context, state)))
    }

    async fn work(&self, context: &RunContext, state: &TurnState) -> RunResult<Reply> {
        lock(&context.progress).is_queued = true;
        let _slot = self.runner.slots.acquire(&context.place.chat).await;
        lock(&context.progress).is_queued = false;

        let pending = &self.job.turn.pending;
        let required_ending = if pending.reason == Reason::Addressed {
            RequiredEnding::Answer
        } else {
            RequiredEnding::Anything
        };
        let builder = AgentBuilder::load(&self.runner.supervisor.services, context).await?;
        let model = builder.own_model().await?;
        let agent = builder.build_for_chat(model, required_ending).await?;
        let mut history = self.open_history(&agent).await?;

        let mut result = agent.run(&mut history).await;
        if pending.routine_run().is_some() {
            result = result.map(|reply| routine_run::apply_closing_pass(reply, &history));
        }
        if result.as_ref().is_err_and(RunError::poisons_history) {
            history.abandon_turn();
        } else if matches!(&result, Err(RunError::Interrupted(end)) if end.is_bad_request()) {
            history.mark_turn_refused();
        }
        state.history.get_or_init(|| history);
        result
    }

    async fn conclude(
        &self,
        transaction: &mut Transaction<'_>,
        context: &RunContext,
        state: &TurnState,
        outcome: &Outcome<Reply>,
    ) -> Result<()> {
        self.live_card(context).close(transaction);
        let conclusion = Conclusion {
            job: self.job,
            context,
            history: state.history.get(),
            live_card: state.live_card.get(),
        };
        conclusion.write(transaction, outcome).await
    }

    fn log_outcome(&self, state: &TurnState, outcome: &Outcome<Reply>) {
        let ended = match outcome {
            Ok(Reply::Spoke(_)) => "answered",
            Ok(Reply::Passed | Reply::Submitted) | Err(Interruption::Parked(_)) => "passed",
            Err(Interruption::Paused(_)) => "paused",
            Err(Interruption::Failed(_)) => "failed",
            Err(Interruption::Stopped) => "stopped",
        };
        tracing::info!(ended, ms = state.began.elapsed().as_millis(), "turn over");
    }

    async fn show_progress(
        &self,
        context: &RunContext,
        state: &TurnState,
        done: &CancellationToken,
    ) -> Result<()> {
        let chats = &self.runner.supervisor.chats;
        let progress = || progress_card(self.job, context, state.began);
        let alarm = || context.long_silence().map(|silence| silence.attempt);
        let live_card = self.live_card(context);
        let Some(live) = live_card.run(chats, progress, alarm, done).await? else {
            return Ok(());
        };
        state.live_card.get_or_init(|| live);
        let was_cut_off = state.history.get().is_none();
        if was_cut_off {
            sleep(STOPPED_CARD_DELAY).await;
        }
        Ok(())
    }

    async fn is_wanted(&self, context: &RunContext) -> Result<bool> {
        stored_floor::is_running(self.store(), &context.place.chat, &self.job.turn.id).await
    }

    fn was_queued_here(&self) -> bool {
        self.job.queued_by.as_deref() == Some(self.store().process_id())
    }
}

impl TurnRun<'_> {
    fn store(&self) -> &Store {
        self.runner.supervisor.store()
    }

    fn live_card<'a>(&'a self, context: &'a RunContext) -> LiveCard<'a> {
        LiveCard {
            turn: &context.run_id,
            lease: &context.lease,
            place: &context.place,
            reply_to: self.job.reply_to.as_ref(),
        }
    }

    /// Loads the bot's history, and adds the turn's input unless it was added before a restart.
    async fn open_history(&self, agent: &Agent<'_>) -> Result<History> {
        let context = agent.context;
        let mut history = History::load(
            self.store(),
            &self.job.conversation(),
            &context.bot,
            context.config.store.keep_entries,
        )
        .await?;
        if let Some(spent) = history.spent_by(&context.run_id) {
            context.meter.carry_over(spent);
            return Ok(history);
        }

        let input = self.input(agent, history.cursor()).await?;
        let input = prompt::with_clock(input, &context.config);
        if self.job.turn.pending.paused.is_some() {
            history.continue_turn(&context.run_id, input, self.job.last_entry);
        } else {
            history.begin_turn(&context.run_id, input, self.job.last_entry);
        }
        Ok(history)
    }

    /// What the bot is told: the conversation after `cursor`, a hand-off or a routine's prompt.
    async fn input(&self, agent: &Agent<'_>, cursor: u64) -> Result<Message> {
        let pending = &self.job.turn.pending;
        let config = &agent.context.config;

        let Some(hand_off) = &pending.hand_off else {
            let supervisor = &self.runner.supervisor;
            let workspace = &agent.environment.workspace;
            let reader = TranscriptReader {
                agent,
                chats: &supervisor.chats,
                attachments: AttachmentLoader::new(supervisor, agent.context, workspace),
                pending,
            };
            let extra_context = self.extra_context(config).await?;
            return reader
                .read_unread(cursor, self.job.last_entry, extra_context)
                .await;
        };

        let mut lines = Vec::new();
        if pending.paused.is_some() {
            lines.push(turn_input::CONTINUE_AFTER_PAUSE.to_owned());
        }
        if pending.routine_run().is_some() {
            // This is repeated after a pause, since another routine may have used the Bot Chat.
            lines.push(turn_input::describe_hand_off(config, hand_off));
            if let Some(extra_context) = self.extra_context(config).await? {
                lines.push(extra_context);
            }
        } else if pending.paused.is_none() {
            lines.push(turn_input::describe_hand_off(config, hand_off));
        }
        Ok(Message::user(lines.join("\n")))
    }

    async fn extra_context(&self, config: &Config) -> Result<Option<String>> {
        (self.runner.extra_context)(self.store(), config, &self.job.place).await
    }
}

/// What the live card shows now, if anything.
fn progress_card(job: &TurnJob, context: &RunContext, began: Instant) -> Option<Card> {
    let pending = &job.turn.pending;
    let silence = context.long_silence();
    let progress = lock(&context.progress);
    let text = progress.text();

    // A pass is never shown, so a turn that may end in one stays unseen until it has something to
    // show. A routine stays unseen to its end.
    let may_pass = pending.reason.may_pass();
    let has_progress = text.is_some()
        || progress.last_tool_call.is_some()
        || progress.is_queued
        || silence.is_some();
    if pending.routine_run().is_some() || (may_pass && !has_progress) {
        return None;
    }

    // While it waits, the card leaves out the time. It then stays the same, and costs no updates.
    let note = if progress.is_queued {
        Text::new("queued_for_a_slot")
    } else if context.is_waiting_for_a_lead() {
        Text::new("waiting_for_a_lead")
    } else if let Some(silence) = silence {
        Text::new("model_silent")
            .with("seconds", silence.since.elapsed().as_secs())
            .with("attempt", silence.attempt)
    } else {
        Text::new("progress")
            .with("writing", text.is_some())
            .with("step", &progress.last_tool_call)
            .with("calls", progress.call_count)
            .with("seconds", began.elapsed().as_secs())
    };
    let card = Card::from_bot(Layout::Progress, &pending.bot, text.unwrap_or_default());
    Some(card.with_note(Some(note)).with_button("stop", "/stop"))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::agent::Services;
    use crate::agent::tool::{AgentMode, Tool, Toolbox};
    use crate::chat::{Chats, Epochs, outbox};
    use crate::config::{AccountId, CurrentConfig, Env, Platform, Profile, Room};
    use crate::host::sandbox::Sandbox;
    use crate::jobs::notices::ChatNotifier;
    use crate::team::room::{IncomingRequest, QUEUE_PREFIX, RoomTransaction};

    struct PanickingToolbox;

    impl Toolbox for PanickingToolbox {
        fn tools_for<'a>(
            &'a self,
            _: &'a Config,
            _: &'a Profile,
            _: &'a Room,
            _: AgentMode,
        ) -> BoxFuture<'a, Vec<Arc<dyn Tool>>> {
            panic!("a bug");
        }
    }

    /// Has a person address the first two bots of `room`.
    async fn address_two_bots(store: &Store, config: &Config, room: &Room, place: &Place) {
        let request = IncomingRequest {
            trigger_id: "1".into(),
            asker: None,
            place: place.clone(),
            message: None,
            addressees: room.bots[..2].into(),
            may_gain_addressees: false,
        };
        let mut transaction = store.begin();
        let epochs = Epochs::read(&mut transaction, &place.chat).await.unwrap();
        let mut room_transaction =
            RoomTransaction::open(&mut transaction, config, room, &epochs, place)
                .await
                .unwrap();
        room_transaction.add_request(request).await.unwrap();
        transaction.commit().await.unwrap();
    }

    fn panicking_turn_runner(store: &Store, config: &Arc<Config>) -> TurnRunner {
        let chats = Arc::new(Chats::new(store.clone(), Arc::default(), config.clone()).unwrap());
        let env = Env::default();
        let sandbox = Arc::new(Sandbox::new(&config.home, env.clone()));
        let services = Services::new(
            store.clone(),
            Arc::default(),
            sandbox,
            PanickingToolbox,
            ChatNotifier,
            &config.home,
            &env,
        );
        let supervisor = Supervisor {
            services: Arc::new(services),
            chats,
            config: CurrentConfig::new(config.clone()),
            shutdown: CancellationToken::new(),
        };
        TurnRunner::new(supervisor, |_, _, _| Box::pin(async { Ok(None) }))
    }

    #[tokio::test]
    async fn a_turn_that_panics_fails_visibly_and_the_next_one_is_taken() {
        let folder = tempfile::tempdir().unwrap();
        let config = Arc::new(crate::config::tests::load(&[], &[]).unwrap());
        let (store, job_runner) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        let (chat, room) = config.rooms.iter().next().unwrap();
        let place = Place::new(chat.clone(), AccountId::new(Platform::Feishu, "cli_1"));
        address_two_bots(&store, &config, room, &place).await;

        let turn_runner = Arc::new(panicking_turn_runner(&store, &config));
        let (result_sender, mut results) = tokio::sync::mpsc::unbounded_channel();
        let perform = move |job: Job| {
            let turn_runner = turn_runner.clone();
            let result_sender = result_sender.clone();
            async move {
                // Nothing is sent, so the outbox keeps what the turns had to say.
                if job.queue().starts_with(QUEUE_PREFIX) {
                    result_sender.send(turn_runner.perform(job).await).unwrap();
                }
                Ok(())
            }
        };
        let give_up = |_| async { Ok(()) };
        tokio::spawn(job_runner.run(perform, give_up, CancellationToken::new()));
        for _ in 0..2 {
            results.recv().await.unwrap().unwrap();
        }

        let deliveries = outbox::waiting(&store, chat, 9).await.unwrap();
        let said = format!("{deliveries:?}");
        assert_eq!(said.matches("internal_failure").count(), 2, "{said}");
    }
}
