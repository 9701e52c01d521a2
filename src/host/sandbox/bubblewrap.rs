//! Translates a [`FileView`] and a command's network into arguments for `bwrap`.

use std::ffi::OsString;
use std::path::Path;

use super::network::CommandNetwork;
use super::network::handover::SOCKET_INSIDE;
use super::stand_in;
use super::view::{Access, FileView, Layer};

/// All arguments that come before the program's name.
pub fn arguments(
    view: &FileView,
    temp: &Path,
    cwd: &Path,
    network: &CommandNetwork,
) -> Vec<OsString> {
    let mut arguments = Vec::new();
    let mut add = |options: &str, paths: &[&Path]| {
        arguments.extend(options.split(' ').map(OsString::from));
        arguments.extend(paths.iter().map(OsString::from));
    };

    add(
        "--unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev",
        &[],
    );
    if matches!(network, CommandNetwork::Open) {
        add("--share-net", &[]);
    }
    if let Some((socket, _)) = network.handover() {
        add("--ro-bind", &[&socket, Path::new(SOCKET_INSIDE)]);
    }
    add("--bind", &[temp, Path::new("/tmp")]);
    // Files in `/dev` would take memory that no limit counts.
    add("--bind", &[temp, Path::new("/dev/shm")]);

    let layers = view.layers();
    for Layer { path, access, .. } in &layers {
        match access {
            Access::Read | Access::Lent => add("--ro-bind-try", &[path, path]),
            Access::Write => add("--bind", &[path, path]),
            Access::Hidden if path.is_dir() => add("--tmpfs", &[path]),
            Access::Hidden => add("--ro-bind /dev/null", &[path]),
        }
    }
    for mount in stand_in::mounts(&layers) {
        add(mount.option, &[&mount.source, &mount.destination]);
    }
    for (name, target) in view.links() {
        add("--symlink", &[target, name]);
    }

    // A write to a hidden folder must fail rather than vanish. The folders become read-only last,
    // since mount points had to be made in them.
    for layer in &layers {
        if layer.access == Access::Hidden && layer.path.is_dir() {
            add("--remount-ro", &[&layer.path]);
        }
    }
    add("--remount-ro /dev --remount-ro / --chdir", &[cwd]);
    add("--", &[]);
    arguments
}
