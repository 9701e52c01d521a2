//! Real processes on a bad day. `tests/soak chaos` runs it at length.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::sleep;

use crate::support::{
    Call, Fault, Fleet, Gate, Layout, PATIENCE, Peer, Person, Place, Platform, Redis, Reply,
    Request, Wire, is_in_namespaces, say,
};

const MESSAGES_BETWEEN_KILLS: usize = 50;
/// People wait once so many of their messages are unanswered.
const MAX_UNANSWERED: usize = 150;

#[derive(Clone, Copy, Debug)]
enum Trouble {
    Platform,
    Freeze,
    FullDisk,
    RedisRestart,
    /// For longer than a lease.
    LongFreeze,
    RedisAway,
}

struct Day {
    peers: Vec<Peer>,
    fleet: Fleet,
    redis: Option<Redis>,
    sent: usize,
}

fn marks<'a>(text: &'a str, kind: &'static str) -> impl Iterator<Item = &'a str> {
    text.split_whitespace()
        .filter_map(move |word| word.strip_prefix(kind))
}

/// Answers all that is new, and now and then stalls first.
fn model(request: &Request) -> Reply {
    let (gate, stall) = (
        Gate::default(),
        if request.nth % 97 == 5 {
            6000
        } else {
            request.nth as u64 * 37 % 200
        },
    );
    let answer: String = marks(&request.news(), "ping-")
        .map(|mark| format!("pong-{mark} "))
        .collect();
    let reply = Reply::after(&gate).then(answer + "done");
    tokio::spawn(async move {
        sleep(Duration::from_millis(stall)).await;
        gate.open();
    });
    reply
}

impl Day {
    /// How often each message has been answered.
    fn answers(&self) -> HashMap<String, usize> {
        self.fleet.chat.wire.read(|wire| {
            let mut counts = HashMap::new();
            for mark in wire
                .posts
                .iter()
                .filter(|post| !post.is_live())
                .flat_map(|post| marks(&post.content.text, "pong-"))
            {
                *counts.entry(mark.to_owned()).or_default() += 1;
            }
            counts
        })
    }

    fn acknowledged(&self) -> usize {
        self.fleet.chat.wire.read(|wire| {
            wire.deliveries
                .iter()
                .filter(|sent| sent.ack.is_some())
                .count()
        })
    }

    async fn wait_until_unanswered(&mut self, most: usize) {
        self.wait_for("answers", |day| {
            (day.sent - day.answers().len()).saturating_sub(most)
        })
        .await;
    }

    /// A chat's outbox keeps its order, so nothing can be sent again once the answer to `/status`
    /// is out.
    async fn empty_the_outboxes(&mut self, crowd: &[Person]) {
        let chat = &self.fleet.chat;
        for person in crowd {
            chat.offer(
                &chat
                    .compose(say("/status").by(*person).to(Place::Direct))
                    .copies,
            );
        }
        let served = |wire: &Wire| {
            wire.posts
                .iter()
                .filter(|post| post.is_status())
                .map(|post| &post.chat)
                .collect::<HashSet<_>>()
                .len()
        };
        self.wait_for("answers to /status", |day| {
            crowd.len() - day.fleet.chat.wire.read(served)
        })
        .await;
    }

