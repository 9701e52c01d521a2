//! How much memory, how many processes and how much disk a command may take.
//!
//! The kernel enforces totals only through a cgroup, which an ordinary user cannot count on having.
//! So the command's supervisor measures them several times a second.

mod measure;

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytesize::{ByteSize, GIB, MIB};
use serde::{Deserialize, Serialize};

use self::measure::{Disk, Tree};
use crate::config::SandboxSettings;

/// What a command leaves to the gateway and the system, unless `max_memory` says otherwise.
const MEMORY_RESERVE: u64 = 512 * MIB;
const DISK_RESERVE: u64 = 256 * MIB;
/// On a disk that is short already, a command may still read, delete, and write this little.
const DISK_ALLOWANCE: u64 = MIB;
/// The kernel does not say whom it killed for memory. A command that lost this much so soon
/// afterwards was its choice.
const LOSS_TO_A_KILL: u64 = 128 * MIB;
const AFTER_A_KILL: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(100);
/// Within a second's writing of the reserve.
const INTERVAL_NEAR_A_FULL_DISK: Duration = Duration::from_millis(20);
const MAX_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct Limits {
    memory: u64,
    /// Threads count too.
    processes: u64,
    /// The folders that the command can write.
    folders: Vec<PathBuf>,
}

/// A limit that a command has passed, with its figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Limit {
    Memory(u64),
    /// The kernel killed a process before the limit was reached.
    MachineMemory,
    Processes(u64),
    Disk(u64),
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Memory(max) => {
                write!(
                    formatter,
                    "it used more than {} of memory (harness.max_memory)",
                    ByteSize(max)
                )
            }
            Self::MachineMemory => formatter.write_str("the machine ran out of memory"),
            Self::Processes(max) => {
                write!(
                    formatter,
                    "it had more than {max} processes and threads (harness.max_processes)"
                )
            }
            Self::Disk(reserve) => write!(
                formatter,
                "it left less than {} of the disk free",
                ByteSize(reserve)
            ),
        }
    }
}

impl Limits {
    pub fn new(settings: &SandboxSettings, folders: Vec<PathBuf>) -> Self {
        let memory = settings
            .max_memory
            .unwrap_or_else(|| default_memory(measure::machine_memory()));
        Self {
            memory,
            processes: settings.max_processes,
            folders,
        }
    }

    /// What the kernel can do between two measurements. It is called in the process that becomes
    /// the command.
    #[cfg(target_os = "linux")]
    pub fn apply_backstops(&self) {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        // Failing either, the measurements still hold. If memory runs out, the command dies before
        // the gateway.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        // This counts all of the user's threads, so it is set above those that there are.
        let ceiling = measure::machine_threads() + 2 * self.processes;
        let ceiling = Some(
            getrlimit(Resource::Nproc)
                .current
                .map_or(ceiling, |current| current.min(ceiling)),
        );
        let _ = setrlimit(
            Resource::Nproc,
            Rlimit {
                current: ceiling,
                maximum: ceiling,
            },
        );
    }
}

fn default_memory(machine: u64) -> u64 {
    machine.saturating_sub(MEMORY_RESERVE).max(machine / 2)
}

/// The reserve, if a command has taken a disk from `before` to `now` and below it.
fn breaks_reserve(before: Disk, now: Disk) -> Option<u64> {
    // A small temporary folder must stay usable.
    let reserve = DISK_RESERVE.min(now.size / 2);
    (now.free < reserve && now.free + DISK_ALLOWANCE < before.free).then_some(reserve)
}

/// Follows the kernel's kills for memory, which it counts for the whole machine.
struct Kills {
    count: u64,
    last_memory: u64,
    /// When the latest was seen, and what the command held just before.
    latest: Option<(Instant, u64)>,
    hit_this_command: bool,
}

impl Kills {
    fn new(count: u64) -> Self {
        Self {
            count,
            last_memory: 0,
            latest: None,
            hit_this_command: false,
        }
    }

    fn note(&mut self, now: Instant, count: u64, memory: u64) {
        if count > self.count {
            self.latest = Some((now, self.last_memory));
        }
        if let Some((at, before)) = self.latest {
            self.hit_this_command |= now - at < AFTER_A_KILL && memory + LOSS_TO_A_KILL < before;
        }
        self.count = count;
        self.last_memory = memory;
    }
}

