//! Finds the paths on this machine that a command needs, such as toolchains.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::folders::readable_entries;
use super::view::{Access, FileView};
use crate::config::Env;

/// Every command may read these. `resolv.conf` is named because it is often a link into `/run`.
const SYSTEM_PATHS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf \
                            /nix/store /snap /home/linuxbrew/.linuxbrew /sys/devices/system/cpu \
                            /sys/fs/cgroup /sys/kernel/mm";
/// A variable or setting that names one of these does not make it readable.
const SHARED_FOLDERS: &str = "/tmp /var/tmp /run /var/run /dev/shm /proc /home";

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
/// A folder that has this is a Go installation, which is needed whole.
const GO_ROOT_MARKER: &str = "pkg/tool";
const ANY_EXECUTE_BIT: u32 = 0o111;

/// The machine that commands run on, as the gateway's environment describes it.
pub struct Host {
    /// The botfleet home.
    pub home: PathBuf,
    pub env: Env,
}

impl Host {
    pub fn search_path(&self) -> &str {
        self.env
            .get("PATH")
            .unwrap_or("/usr/local/bin:/usr/bin:/bin")
    }

    pub fn shell(&self) -> PathBuf {
        find_program("/bin:/usr/bin", "bash")
            .or_else(|| find_program(self.search_path(), "bash"))
            .unwrap_or_else(|| "/bin/sh".into())
    }

    pub fn user_home(&self) -> Option<PathBuf> {
        self.env
            .get("HOME")
            .map(PathBuf::from)
            .or_else(std::env::home_dir)
    }

    /// Where `variable` points, or else `default_path` in the user's home.
    pub fn locate(&self, variable: &str, default_path: &str) -> Option<PathBuf> {
        match self.env.get(variable) {
            Some(path) => Some(path.into()),
            None => Some(self.user_home()?.join(default_path)),
        }
    }

    /// A view of the system's folders and of the `implied` paths, which variables and settings
    /// name. A path is left out if it contains a shared folder or the user's home, or if it lies in
    /// the botfleet home.
    pub fn base_view(&self, implied: &[PathBuf]) -> FileView {
        let shared_folders: Vec<_> = SHARED_FOLDERS
            .split(' ')
            .map(PathBuf::from)
            .chain(self.user_home())
            .chain([std::env::temp_dir()])
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        let home = self.home.canonicalize().ok();
        let is_harmless = |path: PathBuf| {
            !shared_folders
                .iter()
                .any(|folder| folder.starts_with(&path))
                && !home.as_ref().is_some_and(|home| path.starts_with(home))
        };
        let harmless_paths = implied
            .iter()
            .filter(|path| path.is_absolute() && path.canonicalize().is_ok_and(is_harmless));

        let mut view = FileView::default();
        view.add(SYSTEM_PATHS.split(' '), Access::Read);
        view.add(harmless_paths, Access::Read);
        view
    }

    /// The paths outside the system's folders that the user's compilers and tools need.
    pub fn toolchain_paths(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = TOOLCHAINS
            .iter()
            .filter_map(|(variable, default_path)| self.locate(variable, default_path))
            .collect();

        let mut program_folders = BTreeSet::new();
        for folder in std::env::split_paths(self.search_path()) {
            if !folder.is_absolute() || is_system(&folder) {
                continue;
            }
            for program in linked_programs(&folder) {
                if let Some(parent) = program.parent()
                    && parent.ends_with("bin")
                {
                    program_folders.insert(parent.to_owned());
                }
                paths.push(program);
            }
            program_folders.insert(folder);
        }

        for folder in program_folders {
            if folder.ends_with("bin")
                && let Some(root) = folder.parent()
            {
                if root.join(GO_ROOT_MARKER).is_dir() {
                    paths.push(root.into());
                } else if Some(root) != self.user_home().as_deref() {
                    paths.extend(BESIDE_BIN.split(' ').map(|name| root.join(name)));
                }
            }
            paths.push(folder);
        }
        paths
    }
}

/// Looks only in the absolute folders of `search_path`: the others depend on the current folder.
pub fn find_program(search_path: &str, program: &str) -> Option<PathBuf> {
    std::env::split_paths(search_path)
        .map(|folder| folder.join(program))
        .find(|file| file.is_absolute() && is_program(file))
}

fn is_program(file: &Path) -> bool {
    let Ok(metadata) = file.metadata() else {
        return false;
    };
    metadata.is_file() && metadata.permissions().mode() & ANY_EXECUTE_BIT != 0
}

pub fn is_system(path: &Path) -> bool {
    SYSTEM_PATHS
        .split(' ')
        .any(|folder| path.starts_with(folder))
}

/// The programs outside the system's folders that the links in `folder` lead to. Installers such as
/// pipx put only a link on the `PATH`.
fn linked_programs(folder: &Path) -> Vec<PathBuf> {
    readable_entries(folder)
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .filter_map(|link| link.path().canonicalize().ok())
        .filter(|target| !is_system(target) && is_program(target))
        .collect()
}
