//! How long `/halt` takes to end a fleet that is hard at work.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::gateway::{Gateway, LEAD};
use crate::stubs::{COMMAND, PONDER, SLEEP};

const STREAMS: usize = 500;
const COMMANDS: usize = 50;

pub async fn run() {
    let gateway = Gateway::start().await;
    let rooms = gateway.rooms(0..(STREAMS + COMMANDS) as i64).await;
    for (index, room) in rooms.into_iter().enumerate() {
        gateway.say(room, if index < STREAMS { PONDER } else { SLEEP });
    }
    let mut streams = gateway.stubs.streams.subscribe();
    streams.wait_for(|open| *open == STREAMS).await.unwrap();
    while commands().len() < COMMANDS {
        sleep(Duration::from_millis(100)).await;
    }
    // Until every turn has its live card.
    sleep(Duration::from_secs(3)).await;

    let commands = commands();
    let began = Instant::now();
    gateway.stubs.say(LEAD, LEAD, "/halt");
    let cut = async {
        streams
            .wait_for(|open| *open == 0)
            .await
            .map(|_| began.elapsed())
            .unwrap()
    };
    let killed = async {
        while commands.iter().any(is_the_command) {
            sleep(Duration::from_millis(1)).await;
        }
        began.elapsed()
    };
    let (cut, killed) = tokio::join!(cut, killed);
    println!(
        "a halt: {STREAMS} streams are cut after {cut:.0?}, and {COMMANDS} commands are gone \
         after {killed:.0?}"
    );
}

/// The `cmdline` file of each process that is running [`COMMAND`].
fn commands() -> Vec<PathBuf> {
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| entry.path().join("cmdline"))
        .filter(is_the_command)
        .collect()
}

fn is_the_command(line: &PathBuf) -> bool {
    std::fs::read_to_string(line).is_ok_and(|words| words.replace('\0', " ").trim() == COMMAND)
}
