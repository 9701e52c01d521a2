//! A view, as arguments for `bwrap`.

use std::ffi::OsString;
use std::path::Path;

use super::network::Link;
use super::network::handover::SOCKET_INSIDE;
use super::view::{Access, Layer, View};

/// Everything up to the program's name.
pub fn arguments(view: &View, temp: &Path, cwd: &Path, link: &Link) -> Vec<OsString> {
    let mut arguments = Vec::new();
    let mut add = |options: &str, paths: &[&Path]| {
        arguments.extend(
            options
                .split(' ')
                .map(OsString::from)
                .chain(paths.iter().map(OsString::from)),
        );
    };
    add(
        "--unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev",
        &[],
    );
    if matches!(link, Link::Open) {
        add("--share-net", &[]);
    }
    if let Some((socket, _)) = link.handover() {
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
    for (option, source, place) in super::stand_in::mounts(&layers) {
        add(option, &[&source, &place]);
    }
    for (name, target) in view.links() {
        add("--symlink", &[target, name]);
    }
    // Last, since mount points had to be made in them. A write must fail rather than vanish.
    for layer in layers
        .iter()
        .filter(|layer| layer.access == Access::Hidden && layer.path.is_dir())
    {
        add("--remount-ro", &[&layer.path]);
    }
    add("--remount-ro /dev --remount-ro / --chdir", &[cwd]);
    add("--", &[]);
    arguments
}
