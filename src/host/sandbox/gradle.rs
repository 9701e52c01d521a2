//! Lets `./gradlew` use the Gradle distributions that the user has already downloaded.
//!
//! The wrapper cannot download them itself: Gradle's site redirects to a code hosting site, which a
//! command may not reach without approval.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::folders::readable_entries;
use super::host::Host;

const DISTRIBUTIONS: &str = "wrapper/dists";

/// Links each unpacked distribution into the command's own Gradle home, where the wrapper can take
/// its locks. Returns the folder that the command must be able to read.
pub fn link_distributions(host: &Host, cache: &Path) -> Option<PathBuf> {
    let user_distributions = host
        .locate("GRADLE_USER_HOME", ".gradle")?
        .join(DISTRIBUTIONS);
    // Commands can write to the cache, so a link in it must not lead out of it.
    let cache = Dir::open_ambient_dir(cache, cap_std::ambient_authority()).ok()?;

    for download in paths_in(&user_distributions).flat_map(|version| paths_in(&version)) {
        let name = download.strip_prefix(&user_distributions).ok()?;
        let destination = Path::new("gradle").join(DISTRIBUTIONS).join(name);
        if !paths_in(&download).any(|file| is_unpacked_marker(&file)) {
            continue;
        }
        if let Err(error) = link_distribution(&download, &cache, &destination) {
            tracing::debug!(%error, "cannot lend a Gradle distribution");
        }
    }
    Some(user_distributions)
}

fn link_distribution(download: &Path, cache: &Dir, destination: &Path) -> io::Result<()> {
    cache.create_dir_all(destination)?;
    for path in paths_in(download).filter(|path| path.is_dir() || is_unpacked_marker(path)) {
        let link = destination.join(path.file_name().unwrap_or_default());
        if cache.symlink_metadata(&link).is_err() {
            cache.symlink_contents(&path, link)?;
        }
    }
    Ok(())
}

/// The wrapper writes this file once the distribution is unpacked.
fn is_unpacked_marker(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "ok")
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    readable_entries(folder).map(|entry| entry.path())
}
