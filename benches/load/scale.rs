//! Many rooms: all at work, all idle, and all answered as fast as can be.

use std::time::{Duration, Instant};

use crate::gateway::{Gateway, several};
use crate::world::PONDER;

const BUSY: i64 = 1000;
const IDLE: i64 = 10_000;
const ROUNDS: u32 = 10;

pub async fn run() {
    in_flight().await;
    idle().await;
    throughput().await;
}

async fn in_flight() {
    let gateway = Gateway::start().await;
    gateway
        .rooms(0..BUSY)
        .await
        .into_iter()
        .for_each(|room| gateway.say(room, PONDER));
    gateway
        .world
        .streams
        .subscribe()
        .wait_for(|open| *open == BUSY as usize)
        .await
        .unwrap();
    tokio::time::sleep(Duration::from_secs(5)).await;
    println!(
        "{BUSY} rooms with a turn each in flight: {:.0} MiB",
        gateway.resident_mib()
    );
}

async fn idle() {
    const WATCHED: Duration = Duration::from_secs(10);
    let gateway = Gateway::start().await;
    let mut at_rest = Vec::new();
    for numbers in [0..BUSY, BUSY..BUSY + IDLE] {
        several(&gateway.rooms(numbers).await, async |room| {
            gateway.ask(room).await
        })
        .await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        at_rest.push(gateway.resident_mib());
    }
    let before = gateway.cpu();
    tokio::time::sleep(WATCHED).await;
    let (added, cpu) = (
        at_rest[1] - at_rest[0],
        gateway.cpu().saturating_sub(before),
    );
    println!(
        "{IDLE} more rooms, idle after an answer each: {added:+.1} MiB, and {cpu:.1?} of CPU in \
         {WATCHED:?}"
    );
}

async fn throughput() {
    let gateway = Gateway::start().await;
    let (rooms, began) = (gateway.rooms(0..BUSY).await, Instant::now());
    for _ in 0..ROUNDS {
        several(&rooms, async |room| gateway.ask(room).await).await;
    }
    let answers = f64::from(ROUNDS) * rooms.len() as f64;
    println!(
        "{answers} answers, a hundred at a time: {:.0} a second",
        answers / began.elapsed().as_secs_f64()
    );
}
