//! Lends `./gradlew` the distributions that the user has already.
//!
//! Gradle's download site sends the wrapper on to a forge, which no command reaches unasked.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::host::Host;

const DISTRIBUTIONS: &str = "wrapper/dists";

/// Links each unpacked distribution into the command's own Gradle home, where the wrapper can take
/// its locks. Returns the folder that the command must be able to read.
pub fn lend_distributions(host: &Host, cache: &Path) -> Option<PathBuf> {
    let users = host
        .locate("GRADLE_USER_HOME", ".gradle")?
        .join(DISTRIBUTIONS);
    // Commands write there too, so no link may lead us out of it.
    let cache = Dir::open_ambient_dir(cache, cap_std::ambient_authority()).ok()?;
    for download in entries(&users).flat_map(|version| entries(&version)) {
        let own = Path::new("gradle")
            .join(DISTRIBUTIONS)
            .join(download.strip_prefix(&users).ok()?);
        let is_whole = entries(&download).any(|file| is_marker(&file));
        if is_whole && let Err(error) = link(&download, &cache, &own) {
            tracing::debug!(%error, "cannot lend a Gradle distribution");
        }
    }
    Some(users)
}

fn link(download: &Path, cache: &Dir, own: &Path) -> io::Result<()> {
    cache.create_dir_all(own)?;
    for entry in entries(download).filter(|entry| entry.is_dir() || is_marker(entry)) {
        let place = own.join(entry.file_name().unwrap_or_default());
        if cache.symlink_metadata(&place).is_err() {
            cache.symlink_contents(&entry, place)?;
        }
    }
    Ok(())
}

/// The wrapper writes it once the distribution is unpacked.
fn is_marker(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "ok")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
