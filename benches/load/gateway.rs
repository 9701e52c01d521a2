//! A gateway in a home of its own, and what the system says that it uses.

use std::fs;
use std::ops::Range;
use std::process::Stdio;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::stubs::{PING, Stubs};

pub const LEAD: i64 = 1;
pub const PEOPLE: Range<i64> = 1000..2000;

/// A running gateway, with the stub servers that it talks to.
pub struct Gateway {
    pub stubs: Stubs,
    child: Child,
    home: TempDir,
}

impl Gateway {
    /// Starts a gateway, with those limits raised that would end a benchmark early.
    pub async fn start() -> Self {
        let stubs = Stubs::start();
        let home = TempDir::new().unwrap();
        let url = &stubs.url;
        let members: Vec<_> = PEOPLE.map(|id| format!("telegram:{id}")).collect();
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
            child: connect(&stubs, &home).await,
            stubs,
            home,
        }
    }

    /// Returns how long the start took.
    pub async fn restart(&mut self) -> Duration {
        self.stop().await;
        let began = Instant::now();
        self.child = connect(&self.stubs, &self.home).await;
        began.elapsed()
    }

    pub async fn stop(&mut self) {
        let pid = Pid::from_raw(self.child.id().unwrap().cast_signed()).unwrap();
        kill_process(pid, Signal::TERM).unwrap();
        assert!(self.child.wait().await.unwrap().success());
    }

    /// Signs in to the console, and gives a request for this route.
    pub async fn console_request(&self, route: &str) -> reqwest::RequestBuilder {
        let printed = botfleet(&self.home).arg("console").output().await.unwrap();
        let link = String::from_utf8(printed.stdout).unwrap();
        let (base, code) = link.trim().split_once("/#code=").unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let signing_in = client.post(format!("{base}/api/sign-in"));
        let answer = signing_in
            .json(&json!({"code": code}))
            .send()
            .await
            .unwrap();
        let session: Value = answer.json().await.unwrap();
        let request = client.get(format!("{base}/api/{route}"));
        request.bearer_auth(session["token"].as_str().unwrap())
    }

    /// Makes rooms of the groups with these numbers, and gives their ids.
    pub async fn rooms(&self, numbers: Range<i64>) -> Vec<i64> {
        let rooms: Vec<_> = numbers.map(|number| -1 - number).collect();
        in_each_chat(&rooms, async |room| {
            self.stubs.ask(room, LEAD, "/room", "").await
        })
        .await;
        rooms
    }

    pub fn say(&self, chat: i64, cue: &str) {
        self.stubs
            .say(chat, member_of(chat), &format!("@hermes {cue}"));
    }

    /// How long an answer takes.
    pub async fn ask(&self, chat: i64) -> Duration {
        self.stubs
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

    /// The CPU time used by the threads that are still alive.
    pub fn cpu(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id().unwrap())).unwrap();
        let times = threads
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        times
            .map(|times| Duration::from_nanos(times.split(' ').next().unwrap().parse().unwrap()))
            .sum()
    }
}

/// The person who writes in this chat.
pub fn member_of(chat: i64) -> i64 {
    if chat < 0 {
        PEOPLE.start + chat.rem_euclid(PEOPLE.end - PEOPLE.start)
    } else {
        chat
    }
}

/// Acts in each chat, a hundred at a time.
pub async fn in_each_chat(chats: &[i64], act: impl AsyncFn(i64) -> Duration) {
    stream::iter(chats)
        .map(|chat| act(*chat))
        .buffer_unordered(100)
        .count()
        .await;
}

fn botfleet(home: &TempDir) -> Command {
    let program =
        std::env::var("BOTFLEET_TEST_BIN").unwrap_or(env!("CARGO_BIN_EXE_botfleet").into());
    let mut command = Command::new(program);
    command
        .arg("--home")
        .arg(home.path())
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap());
    command
}

async fn connect(stubs: &Stubs, home: &TempDir) -> Child {
    let mut polls = stubs.polls.subscribe();
    let mut command = botfleet(home);
    command.arg("run");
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
