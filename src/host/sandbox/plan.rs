//! What the gateway tells a supervisor. It travels on a socket, since anyone can read a process's
//! arguments.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::host::Host;
use super::limits::{Limit, Limits};
use super::network::{self, Link, Reach, handover};
use super::scratch::Scratch;
use super::settings::Settings;
use super::view::{Access, Layer, View};
use super::{Job, Kind, bubblewrap, own_binary, variables};
use crate::base::secret::Secret;
use crate::config::{Credentials, Network, SandboxSettings};

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub launch: Launch,
    pub role: Role,
}

#[derive(Serialize, Deserialize)]
pub enum Role {
    Command {
        scratch: Scratch,
        walls: Walls,
    },
    /// It keeps its three streams apart, and the supervisor exits as it did.
    Session {
        scratch: Scratch,
        walls: Walls,
    },
    Server,
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    /// A lead's own programs have none.
    pub limits: Option<Limits>,
}

#[derive(Serialize, Deserialize)]
pub enum Walls {
    /// The launch's arguments say the rest.
    Bubblewrap,
    Landlock {
        layers: Vec<Layer>,
        reach: Reach,
    },
    Open {
        network: bool,
    },
}

/// A supervisor's answer.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Code(i32),
    Signal(i32),
    OverLimit(Limit),
    Failed(String),
}

/// A [`Job`] that can move to the thread that reads the disk.
pub struct Request {
    pub command: String,
    pub workspace: PathBuf,
    pub readable: Vec<PathBuf>,
    pub cache: PathBuf,
    pub network: Network,
    pub credentials: Credentials,
    pub settings: SandboxSettings,
}

/// What a request comes to, before any walls are put round it.
pub struct Layout {
    pub launch: Launch,
    pub view: View,
    pub scratch: Scratch,
    pub link: Link,
}

impl Request {
    pub fn of(job: &Job, settings: SandboxSettings) -> Self {
        Self {
            command: job.command.into(),
            workspace: job.workspace.into(),
            readable: job.readable.into(),
            cache: job.cache.into(),
            network: job.network.clone(),
            credentials: job.credentials.clone(),
            settings,
        }
    }

    pub fn lay_out(&self, host: &Host, kind: Kind) -> io::Result<Layout> {
        let workspace = self
            .workspace
            .canonicalize()
            .map_err(about(&self.workspace))?;
        std::fs::create_dir_all(&self.cache).map_err(about(&self.cache))?;
        let cache = self.cache.canonicalize()?;
        if host.home.canonicalize().is_ok_and(|home| home == workspace) {
            return Err(io::Error::other(
                "the botfleet home cannot be a workspace; use another folder",
            ));
        }
        let mut scratch = Scratch::new()?;
        let mut settings = Settings::read(host);
        let mut env = variables::for_command(host, &scratch, &cache);
        env.extend(exposed(&self.credentials.env));
        if matches!(kind, Kind::Bubblewrap | Kind::Landlock) {
            variables::move_javas_folders(&mut env, &scratch);
        }
        let unprotected_store_port = self.settings.unprotected_store_port;
        let wanted = network::Wanted {
            host,
            kind,
            network: &self.network,
            unprotected_store_port,
        };
        let link = wanted.link(&mut env, &mut settings)?;

        settings.install_cargo(&cache).map_err(about(&cache))?;
        scratch.add_files(settings.home_files(&cache));
        scratch.link(host, &self.credentials.files);

        let mut implied = host.toolchains();
        implied.extend(settings.paths.into_iter().chain(variables::paths(host)));
        implied.extend(super::gradle::lend_distributions(host, &cache));
        if kind == Kind::Landlock {
            implied.extend(Settings::cargo_files_above(&workspace));
        }
        let mut view = host.view(&implied);
        view.add(&self.readable, Access::Read);
        super::stand_in::hide_projects(host, self.readable.iter().chain([&workspace]), &mut view);
        super::stand_in::add(host, kind, &self.readable, &mut view, &mut env);
        view.add([&self.workspace, &self.cache], Access::Write);
        view.add(host.private(), Access::Hidden);
        view.add(&self.credentials.files, Access::Lent);
        // It opens the proxy's ports, and carries ssh through the proxy.
        view.add([own_binary()?], Access::Read);

        let limits = Limits::new(
            &self.settings,
            vec![workspace.clone(), cache, scratch.root.clone()],
        );
        let args = vec!["-c".into(), (&self.command).into()];
        let launch = Launch {
            program: host.shell(),
            args,
            env,
            cwd: workspace,
            limits: Some(limits),
        };
        Ok(Layout {
            launch,
            view,
            scratch,
            link,
        })
    }
}

