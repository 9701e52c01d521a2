//! Finds the paths on this machine that a command must never see.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::folders::readable_entries;
use super::host::Host;
use super::{maven, settings};
use crate::config::FLEET_FILE;

/// Anyone may read these, but they tend to hold secrets.
const SYSTEM_SECRETS: &str = "/etc/environment /etc/botfleet /etc/default/botfleet \
                              /etc/systemd/system /etc/apt/auth.conf /etc/apt/auth.conf.d";
/// Hidden even if a project or a workspace contains the user's home.
const USER_SECRETS: &str = ".ssh .aws .azure .gnupg .kube .docker .netrc .npmrc .pypirc \
                            .git-credentials .config .cargo/credentials .cargo/credentials.toml \
                            .local/share/keyrings";
const WORLD_READ_BIT: u32 = 0o004;

/// The paths to hide even where they lie in a readable folder.
pub fn private_paths(host: &Host) -> Vec<PathBuf> {
    let mut paths = vec![host.home.clone()];
    // These two may be links to files outside the home.
    paths.extend([".env", FLEET_FILE].map(|name| host.home.join(name)));
    paths.extend(SYSTEM_SECRETS.split(' ').map(PathBuf::from));
    if let Some(user_home) = host.user_home() {
        paths.extend(USER_SECRETS.split(' ').map(|name| user_home.join(name)));
    }
    paths.extend(settings::system_files_with_credentials());
    if let Some(file) = maven::global_settings_with_credentials(host) {
        paths.push(file);
    }
    // A gateway that runs as root owns /etc/shadow, so file modes alone would not keep a
    // command out.
    collect_not_world_readable(Path::new("/etc"), &mut paths);
    paths
}

fn collect_not_world_readable(folder: &Path, found: &mut Vec<PathBuf>) {
    let entries = readable_entries(folder)
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    for entry in entries {
        let Ok(metadata) = entry.metadata() else {
            continue;
        };
        if metadata.permissions().mode() & WORLD_READ_BIT == 0 {
            found.push(entry.path());
        } else if metadata.is_dir() {
            collect_not_world_readable(&entry.path(), found);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn file_that_is_not_world_readable_is_found() {
        let folder = tempfile::tempdir().unwrap();
        for (name, mode) in [("passwd", 0o644), ("shadow", 0o640)] {
            fs::write(folder.path().join(name), "").unwrap();
            fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode))
                .unwrap();
        }
        let mut found = Vec::new();
        collect_not_world_readable(folder.path(), &mut found);
        assert_eq!(found, [folder.path().join("shadow")]);
    }
}
