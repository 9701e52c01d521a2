//! Runs one seed: people write, the platform repeats and reorders their messages, and the gateway
//! keeps crashing.

use std::cell::Cell;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::runtime;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::checks::{MAX_MESSAGES, MAX_ROUNDS};
use super::scripts::{self, CURRENT_TURN, CurrentTurn, Deploy, FixedToolbox};
use super::trace::{TRACE, Trace, UserMessage};
use crate::agent::Services;
use crate::agent::mcp::{McpServers, ServerSpawner};
use crate::agent::tool::{AgentMode, Tool, Toolbox, derive_tool};
use crate::api::inbox::Inbox;
use crate::api::tools::Tools;
use crate::app::gateway::build_router_and_inbox;
use crate::app::gateway::jobs::JobRouter;
use crate::base::fake::{self, one_of, percent_chance, random_below, sleep_up_to_ms};
use crate::base::lock;
use crate::base::time::Timestamp;
use crate::chat::fake::FakePlatform;
use crate::chat::{Event, EventSink as _, Incoming, MessageId, Person, Place, Span};
use crate::config::tests::{BASE, load};
use crate::config::{Config, CurrentConfig, Env, FLEET_FILE, TRIO, TaskId};
use crate::host::sandbox::Sandbox;
use crate::jobs::Supervisor;
use crate::jobs::notices::ChatNotifier;
use crate::model::fake::SCRIPT as MODEL_SCRIPT;
use crate::store::fake::{FakeConnection, FakeDatabase};
use crate::store::{self, Commit, Job};
use crate::team::board::fake::SCRIPT as STEP_SCRIPT;
use crate::team::board::{Task, TaskState, view};

/// People write, and things go wrong, for about this long.
const ACTIVE_PERIOD_MS: usize = 4000;
const REDELIVERY_INTERVAL: Duration = Duration::from_millis(300);
/// How often, and how many times, the end of a run checks whether all queues are empty.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(5);
const MAX_IDLE_CHECKS: usize = 60;

/// A bug that is planted by changing what the store writes, to show that a check can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlantedBug {
    FloorNotStored,
    CommandNotMarked,
    MessagesNotCounted,
    HaltNotStored,
    CommitSwappedAfterReview,
}

thread_local! {
    static PLANTED_BUG: Cell<Option<PlantedBug>> = const { Cell::new(None) };
}

