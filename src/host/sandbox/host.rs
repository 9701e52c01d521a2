//! What on this machine a command needs, and what it must never see.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::view::{Access, View};
use super::{maven, settings};
use crate::config::Env;

/// `resolv.conf` is named because it is often a link into `/run`.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf /nix/store \
                      /snap /home/linuxbrew/.linuxbrew /sys/devices/system/cpu /sys/fs/cgroup \
                      /sys/kernel/mm";
/// Anyone may read these, but they tend to hold secrets.
const SYSTEM_SECRETS: &str = "/etc/environment /etc/botfleet /etc/default/botfleet \
                              /etc/systemd/system /etc/apt/auth.conf /etc/apt/auth.conf.d";
/// Hidden even if a project or a workspace contains the user's home.
const USER_SECRETS: &str = ".ssh .aws .azure .gnupg .kube .docker .netrc .npmrc .pypirc \
                            .git-credentials .config .cargo/credentials .cargo/credentials.toml \
                            .local/share/keyrings";
/// Never opened as a whole just because a variable names them.
const SHARED: &str = "/tmp /var/tmp /run /var/run /dev/shm /proc /home";

/// The variable that locates a toolchain, and its usual place in the user's home.
pub const TOOLCHAINS: [(&str, &str); 10] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("FNM_DIR", ".local/share/fnm"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("RBENV_ROOT", ".rbenv"),
    ("SDKMAN_CANDIDATES_DIR", ".sdkman/candidates"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
];
/// What the programs in a `bin` folder need next to it: the parts of Python, Node, conda, Maven and
/// Java.
const BESIDE_BIN: &str = "lib lib64 libexec include pyvenv.cfg ssl/openssl.cnf ssl/cacert.pem \
                          boot conf/logging conf/security conf/logging.properties";
const GO_ROOT_SIGN: &str = "pkg/tool";

pub struct Host {
    /// The botfleet home.
    pub home: PathBuf,
    pub env: Env,
}

impl Host {
    pub fn path(&self) -> &str {
        self.env
            .get("PATH")
            .unwrap_or("/usr/local/bin:/usr/bin:/bin")
    }

    pub fn shell(&self) -> PathBuf {
        find("/bin:/usr/bin", "bash")
            .or_else(|| find(self.path(), "bash"))
            .unwrap_or_else(|| "/bin/sh".into())
    }

    pub fn user_home(&self) -> Option<PathBuf> {
        self.env
            .get("HOME")
            .map(PathBuf::from)
            .or_else(std::env::home_dir)
    }

    /// Where `variable` points, or else `usual` in the user's home.
    pub fn locate(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        self.env
            .get(variable)
            .map(PathBuf::from)
            .or_else(|| Some(self.user_home()?.join(usual)))
    }

    /// The system's folders, and those of `implied` that give nothing private away.
    pub fn view(&self, implied: &[PathBuf]) -> View {
        let real = |path: &Path| path.canonicalize().ok();
        let whole = SHARED
            .split(' ')
            .map(PathBuf::from)
            .chain(self.user_home())
            .chain([std::env::temp_dir()]);
        let whole: Vec<_> = whole.filter_map(|path| real(&path)).collect();
        let home = real(&self.home);
        let harmless = |path: PathBuf| {
            !whole.iter().any(|folder| folder.starts_with(&path))
                && !home.as_ref().is_some_and(|home| path.starts_with(home))
        };
        let mut view = View::default();
        view.add(SYSTEM.split(' '), Access::Read);
        view.add(
            implied
                .iter()
                .filter(|path| path.is_absolute() && real(path).is_some_and(harmless)),
            Access::Read,
        );
        view
    }

    pub fn toolchains(&self) -> Vec<PathBuf> {
        let mut found: Vec<_> = TOOLCHAINS
            .iter()
            .filter_map(|(name, usual)| self.locate(name, usual))
            .collect();
        let mut bins = BTreeSet::new();
        for folder in std::env::split_paths(self.path())
            .filter(|folder| folder.is_absolute() && !is_system(folder))
        {
            // Installers such as pipx put only a link on the PATH.
            let links = entries(&folder)
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            let targets = links.filter_map(|link| link.path().canonicalize().ok());
            for program in targets.filter(|target| !is_system(target) && is_program(target)) {
                bins.extend(
                    program
                        .parent()
                        .filter(|parent| parent.ends_with("bin"))
                        .map(Path::to_owned),
                );
                found.push(program);
            }
            bins.insert(folder);
        }
        for bin in bins {
            match bin.parent().filter(|_| bin.ends_with("bin")) {
                Some(root) if root.join(GO_ROOT_SIGN).is_dir() => found.push(root.into()),
                Some(root) if Some(root) != self.user_home().as_deref() => {
                    found.extend(BESIDE_BIN.split(' ').map(|name| root.join(name)));
                }
                _ => {}
            }
            found.push(bin);
        }
        found
    }

    pub fn private(&self) -> Vec<PathBuf> {
        let mut private = vec![self.home.clone()];
        // They may be links to files elsewhere.
        private.extend([".env", crate::config::FILE].map(|name| self.home.join(name)));
        private.extend(SYSTEM_SECRETS.split(' ').map(PathBuf::from));
        private.extend(
            self.user_home()
                .iter()
                .flat_map(|home| USER_SECRETS.split(' ').map(|name| home.join(name))),
        );
        private.extend(settings::system_files_with_credentials());
        private.extend(maven::installations_credentials(self));
        // A gateway that runs as root owns /etc/shadow, so file modes alone would not keep a
        // command out.
        not_for_everyone(Path::new("/etc"), &mut private);
        private
    }
}

/// Looks in the absolute folders of `path` only: the others depend on the current folder.
pub fn find(path: &str, program: &str) -> Option<PathBuf> {
    std::env::split_paths(path)
        .map(|folder| folder.join(program))
        .find(|file| file.is_absolute() && is_program(file))
}

fn is_program(file: &Path) -> bool {
    file.metadata()
        .is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
}

fn is_system(path: &Path) -> bool {
    SYSTEM.split(' ').any(|folder| path.starts_with(folder))
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn not_for_everyone(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in
        entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
    {
        match entry.metadata() {
            Ok(about) if about.permissions().mode() & 0o004 == 0 => found.push(entry.path()),
            Ok(about) if about.is_dir() => not_for_everyone(&entry.path(), found),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_its_owner_may_read_is_found() {
        let folder = tempfile::tempdir().unwrap();
        for (name, mode) in [("passwd", 0o644), ("shadow", 0o640)] {
            fs::write(folder.path().join(name), "").unwrap();
            fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode))
                .unwrap();
        }
        let mut found = Vec::new();
        not_for_everyone(folder.path(), &mut found);
        assert_eq!(found, [folder.path().join("shadow")]);
    }
}