    /// Meanwhile Feishu delivers again what was not acknowledged, and a supervisor restarts what
    /// has died.
    async fn wait_for(&mut self, what: &str, missing: impl Fn(&Self) -> usize) {
        let (mut left, mut progress) = (usize::MAX, Instant::now());
        loop {
            let now = missing(self);
            if now == 0 {
                return;
            }
            if std::mem::replace(&mut left, now) > now {
                progress = Instant::now();
            }
            assert!(
                progress.elapsed() < 2 * PATIENCE,
                "{left} {what} never come, after {} messages",
                self.sent
            );
            if progress.elapsed().as_millis() % 3000 > 2750 {
                self.fleet.chat.wire.update(|wire| {
                    wire.deliveries
                        .iter_mut()
                        .for_each(|sent| sent.sent_on = None)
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

    fn write(&mut self, crowd: &[Person]) {
        for _ in 0..MESSAGES_BETWEEN_KILLS {
            let (chat, by) = (&self.fleet.chat, crowd[self.sent * 7 % crowd.len()]);
            chat.offer(
                &chat
                    .compose(say(format!("ping-{}", self.sent)).by(by).to(Place::Direct))
                    .copies,
            );
            self.sent += 1;
        }
    }

    async fn suffer(&mut self, trouble: Trouble, victim: usize, crowd: &[Person]) {
        let seconds = |count| sleep(Duration::from_secs(count));
        match (trouble, &mut self.redis) {
            (Trouble::Platform, _) => {
                let failure = Fault::answer(Call::Send, 502, json!("Bad Gateway"));
                let faults = [
                    Fault::hang_up(Call::Send),
                    Fault::lose_answer(Call::Send),
                    Fault::lose_answer(Call::Edit),
                ];
                for fault in faults
                    .into_iter()
                    .chain([failure, Platform::Feishu.throttle(1)])
                {
                    self.fleet.chat.plant(fault.times(10));
                }
            }
            (Trouble::Freeze | Trouble::LongFreeze, _) => {
                self.peers[victim].gateway.process.signal("STOP").await;
                seconds(if matches!(trouble, Trouble::Freeze) {
                    2
                } else {
                    20
                })
                .await;
                self.peers[victim].gateway.process.signal("CONT").await;
                seconds(1).await;
            }
            (Trouble::FullDisk, redis) => {
                let ballast = std::env::temp_dir().join("ballast");
                let filling = tokio::process::Command::new("cp")
                    .arg("/dev/zero")
                    .arg(&ballast)
                    .output()
                    .await;
                assert!(
                    String::from_utf8_lossy(&filling.unwrap().stderr).contains("No space left")
                );
                let has_redis = redis.is_some();
                self.write(crowd);
                seconds(2).await;
                std::fs::remove_file(ballast).unwrap();
                // Redis ends when it cannot sync.
                if has_redis {
                    Box::pin(self.suffer(Trouble::RedisRestart, victim, crowd)).await;
                }
            }
            (Trouble::RedisRestart, Some(redis)) => redis.restart().await,
            (Trouble::RedisAway, Some(redis)) => {
                redis.kill().await;
                seconds(1).await;
                let before = self.acknowledged();
                self.write(crowd);
                seconds(60).await;
                assert_eq!(
                    self.acknowledged(),
                    before,
                    "something was acknowledged with no store"
                );
                self.redis.as_mut().unwrap().restart().await;
                // With no restart to help it.
                self.wait_until_unanswered(0).await;
            }
            (Trouble::RedisRestart | Trouble::RedisAway, None) => {}
        }
    }
}

async fn bad_day(gateways: &[&str]) {
    // A disk of its own, which it may fill.
    let disk = env!("CARGO_TARGET_TMPDIR");
    if !is_in_namespaces(
        "--mount",
        &format!("mount -t tmpfs -o size=400m chaos '{disk}' && export TMPDIR='{disk}'"),
    ) {
        return;
    }
    assert_eq!(std::env::temp_dir(), Path::new(&disk));
    let kills: usize =
        std::env::var("BOTFLEET_CHAOS_KILLS").map_or(4, |number| number.parse().unwrap());
    let mut fleet = Fleet::prepare(
        Layout {
            sqlite: true,
            ..Layout::shared(Platform::Feishu)
        },
        model,
    )
    .await;
    fleet.enable_pacing();
    let redis = if gateways.len() > 1 {
        Some(Redis::start().await)
    } else {
        None
    };
    redis
        .iter()
        .for_each(|redis| fleet.home.use_redis(&redis.url));
    let crowd = fleet.home.admit_a_crowd(Platform::Feishu, 200);
    fleet.home.write(
        "profiles/hermes/profile.toml",
        "model = 'hermes'\ntools = []",
    );
    fleet.env.push(("BOTFLEET_LOG", "warn".into()));
    let mut day = Day {
        peers: gateways.iter().map(|name| fleet.peer(name)).collect(),
        fleet,
        redis,
        sent: 0,
    };

    let began = Instant::now();
    for round in 0..kills {
        let victim = round % gateways.len();
        day.write(&crowd);
        day.wait_until_unanswered(MAX_UNANSWERED.min(day.sent - 1))
            .await;
        let trouble = match round {
            100 => Some(Trouble::RedisAway),
            _ if round % 50 == 25 => Some(Trouble::LongFreeze),
            _ => [
                Trouble::Platform,
                Trouble::Freeze,
                Trouble::FullDisk,
                Trouble::RedisRestart,
            ]
            .get(round % 20)
            .copied(),
        };
        if let Some(trouble) = trouble {
            day.suffer(trouble, victim, &crowd).await;
        }
        sleep(Duration::from_millis(round as u64 * 131 % 500)).await;
        day.peers[victim].restart().await;
    }
    // Edits are rare, so their faults can all fall on one card, whose chat would then back off for
    // minutes.
    day.fleet.chat.clear_faults();
    day.wait_until_unanswered(0).await;
    day.empty_the_outboxes(&crowd).await;
    let twice: Vec<_> = day
        .answers()
        .into_iter()
        .filter(|(_, times)| *times > 1)
        .collect();
    assert_eq!(twice, []);
    // A new process does not know how fast the last one was sending.
    let is_expected = |refusal: &String| {
        refusal.contains("acknowledged as failed") || refusal.contains("frequency limit")
    };
    assert_eq!(
        day.fleet
            .chat
            .take_refusals()
            .into_iter()
            .find(|refusal| !is_expected(refusal)),
        None
    );
    println!(
        "{gateways:?}: {} messages, {kills} kills, {:.0?}: none lost, none answered twice",
        day.sent,
        began.elapsed()
    );
}

#[tokio::test]
#[ignore = "needs unshare"]
async fn one_gateway_on_sqlite() {
    bad_day(&["one"]).await;
}

#[tokio::test]
#[ignore = "needs unshare and redis-server"]
async fn three_gateways_on_redis() {
    bad_day(&["one", "two", "three"]).await;
}
