//! The limits that a process can put on itself: Landlock, capabilities and a system call filter.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities};
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::Ne;
use seccompiler::{BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};

use super::plan::Walls;
use super::view::{Access, Layer};

/// Before this one, any file could be truncated.
const OLDEST: ABI = ABI::V3;
const NEWEST: ABI = ABI::V9;
const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// On x86-64, every call has a second number with this bit set.
const X32: i64 = 0x4000_0000;

pub fn raise(walls: &Walls) -> anyhow::Result<()> {
    match walls {
        // Abstract sockets, such as a desktop's, belong to the network namespace, which is usually shared.
        Walls::Bubblewrap => {
            Ruleset::default().scope(Scope::AbstractUnixSocket)?.create()?.restrict_self()?;
        }
        Walls::Landlock { layers, network } => {
            let ruleset = ruleset(layers)?;
            drop_capabilities()?;
            ruleset.restrict_self()?;
            let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let sockets_are_confined = strict.handle_access(AccessFs::ResolveUnix).is_ok();
            filter_calls(Sockets { network: *network, unix: sockets_are_confined })?;
        }
        Walls::Open { network: false } => {
            filter_calls(Sockets { network: false, unix: true }).context("cannot enforce `network = false`")?
        }
        Walls::Open { network: true } => {}
    }
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

fn ruleset(layers: &[Layer]) -> anyhow::Result<RulesetCreated> {
    let read = AccessFs::from_read(NEWEST);
    let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST))
        .context("this needs Landlock, on Linux 6.2 or later")?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::ReadFile | AccessFs::WriteFile))?
        .add_rules(path_beneath_rules(["/proc"], read))?;
    let hidden = layers.iter().filter(|layer| layer.access == Access::Hidden);
    let hidden: Vec<_> = hidden.map(|layer| layer.path.as_path()).collect();
    for layer in layers {
        if let Some(copy) = &layer.stand_in {
            let files = super::stand_in::originals(copy, &layer.path);
            ruleset = ruleset.add_rules(path_beneath_rules([&layer.path], AccessFs::ReadDir))?;
            ruleset = ruleset.add_rules(path_beneath_rules(files, read))?;
        }
        let rights = match layer.access {
            Access::Hidden => continue,
            Access::Read => read,
            // It may be the socket of an SSH agent.
            Access::Lent => read | AccessFs::ResolveUnix,
            Access::Write => write,
        };
        ruleset = grant(ruleset, &layer.path, rights, &hidden)?;
    }
    Ok(ruleset)
}

/// Landlock has no exceptions, so a folder that holds something hidden is granted entry by entry.
fn grant(
    ruleset: RulesetCreated,
    path: &Path,
    rights: BitFlags<AccessFs>,
    hidden: &[&Path],
) -> anyhow::Result<RulesetCreated> {
    let inside: Vec<_> = hidden.iter().copied().filter(|hidden| hidden.starts_with(path) && *hidden != path).collect();
    if inside.is_empty() {
        return Ok(ruleset.add_rules(path_beneath_rules([path], rights))?);
    }
    let mut ruleset = ruleset.add_rules(path_beneath_rules([path], AccessFs::ReadDir))?;
    for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
        // A rule on a link would open up its target.
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) && !inside.contains(&entry.path().as_path()) {
            ruleset = grant(ruleset, &entry.path(), rights, &inside)?;
        }
    }
    Ok(ruleset)
}

/// With root's capabilities, the environment of any process is readable in spite of Landlock.
fn drop_capabilities() -> rustix::io::Result<()> {
    for capability in CapabilitySet::all().iter() {
        // Only root may. `no_new_privs`, which Landlock sets, keeps anyone from regaining them.
        let _ = remove_capability_from_bounding_set(capability);
    }
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
}

/// The kinds that may be opened.
struct Sockets {
    network: bool,
    unix: bool,
}

fn filter_calls(allowed: Sockets) -> anyhow::Result<()> {
    let unix = libc::AF_UNIX as u64;
    let family = |comparison| anyhow::Ok(SeccompRule::new(vec![SeccompCondition::new(0, Dword, comparison, unix)?])?);
    // A call with no rules is always refused. io_uring could open sockets unseen.
    let mut refused = BTreeMap::from([libc::SYS_io_uring_setup, libc::SYS_keyctl].map(|call| (call, Vec::new())));
    // Lowering another process's limits is a way to kill it.
    let others_limits = vec![SeccompCondition::new(0, Dword, Ne, 0)?, SeccompCondition::new(2, Qword, Ne, 0)?];
    refused.insert(libc::SYS_prlimit64, vec![SeccompRule::new(others_limits)?]);
    if !allowed.network {
        refused.entry(libc::SYS_socket).or_default().push(family(Ne)?);
    }
    if !allowed.unix {
        refused.entry(libc::SYS_socket).or_default().push(family(seccompiler::SeccompCmpOp::Eq)?);
    }
    if cfg!(target_arch = "x86_64") {
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
