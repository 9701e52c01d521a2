//! Real gateways answer a stream of messages while they are killed, frozen and cut off from the
//! store, and no message may be lost or answered twice. `tests/soak chaos` runs this at length.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::sleep;

use crate::support::{
    ApiCall, Fault, Fleet, Gate, Layout, Peer, Person, Place, Platform, PlatformState, Redis,
    Reply, Request, WAIT_TIMEOUT, is_in_namespaces, say,
};

const MESSAGES_BETWEEN_KILLS: usize = 50;
/// People wait once so many of their messages are unanswered.
const MAX_UNANSWERED: usize = 150;

/// What goes wrong in a round, besides the kill that ends it.
#[derive(Clone, Copy, Debug)]
enum Failure {
    /// The platform fails, drops or throttles some calls.
    PlatformErrors,
    /// A gateway is stopped by a signal for a moment.
    Freeze,
    FullDisk,
    RedisRestart,
    /// A gateway is stopped for longer than a lease lasts.
    LongFreeze,
    /// Redis is down for a minute.
    RedisOutage,
}

/// The gateways under test and their surroundings.
struct ChaosRun {
    peers: Vec<Peer>,
    fleet: Fleet,
    redis: Option<Redis>,
    /// How many messages people have sent.
    sent: usize,
}

/// The failure for a round, if it has one.
fn failure_in_round(round: usize) -> Option<Failure> {
    if round == 100 {
        return Some(Failure::RedisOutage);
    }
    if round % 50 == 25 {
        return Some(Failure::LongFreeze);
    }
    match round % 20 {
        0 => Some(Failure::PlatformErrors),
        1 => Some(Failure::Freeze),
        2 => Some(Failure::FullDisk),
        3 => Some(Failure::RedisRestart),
        _ => None,
    }
}

/// What follows `prefix` in each word of `text` that starts with it.
fn ids_after<'a>(text: &'a str, prefix: &'static str) -> impl Iterator<Item = &'a str> {
    text.split_whitespace()
        .filter_map(move |word| word.strip_prefix(prefix))
}

/// Answers every new ping after a delay, which is usually short and sometimes long.
fn answer_pings(request: &Request) -> Reply {
    let gate = Gate::default();
    let delay_ms = if request.nth % 97 == 5 {
        6000
    } else {
        request.nth as u64 * 37 % 200
    };
    let answer: String = ids_after(&request.new_input(), "ping-")
        .map(|id| format!("pong-{id} "))
        .collect();
    let reply = Reply::after(&gate).then(answer + "done");

    tokio::spawn(async move {
        sleep(Duration::from_millis(delay_ms)).await;
        gate.open();
    });
    reply
}

impl ChaosRun {
    /// How often each message has been answered.
    fn answer_counts(&self) -> HashMap<String, usize> {
        self.fleet.chat.state.read(|state| {
            let mut counts = HashMap::new();
            for post in state.posts.iter().filter(|post| !post.is_live()) {
                for id in ids_after(&post.content.text, "pong-") {
                    *counts.entry(id.to_owned()).or_default() += 1;
                }
            }
            counts
        })
    }

    fn acknowledged_count(&self) -> usize {
        self.fleet.chat.state.read(|state| {
            state
                .deliveries
                .iter()
                .filter(|sent| sent.ack.is_some())
                .count()
        })
    }

    /// Waits until at most `max_unanswered` messages have no answer.
    async fn wait_until_unanswered(&mut self, max_unanswered: usize) {
        self.wait_for("answers", |run| {
            (run.sent - run.answer_counts().len()).saturating_sub(max_unanswered)
        })
        .await;
    }

    /// A chat's outbox keeps its order, so nothing can be sent again once the answer to `/status`
    /// is out.
    async fn empty_the_outboxes(&mut self, crowd: &[Person]) {
        let chat = &self.fleet.chat;
        for person in crowd {
            let message = chat.compose(say("/status").by(*person).to(Place::Direct));
            chat.offer(&message.copies);
        }

        let answered_chat_count = |state: &PlatformState| {
            let statuses = state.posts.iter().filter(|post| post.is_status());
            let chats: HashSet<_> = statuses.map(|post| &post.chat).collect();
            chats.len()
        };
        self.wait_for("answers to /status", |run| {
            crowd.len() - run.fleet.chat.state.read(answered_chat_count)
        })
        .await;
    }

