//! Finds a Node project's package manager, and the way to call it on this machine.

use crate::config::proposal::commands::when_changed;
use crate::config::proposal::folder::Folder;

const NPM_LOCK_FILES: [&str; 2] = ["package-lock.json", "npm-shrinkwrap.json"];
const NPM_EVERY_MEMBER: &str = "npm run --workspaces --if-present";
/// Unlike `npm ci`, this keeps what is installed. It follows the lock file too, and writes none.
const NPM_UPDATE: &str = "npm install --no-save --no-audit --no-fund";
const NPM_RECORD: &str = "node_modules/.installed-from";
const INSTALL_SCRIPTS: [&str; 4] = ["preinstall", "install", "postinstall", "prepare"];
const PNPM_LOCK_FILE: &str = "pnpm-lock.yaml";
const PNPM_WORKSPACE_FILE: &str = "pnpm-workspace.yaml";
const YARN_LOCK_FILE: &str = "yarn.lock";

/// The commands of one package manager.
pub struct Manager {
    /// The words that call it.
    pub program: String,
    pub install: String,
    pub keep: &'static [&'static str],
    /// Followed by a script's name, it runs that in each member of a workspace that has it.
    every_member: String,
}

/// The folder that has the lock file: the workspace that `package` belongs to, or else its own.
pub fn find_root(package: &Folder) -> Folder {
    let has_own_lock = [PNPM_LOCK_FILE, YARN_LOCK_FILE]
        .iter()
        .chain(&NPM_LOCK_FILES)
        .any(|name| package.has(name));
    if has_own_lock {
        return package.clone();
    }
    let workspace = package.find_upwards(is_workspace);
    workspace.unwrap_or_else(|| package.clone())
}

pub fn is_workspace(folder: &Folder) -> bool {
    folder.has(PNPM_WORKSPACE_FILE) || !folder.read_json("package.json")["workspaces"].is_null()
}

/// Whether installing runs code of the package's own, even if it has no dependencies.
pub fn has_install_script(folder: &Folder) -> bool {
    let scripts = &folder.read_json("package.json")["scripts"];
    folder.has("binding.gyp") || INSTALL_SCRIPTS.iter().any(|name| scripts[name].is_string())
}

impl Manager {
    pub fn of(root: &Folder, has_program: &dyn Fn(&str) -> bool) -> Self {
        let manifest = root.read_json("package.json");
        let declared = manifest["packageManager"].as_str().unwrap_or_default();
        let (name, version) = parse_declared(declared);
        match name {
            "pnpm" => Self::pnpm(root, version, has_program),
            "yarn" => Self::yarn(root, version, has_program),
            "npm" => Self::npm(root),
            _ if root.has(PNPM_LOCK_FILE) || root.has(PNPM_WORKSPACE_FILE) => {
                Self::pnpm(root, None, has_program)
            }
            _ if root.has(YARN_LOCK_FILE) => Self::yarn(root, None, has_program),
            _ => Self::npm(root),
        }
    }

    pub fn in_every_member(&self, script: &str) -> String {
        format!("{} {script}", self.every_member)
    }

    fn npm(root: &Folder) -> Self {
        // Such an installation writes outside `node_modules`, so it must run on every checkout.
        let install = if !root.is_project() {
            // In a member's folder, npm would leave out the tools that the root lists.
            format!("{NPM_UPDATE} --prefix {}", root.path_to(""))
        } else if is_workspace(root) || has_install_script(root) {
            NPM_UPDATE.into()
        } else {
            npm_clean_install(root)
        };
        Self {
            program: "npm".into(),
            install,
            keep: &["node_modules"],
            every_member: NPM_EVERY_MEMBER.into(),
        }
    }

    fn pnpm(root: &Folder, version: Option<&str>, has_program: &dyn Fn(&str) -> bool) -> Self {
        let lock = root.read(PNPM_LOCK_FILE);
        let version = version.unwrap_or_else(|| pnpm_version_for(&lock));
        // Unlike corepack, npx puts it on the PATH for the scripts that call it.
        let program = installed_or_fetched("pnpm", &format!("pnpm@{version}"), has_program);
        let option = if root.has(PNPM_LOCK_FILE) {
            "--frozen-lockfile"
        } else {
            "--no-lockfile"
        };
        Self {
            install: format!("{program} install {option}"),
            every_member: format!("{program} --recursive run"),
            program,
            keep: &["node_modules"],
        }
    }

    fn yarn(root: &Folder, version: Option<&str>, has_program: &dyn Fn(&str) -> bool) -> Self {
        let is_berry = match version {
            Some(version) => !version.starts_with("1."),
            None => root.has(".yarnrc.yml") || root.read(YARN_LOCK_FILE).contains("__metadata:"),
        };
        // Yarn 1 hands over to a release in the repository, and refuses any other later one.
        let has_own_release = root.read(".yarnrc.yml").contains("yarnPath:");
        let program = if !is_berry || has_own_release {
            installed_or_fetched("yarn", "yarn@1", has_program)
        } else if version.is_some() && has_program("corepack") {
            "corepack yarn".into()
        } else {
            let package = format!("-p @yarnpkg/cli-dist@{} yarn", version.unwrap_or("4"));
            format!("npx -y {package}")
        };

        let option = match (is_berry, root.has(YARN_LOCK_FILE)) {
            (true, true) => "--immutable",
            (true, false) => "--no-immutable",
            (false, true) => "--frozen-lockfile",
            (false, false) => "--no-lockfile",
        };
        let every_member = if is_berry {
            format!("{program} workspaces foreach --all --topological-dev run")
        } else {
            // Yarn 1 fails at a member that lacks the script.
            NPM_EVERY_MEMBER.into()
        };
        let keep: &[&str] = if is_berry {
            &["node_modules", ".yarn/cache", ".yarn/unplugged"]
        } else {
            &["node_modules"]
        };
        Self {
            install: format!("{program} install {option}"),
            program,
            keep,
            every_member,
        }
    }
}

/// Installs from nothing, but only after a change.
fn npm_clean_install(root: &Folder) -> String {
    let lock = NPM_LOCK_FILES.into_iter().find(|name| root.has(name));
    let install = match lock {
        Some(_) => "npm ci",
        None => "rm -rf node_modules && npm install --no-package-lock",
    };
    let mut inputs = vec!["package.json".to_owned()];
    inputs.extend(lock.map(String::from));
    // npm makes no folder once a commit has removed the last dependency.
    let steps = [install.into(), "mkdir -p node_modules".into()];
    when_changed(&inputs, NPM_RECORD, &steps)
}

/// Splits a value such as `pnpm@10.2.0+sha512.…`. A version that is a URL counts as none.
fn parse_declared(declared: &str) -> (&str, Option<&str>) {
    let (name, rest) = declared.split_once('@').unwrap_or((declared, ""));
    let version = rest.split('+').next().unwrap_or_default();
    let is_plain = version.starts_with(|c: char| c.is_ascii_digit())
        && version
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    (name, is_plain.then_some(version))
}

/// A major version of pnpm that reads this lock file.
fn pnpm_version_for(lock: &str) -> &'static str {
    let format = lock.strip_prefix("lockfileVersion:").unwrap_or_default();
    match format.trim_start_matches([' ', '\'', '"']).chars().next() {
        Some('5') => "7",
        Some('6') => "8",
        _ => "10",
    }
}

fn installed_or_fetched(
    program: &str,
    package: &str,
    has_program: &dyn Fn(&str) -> bool,
) -> String {
    if has_program(program) || !has_program("npx") {
        return program.into();
    }
    format!("npx -y {package}")
}
