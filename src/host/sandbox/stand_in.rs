//! A project's [mirror](Mirror), shown at the project's own path.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::Kind;
use super::host::Host;
use super::view::{Access, Layer, View};
use crate::host::git::Mirror;

/// Hides the home's projects, which may lie in a folder such as `/usr`, but for those within one of
/// `given`.
pub fn hide_projects<'a>(host: &Host, given: impl Iterator<Item = &'a PathBuf>, view: &mut View) {
    let given: Vec<_> = given.filter_map(|path| path.canonicalize().ok()).collect();
    for entry in fs::read_dir(Mirror::all_in(&host.home))
        .into_iter()
        .flatten()
        .flatten()
    {
        let Some(mirror) = Mirror::holding(&host.home, &entry.path()) else {
            continue;
        };
        if !given
            .iter()
            .any(|folder| mirror.project().starts_with(folder))
        {
            view.add([mirror.project()], Access::Hidden);
        }
    }
}

/// Hides each project of whose mirror `readable` names a part, even one below `/usr`. If it names
/// the whole mirror, that stands in for the project.
pub fn add(
    host: &Host,
    kind: Kind,
    readable: &[PathBuf],
    view: &mut View,
    env: &mut BTreeMap<String, String>,
) {
    for path in readable {
        let Some(mirror) = Mirror::holding(&host.home, path) else {
            continue;
        };
        view.add([mirror.project()], Access::Hidden);
        if path != mirror.folder() {
            continue;
        }
        view.add_stand_in(mirror.project(), &mirror.files());
        if kind == Kind::Landlock {
            let search = env.entry("PATH".into()).or_default();
            *search = format!("{}:{search}", mirror.launcher().display());
        }
    }
}

/// An option of bubblewrap, with its source and its place.
type Mount = (&'static str, PathBuf, PathBuf);

/// To follow the mounts of all `layers`.
pub fn mounts(layers: &[Layer]) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for layer in layers {
        if let Some(copy) = &layer.stand_in {
            mount(copy, &layer.path, layers, &mut mounts);
        }
    }
    mounts
}

/// A folder that holds another layer, such as the botfleet home, is mounted entry by entry, so as
/// not to cover it.
fn mount(copy: &Path, original: &Path, layers: &[Layer], mounts: &mut Vec<Mount>) {
    if !layers
        .iter()
        .any(|layer| layer.path != original && layer.path.starts_with(original))
    {
        mounts.push(("--ro-bind-try", copy.into(), original.into()));
        return;
    }
    for entry in fs::read_dir(copy).into_iter().flatten().flatten() {
        let place = original.join(entry.file_name());
        if layers.iter().any(|layer| layer.path == place) {
            continue;
        }
        if let Ok(target) = entry.path().read_link() {
            mounts.push(("--symlink", target, place));
        } else {
            mount(&entry.path(), &place, layers, mounts);
        }
    }
}

/// For Landlock, which can only grant what is there: the files of the project that the mirror has
/// too. Each is named, since a rule on a folder would cover a file that is made in it later.
#[cfg(target_os = "linux")]
pub fn originals(copy: &Path, original: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(copy)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name() != ".git")
    {
        let place = original.join(entry.file_name());
        let (Ok(copied), Ok(real)) = (entry.metadata(), place.symlink_metadata()) else {
            continue;
        };
        if copied.is_dir() && real.is_dir() {
            found.extend(originals(&entry.path(), &place));
        } else if copied.is_file()
            && real.is_file()
            && copied.modified().ok() == real.modified().ok()
        {
            // With another time, the mirror shows the stored form of a file, which the checkout
            // must not give away.
            found.push(place);
        }
    }
    found
}
