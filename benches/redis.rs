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
use support::scripts::obliging;
use support::{Fleet, Layout, Place, Platform, Redis, say};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

const PEOPLE: u64 = 40;
const ROUNDS: usize = 10;

#[tokio::main]
async fn main() {
    let redis = Redis::start().await;
    let fleet = Fleet::prepare(
        Layout {
            sqlite: true,
            ..Layout::shared(Platform::Feishu)
        },
        obliging,
    )
    .await;
    fleet.home.use_redis(&redis.url);
    let mut crowd = fleet.home.admit_a_crowd(Platform::Feishu, PEOPLE);
    // The fake makes an open id of the name, and people who share one contend for one document.
    crowd
        .iter_mut()
        .for_each(|person| person.name = person.id.to_string().leak());
    let _peers = join_all(["one", "two", "three"].map(|name| fleet.peer(name).joined())).await;
    let round = |nth: usize| {
        join_all(
            crowd
                .iter()
                .map(|person| {
                    let fleet = &fleet;
                    async move {
                        let mark = format!("{nth}-{}", person.id);
                        fleet
                            .chat
                            .ask(
                                say(format!("ping-{mark}")).by(*person).to(Place::Direct),
                                &format!("pong-{mark}"),
                            )
                            .await
                    }
                })
                .collect::<Vec<_>>(),
        )
    };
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

    round(0).await;
    let before = seconds_used();
    for nth in 1..=ROUNDS {
        round(nth).await;
    }
    let each = (seconds_used() - before) / (ROUNDS as f64 * PEOPLE as f64);

    // Counted apart, since watching slows Redis.
    let mut monitor = BufReader::new(
        tokio::net::TcpStream::connect(redis.url.trim_start_matches("redis://"))
            .await
            .unwrap(),
    );
    monitor.write_all(b"MONITOR\r\n").await.unwrap();
    monitor.read_line(&mut String::new()).await.unwrap();
    round(ROUNDS + 1).await;
    fleet.settle().await;
    monitor.write_all(b"QUIT\r\n").await.unwrap();
    let (mut lines, mut commits) = (monitor.lines(), 0);
    while let Some(line) = lines.next_line().await.unwrap() {
        commits += u32::from(line.contains(r#" "commit" "#));
    }
    let commits = f64::from(commits) / PEOPLE as f64;
    println!(
        "an answer: {commits:.1} commits, and {:.2} ms of Redis's CPU with its reads",
        each * 1e3
    );
    println!(
        "one core of Redis: {:.0} commits or {:.0} answers a second",
        commits / each,
        1.0 / each
    );
}
