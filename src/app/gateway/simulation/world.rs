//! One run: people who write, a platform that repeats and reorders them, and a gateway that keeps
//! dying.

use std::cell::Cell;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::actors::{self, Deploy, Kit, RECORD, TURN};
use super::checks::{MAX_MESSAGES, MAX_ROUNDS, Record, Said};
use crate::agent::Services;
use crate::agent::mcp::McpServers;
use crate::agent::tool::{AgentMode, Tool, Toolbox, derive};
use crate::api::inbox::Inbox;
use crate::api::tools::Tools;
use crate::app::gateway::assemble;
use crate::app::gateway::jobs::JobRouter;
use crate::base::fake::{self, one_of, percent_chance, random_below, sleep_up_to_ms};
use crate::base::lock;
use crate::base::time::Timestamp;
use crate::chat::fake::FakePlatform;
use crate::chat::{Event, Inbox as _, Incoming, MessageId, Person, Place, Span};
use crate::config::tests::{BASE, load};
use crate::config::{Config, CurrentConfig, Env, FLEET_FILE, TRIO, TaskId};
use crate::host::sandbox::Sandbox;
use crate::jobs::Supervisor;
use crate::jobs::notices::ChatNotifier;
use crate::model::fake::SCRIPT as MODEL;
use crate::store::fake::{FakeConnection, FakeDatabase};
use crate::store::{self, Commit, Job};
use crate::team::board::fake::SCRIPT as STEP;
use crate::team::board::{Task, TaskState, view};

/// People write, and things go wrong, for about this long.
const SPAN_MS: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Planted {
    Nothing,
    FloorNotStored,
    CommandNotMarked,
    MessagesNotCounted,
    HaltNotStored,
    CommitSwappedAfterReview,
}

thread_local!(static PLANTED: Cell<Planted> = const { Cell::new(Planted::Nothing) });