    /// Waits until `count_missing` gives 0, and fails the test if the count stops falling.
    /// Meanwhile it acts as Feishu, which delivers again what was not acknowledged, and as a
    /// service manager, which restarts a gateway that has died.
    async fn wait_for(&mut self, what: &str, count_missing: impl Fn(&Self) -> usize) {
        let mut missing_before = usize::MAX;
        let mut last_progress = Instant::now();
        loop {
            let missing = count_missing(self);
            if missing == 0 {
                return;
            }
            if missing < missing_before {
                last_progress = Instant::now();
            }
            missing_before = missing;
            assert!(
                last_progress.elapsed() < 2 * WAIT_TIMEOUT,
                "{missing} {what} never come, after {} messages",
                self.sent
            );

            // About once in every three seconds without progress.
            if last_progress.elapsed().as_millis() % 3000 > 2750 {
                self.fleet.chat.state.update(|state| {
                    for delivery in &mut state.deliveries {
                        delivery.sent_on = None;
                    }
                });
            }
            for peer in &mut self.peers {
                if peer.gateway.process.has_ended() {
                    peer.restart().await;
                }
            }
            sleep(Duration::from_millis(200)).await;
        }
    }

    fn send_messages(&mut self, crowd: &[Person]) {
        for _ in 0..MESSAGES_BETWEEN_KILLS {
            let sender = crowd[self.sent * 7 % crowd.len()];
            let ping = say(format!("ping-{}", self.sent))
                .by(sender)
                .to(Place::Direct);
            let message = self.fleet.chat.compose(ping);
            self.fleet.chat.offer(&message.copies);
            self.sent += 1;
        }
    }

    /// `victim` is the index of the gateway that a freeze hits.
    async fn inject(&mut self, failure: Failure, victim: usize, crowd: &[Person]) {
        match failure {
            Failure::PlatformErrors => self.plant_platform_errors(),
            Failure::Freeze => self.freeze(victim, Duration::from_secs(2)).await,
            Failure::LongFreeze => self.freeze(victim, Duration::from_secs(20)).await,
            Failure::FullDisk => self.fill_disk(crowd).await,
            Failure::RedisRestart => self.restart_redis().await,
            Failure::RedisOutage => self.take_redis_down(crowd).await,
        }
    }

    fn plant_platform_errors(&self) {
        let faults = [
            Fault::hang_up(ApiCall::Send),
            Fault::lose_answer(ApiCall::Send),
            Fault::lose_answer(ApiCall::Edit),
            Fault::answer(ApiCall::Send, 502, json!("Bad Gateway")),
            Platform::Feishu.throttle(1),
        ];
        for fault in faults {
            self.fleet.chat.inject(fault.times(10));
        }
    }

    async fn freeze(&mut self, victim: usize, duration: Duration) {
        let process = &self.peers[victim].gateway.process;
        process.signal("STOP").await;
        sleep(duration).await;
        process.signal("CONT").await;
        sleep(Duration::from_secs(1)).await;
    }

    /// Sends messages while the test's own disk is full.
    async fn fill_disk(&mut self, crowd: &[Person]) {
        let ballast = std::env::temp_dir().join("ballast");
        let output = tokio::process::Command::new("cp")
            .arg("/dev/zero")
            .arg(&ballast)
            .output()
            .await
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("No space left"));

        self.send_messages(crowd);
        sleep(Duration::from_secs(2)).await;

