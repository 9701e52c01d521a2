//! The limits that a process can put on itself: Landlock, capabilities and a system call filter.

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

use super::network::Reach;
use super::plan::Walls;
use super::view::{Access, Layer};

/// Before this one, any file could be truncated.
const OLDEST: ABI = ABI::V3;
const NEWEST: ABI = ABI::V9;
const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];
/// A command has no right to listen on a lower port, so whatever answers on one is not its own.
const FIRST_FREE_PORT: u16 = 1024;
/// On x86-64, every call has a second number with this bit set.
const X32: i64 = 0x4000_0000;

pub fn raise(walls: &Walls) -> anyhow::Result<()> {
    match walls {
        // Abstract sockets, such as a desktop's, belong to the network namespace, which is usually
        // shared.
        Walls::Bubblewrap => {
            Ruleset::default()
                .scope(Scope::AbstractUnixSocket)?
                .create()?
                .restrict_self()?;
        }
        Walls::Landlock { layers, reach } => {
            let ruleset = ruleset(layers)?;
            drop_capabilities()?;
            if let Reach::Ports { open, closed } = reach {
                filter_ports(open, closed)?;
            }
            ruleset.restrict_self()?;
            let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            let sockets_are_confined = strict.handle_access(AccessFs::ResolveUnix).is_ok();
            filter_calls(Sockets {
                reach,
                unix: sockets_are_confined,
            })?;
        }
        Walls::Open { network: false } => filter_calls(Sockets {
            reach: &Reach::Nothing,
            unix: true,
        })
        .context("cannot enforce `network = false`")?,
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
        .add_rules(path_beneath_rules(
            DEVICES,
            AccessFs::ReadFile | AccessFs::WriteFile,
        ))?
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
    let inside: Vec<_> = hidden
        .iter()
        .copied()
        .filter(|hidden| hidden.starts_with(path) && *hidden != path)
        .collect();
    if inside.is_empty() {
        return Ok(ruleset.add_rules(path_beneath_rules([path], rights))?);
    }
    let mut ruleset = ruleset.add_rules(path_beneath_rules([path], AccessFs::ReadDir))?;
    for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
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

/// Landlock judges a connection by its port alone. A test's own server may come to listen on any
/// port that is free now, so just those stay open.
fn filter_ports(open: &[u16], closed: &[u16]) -> anyhow::Result<()> {
    let both = AccessNet::ConnectTcp | AccessNet::ConnectSendUdp;
    let mut taken = listening_ports()?;
    taken.extend(closed);
    let free = (FIRST_FREE_PORT..=u16::MAX).filter(|port| !taken.contains(port));
    // A layer that does not grant `Refer` forbids every move between folders, whatever the other
    // layers allow.
    let ruleset = Ruleset::default()
        .handle_access(both)?
        .handle_access(AccessFs::Refer)?
        .create()?;
    let mut ruleset = ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer))?;
    for port in free.chain(open.iter().copied()) {
        ruleset = ruleset.add_rule(NetPort::new(port, both))?;
    }
    ruleset.restrict_self()?;
    Ok(())
}

fn listening_ports() -> anyhow::Result<BTreeSet<u16>> {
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
                ports.insert(u16::from_str_radix(
                    local.rsplit(':').next().unwrap_or_default(),
                    16,
                )?);
            }
        }
    }
    Ok(ports)
}

/// With root's capabilities, the environment of any process is readable in spite of Landlock.
fn drop_capabilities() -> rustix::io::Result<()> {
    for capability in CapabilitySet::all().iter() {
        // Only root may. `no_new_privs`, which Landlock sets, keeps anyone from regaining them.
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

/// The kinds that may be opened.
struct Sockets<'a> {
    reach: &'a Reach,
    unix: bool,
}

fn filter_calls(allowed: Sockets) -> anyhow::Result<()> {
    let unix = libc::AF_UNIX as u64;
    let family = |comparison| {
        anyhow::Ok(SeccompRule::new(vec![SeccompCondition::new(
            0, Dword, comparison, unix,
        )?])?)
    };
    // A call with no rules is always refused. io_uring could open sockets unseen.
    let mut refused =
        BTreeMap::from([libc::SYS_io_uring_setup, libc::SYS_keyctl].map(|call| (call, Vec::new())));
    // Lowering another process's limits is a way to kill it.
    let others_limits = vec![
        SeccompCondition::new(0, Dword, Ne, 0)?,
        SeccompCondition::new(2, Qword, Ne, 0)?,
    ];
    refused.insert(libc::SYS_prlimit64, vec![SeccompRule::new(others_limits)?]);
    match allowed.reach {
        Reach::Nothing => refused
            .entry(libc::SYS_socket)
            .or_default()
            .push(family(Ne)?),
        Reach::Ports { .. } => refused.extend(ways_round_the_port_filter()?),
        Reach::Everything => {}
    }
    if !allowed.unix {
        refused
            .entry(libc::SYS_socket)
            .or_default()
            .push(family(Eq)?);
    }
    if cfg!(target_arch = "x86_64") {
        refused.extend(
            refused
                .clone()
                .into_iter()
                .map(|(call, rules)| (call | X32, rules)),
        );
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        refusal,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// Landlock sees only plain TCP and UDP. Multipath TCP, SCTP and TCP Fast Open would connect
/// unjudged.
fn ways_round_the_port_filter() -> anyhow::Result<BTreeMap<i64, Vec<SeccompRule>>> {
    let argument = |index, comparison, value: i32| {
        SeccompCondition::new(index, Dword, comparison, value as u64)
    };
    let none_of = |index, values: &[i32]| {
        values
            .iter()
            .map(|value| argument(index, Ne, *value))
            .collect::<Result<Vec<_>, _>>()
    };

    let other_family = none_of(
        0,
        &[
            libc::AF_UNIX,
            libc::AF_NETLINK,
            libc::AF_INET,
            libc::AF_INET6,
        ],
    )?;
    let mut sockets = vec![SeccompRule::new(other_family)?];
    for family in [libc::AF_INET, libc::AF_INET6] {
        let mut other_protocol = none_of(2, &[0, libc::IPPROTO_TCP, libc::IPPROTO_UDP])?;
        other_protocol.push(argument(0, Eq, family)?);
        // This kind is SCTP even if no protocol is named. The higher bits are flags.
        let packets = vec![
            argument(0, Eq, family)?,
            argument(1, MaskedEq(0xf), libc::SOCK_SEQPACKET)?,
        ];
        sockets.extend([
            SeccompRule::new(other_protocol)?,
            SeccompRule::new(packets)?,
        ]);
    }
    let mut refused = BTreeMap::from([(libc::SYS_socket, sockets)]);
    for (call, flags) in [
        (libc::SYS_sendto, 3),
        (libc::SYS_sendmsg, 2),
        (libc::SYS_sendmmsg, 3),
    ] {
        let fast_open = argument(
            flags,
            MaskedEq(libc::MSG_FASTOPEN as u64),
            libc::MSG_FASTOPEN,
        )?;
        refused.insert(call, vec![SeccompRule::new(vec![fast_open])?]);
    }
    Ok(refused)
}