fn tamper(key: &str, value: String) -> Option<String> {
    match PLANTED.get() {
        Planted::FloorNotStored if key.starts_with("floor:") => None,
        Planted::HaltNotStored if key == "epoch:fleet" => None,
        Planted::CommandNotMarked => Some(value.replace(r#""acting":true"#, r#""acting":false"#)),
        Planted::MessagesNotCounted => Some(value.replace(r#""messages":4"#, r#""messages":3"#)),
        Planted::CommitSwappedAfterReview if value.contains(r#""signatures":1"#) => {
            Some(value.replace(r#""commit":"c"#, r#""commit":"x"#))
        }
        _ => Some(value),
    }
}

/// What all of a thread's runs share.
#[derive(Clone)]
pub struct Stage {
    config: Arc<Config>,
    platform: Arc<FakePlatform>,
    servers: Arc<McpServers>,
    tools: Vec<Arc<dyn Tool>>,
}

struct Process {
    inbox: Arc<Inbox>,
    line: Arc<FakeConnection>,
    killed: CancellationToken,
    _working: AbortOnDropHandle<()>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.line.disconnect();
        self.killed.cancel();
    }
}

struct World {
    stage: Stage,
    database: Arc<FakeDatabase>,
    process: Mutex<Option<Process>>,
}

impl Stage {
    pub fn new() -> Self {
        let room =
            format!("max_rounds = {MAX_ROUNDS}\nmax_messages = {MAX_MESSAGES}\nproject = 'app'");
        let fleet = format!(
            "{BASE}{room}\n[rooms.other]\nchat = 'feishu:oc_other'\n{room}\n[projects.app]\npath \
             = 'app'\nverify = 'true'\n[access]\nleads = ['feishu:on_1']"
        );
        let config = Arc::new(
            load(
                &[
                    (FLEET_FILE, &fleet),
                    ("app/file", ""),
                    ("data/audit.log", ""),
                ],
                &[],
            )
            .unwrap(),
        );
        let servers = Arc::new(McpServers::new(
            Arc::default(),
            Arc::new(|_, _, _| panic!("there is no server to start")),
        ));
        let (real, room) = (
            Tools::new(servers.clone()),
            config.rooms.values().next().unwrap(),
        );
        let offered = real.tools_for(
            config.profiles.get(room.lead()).unwrap(),
            room,
            AgentMode::Chat,
        );
        let mut tools = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap()
            .block_on(offered);
        tools.retain(|tool| tool.spec().name == "message_agent");
        tools.push(derive::<Deploy>());
        MODEL.set(Some(actors::model));
        STEP.set(Some(actors::step));
        Self {
            platform: Arc::new(FakePlatform::new(config.clone())),
            config,
            servers,
            tools,
        }
    }

    pub fn play(&self, seed: u64, planted: Planted) -> Record {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        PLANTED.set(planted);
        RECORD.take();
        runtime.block_on(async {
            fake::seed(seed);
            fake::start_clock();
            Arc::new(World {
                stage: self.clone(),
                database: FakeDatabase::new(tamper),
                process: Mutex::default(),
            })
            .run()
            .await;
        });
        drop(runtime);
        Record {
            posts: std::mem::take(&mut lock(&self.platform.chat).posts),
            ..RECORD.take()
        }
    }
}

impl World {
    async fn run(self: Arc<Self>) {
        self.boot().await;
        self.set_trouble(*one_of(&[0, 3, 10]));
        let mut people = JoinSet::new();
        for nth in 0..1 + random_below(3) {
            let text = match random_below(10) {
                0..6 => format!("@{} request-{nth}", one_of(&TRIO)),
                6..8 => format!("what of idea-{nth}?"),
                _ => format!("/task job {nth}"),
            };
            people.spawn(self.clone().say_some_time(vec![text]));
        }
        match random_below(10) {
            0..3 => drop(
                people.spawn(
                    self.clone()
                        .say_some_time(vec!["/halt".into(), "/resume".into()]),
                ),
            ),
            3 => drop(people.spawn(self.clone().say_some_time(vec!["/stop".into()]))),
            _ => {}
        }
        for _ in 0..random_below(4) {
            sleep_up_to_ms(SPAN_MS / 2).await;
            if percent_chance(30) {
                self.database
                    .revoke_leases(&self.inbox().services.store)
                    .await;
            } else {
                RECORD.with_borrow_mut(|record| record.crashes += 1);
                drop(lock(&self.process).take());
                sleep_up_to_ms(500).await;
                self.boot().await;
            }
        }
        sleep_up_to_ms(SPAN_MS).await;
        self.set_trouble(0);
        people.join_all().await;
        self.come_to_rest().await;
    }

    fn set_trouble(&self, percent: usize) {
        self.database
            .failure_percent
            .store(percent, Ordering::Relaxed);
        lock(&self.stage.platform.chat).failure_percent = 2 * percent;
    }

    fn inbox(&self) -> Arc<Inbox> {
        lock(&self.process)
            .as_ref()
            .expect("a gateway runs")
            .inbox
            .clone()
    }

    async fn boot(&self) {
        let Stage {
            config,
            platform,
            servers,
            tools,
        } = &self.stage;
        let ((store, worker, line), env, shutdown) = (
            self.database.connect().await,
            Env::default(),
            CancellationToken::new(),
        );
        let sandbox = Arc::new(Sandbox::new(&config.home, env.clone()));
        let services = Services::new(
            store.clone(),
            Arc::default(),
            sandbox,
            Kit(tools.clone()),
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
        let (jobs, inbox) = assemble(supervisor, servers.clone(), &env);
        let router = jobs.clone();
        let give_up = move |job| router.clone().give_up(job);
        let working =
            tokio::spawn(worker.run(move |job| perform(jobs.clone(), job), give_up, shutdown));
        let (killed, _working) = (CancellationToken::new(), AbortOnDropHandle::new(working));
        *lock(&self.process) = Some(Process {
            inbox,
            line,
            killed,
            _working,
        });
    }

    /// Each is written after the one before it was acknowledged. Any may come again, much later.
    async fn say_some_time(self: Arc<Self>, texts: Vec<String>) {
        let (config, mut echoes) = (&self.stage.config, JoinSet::new());
        for text in texts {
            sleep_up_to_ms(SPAN_MS).await;
            let chat = config
                .rooms
                .keys()
                .nth(usize::from(percent_chance(25)))
                .unwrap()
                .clone();
            let (index, written) = (
                RECORD.with_borrow(|record| record.said.len()),
                Timestamp::now(),
            );
            let id = format!("om_{index}");
            RECORD.with_borrow_mut(|record| {
                record.said.push(Said {
                    id: id.clone(),
                    chat: chat.to_string(),
                    text: text.clone(),
                    written,
                    acknowledged: None,
                })
            });
            let incoming = Incoming {
                message: Some(MessageId::shared(&id)),
                key: id,
                place: Place::new(chat, config.accounts[0].id.clone()),
                sender: Person::new(config.leads.first().unwrap().clone()),
                sent: written,
                spans: vec![Span::Text(text)],
                quote: None,
            };
            if percent_chance(40) {
                echoes.spawn(self.clone().deliver(
                    incoming.clone(),
                    index,
                    *one_of(&[5, 2 * SPAN_MS]),
                ));
            }
            self.clone()
                .deliver(incoming, index, *one_of(&[5, 5, 1500]))
                .await;
        }
        echoes.join_all().await;
    }

    /// Offers it until it is acknowledged.
    async fn deliver(self: Arc<Self>, incoming: Incoming, index: usize, most_delay: usize) {
        sleep_up_to_ms(most_delay).await;
        loop {
            let running = lock(&self.process)
                .as_ref()
                .map(|process| (process.inbox.clone(), process.killed.clone()));
            if let Some((inbox, killed)) = running
                && let Some(Ok(_)) = killed
                    .run_until_cancelled(inbox.receive(Event::Message(incoming.clone().into())))
                    .await
            {
                return RECORD.with_borrow_mut(|record| {
                    record.said[index].acknowledged =
                        record.said[index].acknowledged.or(Some(Timestamp::now()))
                });
            }
            sleep(Duration::from_millis(300)).await;
        }
    }

    async fn come_to_rest(&self) {
        for _ in 0..60 {
            sleep(Duration::from_secs(5)).await;
            if self.database.busy_queues().is_empty() {
                break;
            }
        }
        let tasks = view::page(&self.inbox().services.store, TaskId::default(), 100)
            .await
            .unwrap();
        let is_stuck = |task: &&Task| {
            task.dispatch().is_some() || task.state() == TaskState::Ready && task.pause.is_none()
        };
        let stuck = tasks
            .iter()
            .filter(is_stuck)
            .map(|task| format!("task {}", task.id));
        RECORD.with_borrow_mut(|record| {
            record.unfinished = self
                .database
                .busy_queues()
                .into_iter()
                .chain(stuck)
                .collect();
            record.tasks = tasks
                .iter()
                .filter(|task| task.relations.root_task == task.id)
                .map(|task| task.details.request.clone())
                .collect();
        });
        drop(lock(&self.process).take());
    }
}

async fn perform(jobs: Arc<JobRouter>, job: Job) -> store::Result<()> {
    let payload: Value = job.payload()?;
    // Tidying up after a task is all files and git.
    if payload.get("tidy").is_some() {
        let mut commit = Commit::default();
        commit.finish(&job.lease);
        return jobs.supervisor.store().commit(commit).await;
    }
    let of_turn = |key| {
        payload["turn"]["turn"]["due"][key]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    TURN.scope((of_turn("cause"), of_turn("bot")), jobs.perform(job))
        .await
}
