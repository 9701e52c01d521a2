//! The restrictions that a Linux process can put on itself: Landlock, dropped capabilities and a
//! seccomp filter.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Context;
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{
    CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities,
};
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};

use super::folders::readable_entries;
use super::network::NetworkAccess;
use super::plan::Confinement;
use super::view::{Access, Layer};

/// Older versions of Landlock let any file be truncated.
const MIN_ABI: ABI = ABI::V3;
const MAX_ABI: ABI = ABI::V9;
const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];
/// A command has no right to listen on a lower port, so whatever answers on one is not its own.
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
/// On x86-64, every call has a second number with this bit set.
const X32_SYSCALL_BIT: i64 = 0x4000_0000;

/// Confines this process and everything that it starts. It cannot be undone.
pub fn apply(confinement: &Confinement) -> anyhow::Result<()> {
    match confinement {
        // Abstract sockets, such as a desktop's, belong to the network namespace, which bubblewrap
        // may share with the machine.
        Confinement::Bubblewrap => {
            Ruleset::default()
                .scope(Scope::AbstractUnixSocket)?
                .create()?
                .restrict_self()?;
        }
        Confinement::Landlock { layers, reach } => {
            let ruleset = file_ruleset(layers)?;
            drop_capabilities()?;
            if let NetworkAccess::Ports { open, closed } = reach {
                filter_ports(open, closed)?;
            }
            ruleset.restrict_self()?;
            filter_syscalls(AllowedSockets {
                network: reach,
                unix: can_confine_unix_sockets(),
            })?;
        }
        Confinement::Open { network: false } => {
            let allowed = AllowedSockets {
                network: &NetworkAccess::Nothing,
                unix: true,
            };
            filter_syscalls(allowed).context("cannot enforce `network = false`")?;
        }
        Confinement::Open { network: true } => {}
    }
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

fn can_confine_unix_sockets() -> bool {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::ResolveUnix)
        .is_ok()
}

fn file_ruleset(layers: &[Layer]) -> anyhow::Result<RulesetCreated> {
    let read = AccessFs::from_read(MAX_ABI);
    let write = AccessFs::from_all(MAX_ABI) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(MIN_ABI))
        .context("this needs Landlock, on Linux 6.2 or later")?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(MAX_ABI))?
        .scope(Scope::from_all(MAX_ABI))?
        .create()?
        .add_rules(path_beneath_rules(
            DEVICES,
            AccessFs::ReadFile | AccessFs::WriteFile,
        ))?
        .add_rules(path_beneath_rules(["/proc"], read))?;

    let hidden: Vec<_> = layers
        .iter()
        .filter(|layer| layer.access == Access::Hidden)
        .map(|layer| layer.path.as_path())
        .collect();
    for layer in layers {
        if let Some(copy) = &layer.stand_in {
            let files = super::stand_in::original_files(copy, &layer.path);
            ruleset = ruleset.add_rules(path_beneath_rules([&layer.path], AccessFs::ReadDir))?;
            ruleset = ruleset.add_rules(path_beneath_rules(files, read))?;
        }
        let rights = match layer.access {
            Access::Hidden => continue,
            Access::Read => read,
            // A lent file may be the socket of an SSH agent.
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
    let inside: Vec<_> = hidden
        .iter()
        .copied()
        .filter(|hidden| hidden.starts_with(path) && *hidden != path)
        .collect();
    if inside.is_empty() {
        return Ok(ruleset.add_rules(path_beneath_rules([path], rights))?);
    }

    let mut ruleset = ruleset.add_rules(path_beneath_rules([path], AccessFs::ReadDir))?;
    for entry in readable_entries(path) {
        // A rule on a link would open up its target.
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink())
            && !inside.contains(&entry.path().as_path())
        {
            ruleset = grant(ruleset, &entry.path(), rights, &inside)?;
        }
    }
    Ok(ruleset)
}

pub fn can_filter_ports() -> bool {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessNet::ConnectTcp)
        .is_ok()
}

/// Landlock judges a connection by its port alone. A server that the command starts may listen on
/// any port that is free at this moment, so those stay open, apart from the `closed` ones.
fn filter_ports(open: &[u16], closed: &[u16]) -> anyhow::Result<()> {
    let connect_rights = AccessNet::ConnectTcp | AccessNet::ConnectSendUdp;
    let mut taken = listening_ports()?;
    taken.extend(closed);
    let free = (FIRST_UNPRIVILEGED_PORT..=u16::MAX).filter(|port| !taken.contains(port));

    // A layer that does not grant `Refer` forbids every move between folders, whatever the other
    // layers allow.
    let ruleset = Ruleset::default()
        .handle_access(connect_rights)?
        .handle_access(AccessFs::Refer)?
        .create()?;
    let mut ruleset = ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer))?;
    for port in free.chain(open.iter().copied()) {
        ruleset = ruleset.add_rule(NetPort::new(port, connect_rights))?;
    }
    ruleset.restrict_self()?;
    Ok(())
}

