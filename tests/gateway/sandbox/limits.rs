//! Memory, processes and the disk.

use std::process::Command;

use super::{Machine, WORKSPACE, finish};
use crate::support::assert_has;

pub fn memory_is_limited_for_all_processes_together(machine: Machine) {
    machine.work(
        "hold.py",
        "import time\nheld = b'x' * (60 << 20)\ntime.sleep(60)",
    );
    let (code, output) = machine.run(
        &["--max-memory", "128MiB"],
        "for _ in 1 2 3; do python3 hold.py & done; wait",
    );
    assert!(
        code == 125 && output.contains("more than 128.0 MiB of memory"),
        "{code} {output}"
    );

    // Forked workers share these pages, so together they take 60 MiB.
    machine.work(
        "share.py",
        "import os, time\nheld = b'x' * (60 << 20)\nos.fork()\nos.fork()\ntime.sleep(1)",
    );
    let (code, output) = machine.run(
        &["--max-memory", "128MiB"],
        "python3 share.py; cat /proc/self/oom_score_adj",
    );
    assert!(code == 0 && output.starts_with("1000\n"), "{code} {output}");
}

pub fn processes_are_limited(machine: Machine) {
    let script = |count| {
        format!(
            "for _ in $(seq {count}); do (setsid sleep 60 &); done; sleep $(({count} > 40 ? 60 : \
             1))"
        )
    };
    let (code, output) = machine.run(&["--max-processes", "40"], &script(60));
    assert!(
        code == 125 && output.contains("more than 40 processes"),
        "{code} {output}"
    );
    assert_eq!(machine.run(&["--max-processes", "40"], &script(20)).0, 0);
}

pub fn a_command_cannot_fill_the_disk_and_can_clear_it(machine: Machine) {
    let script = r#"mount -t tmpfs -o size=600m tmpfs "$1" && cd "$1" || exit
        sandbox() { "$0" sandbox --kind "$KIND" -- "$1"; echo "code $?"; }
        sandbox 'for n in $(seq 600); do head -c 1M /dev/zero >>filler; sleep 0.002; done'
        [ "$(df -m --output=avail . | tail -1)" -gt 128 ] && echo room-is-left
        sandbox 'echo small >note; sleep 0.3; rm filler'"#;
    let mut command = Command::new("unshare");
    command.args([
        "--user",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        env!("CARGO_BIN_EXE_botfleet"),
    ]);
    command
        .arg(machine.path(WORKSPACE))
        .env("KIND", machine.kind)
        .env("BOTFLEET_HOME", machine.path("project/home"));
    let (_, output) = finish(
        command
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap(),
    );
    assert_has(
        &output,
        &[
            "code 125\nroom-is-left\ncode 0\n",
            "less than 256.0 MiB of the disk",
        ],
    );
}
