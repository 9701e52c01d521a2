//! Real gateways on a real Redis.

use std::process::Command;

use serde_json::Value;

use crate::support::scripts::obliging;
use crate::support::{
    Ending, Fleet, Gate, Layout, Peer, Person, Place, Platform, Redis, Reply, Request, assert_has,
    eventually, on_both, say,
};

struct Cluster {
    peers: Vec<Peer>,
    fleet: Fleet,
    crowd: Vec<Person>,
    gate: Gate,
    redis: Redis,
}

/// Every answer waits for the gate. The first gateway holds the connection.
async fn three(platform: Platform) -> Cluster {
    let (gate, redis) = (Gate::default(), Redis::start().await);
    let held = gate.clone();
    let script = move |request: &Request| {
        let news = request.news();
        Reply::after(&held).then(
            news.split(['\n', ' '])
                .find(|word| word.starts_with("ping"))
                .unwrap_or("?")
                .replace("ping", "pong"),
        )
    };
    let fleet = Fleet::prepare(
        Layout {
            sqlite: true,
            ..Layout::shared(platform)
        },
        script,
    )
    .await;
    fleet.enable_pacing();
    fleet.home.use_redis(&redis.url);
    let (crowd, mut peers) = (
        fleet.home.admit_a_crowd(platform, 9),
        vec![fleet.peer("one").joined().await],
    );
    peers[0].gateway.logged(&["connected"]).await;
    for name in ["two", "three"] {
        peers.push(fleet.peer(name).joined().await);
    }
    Cluster {
        peers,
        fleet,
        crowd,
        gate,
        redis,
    }
}

impl Cluster {
    async fn all_ask(&self, round: &str) {
        let before = self.fleet.model.requests().len();
        for person in &self.crowd {
            self.fleet
                .chat
                .say(
                    say(format!("ping-{round}-{}", person.id))
                        .by(*person)
                        .to(Place::Direct),
                )
                .await;
        }
        self.fleet
            .model
            .request("hermes", before + self.crowd.len() - 1)
            .await;
    }

    async fn each_is_answered_once(&self, round: &str) {
        for person in &self.crowd {
            let (answer, chat) = (format!("pong-{round}-{}", person.id), &self.fleet.chat);
            chat.shown(&answer).await;
            chat.ask(say("/status").by(*person).to(Place::Direct), "Gateway")
                .await;
            assert_eq!(chat.showing(&answer).len(), 1);
        }
    }

