//! Works out what a command or coding agent gets: its variables, files, network and limits.

use std::io;
use std::path::{Path, PathBuf};

use super::hidden::{self, Surroundings};
use super::host::Host;
use super::limits::ResourceLimits;
use super::network::{CommandNetwork, NetworkRequest};
use super::plan::{LaunchSpec, ReaperPlan, with_path};
use super::private_paths::private_paths;
use super::scratch::Scratch;
use super::settings::PackageSettings;
use super::view::{Access, FileView};
use super::{CommandSpec, SandboxKind, gradle, own_binary, stand_in, variables};
use crate::config::{Credentials, Network, SandboxSettings};

/// What to run and what it may use. It owns its data, so that it can move to a blocking thread.
pub struct SandboxRequest {
    pub command: String,
    pub workspace: PathBuf,
    pub readable: Vec<PathBuf>,
    pub cache: PathBuf,
    pub network: Network,
    pub credentials: Credentials,
    pub settings: SandboxSettings,
}

/// The parts of a command's sandbox. A caller may adjust them before [`LaunchSpec::confine`].
pub struct PreparedCommand {
    pub launch: LaunchSpec,
    pub view: FileView,
    pub scratch: Scratch,
    pub network: CommandNetwork,
}

impl SandboxRequest {
    pub fn new(spec: &CommandSpec, settings: SandboxSettings) -> Self {
        Self {
            command: spec.command.into(),
            workspace: spec.workspace.into(),
            readable: spec.readable.into(),
            cache: spec.cache.into(),
            network: spec.network.clone(),
            credentials: spec.credentials.clone(),
            settings,
        }
    }

    /// This blocks, since it reads and writes files.
    pub fn prepare(&self, host: &Host, kind: SandboxKind) -> io::Result<PreparedCommand> {
        let workspace = self
            .workspace
            .canonicalize()
            .map_err(with_path(&self.workspace))?;
        std::fs::create_dir_all(&self.cache).map_err(with_path(&self.cache))?;
        let cache = self.cache.canonicalize()?;
        if host.home.canonicalize().is_ok_and(|home| home == workspace) {
            return Err(io::Error::other(
                "the botfleet home cannot be a workspace; use another folder",
            ));
        }

        let mut scratch = Scratch::new()?;
        scratch.cache = Some(cache.clone());
        let mut settings = PackageSettings::read(host);
        let mut env = variables::for_command(host, &scratch, &cache);
        env.extend(variables::expose(&self.credentials.env));
        if matches!(kind, SandboxKind::Bubblewrap | SandboxKind::Landlock) {
            variables::redirect_java_folders(&mut env, &scratch);
        }
        let network_request = NetworkRequest {
            host,
            kind,
            network: &self.network,
            unprotected_store_port: self.settings.unprotected_store_port,
        };
        let network = network_request.prepare(&mut env, &mut settings)?;

        settings.install_cargo(&cache).map_err(with_path(&cache))?;
        scratch.add_files(settings.home_files(&cache));
        scratch.add_files(vec![variables::pnpm_settings(&cache)]);
        scratch.add_credential_links(host, &self.credentials.files);

        let mut implied = implied_paths(host, kind, &settings, &workspace);
        if let Some(distributions) = gradle::link_distributions(host, &cache) {
            implied.push(distributions);
        }
        let mut view = host.base_view(&implied);
        view.add(&self.readable, Access::Read);
        stand_in::hide_other_projects(host, self.readable.iter().chain([&workspace]), &mut view);
        stand_in::show_mirrors(host, kind, &self.readable, &mut view, &mut env);
        view.add([&self.workspace, &self.cache], Access::Write);
        view.add(private_paths(host), Access::Hidden);
        view.add(&self.credentials.files, Access::Lent);
        // Inside the sandbox, this binary opens the proxy's ports and tunnels ssh.
        view.add([own_binary()?], Access::Read);

        let writable_folders = vec![workspace.clone(), cache, scratch.root.clone()];
        let limits = ResourceLimits::new(&self.settings, writable_folders);
        let launch = LaunchSpec {
            program: host.shell(),
            args: vec!["-c".into(), (&self.command).into()],
            env,
            cwd: workspace,
            limits: Some(limits),
        };
        Ok(PreparedCommand {
            launch,
            view,
            scratch,
            network,
        })
    }
}

/// What a command was shown, kept to explain its failure.
pub struct ShownFiles {
    view: FileView,
    workspace: PathBuf,
    private_home: PathBuf,
}

impl ShownFiles {
    /// This blocks, since it looks paths up.
    pub fn hidden_paths(&self, host: &Host, command: &str, output: &str) -> Vec<PathBuf> {
        let user_home = host.user_home();
        let surroundings = Surroundings {
            workspace: &self.workspace,
            user_home: user_home.as_deref(),
            private_home: &self.private_home,
            is_visible: &|path| self.view.shows(path),
            is_secret: &|path| self.view.withholds(path),
        };
        hidden::hidden_paths(command, output, &surroundings)
    }
}

impl ReaperPlan {
    pub fn for_command(
        host: &Host,
        kind: SandboxKind,
        request: &SandboxRequest,
    ) -> io::Result<(Self, CommandNetwork, ShownFiles)> {
        let PreparedCommand {
            launch,
            view,
            scratch,
            network,
        } = request.prepare(host, kind)?;
        let mut shown = ShownFiles {
            view: view.clone(),
            workspace: launch.cwd.clone(),
            private_home: scratch.home(),
        };
        shown.view.add_resolved(scratch.root.clone(), Access::Write);
        let plan = Self::confined(host, kind, launch, view, scratch, &network)?;
        Ok((plan, network, shown))
    }
}

/// The paths that nobody listed, but that the user's toolchains, settings and variables need.
fn implied_paths(
    host: &Host,
    kind: SandboxKind,
    settings: &PackageSettings,
    workspace: &Path,
) -> Vec<PathBuf> {
    let mut paths = host.toolchain_paths();
    paths.extend_from_slice(&settings.paths);
    paths.extend(variables::paths(host));
    if kind == SandboxKind::Landlock {
        paths.extend(PackageSettings::cargo_files_above(workspace));
    }
    paths
}
