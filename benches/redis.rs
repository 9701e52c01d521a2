//! What one answer costs Redis, and so how far one Redis goes.

#[path = "../tests/gateway/support/mod.rs"]
#[expect(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "the tests use the rest"
)]
mod support;

use futures_util::future::join_all;
use support::scripts::answer_by_cue;
use support::{Fleet, Layout, Person, Place, Platform, Redis, say};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

const PEOPLE: u64 = 40;
const ROUNDS: usize = 10;

#[tokio::main]
async fn main() {
    let redis = Redis::start().await;
    let layout = Layout {
        sqlite: true,
        ..Layout::shared(Platform::Feishu)
    };
    let fleet = Fleet::prepare(layout, answer_by_cue).await;
    fleet.home.use_redis(&redis.url);
    let mut members = fleet.home.add_members(Platform::Feishu, PEOPLE);
    // The fake makes an open id of the name, and people who share one contend for one document.
    for person in &mut members {
        person.name = person.id.to_string().leak();
    }
    let _peers = join_all(["one", "two", "three"].map(|name| fleet.peer(name).joined())).await;

    let mut connection = redis::Client::open(&*redis.url)
        .unwrap()
        .get_connection()
        .unwrap();
    let mut seconds_used = || {
        let info: redis::InfoDict = redis::cmd("INFO").query(&mut connection).unwrap();
        ["used_cpu_sys", "used_cpu_user"]
            .map(|key| info.get::<f64>(key).unwrap())
            .iter()
            .sum::<f64>()
    };

    run_round(&fleet, &members, 0).await;
    let before = seconds_used();
    for nth in 1..=ROUNDS {
        run_round(&fleet, &members, nth).await;
    }
    let seconds_per_answer = (seconds_used() - before) / (ROUNDS as f64 * PEOPLE as f64);

    // Commits are counted in a round of their own, since `MONITOR` slows Redis.
    let mut monitor = BufReader::new(
        tokio::net::TcpStream::connect(redis.url.trim_start_matches("redis://"))
            .await
            .unwrap(),
    );
    monitor.write_all(b"MONITOR\r\n").await.unwrap();
    monitor.read_line(&mut String::new()).await.unwrap();
    run_round(&fleet, &members, ROUNDS + 1).await;
    fleet.wait_until_idle().await;
    monitor.write_all(b"QUIT\r\n").await.unwrap();
    let mut lines = monitor.lines();
    let mut commits = 0;
    while let Some(line) = lines.next_line().await.unwrap() {
        commits += u32::from(line.contains(r#" "commit" "#));
    }
    let commits = f64::from(commits) / PEOPLE as f64;
    println!(
        "an answer: {commits:.1} commits, and {:.2} ms of Redis's CPU with its reads",
        seconds_per_answer * 1e3
    );
    println!(
        "one core of Redis: {:.0} commits or {:.0} answers a second",
        commits / seconds_per_answer,
        1.0 / seconds_per_answer
    );
}

/// Has all members ask at once, each in their direct chat, and waits for the answers.
async fn run_round(fleet: &Fleet, members: &[Person], round: usize) {
    let questions = members.iter().map(|person| async move {
        let mark = format!("{round}-{}", person.id);
        let question = say(format!("ping-{mark}")).by(*person).to(Place::Direct);
        fleet.chat.ask(question, &format!("pong-{mark}")).await
    });
    join_all(questions).await;
}
