//! Limits the memory, processes and disk space that a command may use.
//!
//! The kernel enforces totals only through a cgroup, which an ordinary user cannot count on having.
//! So the command's reaper measures them several times a second.

mod measure;

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytesize::{ByteSize, GIB, MIB};
use serde::{Deserialize, Serialize};

use self::measure::{DiskSpace, ProcessTree};
use crate::config::SandboxSettings;

/// What a command leaves to the gateway and the system, unless `max_memory` says otherwise.
const MEMORY_RESERVE_BYTES: u64 = 512 * MIB;
const DISK_RESERVE_BYTES: u64 = 256 * MIB;
/// On a disk that is already below the reserve, a command may still write this much.
const DISK_ALLOWANCE_BYTES: u64 = MIB;
/// The kernel does not say which process it killed for lack of memory. If a command's memory drops
/// by more than this within [`OOM_KILL_WINDOW`] of a kill, the command is taken to be the victim.
const MIN_OOM_KILL_DROP_BYTES: u64 = 128 * MIB;
const OOM_KILL_WINDOW: Duration = Duration::from_secs(1);
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// With less free space than this, a second of writing could reach the reserve.
const LOW_DISK_BYTES: u64 = 2 * GIB;
const LOW_DISK_CHECK_INTERVAL: Duration = Duration::from_millis(20);
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The limits of one command.
#[derive(Clone, Serialize, Deserialize)]
pub struct ResourceLimits {
    /// In bytes.
    memory: u64,
    /// Threads count too.
    processes: u64,
    /// The folders that the command can write.
    folders: Vec<PathBuf>,
}

/// A limit that a command has exceeded, with the limit's value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExceededLimit {
    Memory(u64),
    /// The kernel killed a process before the limit was reached.
    MachineMemory,
    Processes(u64),
    Disk(u64),
}

impl fmt::Display for ExceededLimit {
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

impl ResourceLimits {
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

    /// Sets the limits with which the kernel protects the machine between two measurements. Call it
    /// in the process that executes the command.
    #[cfg(target_os = "linux")]
    pub fn apply_kernel_limits(&self) {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

        // If memory runs out, the command is killed before the gateway. Errors are ignored here and
        // below, since the measurements still apply.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");

        // This limit counts all of the user's threads, so it is set above those that exist.
        let mut max_threads = measure::machine_threads() + 2 * self.processes;
        if let Some(current) = getrlimit(Resource::Nproc).current {
            max_threads = max_threads.min(current);
        }
        let limit = Rlimit {
            current: Some(max_threads),
            maximum: Some(max_threads),
        };
        let _ = setrlimit(Resource::Nproc, limit);
    }
}

fn default_memory(machine: u64) -> u64 {
    machine
        .saturating_sub(MEMORY_RESERVE_BYTES)
        .max(machine / 2)
}

/// The disk's reserve in bytes, if free space has shrunk since `before` and is below the reserve.
fn violated_reserve(before: DiskSpace, now: DiskSpace) -> Option<u64> {
    // A small temporary folder must stay usable.
    let reserve = DISK_RESERVE_BYTES.min(now.size / 2);
    (now.free < reserve && now.free + DISK_ALLOWANCE_BYTES < before.free).then_some(reserve)
}

/// Works out whether an out-of-memory kill hit this command. The kernel only counts those kills for
/// the whole machine.
struct OomKillTracker {
    count: u64,
    last_memory: u64,
    /// When the latest kill was seen, and the command's memory just before it.
    latest: Option<(Instant, u64)>,
    has_hit_this_command: bool,
}

impl OomKillTracker {
    fn new(count: u64) -> Self {
        Self {
            count,
            last_memory: 0,
            latest: None,
            has_hit_this_command: false,
        }
    }

    fn record(&mut self, now: Instant, count: u64, memory: u64) {
        if count > self.count {
            self.latest = Some((now, self.last_memory));
        }
        if let Some((at, before)) = self.latest {
            self.has_hit_this_command |=
                now - at < OOM_KILL_WINDOW && memory + MIN_OOM_KILL_DROP_BYTES < before;
        }
        self.count = count;
        self.last_memory = memory;
    }
}

/// Measures the descendants of this process against their limits.
pub struct LimitMonitor {
    limits: ResourceLimits,
    /// Each folder, with the most free space that its disk has had since the start.
    disks: Vec<(PathBuf, DiskSpace)>,
    oom_kills: OomKillTracker,
    /// How long to wait before the next check.
    pub interval: Duration,
}

impl LimitMonitor {
    pub fn start(limits: &ResourceLimits) -> Self {
        let disks = limits
            .folders
            .iter()
            .filter_map(|folder| Some((folder.clone(), DiskSpace::of(folder)?)));
        Self {
            limits: limits.clone(),
            disks: disks.collect(),
            oom_kills: OomKillTracker::new(measure::oom_kills()),
            interval: LOW_DISK_CHECK_INTERVAL,
        }
    }

    pub fn check(&mut self) -> Option<ExceededLimit> {
        let started = Instant::now();
        let tree = ProcessTree::below_this_process(self.limits.processes);
        if tree.threads > self.limits.processes {
            return Some(ExceededLimit::Processes(self.limits.processes));
        }
        self.oom_kills
            .record(started, measure::oom_kills(), tree.memory);
        if tree.memory > self.limits.memory && tree.proportional_memory() > self.limits.memory {
            return Some(ExceededLimit::Memory(self.limits.memory));
        }
        // Measuring takes at most a tenth of one core.
        self.interval = (started.elapsed() * 10).clamp(MIN_CHECK_INTERVAL, MAX_CHECK_INTERVAL);
        self.check_disks()
    }

    /// Checks what happened between the last check and the command's end.
    pub fn check_at_end(&mut self, has_failed: bool) -> Option<ExceededLimit> {
        self.oom_kills
            .record(Instant::now(), measure::oom_kills(), 0);
        if has_failed && self.oom_kills.has_hit_this_command {
            return Some(ExceededLimit::MachineMemory);
        }
        self.check_disks()
    }

    fn check_disks(&mut self) -> Option<ExceededLimit> {
        for (folder, most_free) in &mut self.disks {
            let Some(now) = DiskSpace::of(folder) else {
                continue;
            };
            if let Some(reserve) = violated_reserve(*most_free, now) {
                return Some(ExceededLimit::Disk(reserve));
            }
            most_free.free = most_free.free.max(now.free);
            if now.free < LOW_DISK_BYTES {
                self.interval = self.interval.min(LOW_DISK_CHECK_INTERVAL);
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
            let disk = |free| DiskSpace {
                size: size * MIB,
                free: free * MIB,
            };
            assert_eq!(
                violated_reserve(disk(before), disk(now)),
                reserve.map(|it| it * MIB),
                "{case}"
            );
        }
    }

    #[test]
    fn oom_kill_elsewhere_is_not_blamed_on_this_command() {
        let was_hit = |readings: &[(u64, u64, u64)]| {
            let start = Instant::now();
            let mut kills = OomKillTracker::new(0);
            for (millis, count, mebibytes) in readings {
                kills.record(
                    start + Duration::from_millis(*millis),
                    *count,
                    mebibytes * MIB,
                );
            }
            kills.has_hit_this_command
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
