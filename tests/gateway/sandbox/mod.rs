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

/// A folder that stands for a user's machine. It has a project, which contains the botfleet home,
/// which contains the workspace.
pub struct Machine {
    root: TempDir,
    /// The sandbox under test.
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

    fn write_in_workspace(&self, name: &str, text: &str) {
        self.write(&format!("{WORKSPACE}/{name}"), text);
    }

    /// `botfleet sandbox` with a script, which finds the machine's root in `$R`.
    fn command(&self, options: &[&str], script: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_botfleet"));
        command
            .current_dir(self.path(WORKSPACE))
            .env("BOTFLEET_HOME", self.path("project/home"))
            .env("TMPDIR", self.path("tmp"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .args(["sandbox", "--kind", self.kind, "--read"])
            .arg(self.path("project"))
            .args(options)
            .arg("--")
            .arg(format!("R={}\n{script}", self.root.path().display()));
        command
    }

    /// Returns the script's exit code and output.
    fn run(&self, options: &[&str], script: &str) -> (i32, String) {
        wait_for_exit(self.command(options, script).spawn().unwrap())
    }

    #[track_caller]
    fn run_successfully(&self, script: &str) -> String {
        let (code, output) = self.run(&[], script);
        assert_eq!(code, 0, "{output}");
        output
    }

    /// Starts a script, which finds the process id of the gateway in `$GATEWAY`. It may call
    /// `$NAP <n>`, which creates `started.<n>` and sleeps for a minute.
    fn start(&self, options: &[&str], script: &str, env: &[(&str, PathBuf)]) -> Child {
        self.write_in_workspace(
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
        self.write_in_workspace("pid", &child.id().to_string());
        child
    }

    /// How many processes of `$NAP` are running.
    fn sleeper_count(&self) -> usize {
        let mark = self.path("napping").display().to_string();
        let lines = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
        lines
            .filter(|line| String::from_utf8_lossy(line).contains(&mark))
            .count()
    }

    fn temporary_file_count(&self) -> usize {
        self.path("tmp").read_dir().unwrap().count()
    }
}

/// Waits for the child, and returns its exit code (-1 if it was killed) and its output.
fn wait_for_exit(mut child: Child) -> (i32, String) {
    // Held open, so that a command which inherited it would wait.
    let _input = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap() + &String::from_utf8_lossy(&output.stderr);
    (output.status.code().unwrap_or(-1), text)
}

#[track_caller]
fn wait_until(what: &str, happened: impl Fn() -> bool) {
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
    assert_eq!(code, 7, "{output}");
    assert!(output.starts_with("一\n二\n三\u{fffd}\n"), "{output}");

    assert_eq!(machine.run(&[], "kill -9 $$").0, 137);
    assert_eq!(machine.run(&[], "exec >&- 2>&-; sleep 0.2; exit 3").0, 3);
}

fn endless_output_is_stopped_cut_and_kept(machine: Machine) {
    let (code, output) = machine.run(&[], "echo first; yes 0123456789");
    assert_eq!(code, 125);
    assert!(output.starts_with("first\n"));
    assert!(output.contains("characters left out"));
    assert!(output.len() < 31_000);

    let rest = output.split("the whole output is in ").nth(1).unwrap();
    let kept = machine.path(WORKSPACE).join(rest.lines().next().unwrap());
    let mebibytes = kept.metadata().unwrap().len() >> 20;
    assert_eq!(mebibytes, 16);
}

fn no_descendant_outlives_the_end_a_time_out_or_the_gateway(machine: Machine) {
    for (ending, timeout, code) in [("exit", "60", 0), ("time", "3", 124), ("kill", "60", -1)] {
        let machine = Machine::new(machine.kind);
        let script = "trap '' TERM; setsid $NAP 1 & (setsid $NAP 2 &); $NAP 3 & until [ -e end ]; \
                      do sleep 0.01; done";
        let mut gateway = machine.start(&["--timeout", timeout], script, &[]);
        wait_until("three children", || {
            (1..=3).all(|n| machine.path(&format!("{WORKSPACE}/started.{n}")).exists())
        });

        match ending {
            "exit" => machine.write_in_workspace("end", ""),
            "kill" => {
                assert!(machine.sleeper_count() >= 3);
                gateway.kill().unwrap();
            }
            _ => {}
        }

        assert_eq!(wait_for_exit(gateway).0, code, "{ending}");
        if ending == "kill" {
            wait_until("the clean-up", || machine.temporary_file_count() == 0);
        }
        assert_eq!(machine.sleeper_count(), 0, "{ending}");
        assert_eq!(machine.temporary_file_count(), 0, "{ending}");
    }
}

fn the_gateways_variables_stay_out(machine: Machine) {
    let gateway = machine.start(&[], "env", &[("MODEL_KEY", "sk-private".into())]);
    let (_, output) = wait_for_exit(gateway);
    assert!(output.contains("PATH="), "{output}");
    assert!(!output.contains("sk-private"), "{output}");
    assert!(!output.contains("BOTFLEET_HOME"), "{output}");
}

fn without_the_network_no_connection_is_made(machine: Machine) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "echo ran; echo hi >/dev/tcp/127.0.0.1/{}",
        listener.local_addr().unwrap().port()
    );
    let (code, output) = machine.run(&["--no-network"], &script);
    assert_eq!(code, 1, "{output}");
    assert!(output.starts_with("ran"), "{output}");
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
        "ln -s $R/project/home/fleet.toml link; ln $R/project/home/fleet.toml hard
        cat link hard /proc/$GATEWAY/environ /proc/$GATEWAY/root$R/user/notes ~/.npmrc \
        $CARGO_HOME/config.toml
        echo made >made && touch ~/x \"$TMPDIR/x\" && echo wrote-inside
        mkdir from to && touch from/x && ln from/x to/x && echo linked-across-folders
        ls $R/project
        cd $R; cat {} project/link project/kept.txt user/.npmrc user/.cargo/*.toml \
        user/.cargo/bin/tool
        for file in project/kept.txt project/new outside user/.cargo/bin/tool; \
        do echo x >$file; done",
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

    let (_, output) = wait_for_exit(machine.start(&[], &script, &env));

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
    assert_eq!(read("project/kept.txt"), "project-text");
    assert_eq!(read("project/new"), "");
    assert_eq!(read("outside"), "");
    assert_eq!(read("user/.cargo/bin/tool"), "tool-text");
    assert_eq!(read(&format!("{WORKSPACE}/made")), "made\n");
}

fn a_socket_outside_is_out_of_reach(machine: Machine) {
    let _listener = UnixListener::bind(machine.path("socket")).unwrap();
    let script = "python3 -c \"import socket; print('ran'); \
                  socket.socket(socket.AF_UNIX).connect('$R/socket')\"";
    let (code, output) = machine.run(&[], script);
    assert_eq!(code, 1, "{output}");
    assert!(output.starts_with("ran"), "{output}");
}

fn the_reaper_and_the_gateway_cannot_be_killed(machine: Machine) {
    let script = "kill -9 $PPID; kill -9 $GATEWAY; sleep 0.2; echo still-here";
    let (code, output) = wait_for_exit(machine.start(&[], script, &[]));
    assert_eq!(code, 0, "{output}");
    assert!(output.contains("still-here"), "{output}");
}

fn cargo_test_works(machine: Machine) {
    // Cargo opens the settings of every folder above the workspace.
    machine.write(".cargo/config.toml", "[net]\nretry = 3");
    machine.write_in_workspace(
        "Cargo.toml",
        "[package]\nname = 'tiny'\nedition = '2021'\n[dependencies]\nitoa = '1'",
    );
    machine.write_in_workspace(
        "src/lib.rs",
        r#"#[test] fn works() { assert_eq!(itoa::Buffer::new().format(7), "7"); }"#,
    );

    assert!(machine.run_successfully("cargo test").contains("1 passed"));

    let (code, output) = machine.run(&["--no-network"], "cargo test --offline");
    assert_eq!(code, 0, "the cache did not last: {output}");
    assert!(
        !output.contains("Compiling"),
        "the cache did not last: {output}"
    );
}

fn npm_test_works(machine: Machine) {
    machine.write_in_workspace(
        "package.json",
        r#"{"scripts": {"test": "node test.js"}, "dependencies": {"is-number": "7.0.0"}}"#,
    );
    machine.write_in_workspace(
        "test.js",
        "console.log('seven is a number:', require('is-number')(7))",
    );
    let output = machine.run_successfully("npm install --no-audit && npm test");
    assert!(output.contains("seven is a number: true"));
}

fn pytest_works(machine: Machine) {
    machine.write_in_workspace(
        "test_tiny.py",
        "import six\ndef test_it(tmp_path):\n    assert six.PY3\n",
    );
    let output = machine.run_successfully(
        "python3 -m venv .venv && . .venv/bin/activate && pip install six pytest && pytest",
    );
    assert!(output.contains("1 passed"), "{output}");
}

/// Makes a module named after a kind of sandbox, in which each named function is a test.
macro_rules! cases {
    ($kind:ident: $($(#[$attribute:meta])* $case:ident),+ $(,)?) => {
        mod $kind {
            $(
                #[test]
                $(#[$attribute])*
                fn $case() {
                    super::$case(super::Machine::new(stringify!($kind)))
                }
            )+
        }
    };
}

/// The tests of a sandbox that confines. `$needs` is the `ignore` of those that need only it.
macro_rules! confined_cases {
    ($kind:ident, $needs:meta) => {
        cases!($kind:
            #[$needs] output_is_merged_and_plain_and_input_is_empty,
            #[$needs] endless_output_is_stopped_cut_and_kept,
            #[$needs] no_descendant_outlives_the_end_a_time_out_or_the_gateway,
            #[$needs] the_gateways_variables_stay_out,
            #[$needs] without_the_network_no_connection_is_made,
            #[$needs] private_files_stay_hidden_and_writes_stay_inside,
            #[$needs] the_reaper_and_the_gateway_cannot_be_killed,
            #[$needs] processes_are_limited,
            #[ignore = "needs the sandbox and Python"]
            a_socket_outside_is_out_of_reach,
            #[ignore = "needs the sandbox and a crate registry"]
            cargo_test_works,
            #[ignore = "needs the sandbox, npm and its registry"]
            npm_test_works,
            #[ignore = "needs the sandbox, Python and its registry"]
            pytest_works,
            #[ignore = "needs the sandbox and curl"]
            the_machines_servers_are_out_of_reach_unless_listed,
            #[ignore = "needs the sandbox and Python"]
            a_tests_own_server_works_and_no_other_protocol_gets_out,
            #[ignore = "needs the sandbox and curl"]
            only_allowed_hosts_go_on_to_the_users_proxy,
            #[ignore = "needs the sandbox and ssh"]
            git_carries_ssh_through_the_proxy,
            #[ignore = "needs the sandbox and curl"]
            a_mirror_on_this_machine_needs_no_listing_and_a_proxy_there_is_no_mirror,
            #[ignore = "needs the sandbox, Go and Python"]
            go_fetches_from_the_users_mirror,
            #[ignore = "needs the sandbox and Maven"]
            maven_fetches_from_the_users_mirror,
            #[ignore = "needs the sandbox and Gradle"]
            gradle_fetches_from_a_registry,
            #[ignore = "needs the sandbox and Python"]
            memory_is_limited_for_all_processes_together,
            #[ignore = "needs the sandbox and the right to mount"]
            a_command_cannot_fill_the_disk_and_can_clear_it,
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
    #[ignore = "needs bash and seccomp"] without_the_network_no_connection_is_made,
);

#[test]
fn a_forced_kind_that_is_missing_runs_nothing() {
    let machine = Machine::new("bubblewrap");
    let mut command = machine.command(&[], "echo ran");
    // No `bwrap` is found on this PATH.
    command.env("PATH", machine.path("tmp"));

    let (code, output) = wait_for_exit(command.spawn().unwrap());
    assert_eq!(code, 1, "{output}");
    assert!(output.contains("no such sandbox works here"), "{output}");
    assert!(!output.starts_with("ran"), "{output}");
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
    let mut command = machine.command(&[], ":");
    // No `bwrap` is found on this PATH.
    command.env("PATH", machine.path("tmp"));

    let (code, output) = wait_for_exit(command.spawn().unwrap());
    assert_eq!(code, 0, "{output}");
    assert!(output.contains("sandbox: landlock"), "{output}");
}