    fn streams_dropped(&self) -> usize {
        self.fleet
            .model
            .requests()
            .iter()
            .filter(|request| request.ending == Some(Ending::Dropped))
            .count()
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn turns_spread_one_gateway_holds_the_connection_and_a_halt_and_a_reload_reach_all() {
    let cluster = three(Platform::Feishu).await;
    let Cluster { fleet, peers, .. } = &cluster;
    cluster.all_ask("a").await;
    fleet.status(Place::Group).await.assert_shows(&[
        "Gateway one: ",
        "Gateway three: ",
        "Gateway two: ",
    ]);
    let (status, ready) = peers[1]
        .gateway
        .readiness("standby", |body| body["accounts"][0]["state"] == "standby")
        .await;
    assert_eq!(
        (
            status,
            &ready["accounts"][0]["detail"],
            fleet.chat.connections()
        ),
        (200, &"one".into(), vec![1])
    );
    let listed: Value =
        serde_json::from_str(&fleet.cli(&["status", "--json"]).await.unwrap()).unwrap();
    assert_eq!(
        listed["gateways"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["is_up"] == true)
            .count(),
        3
    );

    fleet.chat.say("/halt").await;
    eventually("every turn to end", || {
        cluster.streams_dropped() == 9 && peers.iter().map(Peer::turns_ended).sum::<usize>() == 9
    })
    .await;
    assert!(peers.iter().all(|peer| peer.turns_ended() > 0));
    fleet.chat.say("/reload").await;
    peers[2].gateway.logged(&["reloaded"]).await;

    fleet
        .peer("two")
        .gateway
        .refuses_to_start(&["server.name", "running already"])
        .await;
    let file = fleet.home.path().join("saved").display().to_string();
    fleet.cli(&["backup", &file]).await.unwrap();
    assert_has(
        &fleet
            .cli(&["restore", "--backup", &file, "--replace"])
            .await
            .unwrap_err(),
        &["one, three, two"],
    );
}

async fn a_dead_gateways_turns_and_connection_move(platform: Platform) {
    let mut cluster = three(platform).await;
    cluster.all_ask("a").await;
    cluster.peers[0].gateway.process.kill().await;
    // One of its turns is taken up again.
    cluster.fleet.model.request("hermes", 9).await;
    cluster.gate.open();
    cluster.each_is_answered_once("a").await;
    cluster
        .fleet
        .status(Place::Group)
        .await
        .assert_shows(&["Gateway one: down"]);
}
on_both!(
    #[ignore = "needs redis-server"]
    a_dead_gateways_turns_and_connection_move
);

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_gateway_loses_its_work_and_adds_nothing_when_it_wakes() {
    let cluster = three(Platform::Feishu).await;
    cluster.all_ask("a").await;
    let frozen = &cluster.peers[0].gateway;
    frozen.process.signal("STOP").await;
    cluster.gate.open();
    cluster.each_is_answered_once("a").await;
    frozen.process.signal("CONT").await;
    frozen
        .readiness("standby", |body| body["accounts"][0]["state"] == "standby")
        .await;
    cluster.all_ask("b").await;
    cluster.each_is_answered_once("b").await;
    assert_eq!(cluster.fleet.chat.showing("pong-a").len(), 9);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_rolling_restart_drops_nothing_and_waits_for_no_lease() {
    let mut cluster = three(Platform::Feishu).await;
    cluster.all_ask("a").await;
    for index in 0..3 {
        let leaving = &mut cluster.peers[index].gateway.process;
        leaving.signal("TERM").await;
        assert!(leaving.exit().await.success());
        let listed: Value =
            serde_json::from_str(&cluster.fleet.cli(&["status", "--json"]).await.unwrap()).unwrap();
        let gone: Vec<_> = listed["gateways"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["is_up"] == false)
            .collect();
        assert!(gone.len() == 1 && gone[0]["jobs"] == 0, "{listed}");
        cluster.fleet.chat.ask("/whoami", "feishu:").await;
        cluster.peers[index].restart().await;
        cluster.peers[index]
            .gateway
            .logged(&["hearing the other gateways"])
            .await;
    }
    cluster.gate.open();
    cluster.each_is_answered_once("a").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_redis_nothing_is_acknowledged_and_work_stops_and_then_goes_on_by_itself() {
    let mut cluster = three(Platform::Feishu).await;
    cluster.all_ask("a").await;
    cluster.redis.kill().await;
    let chat = &cluster.fleet.chat;
    let offered = chat.offer(&chat.compose(say("ping-meanwhile").to(Place::Direct)).copies);
    eventually("the gateways to stop their turns", || {
        cluster.streams_dropped() == 9
    })
    .await;
    cluster.peers[0]
        .gateway
        .readiness("no connection", |body| {
            body["accounts"][0]["state"] == "reconnecting"
        })
        .await;
    assert!(
        chat.wire
            .read(|wire| wire.deliveries[offered.start].ack.is_none())
    );
    assert_has(&chat.take_refusals().concat(), &["acknowledged as failed"]);

    cluster.redis.restart().await;
    cluster.gate.open();
    cluster.fleet.chat.shown("pong-meanwhile").await;
    cluster.each_is_answered_once("a").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn any_gateways_code_claims_the_fleet_and_a_chat_stays_with_its_files() {
    let script = |request: &Request| {
        if request.follows_tool() {
            Reply::text(format!("saw {}", request.results().concat()))
        } else {
            Reply::run("echo x >> marks; wc -l marks")
        }
    };
    let (fleet, redis) = (
        Fleet::prepare(
            Layout {
                sqlite: true,
                ..Layout::shared(Platform::Feishu)
            },
            script,
        )
        .await,
        Redis::start().await,
    );
    fleet.home.use_redis(&redis.url);
    fleet.home.replace("leads = ", "# leads = ");
    fleet.home.set("[server]", "max_turns = 1");
    let holder = fleet.peer("small").joined().await;
    holder.gateway.logged(&["connected"]).await;
    fleet.home.replace("max_turns = 1", "max_turns = 50");
    let roomy = fleet.peer("roomy").joined().await;
    fleet
        .chat
        .ask(
            roomy.gateway.process.stdout.line(&["/claim "]).await.trim(),
            "lead",
        )
        .await;
    fleet.chat.ask("@b_coder mark it", "1 marks").await;

    fleet.home.replace("max_turns = 50", "max_turns = 500");
    let _roomier = fleet.peer("roomier").joined().await;
    fleet.chat.ask("@b_coder mark it", "2 marks").await;
    eventually("both turns to have run there", || roomy.turns_ended() == 2).await;
}

#[tokio::test]
#[ignore = "needs redis-server and openssl"]
async fn tls_a_password_and_a_prefix_work_and_doctor_names_each_weakness() {
    let mut fleet = Fleet::prepare(
        Layout {
            sqlite: true,
            ..Layout::shared(Platform::Feishu)
        },
        obliging,
    )
    .await;
    let home = fleet.home.path().display().to_string();
    let certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let script = format!(
        "{certify} -subj /CN=ca -keyout ca.key -out ca.pem && {certify} -subj /CN=redis -CA \
         ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext \
         basicConstraints=CA:FALSE -keyout key.pem -out cert.pem"
    );
    assert!(
        Command::new("sh")
            .args(["-c", &script])
            .current_dir(&home)
            .output()
            .unwrap()
            .status
            .success()
    );
    let tls = format!(
        "--port 0 --tls-port PORT --tls-cert-file {home}/cert.pem --tls-key-file {home}/key.pem \
         --tls-auth-clients no"
    );
    let sound = Redis::with(&format!(
        "{tls} --requirepass the@redis/password --appendonly yes --appendfsync always"
    ))
    .await;
    let url = sound.url.replace("redis:", "rediss:");
    fleet.home.use_redis(&url);
    fleet
        .spawn()
        .refuses_to_start(&["store.url", "certificate"])
        .await;
    fleet
        .home
        .set("[store]", "ca_file = 'ca.pem'\nprefix = 'team-1'");
    fleet
        .spawn()
        .refuses_to_start(&["store.url", "uthentication"])
        .await;
    fleet.home.set("[store]", "password = 'the@redis/password'");
    fleet.connect().await;
    fleet.chat.ask("@hermes ping-1", "pong-1").await;
    fleet
        .gateway()
        .logged(&["hearing the other gateways"])
        .await;

    let warnings = async |fleet: &Fleet| {
        let report = fleet.cli(&["doctor"]).await.unwrap_or_else(|said| said);
        assert!(
            report.contains("store redis: it can be read") && !report.contains("the@redis"),
            "{report}"
        );
        report
            .lines()
            .filter(|line| line.starts_with("warn  store"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    assert_eq!(warnings(&fleet).await, "");
    let weak = Redis::with("--port PORT --maxmemory-policy allkeys-lru").await;
    fleet.home.replace(&url, &weak.url);
    fleet.home.replace("ca_file = 'ca.pem'", "");
    fleet.home.replace("password = 'the@redis/password'", "");
    assert_has(
        &warnings(&fleet).await,
        &[
            "evicts keys (allkeys-lru)",
            "restart of Redis loses data",
            "no password",
        ],
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_gateway_that_was_replaced_while_frozen_exits_when_it_wakes() {
    let mut cluster = three(Platform::Feishu).await;
    cluster.peers[0].gateway.process.signal("STOP").await;
    cluster
        .fleet
        .status(Place::Group)
        .await
        .assert_shows(&["Gateway one: down"]);
    let _successor = cluster.fleet.peer("one").joined().await;
    let woken = &mut cluster.peers[0].gateway.process;
    woken.signal("CONT").await;
    assert!(!woken.exit().await.success() && woken.stderr.text().contains("under this one's name"));
    cluster
        .fleet
        .status(Place::Group)
        .await
        .assert_shows(&["Gateway one: 0 jobs"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_holder_that_cannot_reach_the_platform_passes_the_connection_on() {
    let (fleet, redis) = (
        Fleet::prepare(
            Layout {
                sqlite: true,
                ..Layout::shared(Platform::Feishu)
            },
            obliging,
        )
        .await,
        Redis::start().await,
    );
    fleet.home.use_redis(&redis.url);
    // This server knows nothing of Feishu.
    fleet.home.replace(
        &format!("{}\"\napp_id", fleet.chat.url()),
        &format!("{}\"\napp_id", fleet.model.url),
    );
    let cut_off = fleet.peer("cut-off");
    cut_off.gateway.logged(&["reconnecting"]).await;
    fleet.home.replace(
        &format!("{}\"\napp_id", fleet.model.url),
        &format!("{}\"\napp_id", fleet.chat.url()),
    );
    let _sound = fleet.peer("sound");
    fleet.chat.ask("@hermes ping-1", "pong-1").await;
}
