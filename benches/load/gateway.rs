//! A gateway in a home of its own, and what the system says that it uses.

use std::fs;
use std::ops::Range;
use std::process::Stdio;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::world::{PING, World};

pub const LEAD: i64 = 1;
pub const PEOPLE: Range<i64> = 1000..2000;

pub struct Gateway {
    pub world: World,
    child: Child,
    home: TempDir,
}

impl Gateway {
    /// The limits that would end a benchmark early are raised.
    pub async fn start() -> Self {
        let (world, home) = (World::start(), TempDir::new().unwrap());
        let (url, members) = (
            &world.url,
            PEOPLE
                .map(|id| format!("telegram:{id}"))
                .collect::<Vec<_>>(),
        );
        let fleet = format!(
            "language = 'en'
             server = {{ listen = '127.0.0.1:0', max_turns = 2048 }}
             store = {{ keep_entries = 1000000 }}
             access = {{ leads = ['telegram:{LEAD}'], members = {members:?}, messages_per_minute = \
             1000000 }}
             auditor = {{ automatic = false }}
             models.default = {{ base_url = '{url}/v1', model = 'instant' }}
             telegram = [{{ token = '7:not-a-real-token', base_url = '{url}', pace = false }}]"
        );
        fs::write(home.path().join("fleet.toml"), fleet).unwrap();
        Self {
            child: connect(&world, &home).await,
            world,
            home,
        }
    }

    /// Returns how long the start took.
    pub async fn restart(&mut self) -> Duration {
        self.stop().await;
        let began = Instant::now();
        self.child = connect(&self.world, &self.home).await;
        began.elapsed()
    }

    pub async fn stop(&mut self) {
        kill_process(
            Pid::from_raw(self.child.id().unwrap().cast_signed()).unwrap(),
            Signal::TERM,
        )
        .unwrap();
        assert!(self.child.wait().await.unwrap().success());
    }

    /// Makes rooms of the groups with these numbers, and gives their ids.
    pub async fn rooms(&self, numbers: Range<i64>) -> Vec<i64> {
        let rooms: Vec<_> = numbers.map(|number| -1 - number).collect();
        several(&rooms, async |room| {
            self.world.ask(room, LEAD, "/room", "").await
        })
        .await;
        rooms
    }

    pub fn say(&self, chat: i64, cue: &str) {
        self.world
            .say(chat, member_of(chat), &format!("@hermes {cue}"));
    }

    /// How long an answer takes.
    pub async fn ask(&self, chat: i64) -> Duration {
        self.world
            .ask(chat, member_of(chat), &format!("@hermes {PING}"), "pong")
            .await
    }

    pub fn resident_mib(&self) -> f64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.child.id().unwrap())).unwrap();
        let kib = status
            .split_whitespace()
            .skip_while(|word| *word != "VmRSS:")
            .nth(1)
            .unwrap();
        kib.parse::<f64>().unwrap() / 1024.0
    }

    /// Of the threads that are alive.
    pub fn cpu(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id().unwrap())).unwrap();
        let times = threads
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        times
            .map(|times| Duration::from_nanos(times.split(' ').next().unwrap().parse().unwrap()))
            .sum()
    }
}

pub fn member_of(chat: i64) -> i64 {
    if chat < 0 {
        PEOPLE.start + chat.rem_euclid(PEOPLE.end - PEOPLE.start)
    } else {
        chat
    }
}

/// Acts in each chat, a hundred at a time.
pub async fn several(chats: &[i64], act: impl AsyncFn(i64) -> Duration) {
    stream::iter(chats)
        .map(|chat| act(*chat))
        .buffer_unordered(100)
        .count()
        .await;
}

async fn connect(world: &World, home: &TempDir) -> Child {
    let program =
        std::env::var("BOTFLEET_TEST_BIN").unwrap_or(env!("CARGO_BIN_EXE_botfleet").into());
    let (mut command, mut polls) = (Command::new(program), world.polls.subscribe());
    command
        .arg("--home")
        .arg(home.path())
        .arg("run")
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap());
    let log = home.path().join("log");
    command
        .stdout(Stdio::null())
        .stderr(fs::File::create(&log).unwrap());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    tokio::select! {
        _ = polls.changed() => child,
        _ = child.wait() => panic!("the gateway ended:\n{}", fs::read_to_string(log).unwrap()),
    }
}
