//! Whether work gets slower, or memory larger, as the store fills.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::gateway::{Gateway, LEAD, PEOPLE, in_each_chat, member_of};
use crate::median;

const PROBES: usize = 200;

pub async fn run() {
    compare(
        "a turn in a room",
        "messages",
        100_000,
        fill_a_room,
        async |gateway| gateway.ask(-1).await,
    )
    .await;
    let with_many_tasks = compare(
        "from /task to its model",
        "tasks",
        10_000,
        fill_the_board,
        dispatch,
    )
    .await;
    load_the_board(with_many_tasks).await;
    memory().await;
}

/// Two gateways take turns, so that whatever else the machine does falls on both. Returns the
/// fuller one.
async fn compare(
    what: &str,
    unit: &str,
    size: usize,
    fill: impl AsyncFn(&Gateway, usize),
    probe: impl AsyncFn(&Gateway) -> Duration,
) -> Gateway {
    let small = Gateway::start().await;
    let large = Gateway::start().await;
    tokio::join!(fill(&small, size / 10), fill(&large, size));

    let mut small_times = Vec::new();
    let mut large_times = Vec::new();
    for _ in 0..PROBES {
        for (gateway, times) in [(&small, &mut small_times), (&large, &mut large_times)] {
            tokio::time::sleep(Duration::from_millis(20)).await;
            times.push(probe(gateway).await);
        }
    }

    let small_time = median(small_times);
    let large_time = median(large_times);
    let ratio = large_time.div_duration_f64(small_time);
    println!(
        "{what}: {large_time:.2?} with {size} {unit}, {small_time:.2?} with a tenth, so \
         {ratio:.2} times"
    );
    large
}

/// Only the first load after a start reads every task.
async fn load_the_board(gateway: Gateway) {
    let request = gateway.console_request("tasks?search=finished").await;
    let mut times = Vec::new();
    for _ in 0..PROBES {
        let began = Instant::now();
        let response = request.try_clone().unwrap().send().await.unwrap();
        response.error_for_status().unwrap().bytes().await.unwrap();
        times.push(began.elapsed());
    }
    let first = times[0];
    let usual = median(times);
    println!("a search of that board in the console: {usual:.2?}, and {first:.2?} the first time");
}

async fn fill_a_room(gateway: &Gateway, messages: usize) {
    let room = gateway.rooms(0..1).await[0];
    for number in 1..=messages {
        gateway.stubs.say(
            room,
            member_of(room),
            &format!("Remark {number}, which is meant for no bot."),
        );
        if number % 1000 == 0 {
            gateway.stubs.ask(room, LEAD, "/status", "").await;
        }
    }
}

async fn fill_the_board(gateway: &Gateway, tasks: usize) {
    for _ in 0..tasks / 4 {
        join_all(PEOPLE.take(4).map(|person| finish_a_task(gateway, person))).await;
    }
}

async fn finish_a_task(gateway: &Gateway, person: i64) {
    gateway
        .stubs
        .ask(
            person,
            person,
            "/task solo: say when it is finished",
            "DONE",
        )
        .await;
}

async fn dispatch(gateway: &Gateway) -> Duration {
    let began = Instant::now();
    finish_a_task(gateway, PEOPLE.start).await;
    gateway.stubs.last_request().at - began
}

/// Each room has ten turns, so that the requests stay alike.
async fn memory() {
    let gateway = Gateway::start().await;
    let mut figures = Vec::new();
    for thousand in 0..10 {
        let rooms = gateway.rooms(thousand * 1000..(thousand + 1) * 1000).await;
        for _ in 0..10 {
            in_each_chat(&rooms, async |room| gateway.ask(room).await).await;
        }
        figures.push(gateway.resident_mib());
    }
    println!("MiB after every 10,000 of 100,000 turns: {figures:.1?}");
}