/// Returns what the store writes in place of `value`, or `None` if it loses the write.
fn apply_planted_bug(key: &str, value: String) -> Option<String> {
    let Some(bug) = PLANTED_BUG.get() else {
        return Some(value);
    };
    match bug {
        PlantedBug::FloorNotStored if key.starts_with("floor:") => None,
        PlantedBug::HaltNotStored if key == "epoch:fleet" => None,
        PlantedBug::CommandNotMarked => {
            Some(value.replace(r#""acting":true"#, r#""acting":false"#))
        }
        PlantedBug::MessagesNotCounted => Some(value.replace(r#""messages":4"#, r#""messages":3"#)),
        PlantedBug::CommitSwappedAfterReview if value.contains(r#""signatures":1"#) => {
            Some(value.replace(r#""commit":"c"#, r#""commit":"x"#))
        }
        _ => Some(value),
    }
}

/// Runs seeds on the thread that created it. It holds what is too slow to build for each seed.
#[derive(Clone)]
pub struct Simulator {
    config: Arc<Config>,
    platform: Arc<FakePlatform>,
    mcp_servers: Arc<McpServers>,
    tools: Vec<Arc<dyn Tool>>,
}

impl Simulator {
    pub fn new() -> Self {
        let config = Arc::new(load_config());
        let spawner: ServerSpawner = Arc::new(|_, _, _| panic!("there is no server to start"));
        let mcp_servers = Arc::new(McpServers::new(Arc::default(), spawner));
        let tools = simulated_tools(&config, mcp_servers.clone());

        MODEL_SCRIPT.set(Some(scripts::answer_model_call));
        STEP_SCRIPT.set(Some(scripts::perform_step));
        Self {
            platform: Arc::new(FakePlatform::new(config.clone())),
            config,
            mcp_servers,
            tools,
        }
    }

    pub fn run(&self, seed: u64, bug: Option<PlantedBug>) -> Trace {
        let runtime = runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        PLANTED_BUG.set(bug);
        TRACE.set(Trace::default());

        runtime.block_on(async {
            fake::seed(seed);
            fake::start_clock();
            let world = World {
                simulator: self.clone(),
                database: FakeDatabase::new(apply_planted_bug),
                gateway: Mutex::default(),
            };
            Arc::new(world).run().await;
        });
        drop(runtime);

        Trace {
            posts: std::mem::take(&mut lock(&self.platform.chat).posts),
            ..TRACE.take()
        }
    }
}

/// A home with two rooms, one project and one lead.
fn load_config() -> Config {
    let room = format!("max_rounds = {MAX_ROUNDS}\nmax_messages = {MAX_MESSAGES}\nproject = 'app'");
    let fleet = format!(
        "{BASE}{room}\n\
         [rooms.other]\nchat = 'feishu:oc_other'\n{room}\n\
         [projects.app]\npath = 'app'\nverify = 'true'\n\
         [access]\nleads = ['feishu:on_1']"
    );
    let files = [
        (FLEET_FILE, fleet.as_str()),
        ("app/file", ""),
        ("data/audit.log", ""),
    ];
    load(&files, &[]).unwrap()
}

/// The real `message_agent`, and the scripted `deploy`.
fn simulated_tools(config: &Config, mcp_servers: Arc<McpServers>) -> Vec<Arc<dyn Tool>> {
    let room = config.rooms.values().next().unwrap();
    let profile = config.profiles.get(room.coordinator()).unwrap();
    let real_tools = Tools::new(mcp_servers);
    let runtime = runtime::Builder::new_current_thread().build().unwrap();

    let mut tools = runtime.block_on(real_tools.tools_for(config, profile, room, AgentMode::Chat));
    tools.retain(|tool| tool.spec().name == "message_agent");
    tools.push(derive_tool::<Deploy>());
    tools
}

/// A running gateway. Dropping it is like killing its process.
struct Gateway {
    inbox: Arc<Inbox>,
    connection: Arc<FakeConnection>,
    killed: CancellationToken,
    _job_runner: AbortOnDropHandle<()>,
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.connection.disconnect();
        self.killed.cancel();
    }
}

/// The state of one run.
struct World {
    simulator: Simulator,
    database: Arc<FakeDatabase>,
    /// `None` between a crash and the restart.
    gateway: Mutex<Option<Gateway>>,
}

impl World {
    async fn run(self: Arc<Self>) {
        self.start_gateway().await;
        self.set_failure_percent(*one_of(&[0, 3, 10]));
        let people = self.spawn_people();
        for _ in 0..random_below(4) {
            sleep_up_to_ms(ACTIVE_PERIOD_MS / 2).await;
            self.inject_fault().await;
        }
        sleep_up_to_ms(ACTIVE_PERIOD_MS).await;

        // From here on nothing fails, so all work must end.
        self.set_failure_percent(0);
        people.join_all().await;
        self.wait_until_idle().await;
        self.record_end_state().await;
        self.kill_gateway();
    }

    /// Starts one to three people who ask for something, and sometimes one who stops the bots.
    fn spawn_people(self: &Arc<Self>) -> JoinSet<()> {
        let mut people = JoinSet::new();
        for number in 0..1 + random_below(3) {
            let text = match random_below(10) {
                0..6 => format!("@{} request-{number}", one_of(&TRIO)),
                6..8 => format!("what of idea-{number}?"),
                _ => format!("/task job {number}"),
            };
            people.spawn(self.clone().write_messages(vec![text]));
        }

        let commands = match random_below(10) {
            0..3 => vec!["/halt".into(), "/resume".into()],
            3 => vec!["/stop".into()],
            _ => return people,
        };
        people.spawn(self.clone().write_messages(commands));
        people
    }

    /// Ends the leases of the running jobs, or crashes the gateway and starts it again.
    async fn inject_fault(&self) {
        if percent_chance(30) {
            let inbox = self.inbox();
            self.database.revoke_leases(&inbox.services.store).await;
        } else {
            TRACE.with_borrow_mut(|trace| trace.crashes += 1);
            self.kill_gateway();
            sleep_up_to_ms(500).await;
            self.start_gateway().await;
        }
    }

    /// Sets how often the store fails. The platform fails twice as often.
    fn set_failure_percent(&self, percent: usize) {
        self.database
            .failure_percent
            .store(percent, Ordering::Relaxed);
        lock(&self.simulator.platform.chat).failure_percent = 2 * percent;
    }

    fn inbox(&self) -> Arc<Inbox> {
        let gateway = lock(&self.gateway);
        gateway.as_ref().expect("a gateway runs").inbox.clone()
    }

    async fn start_gateway(&self) {
        let Simulator {
            config,
            platform,
            mcp_servers,
            tools,
        } = &self.simulator;
        let (store, job_runner, connection) = self.database.connect().await;
        let env = Env::default();
        let shutdown = CancellationToken::new();

        let sandbox = Arc::new(Sandbox::new(&config.home, env.clone()));
        let services = Services::new(
            store.clone(),
            Arc::default(),
            sandbox,
            FixedToolbox(tools.clone()),
            ChatNotifier,
            &config.home,
            &env,
        );
        let supervisor = Supervisor {
            services: Arc::new(services),
            chats: Arc::new(platform.chats(store)),
            config: CurrentConfig::new(config.clone()),
            shutdown: shutdown.clone(),
        };
        let (job_router, inbox) = build_router_and_inbox(supervisor, mcp_servers.clone(), &env);

        let router = job_router.clone();
        let perform = move |job| perform_job(router.clone(), job);
        let give_up = move |job| job_router.clone().give_up(job);
        let running_jobs = tokio::spawn(job_runner.run(perform, give_up, shutdown));
        *lock(&self.gateway) = Some(Gateway {
            inbox,
            connection,
            killed: CancellationToken::new(),
            _job_runner: AbortOnDropHandle::new(running_jobs),
        });
    }

    fn kill_gateway(&self) {
        *lock(&self.gateway) = None;
    }

    /// Plays one person, who writes each text some time after the one before was acknowledged. The
    /// platform may deliver any of them a second time, even much later.
    async fn write_messages(self: Arc<Self>, texts: Vec<String>) {
        let mut duplicates = JoinSet::new();
        for text in texts {
            sleep_up_to_ms(ACTIVE_PERIOD_MS).await;
            let index = TRACE.with_borrow(|trace| trace.user_messages.len());
            let incoming = self.new_message(index, text);

            if percent_chance(40) {
                let max_delay_ms = *one_of(&[5, 2 * ACTIVE_PERIOD_MS]);
                duplicates.spawn(self.clone().deliver(incoming.clone(), index, max_delay_ms));
            }
            let max_delay_ms = *one_of(&[5, 5, 1500]);
            self.clone().deliver(incoming, index, max_delay_ms).await;
        }
        duplicates.join_all().await;
    }

    /// Makes the lead's message in one of the two rooms, and adds it to the trace at `index`.
    fn new_message(&self, index: usize, text: String) -> Incoming {
        let config = &self.simulator.config;
        let room_index = if percent_chance(25) { 1 } else { 0 };
        let chat = config.rooms.keys().nth(room_index).unwrap().clone();
        let id = format!("om_{index}");
        let written_at = Timestamp::now();

        let message = UserMessage {
            id: id.clone(),
            chat: chat.to_string(),
            text: text.clone(),
            written_at,
            acknowledged_at: None,
        };
        TRACE.with_borrow_mut(|trace| trace.user_messages.push(message));

        Incoming {
            message: Some(MessageId::shared(&id)),
            key: id,
            place: Place::new(chat, config.accounts[0].id.clone()),
            sender: Person::new(config.leads.first().unwrap().clone()),
            sent: written_at,
            spans: vec![Span::Text(text)],
            quote: None,
            sequel: None,
            edited: None,
            held_under: None,
        }
    }

    /// Offers a message to the gateway until it is acknowledged. `index` is its place in the trace.
    async fn deliver(self: Arc<Self>, incoming: Incoming, index: usize, max_delay_ms: usize) {
        sleep_up_to_ms(max_delay_ms).await;
        while !self.try_deliver(&incoming).await {
            sleep(REDELIVERY_INTERVAL).await;
        }
        TRACE.with_borrow_mut(|trace| {
            let message = &mut trace.user_messages[index];
            message.acknowledged_at.get_or_insert(Timestamp::now());
        });
    }

    /// Returns whether the message was acknowledged.
    async fn try_deliver(&self, incoming: &Incoming) -> bool {
        let (inbox, killed) = match &*lock(&self.gateway) {
            Some(gateway) => (gateway.inbox.clone(), gateway.killed.clone()),
            None => return false,
        };
        let event = Event::Message(incoming.clone().into());
        let receipt = killed.run_until_cancelled(inbox.receive(event)).await;
        matches!(receipt, Some(Ok(_)))
    }

    /// Waits until all queues are empty, or else records those that never are.
    async fn wait_until_idle(&self) {
        for _ in 0..MAX_IDLE_CHECKS {
            sleep(IDLE_CHECK_INTERVAL).await;
            if self.database.busy_queues().is_empty() {
                return;
            }
        }
        TRACE.with_borrow_mut(|trace| trace.unfinished.extend(self.database.busy_queues()));
    }

    /// Records the tasks that exist, and those that have not ended.
    async fn record_end_state(&self) {
        let inbox = self.inbox();
        let tasks = view::page(&inbox.services.store, TaskId::default(), 100)
            .await
            .unwrap();
        TRACE.with_borrow_mut(|trace| {
            for task in &tasks {
                if is_stuck(task) {
                    trace.unfinished.push(format!("task {}", task.id));
                }
                if task.relations.root_task == task.id {
                    trace.task_requests.push(task.details.request.clone());
                }
            }
        });
    }
}

/// Whether the task is running or could run, although nothing is happening any more.
fn is_stuck(task: &Task) -> bool {
    let can_start = task.state() == TaskState::Ready && task.pause.is_none();
    task.dispatch().is_some() || can_start
}

/// Performs a job, and tells the scripts which turn it is.
async fn perform_job(job_router: Arc<JobRouter>, job: Job) -> store::Result<()> {
    let payload: Value = job.payload()?;
    // Cleaning up after a task is all files and git, which are not simulated.
    if payload.get("tidy").is_some() {
        let mut commit = Commit::default();
        commit.finish(&job.lease);
        return job_router.supervisor.store().commit(commit).await;
    }

    let pending_turn = &payload["turn"]["turn"]["due"];
    let turn = CurrentTurn {
        trigger: pending_turn["cause"].as_str().unwrap_or_default().into(),
        bot: pending_turn["bot"].as_str().unwrap_or_default().into(),
    };
    CURRENT_TURN.scope(turn, job_router.perform(job)).await
}