/// Measures the descendants of this process against their limits.
pub struct Watch {
    limits: Limits,
    /// Each folder, with the most room that its disk has had since the start.
    disks: Vec<(PathBuf, Disk)>,
    kills: Kills,
    /// How long to wait before the next check.
    pub interval: Duration,
}

impl Watch {
    pub fn start(limits: &Limits) -> Self {
        let disks = limits
            .folders
            .iter()
            .filter_map(|folder| Some((folder.clone(), Disk::of(folder)?)));
        Self {
            limits: limits.clone(),
            disks: disks.collect(),
            kills: Kills::new(measure::oom_kills()),
            interval: INTERVAL_NEAR_A_FULL_DISK,
        }
    }

    pub fn check(&mut self) -> Option<Limit> {
        let started = Instant::now();
        let tree = Tree::below_this_process(self.limits.processes);
        if tree.threads > self.limits.processes {
            return Some(Limit::Processes(self.limits.processes));
        }
        self.kills.note(started, measure::oom_kills(), tree.memory);
        if tree.memory > self.limits.memory && tree.memory_counted_once() > self.limits.memory {
            return Some(Limit::Memory(self.limits.memory));
        }
        // Measuring takes at most a tenth of one core.
        self.interval = (started.elapsed() * 10).clamp(INTERVAL, MAX_INTERVAL);
        self.check_disks()
    }

    /// For what happened after the last check.
    pub fn check_at_end(&mut self, has_failed: bool) -> Option<Limit> {
        self.kills.note(Instant::now(), measure::oom_kills(), 0);
        if has_failed && self.kills.hit_this_command {
            return Some(Limit::MachineMemory);
        }
        self.check_disks()
    }

    fn check_disks(&mut self) -> Option<Limit> {
        for (folder, roomiest) in &mut self.disks {
            let Some(now) = Disk::of(folder) else {
                continue;
            };
            if let Some(reserve) = breaks_reserve(*roomiest, now) {
                return Some(Limit::Disk(reserve));
            }
            roomiest.free = roomiest.free.max(now.free);
            if now.free < 2 * GIB {
                self.interval = self.interval.min(INTERVAL_NEAR_A_FULL_DISK);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_fills_the_disk_breaks_the_reserve() {
        let cases = [
            ("far from it", 9000, 5000, 300, None),
            ("into it", 9000, 300, 255, Some(256)),
            ("further into it", 9000, 100, 90, Some(256)),
            ("reading on a full disk", 9000, 0, 0, None),
            ("deleting on a full disk", 9000, 10, 200, None),
            ("within half of a small disk", 64, 64, 40, None),
            ("beyond half of it", 64, 64, 30, Some(32)),
        ];
        for (case, size, before, now, reserve) in cases {
            let disk = |free| Disk {
                size: size * MIB,
                free: free * MIB,
            };
            assert_eq!(
                breaks_reserve(disk(before), disk(now)),
                reserve.map(|it| it * MIB),
                "{case}"
            );
        }
    }

    #[test]
    fn a_kill_elsewhere_on_the_machine_is_not_this_commands() {
        let was_hit = |readings: &[(u64, u64, u64)]| {
            let start = Instant::now();
            let mut kills = Kills::new(0);
            for (millis, count, mebibytes) in readings {
                kills.note(
                    start + Duration::from_millis(*millis),
                    *count,
                    mebibytes * MIB,
                );
            }
            kills.hit_this_command
        };
        assert!(was_hit(&[
            (0, 0, 900),
            (100, 1, 890),
            (200, 1, 40),
            (9000, 1, 0)
        ]));
        assert!(!was_hit(&[
            (0, 0, 900),
            (100, 1, 900),
            (200, 1, 900),
            (9000, 1, 0)
        ]));
        assert!(!was_hit(&[(0, 0, 900), (100, 0, 0)]));
        assert!(!was_hit(&[(0, 0, 20), (100, 1, 0)]));
    }

    #[test]
    fn a_small_machine_still_runs_commands() {
        assert_eq!(
            [8192, 512].map(|machine| default_memory(machine * MIB) / MIB),
            [7680, 256]
        );
    }
}
