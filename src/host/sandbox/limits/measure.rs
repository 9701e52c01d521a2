//! Measures memory, processes and disk space, mostly through Linux's `/proc`. What cannot be read,
//! as on macOS, counts as unused.

use std::fs;
use std::path::Path;

use crate::host::sandbox::folders::readable_entries;

/// The size and the free space of a file system, in bytes.
#[derive(Clone, Copy)]
pub struct DiskSpace {
    pub size: u64,
    pub free: u64,
}

impl DiskSpace {
    pub fn of(folder: &Path) -> Option<Self> {
        let disk = rustix::fs::statvfs(folder).ok()?;
        Some(Self {
            size: disk.f_blocks * disk.f_frsize,
            free: disk.f_bavail * disk.f_frsize,
        })
    }
}

/// What the descendants of a process use.
#[derive(Default)]
pub struct ProcessTree {
    /// Each process's id, with its memory in bytes, shared pages included.
    processes: Vec<(String, u64)>,
    pub threads: u64,
    /// In bytes. A shared page counts once for each process that has it.
    pub memory: u64,
}

impl ProcessTree {
    /// Stops counting above `max_threads`, so that it ends even while the processes multiply.
    pub fn below_this_process(max_threads: u64) -> Self {
        let mut tree = Self::default();
        let mut waiting = children("self");
        while tree.threads <= max_threads
            && let Some(id) = waiting.pop()
        {
            let status = read(format!("/proc/{id}/status"));
            // Mapped files are left out: the kernel can drop them.
            let memory = sum_as_bytes(&status, &["RssAnon:", "RssShmem:", "VmSwap:"]);
            tree.threads += number(&status, "Threads:").unwrap_or(0);
            tree.memory += memory;
            waiting.extend(children(&id));
            tree.processes.push((id, memory));
        }
        tree
    }

    /// The total with each shared page counted once, which is slow to find out. It matters for
    /// forked workers, which share most of their parent's pages.
    pub fn proportional_memory(&self) -> u64 {
        let mut total = 0;
        for (id, full_memory) in &self.processes {
            total += match fs::read_to_string(format!("/proc/{id}/smaps_rollup")) {
                Ok(pages) => sum_as_bytes(&pages, &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]),
                // A process can forbid others to inspect it.
                Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => *full_memory,
                Err(_) => 0,
            };
        }
        total
    }
}

/// The machine's memory in bytes, or the limit of this container or service if that is lower.
pub fn machine_memory() -> u64 {
    let mut lowest =
        number(&read("/proc/meminfo"), "MemTotal:").map_or(u64::MAX, |total| total * 1024);
    for line in read("/proc/self/cgroup").lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        for group in Path::new(group).ancestors() {
            let limit = read(format!("{root}{}/{file}", group.display()));
            lowest = lowest.min(limit.trim().parse().unwrap_or(u64::MAX));
        }
    }
    lowest
}

#[cfg(target_os = "linux")]
pub fn machine_threads() -> u64 {
    // The file reads like `0.10 0.20 0.30 1/234 5678`, where 234 is the number of threads.
    let load = read("/proc/loadavg");
    let total = load.split([' ', '/']).nth(4);
    total
        .and_then(|total| total.parse().ok())
        .unwrap_or(u32::MAX.into())
}

/// How many processes the kernel has killed for lack of memory since it started.
pub fn oom_kills() -> u64 {
    number(&read("/proc/vmstat"), "oom_kill ").unwrap_or(0)
}

fn children(id: &str) -> Vec<String> {
    let mut children = Vec::new();
    for thread in readable_entries(Path::new(&format!("/proc/{id}/task"))) {
        let ids = read(thread.path().join("children"));
        children.extend(ids.split_whitespace().map(String::from));
    }
    children
}

/// The conversion is lossy because a process may give itself a name that is not UTF-8.
fn read(file: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

/// The number on the line that starts with `label`.
fn number(text: &str, label: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// Adds up the lines with these labels, whose numbers are in KiB.
fn sum_as_bytes(text: &str, labels: &[&str]) -> u64 {
    let kibibytes: u64 = labels.iter().filter_map(|label| number(text, label)).sum();
    kibibytes * 1024
}
