//! Plans the launch of a coding agent. It is confined like a command, but it has input, and its own
//! copy of the user's login.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::binary::own_binary;
use super::host::{Host, find_program};
use super::login::LoginPlan;
use super::network::{CommandNetwork, RefusedHosts};
use super::plan::{Confinement, LaunchSpec, ProcessRole, ReaperPlan, program_not_found, with_path};
use super::request::{PreparedCommand, SandboxRequest};
use super::view::Access;
use super::{SandboxKind, confine, variables};
use crate::base::secret::Secret;
use crate::config::{Credentials, Network, Runtime, SandboxSettings};

/// The option of `bwrap` that keeps a command from typing into the gateway's terminal. An agent in
/// a tmux pane runs without it, since the pane holds nothing but the agent.
const NEW_SESSION_OPTION: &str = "--new-session";

/// A coding agent to start, and what it may use.
pub struct AgentProcessSpec {
    pub runtime: Arc<Runtime>,
    pub arguments: Vec<String>,
    /// These override the runtime's variables.
    pub env: Vec<(String, Secret)>,
    pub workspace: PathBuf,
    /// For its copy of the login, and for its sessions, which last from one start to the next.
    pub private_folder: PathBuf,
    pub readable: Vec<PathBuf>,
    pub cache: PathBuf,
    pub credentials: Credentials,
    pub network: Network,
    /// Where its proxy records the hosts that it refuses.
    pub refused_hosts: RefusedHosts,
    /// If set, the agent runs in the only pane of a tmux server that listens here. The server
    /// itself is not confined.
    pub tmux_socket: Option<PathBuf>,
}

pub(super) fn locate_program(host: &Host, program: &str) -> io::Result<PathBuf> {
    let found = if program.contains('/') {
        std::path::absolute(program)
            .ok()
            .filter(|file| file.is_file())
    } else {
        find_program(host.search_path(), program)
    };
    found.ok_or_else(|| program_not_found(program))
}

impl AgentProcessSpec {
    pub(super) fn into_plan(
        mut self,
        host: &Host,
        kind: SandboxKind,
        settings: SandboxSettings,
    ) -> io::Result<(ReaperPlan, CommandNetwork)> {
        let program = locate_program(host, &self.runtime.program)?;
        self.readable.extend_from_slice(&self.runtime.readable);
        self.readable.push(program.clone());

        create_private_folder(&self.private_folder)?;
        let login_folder = self.private_folder.canonicalize()?;
        let login_plan = LoginPlan::new(&self.runtime, &login_folder, &self.workspace)?;
        for path in [program.clone(), program.canonicalize()?] {
            if let Some(installation) = login_plan.installation_of(&path) {
                self.readable.push(installation);
            }
        }
        self.point_at_login_copy(&login_plan);

        let request = SandboxRequest {
            // The agent's program takes the place of the shell below.
            command: String::new(),
            workspace: self.workspace,
            readable: self.readable,
            cache: self.cache,
            network: self.network,
            credentials: self.credentials,
            settings,
        };
        let PreparedCommand {
            mut launch,
            mut view,
            mut scratch,
            network,
        } = request.prepare(host, kind)?;

        view.add(
            login_plan.shared.iter().chain([&login_folder]),
            Access::Write,
        );
        for (name, target) in &login_plan.links {
            scratch.add_link(name, target);
        }
        scratch.login = Some(Box::new(login_plan.login));

        launch.program = program;
        launch.args = self.arguments.into_iter().map(Into::into).collect();
        if self.tmux_socket.is_some() {
            launch
                .env
                .retain(|name, _| name != "CI" && name != "NO_COLOR");
            launch.env.insert("TERM".into(), "screen-256color".into());
        }
        let mut confinement = launch.confine(host, kind, view, &scratch, &network)?;
        if let Some(socket) = &self.tmux_socket {
            // The reaper starts the server, and the agent is confined in the server's pane.
            launch = tmux_server(host, socket, launch, confinement)?;
            confinement = Confinement::Open { network: true };
        }

        let role = ProcessRole::Session {
            scratch,
            confinement,
        };
        Ok((ReaperPlan { launch, role }, network))
    }

    /// Rewrites the arguments, and adds the agent's variables to its credentials, so that both name
    /// the copy of the login. A file that is not copied keeps its path, and becomes readable.
    fn point_at_login_copy(&mut self, login_plan: &LoginPlan) {
        let mut redirect = |text: &str| match login_plan.installation_of(text.as_ref()) {
            Some(installation) => {
                self.readable.push(installation);
                text.to_owned()
            }
            None => login_plan.redirect(text),
        };
        let mut set_variable = |name: &str, value: String| {
            self.credentials
                .env
                .push((name.into(), Secret::unredacted(value)));
        };

        set_variable("HOME", login_plan.login.home().display().to_string());
        for (name, value) in &login_plan.proxies {
            set_variable(name, value.clone());
        }
        for argument in &mut self.arguments {
            *argument = redirect(argument);
        }
        for (name, value) in self.runtime.env.iter().chain(&self.env) {
            set_variable(name, redirect(value.expose()));
        }
    }
}

/// The launch of a tmux server that has the agent's launch in its environment, for
/// [`pane_command`]. The server stays outside the sandbox: it can make its clients run commands, so
/// the agent must not control it.
fn tmux_server(
    host: &Host,
    socket: &Path,
    mut agent: LaunchSpec,
    confinement: Confinement,
) -> io::Result<LaunchSpec> {
    create_private_folder(socket.parent().unwrap_or(socket))?;
    if let Confinement::Bubblewrap = confinement {
        agent.args.retain(|argument| argument != NEW_SESSION_OPTION);
    }

    let mut env = variables::for_server(host);
    let spec = serde_json::to_string(&(&agent, confinement))?;
    env.insert(confine::SPEC_VARIABLE.into(), spec);
    let mut args = Vec::from(["-D", "-u", "-f", "/dev/null", "-S"].map(OsString::from));
    args.push(socket.into());
    Ok(LaunchSpec {
        program: locate_program(host, "tmux")?,
        args,
        env,
        cwd: "/".into(),
        limits: agent.limits,
    })
}

/// The command that an agent's tmux server runs in its pane. It confines and starts the agent.
pub fn pane_command() -> io::Result<[OsString; 3]> {
    Ok([
        own_binary()?.into(),
        confine::SUBCOMMAND.into(),
        confine::IN_A_PANE.into(),
    ])
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(with_path(path))
}
