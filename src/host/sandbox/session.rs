//! A coding agent: confined like a command, but with input, and with its own login.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::host::{Host, find};
use super::login::LoginPlan;
use super::network::{Link, RefusedHosts};
use super::plan::{Launch, Layout, Plan, Request, Role, Walls, about, not_installed};
use super::view::Access;
use super::{Kind, confine, variables};
use crate::base::secret::Secret;
use crate::config::{Network, Runtime, SandboxSettings};

/// It keeps a command from typing into the gateway's terminal. A pane holds nothing but the agent.
const NO_TERMINAL: &str = "--new-session";

pub struct Session {
    pub runtime: std::sync::Arc<Runtime>,
    pub arguments: Vec<String>,
    /// These take the place of the runtime's.
    pub env: Vec<(String, Secret)>,
    pub workspace: PathBuf,
    /// For its copy of the login, and for its sessions, which last from one start to the next.
    pub private: PathBuf,
    pub readable: Vec<PathBuf>,
    pub cache: PathBuf,
    pub credentials: crate::config::Credentials,
    pub network: Network,
    /// Where the hosts that it is refused are noted.
    pub refused: RefusedHosts,
    /// With this, it runs in the one pane of a tmux server that listens here, outside the walls.
    pub tmux_socket: Option<PathBuf>,
}

/// This program's file, for others to start.
pub fn own_binary() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // Linux adds this once an upgrade has replaced the file.
    Ok(path
        .to_str()
        .and_then(|text| text.strip_suffix(" (deleted)"))
        .map_or(path.clone(), PathBuf::from))
}

pub(super) fn locate(host: &Host, program: &str) -> io::Result<PathBuf> {
    let found = match program.contains('/') {
        true => std::path::absolute(program)
            .ok()
            .filter(|file| file.is_file()),
        false => find(host.path(), program),
    };
    found.ok_or_else(|| not_installed(program))
}

impl Session {
    pub(super) fn plan(
        self,
        host: &Host,
        kind: Kind,
        settings: SandboxSettings,
    ) -> io::Result<(Plan, Link)> {
        let Self {
            runtime,
            arguments,
            env,
            workspace,
            private,
            mut readable,
            cache,
            mut credentials,
            network,
            tmux_socket,
            ..
        } = self;
        let program = locate(host, &runtime.program)?;
        readable.extend(runtime.readable.iter().cloned().chain([program.clone()]));

        private_folder(&private)?;
        let private = private.canonicalize()?;
        let copy = LoginPlan::new(&runtime, &private, &workspace)?;
        readable.extend(copy.installation_of(&program));
        readable.extend(copy.installation_of(&program.canonicalize()?));
        let mut redirect = |text: &str| match copy.installation_of(text.as_ref()) {
            Some(installation) => {
                readable.push(installation);
                text.to_owned()
            }
            None => copy.redirect(text),
        };
        credentials.env.push((
            "HOME".into(),
            Secret::unlisted(copy.login.home().display().to_string()),
        ));
        for (name, value) in &copy.proxies {
            credentials
                .env
                .push((name.clone(), Secret::unlisted(value.clone())));
        }
        let arguments: Vec<_> = arguments.iter().map(|word| redirect(word)).collect();
        for (name, value) in runtime.env.iter().chain(&env) {
            credentials
                .env
                .push((name.clone(), Secret::unlisted(redirect(value.expose()))));
        }
        let request = Request {
            command: String::new(),
            workspace,
            readable,
            cache,
            network,
            credentials,
            settings,
        };
        let Layout {
            launch,
            mut view,
            mut scratch,
            link,
        } = request.lay_out(host, kind)?;

        view.add(copy.shared.iter().chain([&private]), Access::Write);
        for (name, target) in &copy.links {
            scratch.link_as(name, target);
        }
        scratch.login = Some(Box::new(copy.login));
        let mut launch = Launch {
            program,
            args: arguments.into_iter().map(Into::into).collect(),
            ..launch
        };
        if tmux_socket.is_some() {
            launch
                .env
                .retain(|name, _| name != "CI" && name != "NO_COLOR");
            launch.env.insert("TERM".into(), "screen-256color".into());
        }
        let walls = launch.wall_in(host, kind, view, &scratch, &link)?;
        let plan = match tmux_socket {
            Some(socket) => Plan {
                launch: tmux_server(host, &socket, launch, walls)?,
                role: Role::Session {
                    scratch,
                    walls: Walls::Open { network: true },
                },
            },
            None => Plan {
                launch,
                role: Role::Session { scratch, walls },
            },
        };
        Ok((plan, link))
    }
}

/// A tmux server can make its clients run commands, so it must not be one that the agent controls.
fn tmux_server(host: &Host, socket: &Path, mut agent: Launch, walls: Walls) -> io::Result<Launch> {
    private_folder(socket.parent().unwrap_or(socket))?;
    if let Walls::Bubblewrap = walls {
        agent.args.retain(|argument| argument != NO_TERMINAL);
    }
    let mut env = variables::for_server(host);
    env.insert(
        confine::ORDERS.into(),
        serde_json::to_string(&(&agent, walls))?,
    );
    let args = ["-D", "-u", "-f", "/dev/null", "-S"]
        .into_iter()
        .map(Into::into)
        .chain([socket.into()])
        .collect();
    Ok(Launch {
        program: locate(host, "tmux")?,
        args,
        env,
        cwd: "/".into(),
        limits: agent.limits,
    })
}

/// What a tmux server of [`Session`] runs in its pane.
pub fn pane_command() -> io::Result<[std::ffi::OsString; 3]> {
    Ok([
        own_binary()?.into(),
        confine::SUBCOMMAND.into(),
        confine::IN_A_PANE.into(),
    ])
}

fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(about(path))
}
