//! Shows a project's [mirror](Mirror) at the project's own path, as a stand-in for the user's
//! checkout, which stays hidden.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::SandboxKind;
use super::folders::readable_entries;
use super::host::Host;
use super::view::{Access, FileView, Layer};
use crate::host::git::Mirror;

/// Hides every project of the home that is not within one of the `allowed` folders. A project may
/// lie in a folder that every command can read, such as `/usr`.
pub fn hide_other_projects<'a>(
    host: &Host,
    allowed: impl Iterator<Item = &'a PathBuf>,
    view: &mut FileView,
) {
    let allowed: Vec<_> = allowed
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    for entry in readable_entries(&Mirror::root_folder(&host.home)) {
        let Some(mirror) = Mirror::containing(&host.home, &entry.path()) else {
            continue;
        };
        let is_allowed = allowed
            .iter()
            .any(|folder| mirror.project().starts_with(folder));
        if !is_allowed {
            view.add([mirror.project()], Access::Hidden);
        }
    }
}

/// For each `readable` path in a mirror, hides that mirror's project, even one below `/usr`. If the
/// path is the whole mirror, the mirror is shown in the project's place.
pub fn show_mirrors(
    host: &Host,
    kind: SandboxKind,
    readable: &[PathBuf],
    view: &mut FileView,
    env: &mut BTreeMap<String, String>,
) {
    for path in readable {
        let Some(mirror) = Mirror::containing(&host.home, path) else {
            continue;
        };
        view.add([mirror.project()], Access::Hidden);
        if path != mirror.folder() {
            continue;
        }
        view.add_stand_in(mirror.project(), &mirror.files_folder());
        if kind == SandboxKind::Landlock {
            let search_path = env.entry("PATH".into()).or_default();
            *search_path = format!("{}:{search_path}", mirror.launcher_folder().display());
        }
    }
}

/// An option of `bwrap` with its two paths.
pub struct Mount {
    pub option: &'static str,
    pub source: PathBuf,
    pub destination: PathBuf,
}

/// The mounts of the stand-ins. They must come after the mounts of all `layers`.
pub fn mounts(layers: &[Layer]) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for layer in layers {
        if let Some(copy) = &layer.stand_in {
            add_mounts(copy, &layer.path, layers, &mut mounts);
        }
    }
    mounts
}

/// A folder that holds another layer, such as the botfleet home, is mounted entry by entry, so as
/// not to cover that layer.
fn add_mounts(copy: &Path, original: &Path, layers: &[Layer], mounts: &mut Vec<Mount>) {
    let holds_another_layer = layers
        .iter()
        .any(|layer| layer.path != original && layer.path.starts_with(original));
    if !holds_another_layer {
        mounts.push(Mount {
            option: "--ro-bind-try",
            source: copy.into(),
            destination: original.into(),
        });
        return;
    }

    for entry in readable_entries(copy) {
        let destination = original.join(entry.file_name());
        if layers.iter().any(|layer| layer.path == destination) {
            continue;
        }
        if let Ok(target) = entry.path().read_link() {
            mounts.push(Mount {
                option: "--symlink",
                source: target,
                destination,
            });
        } else {
            add_mounts(&entry.path(), &destination, layers, mounts);
        }
    }
}

/// The files of the project that the mirror has too. Landlock cannot mount the mirror, so it grants
/// these instead. Each is named, since a rule on a folder would cover files made in it later.
#[cfg(target_os = "linux")]
pub fn original_files(copy: &Path, original: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in readable_entries(copy).filter(|entry| entry.file_name() != ".git") {
        let path = original.join(entry.file_name());
        let Ok(copied) = entry.metadata() else {
            continue;
        };
        let Ok(real) = path.symlink_metadata() else {
            continue;
        };

        // If the times differ, the mirror has the file in the form that git stores, and the
        // checked-out form must stay hidden.
        let has_same_time = copied.modified().ok() == real.modified().ok();
        if copied.is_dir() && real.is_dir() {
            files.extend(original_files(&entry.path(), &path));
        } else if copied.is_file() && real.is_file() && has_same_time {
            files.push(path);
        }
    }
    files
}