/// The TCP and UDP ports on which some process of this machine listens.
fn listening_ports() -> anyhow::Result<BTreeSet<u16>> {
    // The kernel's codes for a socket's state.
    const LISTENING: &str = "0A";
    const UNCONNECTED: &str = "07";
    let mut ports = BTreeSet::new();
    for (table, wanted) in [
        ("tcp", LISTENING),
        ("tcp6", LISTENING),
        ("udp", UNCONNECTED),
        ("udp6", UNCONNECTED),
    ] {
        let sockets = match std::fs::read_to_string(format!("/proc/self/net/{table}")) {
            // Not every kernel has IPv6.
            Err(_) if table.ends_with('6') => continue,
            sockets => sockets.context("cannot learn which ports are in use")?,
        };
        for line in sockets.lines() {
            if let [_, local, _, state, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
                && state == wanted
            {
                let hex_port = local.rsplit(':').next().unwrap_or_default();
                ports.insert(u16::from_str_radix(hex_port, 16)?);
            }
        }
    }
    Ok(ports)
}

/// With root's capabilities, the environment of any process is readable in spite of Landlock.
fn drop_capabilities() -> rustix::io::Result<()> {
    for capability in CapabilitySet::all().iter() {
        // This fails unless we are root. Either way `no_new_privs`, which Landlock sets, keeps the
        // process from regaining a capability.
        let _ = remove_capability_from_bounding_set(capability);
    }
    let none = CapabilitySet::empty();
    set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )
}

/// The kinds of socket that a process may open.
struct AllowedSockets<'a> {
    network: &'a NetworkAccess,
    unix: bool,
}

/// Installs a seccomp filter. A call fails with `EPERM` if any of its rules matches, and a rule
/// matches if all of its conditions on the call's arguments hold.
fn filter_syscalls(allowed: AllowedSockets) -> anyhow::Result<()> {
    let compare_family_to_unix = |comparison| {
        let condition = SeccompCondition::new(0, Dword, comparison, libc::AF_UNIX as u64)?;
        anyhow::Ok(SeccompRule::new(vec![condition])?)
    };

    // A call with no rules is always refused. io_uring could open sockets that the filter never
    // sees.
    let mut refused = BTreeMap::from([
        (libc::SYS_io_uring_setup, Vec::new()),
        (libc::SYS_keyctl, Vec::new()),
    ]);

    // Lowering another process's limits is a way to kill it.
    let names_a_process = SeccompCondition::new(0, Dword, Ne, 0)?;
    let sets_a_limit = SeccompCondition::new(2, Qword, Ne, 0)?;
    let rule = SeccompRule::new(vec![names_a_process, sets_a_limit])?;
    refused.insert(libc::SYS_prlimit64, vec![rule]);

    match allowed.network {
        NetworkAccess::Nothing => {
            let is_not_unix = compare_family_to_unix(Ne)?;
            refused
                .entry(libc::SYS_socket)
                .or_default()
                .push(is_not_unix);
        }
        NetworkAccess::Ports { .. } => refused.extend(port_filter_bypasses()?),
        NetworkAccess::Everything => {}
    }
    if !allowed.unix {
        let is_unix = compare_family_to_unix(Eq)?;
        refused.entry(libc::SYS_socket).or_default().push(is_unix);
    }
    if cfg!(target_arch = "x86_64") {
        for (call, rules) in refused.clone() {
            refused.insert(call | X32_SYSCALL_BIT, rules);
        }
    }

    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, refusal, architecture)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// The calls that would get past [`filter_ports`]. Landlock sees only plain TCP and UDP, so
/// Multipath TCP, SCTP and TCP Fast Open would connect unchecked.
fn port_filter_bypasses() -> anyhow::Result<BTreeMap<i64, Vec<SeccompRule>>> {
    // The positions of the arguments of `socket`.
    const FAMILY: u8 = 0;
    const TYPE: u8 = 1;
    const PROTOCOL: u8 = 2;
    // The higher bits of the type are flags.
    const TYPE_MASK: u64 = 0xf;

    let argument = |index, comparison, value: i32| {
        SeccompCondition::new(index, Dword, comparison, value as u64)
    };
    let none_of = |index, values: &[i32]| {
        values
            .iter()
            .map(|value| argument(index, Ne, *value))
            .collect::<Result<Vec<_>, _>>()
    };

    let allowed_families = [
        libc::AF_UNIX,
        libc::AF_NETLINK,
        libc::AF_INET,
        libc::AF_INET6,
    ];
    let other_family = none_of(FAMILY, &allowed_families)?;
    let mut socket_rules = vec![SeccompRule::new(other_family)?];
    for family in [libc::AF_INET, libc::AF_INET6] {
        let mut other_protocol = none_of(PROTOCOL, &[0, libc::IPPROTO_TCP, libc::IPPROTO_UDP])?;
        other_protocol.push(argument(FAMILY, Eq, family)?);
        socket_rules.push(SeccompRule::new(other_protocol)?);

        // This type is SCTP even if no protocol is named.
        let sequenced_packets = vec![
            argument(FAMILY, Eq, family)?,
            argument(TYPE, MaskedEq(TYPE_MASK), libc::SOCK_SEQPACKET)?,
        ];
        socket_rules.push(SeccompRule::new(sequenced_packets)?);
    }

    let mut refused = BTreeMap::from([(libc::SYS_socket, socket_rules)]);
    for (call, flags_index) in [
        (libc::SYS_sendto, 3),
        (libc::SYS_sendmsg, 2),
        (libc::SYS_sendmmsg, 3),
    ] {
        let fast_open = argument(
            flags_index,
            MaskedEq(libc::MSG_FASTOPEN as u64),
            libc::MSG_FASTOPEN,
        )?;
        refused.insert(call, vec![SeccompRule::new(vec![fast_open])?]);
    }
    Ok(refused)
}
