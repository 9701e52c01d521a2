//! Several real gateways that share a real Redis.

use serde_json::Value;

use crate::support::scripts::answer_by_cue;
use crate::support::{
    Ending, Fleet, Gate, Layout, Peer, Person, Place, Platform, Redis, Reply, Request, assert_has,
    create_certificates, eventually, on_both, say,
};

/// Three gateways, and nine people who talk to Hermes in direct chats.
struct Cluster {
    peers: Vec<Peer>,
    fleet: Fleet,
    crowd: Vec<Person>,
    gate: Gate,
    redis: Redis,
}

fn is_on_standby(readiness: &Value) -> bool {
    readiness["accounts"][0]["state"] == "standby"
}

/// The gateways that `botfleet status` lists as up, or as down.
async fn listed_gateways(fleet: &Fleet, is_up: bool) -> Vec<Value> {
    let output = fleet.cli(&["status", "--json"]).await.unwrap();
    let status: Value = serde_json::from_str(&output).unwrap();
    let mut gateways = status["gateways"].as_array().unwrap().clone();
    gateways.retain(|gateway| gateway["is_up"] == is_up);
    gateways
}

/// Every answer waits for the gate. The first gateway holds the connection.
async fn start_three_gateways(platform: Platform) -> Cluster {
    let gate = Gate::default();
    let redis = Redis::start().await;
    let model_gate = gate.clone();
    let script = move |request: &Request| {
        let new_input = request.new_input();
        let ping = new_input
            .split(['\n', ' '])
            .find(|word| word.starts_with("ping"))
            .unwrap_or("?");
        Reply::after(&model_gate).then(ping.replace("ping", "pong"))
    };
    let layout = Layout {
        sqlite: true,
        ..Layout::shared(platform)
    };
    let fleet = Fleet::prepare(layout, script).await;
    fleet.enable_pacing();
    fleet.home.use_redis(&redis.url);

    let crowd = fleet.home.add_members(platform, 9);
    let mut peers = vec![fleet.peer("one").joined().await];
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
    /// Each person sends a ping. Returns once the model has been asked about all of them.
    async fn everyone_asks(&self, round: &str) {
        let before = self.fleet.model.requests().len();
        for person in &self.crowd {
            let ping = say(format!("ping-{round}-{}", person.id));
            self.fleet
                .chat
                .say(ping.by(*person).to(Place::Direct))
                .await;
        }
        let last = before + self.crowd.len() - 1;
        self.fleet.model.request("hermes", last).await;
    }

    async fn assert_each_is_answered_once(&self, round: &str) {
        for person in &self.crowd {
            let answer = format!("pong-{round}-{}", person.id);
            let chat = &self.fleet.chat;
            chat.shown(&answer).await;
            // A second copy of the answer would arrive before the status.
            let status = say("/status").by(*person).to(Place::Direct);
            chat.ask(status, "Gateway").await;
            assert_eq!(chat.showing(&answer).len(), 1);
        }
    }

    fn dropped_stream_count(&self) -> usize {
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
    let cluster = start_three_gateways(Platform::Feishu).await;
    let Cluster { fleet, peers, .. } = &cluster;

    cluster.everyone_asks("a").await;
    let status = fleet.status(Place::Group).await;
    status.assert_shows(&["Gateway one: ", "Gateway three: ", "Gateway two: "]);

    // The second gateway is ready without a connection, and names the one that holds it.
    let (http_status, readiness) = peers[1].gateway.readiness("standby", is_on_standby).await;
    assert_eq!(http_status, 200);
    assert_eq!(readiness["accounts"][0]["detail"], "one");
    assert_eq!(fleet.chat.connections(), [1]);
    assert_eq!(listed_gateways(fleet, true).await.len(), 3);

    fleet.chat.say("/halt").await;
    eventually("every turn to end", || {
        cluster.dropped_stream_count() == 9
            && peers.iter().map(Peer::turns_ended).sum::<usize>() == 9
    })
    .await;
    assert!(peers.iter().all(|peer| peer.turns_ended() > 0));

    fleet.chat.say("/reload").await;
    peers[2].gateway.logged(&["reloaded"]).await;

    // While they run, neither a second gateway of the same name nor a restore is allowed.
    fleet
        .peer("two")
        .gateway
        .refuses_to_start(&["server.name", "running already"])
        .await;
    let file = fleet.home.path().join("saved").display().to_string();
    fleet.cli(&["backup", &file]).await.unwrap();
    let error = fleet
        .cli(&["restore", "--backup", &file, "--replace"])
        .await
        .unwrap_err();
    assert_has(&error, &["one, three, two"]);
}

async fn a_dead_gateways_turns_and_connection_move(platform: Platform) {
    let mut cluster = start_three_gateways(platform).await;
    cluster.everyone_asks("a").await;

    cluster.peers[0].gateway.process.kill().await;
    // One of its turns is taken up again.
    cluster.fleet.model.request("hermes", 9).await;
    cluster.gate.open();

    cluster.assert_each_is_answered_once("a").await;
    let status = cluster.fleet.status(Place::Group).await;
    status.assert_shows(&["Gateway one: down"]);
}
on_both!(
    #[ignore = "needs redis-server"]
    a_dead_gateways_turns_and_connection_move
);

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_gateway_loses_its_work_and_adds_nothing_when_it_wakes() {
    let cluster = start_three_gateways(Platform::Feishu).await;

    cluster.everyone_asks("a").await;
    let frozen = &cluster.peers[0].gateway;
    frozen.process.signal("STOP").await;
    cluster.gate.open();
    cluster.assert_each_is_answered_once("a").await;

    frozen.process.signal("CONT").await;
    frozen.readiness("standby", is_on_standby).await;
    cluster.everyone_asks("b").await;
    cluster.assert_each_is_answered_once("b").await;
    assert_eq!(cluster.fleet.chat.showing("pong-a").len(), 9);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_rolling_restart_drops_nothing_and_waits_for_no_lease() {
    let mut cluster = start_three_gateways(Platform::Feishu).await;

    cluster.everyone_asks("a").await;
    for index in 0..3 {
        let leaving = &mut cluster.peers[index].gateway.process;
        leaving.signal("TERM").await;
        assert!(leaving.exit().await.success());

        let down = listed_gateways(&cluster.fleet, false).await;
        assert_eq!(down.len(), 1, "{down:?}");
        assert_eq!(down[0]["jobs"], 0, "{down:?}");
        cluster.fleet.chat.ask("/whoami", "feishu:").await;

        cluster.peers[index].restart().await;
        cluster.peers[index]
            .gateway
            .logged(&["hearing the other gateways"])
            .await;
    }

    cluster.gate.open();
    cluster.assert_each_is_answered_once("a").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_redis_nothing_is_acknowledged_and_work_stops_and_then_goes_on_by_itself() {
    let mut cluster = start_three_gateways(Platform::Feishu).await;

    cluster.everyone_asks("a").await;
    cluster.redis.kill().await;
    let chat = &cluster.fleet.chat;
    let message = chat.compose(say("ping-meanwhile").to(Place::Direct));
    let offered = chat.offer(&message.copies);

    eventually("the gateways to stop their turns", || {
        cluster.dropped_stream_count() == 9
    })
    .await;
    cluster.peers[0]
        .gateway
        .readiness("no connection", |body| {
            body["accounts"][0]["state"] == "reconnecting"
        })
        .await;
    let ack = chat
        .state
        .read(|state| state.deliveries[offered.start].ack.clone());
    assert_eq!(ack, None);
    assert_has(&chat.take_refusals().concat(), &["acknowledged as failed"]);

    cluster.redis.restart().await;
    cluster.gate.open();
    cluster.fleet.chat.shown("pong-meanwhile").await;
    cluster.assert_each_is_answered_once("a").await;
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
    let layout = Layout {
        sqlite: true,
        ..Layout::shared(Platform::Feishu)
    };
    let fleet = Fleet::prepare(layout, script).await;
    let redis = Redis::start().await;
    fleet.home.use_redis(&redis.url);
    fleet.home.replace("leads = ", "# leads = ");

    // The gateway that holds the connection has room for fewer turns than the second.
    fleet.home.set("[server]", "max_turns = 1");
    let holder = fleet.peer("small").joined().await;
    holder.gateway.logged(&["connected"]).await;
    fleet.home.replace("max_turns = 1", "max_turns = 50");
    let roomy = fleet.peer("roomy").joined().await;

    let claim = roomy.gateway.process.stdout.line(&["/claim "]).await;
    fleet.chat.ask(claim.trim(), "lead").await;
    fleet.chat.ask("@b_coder mark it", "1 marks").await;

    // The next turn runs where the chat's files are, though a third gateway has more room.
    fleet.home.replace("max_turns = 50", "max_turns = 500");
    let _roomier = fleet.peer("roomier").joined().await;
    fleet.chat.ask("@b_coder mark it", "2 marks").await;
    eventually("both turns to have run there", || roomy.turns_ended() == 2).await;
}

/// Writes `ca.pem` into `folder`, and a certificate that it signs into `cert.pem` and `key.pem`.
/// Runs `botfleet doctor`, and returns its warnings about the store.
async fn store_warnings(fleet: &Fleet) -> String {
    let report = fleet.cli(&["doctor"]).await.unwrap_or_else(|error| error);
    assert!(report.contains("store redis: it can be read"), "{report}");
    assert!(!report.contains("the@redis"), "{report}");
    let warnings: Vec<_> = report
        .lines()
        .filter(|line| line.starts_with("warn  store"))
        .collect();
    warnings.join("\n")
}

#[tokio::test]
#[ignore = "needs redis-server and openssl"]
async fn tls_a_password_and_a_prefix_work_and_doctor_names_each_weakness() {
    let layout = Layout {
        sqlite: true,
        ..Layout::shared(Platform::Feishu)
    };
    let mut fleet = Fleet::prepare(layout, answer_by_cue).await;
    let home = fleet.home.path().display().to_string();
    create_certificates(&home);
    let tls = format!(
        "--port 0 --tls-port PORT --tls-cert-file {home}/cert.pem --tls-key-file {home}/key.pem \
         --tls-auth-clients no"
    );
    let secure = Redis::with(&format!(
        "{tls} --requirepass the@redis/password --appendonly yes --appendfsync always"
    ))
    .await;
    let url = secure.url.replace("redis:", "rediss:");

    // Each missing setting stops the start, and is named.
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

    assert_eq!(store_warnings(&fleet).await, "");

    let weak = Redis::with("--port PORT --maxmemory-policy allkeys-lru").await;
    fleet.home.replace(&url, &weak.url);
    fleet.home.replace("ca_file = 'ca.pem'", "");
    fleet.home.replace("password = 'the@redis/password'", "");
    assert_has(
        &store_warnings(&fleet).await,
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
    let mut cluster = start_three_gateways(Platform::Feishu).await;

    cluster.peers[0].gateway.process.signal("STOP").await;
    let status = cluster.fleet.status(Place::Group).await;
    status.assert_shows(&["Gateway one: down"]);
    let _successor = cluster.fleet.peer("one").joined().await;

    let woken = &mut cluster.peers[0].gateway.process;
    woken.signal("CONT").await;
    assert!(!woken.exit().await.success());
    assert!(woken.stderr.text().contains("under this one's name"));
    let status = cluster.fleet.status(Place::Group).await;
    status.assert_shows(&["Gateway one: 0 jobs"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_gateway_that_cannot_reach_the_platform_passes_the_connection_on() {
    let layout = Layout {
        sqlite: true,
        ..Layout::shared(Platform::Feishu)
    };
    let fleet = Fleet::prepare(layout, answer_by_cue).await;
    let redis = Redis::start().await;
    fleet.home.use_redis(&redis.url);
    let right_url = format!("{}\"\napp_id", fleet.chat.url());
    let wrong_url = format!("{}\"\napp_id", fleet.model.url);

    // The first gateway looks for Feishu on the model's server.
    fleet.home.replace(&right_url, &wrong_url);
    let cut_off = fleet.peer("cut-off");
    cut_off.gateway.logged(&["reconnecting"]).await;

    fleet.home.replace(&wrong_url, &right_url);
    let _healthy = fleet.peer("sound");
    fleet.chat.ask("@hermes ping-1", "pong-1").await;
}
