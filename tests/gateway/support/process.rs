//! A child process whose output can be waited on. It is killed when dropped.

use std::process::{ExitStatus, Stdio};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::{Child, Command},
    task::JoinSet,
};

use super::watched::{PATIENCE, Watched, within};

/// The value of a variable that an ignored test cannot do without.
pub fn required_env(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("this test needs {name}; .ci/run shows how to set it"))
}

/// Whether any process has `mark` in its command line.
pub fn is_running(mark: &str) -> bool {
    let listed = std::process::Command::new("ps")
        .args(["-A", "-ww", "-o", "args"])
        .output()
        .unwrap();
    String::from_utf8_lossy(&listed.stdout).contains(mark)
}

pub struct Process {
    child: Child,
    readers: JoinSet<()>,
    pub stdout: Lines,
    pub stderr: Lines,
}

#[derive(Clone, Default)]
pub struct Lines(Watched<Vec<String>>);

impl Lines {
    pub fn text(&self) -> String {
        self.0.read(|lines| lines.join("\n"))
    }

    /// Waits for a line that holds all of `needles`.
    pub async fn line(&self, needles: &[&str]) -> String {
        self.line_where(&format!("{needles:?}"), |line| {
            needles.iter().all(|needle| line.contains(needle))
        })
        .await
    }

    pub async fn line_where(&self, what: &str, wanted: impl Fn(&str) -> bool) -> String {
        self.0
            .until(&format!("a line with {what}"), |lines| {
                lines.iter().find(|line| wanted(line)).cloned()
            })
            .await
    }

    async fn fill(self, pipe: impl AsyncRead + Unpin) {
        let mut pipe = BufReader::new(pipe).split(b'\n');
        while let Ok(Some(line)) = pipe.next_segment().await {
            self.0
                .update(|lines| lines.push(String::from_utf8_lossy(&line).into()));
        }
    }
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::reading(command, Stdio::null())
    }

    pub fn reading(command: &mut Command, input: Stdio) -> Self {
        let spawned = command
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let mut child = spawned.unwrap_or_else(|error| {
            panic!("cannot run {:?}: {error}", command.as_std().get_program())
        });
        let (stdout, stderr, mut readers) = (Lines::default(), Lines::default(), JoinSet::new());
        readers.spawn(stdout.clone().fill(child.stdout.take().unwrap()));
        readers.spawn(stderr.clone().fill(child.stderr.take().unwrap()));
        Self {
            child,
            readers,
            stdout,
            stderr,
        }
    }

    /// Sends a signal by name, such as `TERM`.
    pub async fn signal(&self, name: &str) {
        let kill = format!(
            "kill -{name} {}",
            self.child.id().expect("the process is running")
        );
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .await
                .unwrap()
                .success()
        );
    }

    /// Waits for the process to end and for all of its output.
    pub async fn exit(&mut self) -> ExitStatus {
        let status = within(PATIENCE, "the process to exit", self.child.wait())
            .await
            .unwrap();
        while self.readers.join_next().await.is_some() {}
        status
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn kill(&mut self) {
        // It may have ended by itself.
        let _ = self.child.start_kill();
        self.exit().await;
    }

    /// Waits for `ready`, and fails at once if the process exits first.
    pub async fn reach<R>(&mut self, ready: impl Future<Output = R>) -> R {
        tokio::select! {
            reached = ready => return reached,
            _ = self.child.wait() => {}
        }
        panic!("the process ended early with {}", self.exit().await);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for lines in [&self.stdout, &self.stderr] {
                lines.0.read(|lines| {
                    lines
                        .iter()
                        .rev()
                        .take(80)
                        .rev()
                        .for_each(|line| eprintln!("| {line:.400}"))
                });
            }
        }
    }
}

/// Runs this test again under `unshare` after `setup`, unless it is there already. Returns whether
/// it is.
pub fn is_in_namespaces(kinds: &str, setup: &str) -> bool {
    is_in_namespaces_as(0, kinds, setup)
}

/// The same as this user. `setup` runs as root either way.
pub fn is_in_namespaces_as(user: u32, kinds: &str, setup: &str) -> bool {
    const INSIDE: &str = "BOTFLEET_TEST_IS_INSIDE";
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let become_user = if user == 0 {
        String::new()
    } else {
        format!("unshare --map-user={user} --map-group={user}")
    };
    let mut unshare = std::process::Command::new("unshare");
    unshare.args([
        "--map-root-user",
        kinds,
        "sh",
        "-c",
        &format!(r#"{setup} && exec {become_user} "$0" --ignored --nocapture --exact "$1""#),
    ]);
    unshare
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap());
    let output = unshare.env(INSIDE, "1").output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && said.contains("1 passed"),
        "{said}"
    );
    println!("{said}");
    false
}
