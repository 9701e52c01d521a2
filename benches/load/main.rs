//! The gateway's own cost, between a Telegram and a model that cost almost nothing. Linux only,
//! since it reads `/proc`.
//!
//! `cargo bench --bench load -- halt scale` runs only those.

mod gateway;
mod growth;
mod halt;
mod scale;
mod stubs;

use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::gateway::{Gateway, PEOPLE};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // Each turn in flight holds a connection at both ends.
    let files = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    )
    .unwrap();

    let named: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let all = ["answer", "halt", "scale", "growth"].map(String::from);
    for name in if named.is_empty() { &all[..] } else { &named } {
        match name.as_str() {
            "answer" => answer().await,
            "halt" => halt::run().await,
            "scale" => scale::run().await,
            "growth" => growth::run().await,
            _ => panic!("{name} is none of {all:?}"),
        }
    }
}

/// Direct messages, one at a time and with a pause, as people send them.
async fn answer() {
    const ANSWERS: u32 = 40;
    let mut gateway = Gateway::start().await;
    println!("from start to connected: {:.1?}", gateway.restart().await);
    gateway.ask(PEOPLE.start).await;
    println!(
        "the first request: {} bytes",
        gateway.stubs.last_request().bytes
    );
    for person in PEOPLE.skip(1).take(9) {
        gateway.ask(person).await;
    }
    println!(
        "resident after ten answers: {:.1} MiB",
        gateway.resident_mib()
    );

    let cpu_before = gateway.cpu();
    let calls_before = gateway.stubs.calls();
    let mut times = Vec::new();
    for person in PEOPLE.take(10).cycle().take(ANSWERS as usize) {
        times.push(gateway.ask(person).await);
        tokio::time::sleep(Duration::from_millis(150)).await;
    }
    let cpu = (gateway.cpu() - cpu_before) / ANSWERS;
    let calls = f64::from(gateway.stubs.calls() - calls_before) / f64::from(ANSWERS);
    println!(
        "an answer: median {:.1?}, {cpu:.1?} of CPU, {calls} platform calls",
        median(times)
    );

    let began = Instant::now();
    futures_util::future::join_all(PEOPLE.take(100).map(|person| gateway.ask(person))).await;
    println!(
        "100 messages at once, until the last reaches the model: {:.0?}",
        gateway.stubs.last_request().at - began
    );
    gateway.stop().await;
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
