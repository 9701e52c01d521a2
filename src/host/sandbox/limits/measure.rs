//! What Linux says about memory, processes and disks. What cannot be read, as on macOS, counts as
//! nothing used.

use std::fs;
use std::path::Path;

#[derive(Clone, Copy)]
pub struct Disk {
    pub size: u64,
    pub free: u64,
}

impl Disk {
    pub fn of(folder: &Path) -> Option<Self> {
        let disk = rustix::fs::statvfs(folder).ok()?;
        Some(Self {
            size: disk.f_blocks * disk.f_frsize,
            free: disk.f_bavail * disk.f_frsize,
        })
    }
}

/// A process's descendants.
#[derive(Default)]
pub struct Tree {
    /// Each process's id, with the memory that it holds alone or with others.
    processes: Vec<(String, u64)>,
    pub threads: u64,
    /// What several of them share counts for each.
    pub memory: u64,
}

impl Tree {
    /// It stops counting above `max_threads`, so that it ends even while they multiply.
    pub fn below_this_process(max_threads: u64) -> Self {
        let mut tree = Self::default();
        let mut waiting = children("self");
        while tree.threads <= max_threads
            && let Some(id) = waiting.pop()
        {
            let status = read(format!("/proc/{id}/status"));
            // Mapped files are left out: the kernel can drop them.
            let memory = kibibytes(&status, &["RssAnon:", "RssShmem:", "VmSwap:"]);
            tree.threads += number(&status, "Threads:").unwrap_or(0);
            tree.memory += memory;
            waiting.extend(children(&id));
            tree.processes.push((id, memory));
        }
        tree
    }

    /// Forked workers share most of their parent's pages. Finding that out is slow.
    pub fn memory_counted_once(&self) -> u64 {
        let share_of = |(id, whole): &(String, u64)| match fs::read_to_string(format!(
            "/proc/{id}/smaps_rollup"
        )) {
            Ok(pages) => kibibytes(&pages, &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]),
            // A process can forbid being looked into.
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => *whole,
            Err(_) => 0,
        };
        self.processes.iter().map(share_of).sum()
    }
}

/// The machine's, or less in a container or a service that has a limit.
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
    let load = read("/proc/loadavg");
    let total = load.split([' ', '/']).nth(4);
    total
        .and_then(|total| total.parse().ok())
        .unwrap_or(u32::MAX.into())
}

/// How many processes the kernel has killed for memory since it started.
pub fn oom_kills() -> u64 {
    number(&read("/proc/vmstat"), "oom_kill ").unwrap_or(0)
}

fn children(id: &str) -> Vec<String> {
    let mut children = Vec::new();
    for thread in fs::read_dir(format!("/proc/{id}/task"))
        .into_iter()
        .flatten()
        .flatten()
    {
        children.extend(
            read(thread.path().join("children"))
                .split_whitespace()
                .map(String::from),
        );
    }
    children
}

/// A process may give itself a name that is not UTF-8.
fn read(file: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

/// The number on the line that starts with `label`.
fn number(text: &str, label: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The sum of these lines, in bytes.
fn kibibytes(text: &str, labels: &[&str]) -> u64 {
    labels
        .iter()
        .filter_map(|label| number(text, label))
        .sum::<u64>()
        * 1024
}
