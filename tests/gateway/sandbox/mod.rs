//! The sandbox, through `botfleet sandbox`, which stands in for the gateway.
#![cfg(target_os = "linux")]

mod limits;
mod network;

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use self::limits::*;
use self::network::*;

/// A project that contains the botfleet home, which contains the workspace.
pub struct Machine {
    root: TempDir,
    kind: &'static str,
}

const WORKSPACE: &str = "project/home/data/work/bot";

impl Machine {
    fn new(kind: &'static str) -> Self {
        let machine = Self {
            root: tempfile::tempdir().unwrap(),
            kind,
        };
        for folder in [WORKSPACE, "tmp"] {
            fs::create_dir_all(machine.path(folder)).unwrap();
        }
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn work(&self, name: &str, text: &str) {
        self.write(&format!("{WORKSPACE}/{name}"), text);
    }

    /// The script finds the machine's root in `$R`.
    fn command(&self, options: &[&str], script: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_botfleet"));
        command
            .current_dir(self.path(WORKSPACE))
            .env("BOTFLEET_HOME", self.path("project/home"));
        command
            .env("TMPDIR", self.path("tmp"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
            .args(["sandbox", "--kind", self.kind, "--read"])
            .arg(self.path("project"))
            .args(options);
        command
            .arg("--")
            .arg(format!("R={}\n{script}", self.root.path().display()));
        command
    }

    fn run(&self, options: &[&str], script: &str) -> (i32, String) {
        finish(self.command(options, script).spawn().unwrap())
    }

    #[track_caller]
    fn succeed(&self, script: &str) -> String {
        let (code, output) = self.run(&[], script);
        assert_eq!(code, 0, "{output}");
        output
    }

    /// Starts a script that may call `$NAP`, and tells it the process id of the gateway in
    /// `$GATEWAY`.
    fn start(&self, options: &[&str], script: &str, env: &[(&str, PathBuf)]) -> Child {
        self.work(
            "nap",
            "touch \"started.$2\"; for _ in $(seq 600); do sleep 0.1; done",
        );
        let start =
            "until [ -s pid ]; do sleep 0.01; done; GATEWAY=$(cat pid); NAP=\"sh nap $R/napping\"";
        let child = self
            .command(options, &format!("{start}\n{script}"))
            .envs(env.iter().cloned())
            .spawn()
            .unwrap();
        self.work("pid", &child.id().to_string());
        child
    }

    fn nappers(&self) -> usize {
        let mark = self.path("napping").display().to_string();
        let lines = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
        lines
            .filter(|line| String::from_utf8_lossy(line).contains(&mark))
            .count()
    }
}

fn finish(mut child: Child) -> (i32, String) {
    // Held open, so that a command which inherited it would wait.
    let _input = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap() + &String::from_utf8_lossy(&output.stderr);
    (output.status.code().unwrap_or(-1), text)
}

#[track_caller]
fn until(what: &str, happened: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !happened() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn output_is_merged_and_plain_and_input_is_empty(machine: Machine) {
    let script =
        r"echo 一; echo 二 >/dev/stderr; cat; read x; printf '\033[31m三\033[0m\377\n'; exit 7";
    let (code, output) = machine.run(&[], script);
    assert!(
        code == 7 && output.starts_with("一\n二\n三\u{fffd}\n"),
        "{code} {output}"
    );
    assert_eq!(machine.run(&[], "kill -9 $$").0, 137);
    assert_eq!(machine.run(&[], "exec >&- 2>&-; sleep 0.2; exit 3").0, 3);
}

fn endless_output_is_stopped_cut_and_kept(machine: Machine) {
    let (code, output) = machine.run(&[], "echo first; yes 0123456789");
    assert!(
        code == 125 && output.starts_with("first\n") && output.contains("characters left out"),
        "{code}"
    );
    assert!(output.len() < 31_000);
    let kept = output
        .split("the whole output is in ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    assert_eq!(
        machine.path(WORKSPACE).join(kept).metadata().unwrap().len() >> 20,
        16
    );
}

fn no_descendant_outlives_the_end_a_time_out_or_the_gateway(machine: Machine) {
    for (ending, timeout, code) in [("exit", "60", 0), ("time", "3", 124), ("kill", "60", -1)] {
        let machine = Machine::new(machine.kind);
        let script = "trap '' TERM; setsid $NAP 1 & (setsid $NAP 2 &); $NAP 3 & until [ -e end ]; \
                      do sleep 0.01; done";
        let mut gateway = machine.start(&["--timeout", timeout], script, &[]);
        until("three children", || {
            (1..=3).all(|n| machine.path(&format!("{WORKSPACE}/started.{n}")).exists())
        });
        match ending {
            "exit" => machine.work("end", ""),
            "kill" => {
                assert!(machine.nappers() >= 3);
                gateway.kill().unwrap();
            }
            _ => {}
        }
        assert_eq!(finish(gateway).0, code, "{ending}");
        if ending == "kill" {
            until("the clean-up", || {
                machine.path("tmp").read_dir().unwrap().count() == 0
            });
        }
        assert_eq!(
            (
                machine.nappers(),
                machine.path("tmp").read_dir().unwrap().count()
            ),
            (0, 0),
            "{ending}"
        );
    }
}

fn the_gateways_variables_stay_out(machine: Machine) {
    let (_, output) = finish(machine.start(&[], "env", &[("MODEL_KEY", "sk-private".into())]));
    assert!(
        output.contains("PATH=")
            && !output.contains("sk-private")
            && !output.contains("BOTFLEET_HOME"),
        "{output}"
    );
}

fn no_network_holds(machine: Machine) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "echo ran; echo hi >/dev/tcp/127.0.0.1/{}",
        listener.local_addr().unwrap().port()
    );
    let (code, output) = machine.run(&["--no-network"], &script);
    assert!(code == 1 && output.starts_with("ran"), "{code} {output}");
    assert_eq!(machine.run(&["--open-network"], &script).0, 0);
}

fn private_files_stay_hidden_and_writes_stay_inside(machine: Machine) {
    let hidden = [
        "project/home/fleet.toml",
        "project/home/data/work/other/notes",
        "user/.ssh/id",
        "user/notes",
        "tmp/x",
    ];
    for name in hidden.into_iter().chain(["user/.cargo/credentials.toml"]) {
        machine.write(name, "private-text");
    }
    machine.write(
        "user/.npmrc",
        "registry=https://mirror.example/\n//mirror.example/:_authToken=private-text",
    );
    machine.write(
        "user/.cargo/config.toml",
        "[registries.ours]\nindex='sparse+https://c.example/'\ntoken='private-text'",
    );
    machine.write("user/.cargo/bin/tool", "tool-text");
    machine.write("project/kept.txt", "project-text");
    std::os::unix::fs::symlink("home/fleet.toml", machine.path("project/link")).unwrap();
    let script = format!(
        r#"ln -s $R/project/home/fleet.toml link; ln $R/project/home/fleet.toml hard
        cat link hard /proc/$GATEWAY/environ /proc/$GATEWAY/root$R/user/notes ~/.npmrc $CARGO_HOME/config.toml
        echo made >made && touch ~/x "$TMPDIR/x" && echo wrote-inside
        mkdir from to && touch from/x && ln from/x to/x && echo linked-across-folders
        ls $R/project
        cd $R; cat {} project/link project/kept.txt user/.npmrc user/.cargo/*.toml user/.cargo/bin/tool
        for file in project/kept.txt project/new outside user/.cargo/bin/tool; do echo x >$file; done"#,
        hidden.join(" ")
    );
    let path = format!(
        "{0}:{0}/.cargo/bin:{1}",
        machine.path("user").display(),
        std::env::var("PATH").unwrap()
    );
    let env = [
        ("HOME", machine.path("user")),
        ("CARGO_HOME", machine.path("user/.cargo")),
        ("PATH", path.into()),
        ("MODEL_KEY", "private-text".into()),
    ];
    let (_, output) = finish(machine.start(&[], &script, &env));
    for seen in [
        "project-text",
        "tool-text",
        "mirror.example",
        "c.example",
        "wrote-inside",
        "linked-across",
        "\nkept.txt\n",
    ] {
        assert!(output.contains(seen), "no {seen} in {output}");
    }
    assert!(!output.contains("private-text"), "{output}");
    let read = |name: &str| fs::read_to_string(machine.path(name)).unwrap_or_default();
    let files = [
        "project/kept.txt",
        "project/new",
        "outside",
        "user/.cargo/bin/tool",
        &format!("{WORKSPACE}/made"),
    ];
    assert_eq!(
        files.map(read),
        ["project-text", "", "", "tool-text", "made\n"]
    );
}

fn a_socket_outside_is_out_of_reach(machine: Machine) {
    let _listener = UnixListener::bind(machine.path("socket")).unwrap();
    let script = r#"python3 -c "import socket; print('ran'); socket.socket(socket.AF_UNIX).connect('$R/socket')""#;
    let (code, output) = machine.run(&[], script);
    assert!(code == 1 && output.starts_with("ran"), "{code} {output}");
}

fn the_supervisor_and_the_gateway_cannot_be_killed(machine: Machine) {
    let (code, output) = finish(machine.start(
        &[],
        "kill -9 $PPID; kill -9 $GATEWAY; sleep 0.2; echo still-here",
        &[],
    ));
    assert!(
        code == 0 && output.contains("still-here"),
        "{code} {output}"
    );
}

fn cargo_test_works(machine: Machine) {
    // Cargo opens the settings of every folder above the workspace.
    machine.write(".cargo/config.toml", "[net]\nretry = 3");
    machine.work(
        "Cargo.toml",
        "[package]\nname = 'tiny'\nedition = '2021'\n[dependencies]\nitoa = '1'",
    );
    machine.work(
        "src/lib.rs",
        r#"#[test] fn works() { assert_eq!(itoa::Buffer::new().format(7), "7"); }"#,
    );
    assert!(machine.succeed("cargo test").contains("1 passed"));
    let (code, output) = machine.run(&["--no-network"], "cargo test --offline");
    assert!(
        code == 0 && !output.contains("Compiling"),
        "the cache did not last: {output}"
    );
}

fn npm_test_works(machine: Machine) {
    machine.work(
        "package.json",
        r#"{"scripts": {"test": "node test.js"}, "dependencies": {"is-number": "7.0.0"}}"#,
    );
    machine.work(
        "test.js",
        "console.log('seven is a number:', require('is-number')(7))",
    );
    assert!(
        machine
            .succeed("npm install --no-audit && npm test")
            .contains("seven is a number: true")
    );
}

fn pytest_works(machine: Machine) {
    machine.work(
        "test_tiny.py",
        "import six\ndef test_it(tmp_path):\n    assert six.PY3\n",
    );
    let output = machine.succeed(
        "python3 -m venv .venv && . .venv/bin/activate && pip install six pytest && pytest",
    );
    assert!(output.contains("1 passed"), "{output}");
}

/// Makes each named function a test of one kind.
macro_rules! cases {
    ($kind:ident: $($(#[$attribute:meta])* $case:ident),+ $(,)?) => {
        mod $kind {
            $(#[test] $(#[$attribute])* fn $case() { super::$case(super::Machine::new(stringify!($kind))) })+
        }
    };
}

macro_rules! confined_cases {
    ($kind:ident, $needs:meta) => {
        cases!($kind:
            #[$needs] output_is_merged_and_plain_and_input_is_empty,
            #[$needs] endless_output_is_stopped_cut_and_kept,
            #[$needs] no_descendant_outlives_the_end_a_time_out_or_the_gateway,
            #[$needs] the_gateways_variables_stay_out,
            #[$needs] no_network_holds,
            #[$needs] private_files_stay_hidden_and_writes_stay_inside,
            #[$needs] the_supervisor_and_the_gateway_cannot_be_killed,
            #[ignore = "needs the sandbox and Python"] a_socket_outside_is_out_of_reach,
            #[ignore = "needs the sandbox and a crate registry"] cargo_test_works,
            #[ignore = "needs the sandbox, npm and its registry"] npm_test_works,
            #[ignore = "needs the sandbox, Python and its registry"] pytest_works,
            #[ignore = "needs the sandbox and curl"] the_machines_servers_are_out_of_reach_unless_listed,
            #[ignore = "needs the sandbox and Python"] a_tests_own_server_works_and_no_other_protocol_gets_out,
            #[ignore = "needs the sandbox and curl"] only_allowed_hosts_go_on_to_the_users_proxy,
            #[ignore = "needs the sandbox and ssh"] git_carries_ssh_through_the_proxy,
            #[ignore = "needs the sandbox and curl"] a_mirror_on_this_machine_needs_no_listing_and_a_proxy_there_is_no_mirror,
            #[ignore = "needs the sandbox, Go and Python"] go_fetches_from_the_users_mirror,
            #[ignore = "needs the sandbox and Maven"] maven_fetches_from_the_users_mirror,
            #[ignore = "needs the sandbox and Gradle"] gradle_fetches_from_a_registry,
            #[ignore = "needs the sandbox and Python"] memory_is_limited_for_all_processes_together,
            #[$needs] processes_are_limited,
            #[ignore = "needs the sandbox and the right to mount"] a_command_cannot_fill_the_disk_and_can_clear_it,
        );
    };
}

confined_cases!(bubblewrap, ignore = "needs bubblewrap");
confined_cases!(landlock, ignore = "needs Landlock on Linux 6.12 or later");
cases!(off:
    output_is_merged_and_plain_and_input_is_empty,
    endless_output_is_stopped_cut_and_kept,
    no_descendant_outlives_the_end_a_time_out_or_the_gateway,
    the_gateways_variables_stay_out,
    #[ignore = "needs bash and seccomp"] no_network_holds,
);

#[test]
fn a_forced_kind_that_is_missing_runs_nothing() {
    let machine = Machine::new("bubblewrap");
    let (code, output) = finish(
        machine
            .command(&[], "echo ran")
            .env("PATH", machine.path("tmp"))
            .spawn()
            .unwrap(),
    );
    assert!(
        code == 1 && output.contains("no such sandbox works here") && !output.starts_with("ran"),
        "{output}"
    );
}

#[test]
fn the_apparmor_profile_is_printed_without_a_command() {
    let output = Command::new(env!("CARGO_BIN_EXE_botfleet"))
        .args(["sandbox", "--apparmor-profile"])
        .output()
        .unwrap();
    assert!(output.status.success());
    assert_eq!(
        output.stdout,
        include_bytes!("../../../deploy/botfleet-bwrap.apparmor")
    );
}

#[test]
#[ignore = "needs Landlock"]
fn without_bubblewrap_landlock_is_chosen() {
    let machine = Machine::new("auto");
    let (code, output) = finish(
        machine
            .command(&[], ":")
            .env("PATH", machine.path("tmp"))
            .spawn()
            .unwrap(),
    );
    assert!(
        code == 0 && output.contains("sandbox: landlock"),
        "{output}"
    );
}
