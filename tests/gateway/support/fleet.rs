//! What a test works with: the gateway, between a fake platform and a scripted model.

use std::path::PathBuf;

use tokio::process::Command;

use super::{
    chat::{Chat, Platform},
    gateway::Gateway,
    home::Home,
    model::{Model, Script},
    platform_state::{PlatformState, Post},
    process::Process,
    redis::Redis,
    say::{Place, say},
    telegram,
    watched::poll_until,
};

pub const TRIO: [&str; 3] = ["hermes", "a_architect", "b_coder"];

/// How many requests, and how many posts, are printed when a test fails.
const MAX_SHOWN: usize = 150;

/// Stands in for the machine's root certificates. Tests talk only to loopback, and parsing the real
/// ones is a large part of what a debug build does at each start.
const NO_CERTIFICATES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/gateway/support/no-certificates.pem"
);

/// The platform, bots and accounts of a test's home.
pub struct Layout {
    pub platform: Platform,
    pub bots: &'static [&'static str],
    /// One account, named `fleet`, speaks for all bots.
    pub shared_account: bool,
    /// A Telegram group that is not a supergroup.
    pub basic_group: bool,
    /// SQLite, whatever `BOTFLEET_TEST_STORE` says.
    pub sqlite: bool,
}

impl From<Platform> for Layout {
    fn from(platform: Platform) -> Self {
        Self {
            platform,
            bots: &TRIO,
            shared_account: false,
            basic_group: false,
            sqlite: false,
        }
    }
}

impl Layout {
    pub fn shared(platform: Platform) -> Self {
        Self {
            shared_account: true,
            ..platform.into()
        }
    }

    pub fn accounts(&self) -> &'static [&'static str] {
        if self.shared_account {
            &["fleet"]
        } else {
            self.bots
        }
    }
}

/// A gateway with its home, its fake platform and its scripted model. When dropped, it fails the
/// test if a fake refused a request or the gateway panicked.
pub struct Fleet {
    gateway: Option<Gateway>,
    pub chat: Chat,
    pub model: Model,
    pub home: Home,
    pub env: Vec<(&'static str, String)>,
    _redis: Option<Redis>,
}

impl Fleet {
    /// Everything but the gateway, for a test that first changes the home.
    pub async fn prepare(layout: impl Into<Layout>, script: impl Script) -> Self {
        let layout = layout.into();
        let chat = Chat::start(layout.platform, layout.accounts()).await;
        let model = Model::start(script).await;
        if layout.basic_group {
            chat.state
                .update(|state| state.group = telegram::BASIC_GROUP.into());
        }
        chat.state.update(|state| state.enforces_rates = false);
        let home = Home::new(&layout, &chat, &model.url);
        let redis = if layout.sqlite {
            None
        } else {
            Redis::start_if_chosen().await
        };
        if let Some(redis) = &redis {
            home.use_redis(&redis.url);
        }
        Self {
            gateway: None,
            chat,
            model,
            home,
            env: vec![
                ("PATH", std::env::var("PATH").unwrap()),
                ("SSL_CERT_FILE", NO_CERTIFICATES.into()),
            ],
            _redis: redis,
        }
    }

    pub async fn start(layout: impl Into<Layout>, script: impl Script) -> Self {
        let mut fleet = Self::prepare(layout, script).await;
        fleet.connect().await;
        fleet
    }

    /// Like `start`, but the gateway paces its sends and the platform enforces its rates.
    pub async fn start_paced(layout: impl Into<Layout>, script: impl Script) -> Self {
        let mut fleet = Self::prepare(layout, script).await;
        fleet.enable_pacing();
        fleet.connect().await;
        fleet
    }

    /// Has the gateway pace its sends, and the platform enforce its rates. Call this before the
    /// gateway starts. Pacing is otherwise off, since a test would spend most of its time on it.
    pub fn enable_pacing(&self) {
        self.home.replace("pace = false\n", "");
        self.chat.state.update(|state| state.enforces_rates = true);
    }

    /// For a test that runs a real program, which may not start without root certificates.
    pub fn use_machine_certificates(&mut self) {
        self.env.retain(|(name, _)| *name != "SSL_CERT_FILE");
    }

    /// Starts a gateway that the fleet does not keep.
    pub fn spawn(&self) -> Gateway {
        Gateway::spawn(self.home.path(), &self.env)
    }

    /// Starts the gateway without waiting for it.
    pub fn launch(&mut self) {
        self.gateway = Some(self.spawn());
    }