        std::fs::remove_file(ballast).unwrap();
        // Redis exits when it cannot sync.
        self.restart_redis().await;
    }

    /// Does nothing on SQLite.
    async fn restart_redis(&mut self) {
        if let Some(redis) = &mut self.redis {
            redis.restart().await;
        }
    }

    /// Sends messages while Redis is down. Does nothing on SQLite.
    async fn take_redis_down(&mut self, crowd: &[Person]) {
        let Some(redis) = &mut self.redis else {
            return;
        };
        redis.kill().await;
        sleep(Duration::from_secs(1)).await;

        let before = self.acknowledged_count();
        self.send_messages(crowd);
        sleep(Duration::from_secs(60)).await;
        assert_eq!(
            self.acknowledged_count(),
            before,
            "something was acknowledged with no store"
        );

        // The gateways must recover before the round's kill restarts one of them.
        self.restart_redis().await;
        self.wait_until_unanswered(0).await;
    }
}

/// In each round people send messages, something may fail, and one gateway is killed. Several
/// gateways share Redis, and a single one uses SQLite.
async fn run_chaos(gateways: &[&str]) {
    // The test gets a disk of its own, which it may fill.
    let disk = env!("CARGO_TARGET_TMPDIR");
    let mount = format!("mount -t tmpfs -o size=400m chaos '{disk}' && export TMPDIR='{disk}'");
    if !is_in_namespaces("--mount", &mount) {
        return;
    }
    assert_eq!(std::env::temp_dir(), Path::new(&disk));

    let kills: usize =
        std::env::var("BOTFLEET_CHAOS_KILLS").map_or(4, |number| number.parse().unwrap());
    let layout = Layout {
        sqlite: true,
        ..Layout::shared(Platform::Feishu)
    };
    let mut fleet = Fleet::prepare(layout, answer_pings).await;
    fleet.enable_pacing();
    let redis = if gateways.len() > 1 {
        Some(Redis::start().await)
    } else {
        None
    };
    if let Some(redis) = &redis {
        fleet.home.use_redis(&redis.url);
    }
    let crowd = fleet.home.add_members(Platform::Feishu, 200);
    fleet.home.write(
        "profiles/hermes/profile.toml",
        "model = 'hermes'\ntools = []",
    );
    fleet.env.push(("BOTFLEET_LOG", "warn".into()));
    let mut run = ChaosRun {
        peers: gateways.iter().map(|name| fleet.peer(name)).collect(),
        fleet,
        redis,
        sent: 0,
    };

    let began = Instant::now();
    for round in 0..kills {
        let victim = round % gateways.len();
        run.send_messages(&crowd);
        run.wait_until_unanswered(MAX_UNANSWERED.min(run.sent - 1))
            .await;
        if let Some(failure) = failure_in_round(round) {
            run.inject(failure, victim, &crowd).await;
        }
        // The kill comes at a different moment in each round.
        sleep(Duration::from_millis(round as u64 * 131 % 500)).await;
        run.peers[victim].restart().await;
    }

    // Edits are rare, so their faults can all fall on one card, whose chat would then back off for
    // minutes.
    run.fleet.chat.clear_faults();
    run.wait_until_unanswered(0).await;
    run.empty_the_outboxes(&crowd).await;

    let answered_twice: Vec<_> = run
        .answer_counts()
        .into_iter()
        .filter(|(_, times)| *times > 1)
        .collect();
    assert_eq!(answered_twice, []);

    // A new process does not know how fast the last one was sending.
    let is_expected = |refusal: &String| {
        refusal.contains("acknowledged as failed") || refusal.contains("frequency limit")
    };
    let refusals = run.fleet.chat.take_refusals();
    let unexpected = refusals.iter().find(|refusal| !is_expected(refusal));
    assert_eq!(unexpected, None);

    println!(
        "{gateways:?}: {} messages, {kills} kills, {:.0?}: none lost, none answered twice",
        run.sent,
        began.elapsed()
    );
}

#[tokio::test]
#[ignore = "needs unshare"]
async fn one_gateway_on_sqlite() {
    run_chaos(&["one"]).await;
}

#[tokio::test]
#[ignore = "needs unshare and redis-server"]
async fn three_gateways_on_redis() {
    run_chaos(&["one", "two", "three"]).await;
}
