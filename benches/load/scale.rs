//! Many rooms: all at work, all idle, and all answered as fast as can be.

use std::time::{Duration, Instant};

use crate::gateway::{Gateway, in_each_chat};
use crate::stubs::PONDER;

const BUSY_ROOMS: i64 = 1000;
const IDLE_ROOMS: i64 = 10_000;
const ROUNDS: u32 = 10;

pub async fn run() {
    in_flight().await;
    idle().await;
    throughput().await;
}

async fn in_flight() {
    let gateway = Gateway::start().await;
    for room in gateway.rooms(0..BUSY_ROOMS).await {
        gateway.say(room, PONDER);
    }
    gateway
        .stubs
        .streams
        .subscribe()
        .wait_for(|open| *open == BUSY_ROOMS as usize)
        .await
        .unwrap();
    tokio::time::sleep(Duration::from_secs(5)).await;
    println!(
        "{BUSY_ROOMS} rooms with a turn each in flight: {:.0} MiB",
        gateway.resident_mib()
    );
}

async fn idle() {
    const IDLE_TIME: Duration = Duration::from_secs(10);
    let gateway = Gateway::start().await;
    let mut at_rest = Vec::new();
    for numbers in [0..BUSY_ROOMS, BUSY_ROOMS..BUSY_ROOMS + IDLE_ROOMS] {
        in_each_chat(&gateway.rooms(numbers).await, async |room| {
            gateway.ask(room).await
        })
        .await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        at_rest.push(gateway.resident_mib());
    }
    let before = gateway.cpu();
    tokio::time::sleep(IDLE_TIME).await;
    let added = at_rest[1] - at_rest[0];
    let cpu = gateway.cpu().saturating_sub(before);
    println!(
        "{IDLE_ROOMS} more rooms, idle after an answer each: {added:+.1} MiB, and {cpu:.1?} of \
         CPU in {IDLE_TIME:?}"
    );
}

async fn throughput() {
    let gateway = Gateway::start().await;
    let rooms = gateway.rooms(0..BUSY_ROOMS).await;
    let began = Instant::now();
    for _ in 0..ROUNDS {
        in_each_chat(&rooms, async |room| gateway.ask(room).await).await;
    }
    let answers = f64::from(ROUNDS) * rooms.len() as f64;
    println!(
        "{answers} answers, a hundred at a time: {:.0} a second",
        answers / began.elapsed().as_secs_f64()
    );
}