    /// Starts the gateway, and waits until every account has connected.
    pub async fn connect(&mut self) {
        let before = self.chat.connections();
        let connected = |state: &PlatformState| {
            state
                .accounts
                .iter()
                .zip(&before)
                .all(|(now, &old)| now.connections > old)
        };
        let gateway = self.gateway.insert(self.spawn());
        let all_connected = self
            .chat
            .state
            .until("every account", |state| connected(state).then_some(()));
        gateway.process.wait_while_running(all_connected).await;
    }

    /// A bot's folder for the group.
    pub fn workspace(&self, bot: &str) -> PathBuf {
        self.home.path().join(format!(
            "data/work/{}_{}/{bot}",
            self.chat.platform.name(),
            self.chat.group()
        ))
    }

    /// Runs a subcommand on the home, and returns what it printed.
    pub async fn cli(&self, arguments: &[&str]) -> Result<String, String> {
        let mut process = self.spawn_cli(arguments);
        if process.exit().await.success() {
            Ok(process.stdout.text())
        } else {
            Err(process.stderr.text())
        }
    }

    /// The standard output of a subcommand, even if it fails.
    pub async fn cli_output(&self, arguments: &[&str]) -> String {
        let mut process = self.spawn_cli(arguments);
        process.exit().await;
        process.stdout.text()
    }

    fn spawn_cli(&self, arguments: &[&str]) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_botfleet"));
        command
            .arg("--home")
            .arg(self.home.path())
            .args(arguments)
            .env_clear()
            .envs(self.env.iter().cloned());
        Process::spawn(&mut command)
    }

    pub fn gateway(&self) -> &Gateway {
        self.gateway.as_ref().expect("the gateway was started")
    }

    /// Ends the gateway with SIGKILL.
    pub async fn crash(&mut self) {
        let mut gateway = self.gateway.take().expect("the gateway was started");
        gateway.process.kill().await;
        assert_no_panic(&gateway);
    }

    /// Ends the gateway with SIGTERM, and expects a clean exit.
    pub async fn terminate(&mut self) {
        let mut gateway = self.gateway.take().expect("the gateway was started");
        gateway.process.signal("TERM").await;
        assert_eq!(gateway.process.exit().await.code(), Some(0));
        assert_no_panic(&gateway);
    }

    /// Waits for something else to kill the gateway.
    pub async fn wait_for_exit(&mut self) {
        let mut gateway = self.gateway.take().expect("the gateway was started");
        gateway.process.exit().await;
        assert_no_panic(&gateway);
    }

    pub async fn crash_and_restart(&mut self) {
        self.crash().await;
        self.connect().await;
    }

    pub async fn status(&self, place: Place) -> Post {
        let asked = self.chat.say(say("/status").to(place)).await.number;
        self.chat
            .post_where("the status", |post| post.number > asked && post.is_status())
            .await
    }

    /// Waits until nothing runs in the group. A chat's posts keep their order, so by then all
    /// earlier answers have arrived.
    pub async fn wait_until_idle(&self) {
        self.wait_until_idle_in(Place::Group).await;
    }

    pub async fn wait_until_idle_in(&self, place: Place) {
        poll_until("the chat to go idle", async || {
            self.status(place).await.shows("Nothing is running")
        })
        .await;
    }
}

fn assert_no_panic(gateway: &Gateway) {
    let log = gateway.process.stderr.text();
    assert!(!log.contains("panicked"), "the gateway panicked:\n{log}");
}

impl Drop for Fleet {
    fn drop(&mut self) {
        let refusals = [self.chat.take_refusals(), self.model.take_refusals()].concat();
        if !std::thread::panicking() {
            assert!(
                refusals.is_empty(),
                "the real services would refuse: {refusals:#?}"
            );
            if let Some(gateway) = &self.gateway {
                assert_no_panic(gateway);
            }
            return;
        }

        // The test has failed already, so print what helps to find out why.
        eprintln!("refusals: {refusals:#?}");
        for request in self.model.requests().iter().take(MAX_SHOWN) {
            eprintln!(
                "{} was asked ({:?}): {:.300}",
                request.bot,
                request.ending,
                request.new_input()
            );
        }
        let posts = self.chat.state.read(|state| state.posts.clone());
        for post in posts.iter().take(MAX_SHOWN) {
            eprintln!(
                "{} posted in {}: {:.300}",
                post.account,
                post.chat,
                post.content.text.replace('\n', " ⏎ ")
            );
        }
    }
}