impl Plan {
    pub fn for_command(host: &Host, kind: Kind, request: &Request) -> io::Result<(Self, Link)> {
        let Layout {
            launch,
            view,
            scratch,
            link,
        } = request.lay_out(host, kind)?;
        Ok((
            Self::confined(host, kind, launch, view, scratch, &link)?,
            link,
        ))
    }

    pub fn for_trusted(host: &Host, command: &str, folder: &Path) -> io::Result<Self> {
        let env = host
            .env
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let args = vec!["-c".into(), command.into()];
        let launch = Launch {
            program: host.shell(),
            args,
            env,
            cwd: folder.into(),
            limits: None,
        };
        Self::confined(
            host,
            Kind::Off,
            launch,
            View::default(),
            Scratch::new()?,
            &Link::Open,
        )
    }

    /// Without the machine's network, since some machines allow every namespace but a network's.
    pub fn for_probe(host: &Host, kind: Kind) -> io::Result<Self> {
        let scratch = Scratch::new()?;
        let args = vec!["-c".into(), ":".into()];
        let launch = Launch {
            program: "/bin/sh".into(),
            args,
            env: BTreeMap::new(),
            cwd: scratch.home(),
            limits: None,
        };
        Self::confined(host, kind, launch, host.view(&[]), scratch, &Link::Off)
    }

    pub fn for_server(
        host: &Host,
        program: &str,
        args: &[String],
        given: &[(String, Secret)],
        cwd: &Path,
    ) -> io::Result<Self> {
        let cwd = cwd.canonicalize().map_err(about(cwd))?;
        let mut env = variables::for_server(host);
        env.extend(exposed(given));
        let found = if program.contains('/') {
            Some(cwd.join(program)).filter(|file| file.is_file())
        } else {
            super::host::find(env.get("PATH").map_or("", String::as_str), program)
        };
        let program = found.ok_or_else(|| not_installed(program))?;
        Ok(Self {
            launch: Launch {
                program,
                args: args.iter().map(Into::into).collect(),
                env,
                cwd,
                limits: None,
            },
            role: Role::Server,
        })
    }

    fn confined(
        host: &Host,
        kind: Kind,
        mut launch: Launch,
        view: View,
        scratch: Scratch,
        link: &Link,
    ) -> io::Result<Self> {
        let walls = launch.wall_in(host, kind, view, &scratch, link)?;
        Ok(Self {
            launch,
            role: Role::Command { scratch, walls },
        })
    }
}

impl Launch {
    pub fn wall_in(
        &mut self,
        host: &Host,
        kind: Kind,
        mut view: View,
        scratch: &Scratch,
        link: &Link,
    ) -> io::Result<Walls> {
        view.add_resolved(scratch.root.clone(), Access::Write);
        Ok(match kind {
            Kind::Bubblewrap => {
                let bwrap = super::host::find(host.path(), "bwrap")
                    .ok_or_else(|| not_installed("bwrap"))?;
                let mut args = bubblewrap::arguments(&view, &scratch.temp(), &self.cwd, link);
                if let Some((_, ports)) = link.handover() {
                    args.push(own_binary()?.into());
                    args.extend(handover::arguments(&ports));
                }
                args.push(std::mem::replace(&mut self.program, bwrap).into());
                self.args.splice(..0, args);
                Walls::Bubblewrap
            }
            Kind::Landlock => Walls::Landlock {
                layers: view.layers(),
                reach: link.reach(),
            },
            Kind::None | Kind::Off => Walls::Open {
                network: matches!(link, Link::Open),
            },
        })
    }
}

/// One line of JSON.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

pub fn decode<T: DeserializeOwned>(from: impl Read) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(from).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn exposed(variables: &[(String, Secret)]) -> impl Iterator<Item = (String, String)> {
    variables
        .iter()
        .map(|(name, value)| (name.clone(), value.expose().to_owned()))
}

pub fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub fn not_installed(program: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::NotFound,
        format!("the program `{program}` was not found"),
    )
}
