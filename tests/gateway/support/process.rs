//! A child process whose output can be waited on. It is killed when dropped.

use std::process::{ExitStatus, Stdio};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::{Child, Command},
    task::JoinSet,
};

use super::watched::{WAIT_TIMEOUT, Watched, within};

/// How many of the last lines of each output are printed when a test fails.
const MAX_SHOWN_LINES: usize = 80;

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

/// A child process and what it has printed so far.
pub struct Process {
    child: Child,
    readers: JoinSet<()>,
    pub stdout: Lines,
    pub stderr: Lines,
}

/// The lines that a process has written to one of its outputs.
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

    async fn read_from(self, pipe: impl AsyncRead + Unpin) {
        let mut pipe = BufReader::new(pipe).split(b'\n');
        while let Ok(Some(line)) = pipe.next_segment().await {
            self.0
                .update(|lines| lines.push(String::from_utf8_lossy(&line).into()));
        }
    }
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_stdin(command, Stdio::null())
    }

    pub fn spawn_with_stdin(command: &mut Command, input: Stdio) -> Self {
        let spawned = command
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let mut child = spawned.unwrap_or_else(|error| {
            panic!("cannot run {:?}: {error}", command.as_std().get_program())
        });

        let stdout = Lines::default();
        let stderr = Lines::default();
        let mut readers = JoinSet::new();
        readers.spawn(stdout.clone().read_from(child.stdout.take().unwrap()));
        readers.spawn(stderr.clone().read_from(child.stderr.take().unwrap()));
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
        let status = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    /// Waits for the process to end and for all of its output.
    pub async fn exit(&mut self) -> ExitStatus {
        let status = within(WAIT_TIMEOUT, "the process to exit", self.child.wait())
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
    pub async fn wait_while_running<R>(&mut self, ready: impl Future<Output = R>) -> R {
        tokio::select! {
            reached = ready => return reached,
            _ = self.child.wait() => {}
        }
        panic!("the process ended early with {}", self.exit().await);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for output in [&self.stdout, &self.stderr] {
            output.0.read(|lines| {
                let first_shown = lines.len().saturating_sub(MAX_SHOWN_LINES);
                for line in &lines[first_shown..] {
                    eprintln!("| {line:.400}");
                }
            });
        }
    }
}

/// Returns true if the test is running under `unshare`. Otherwise it runs the whole test again
/// there, after the shell command `setup`, checks that it passed, and returns false.
pub fn is_in_namespaces(kinds: &str, setup: &str) -> bool {
    is_in_namespaces_as(0, kinds, setup)
}

/// Like `is_in_namespaces`, but the test runs as `user`. `setup` still runs as root.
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
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && printed.contains("1 passed"),
        "{printed}"
    );
    println!("{printed}");
    false
}
