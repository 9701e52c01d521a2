//! The limits on a command's memory, processes and use of the disk.

use std::process::{Command, Stdio};

use super::{Machine, WORKSPACE, wait_for_exit};
use crate::support::assert_has;

pub fn memory_is_limited_for_all_processes_together(machine: Machine) {
    machine.write_in_workspace(
        "hold.py",
        "import time\nheld = b'x' * (60 << 20)\ntime.sleep(60)",
    );
    let (code, output) = machine.run(
        &["--max-memory", "128MiB"],
        "for _ in 1 2 3; do python3 hold.py & done; wait",
    );
    assert_eq!(code, 125, "{output}");
    assert!(output.contains("more than 128.0 MiB of memory"), "{output}");

    // Forked workers share these pages, so together they take 60 MiB.
    machine.write_in_workspace(
        "share.py",
        "import os, time\nheld = b'x' * (60 << 20)\nos.fork()\nos.fork()\ntime.sleep(1)",
    );
    let (code, output) = machine.run(
        &["--max-memory", "128MiB"],
        "python3 share.py; cat /proc/self/oom_score_adj",
    );
    assert_eq!(code, 0, "{output}");
    assert!(output.starts_with("1000\n"), "{output}");
}

pub fn processes_are_limited(machine: Machine) {
    // It starts `count` processes, and then waits long only if it expects to be ended.
    let script = |count| {
        format!(
            "for _ in $(seq {count}); do (setsid sleep 60 &); done; \
             sleep $(({count} > 40 ? 60 : 1))"
        )
    };

    let (code, output) = machine.run(&["--max-processes", "40"], &script(60));
    assert_eq!(code, 125, "{output}");
    assert!(output.contains("more than 40 processes"), "{output}");

    assert_eq!(machine.run(&["--max-processes", "40"], &script(20)).0, 0);
}

pub fn a_command_cannot_fill_the_disk_and_can_clear_it(machine: Machine) {
    // On a small disk of its own, one command writes without end and the next deletes its file.
    let script = r#"mount -t tmpfs -o size=600m tmpfs "$1" && cd "$1" || exit
        sandbox() { "$0" sandbox --kind "$KIND" -- "$1"; echo "code $?"; }
        sandbox 'for n in $(seq 600); do head -c 1M /dev/zero >>filler; sleep 0.002; done'
        [ "$(df -m --output=avail . | tail -1)" -gt 128 ] && echo room-is-left
        sandbox 'echo small >note; sleep 0.3; rm filler'"#;
    let child = Command::new("unshare")
        .args(["--user", "--map-root-user", "--mount", "sh", "-c", script])
        .arg(env!("CARGO_BIN_EXE_botfleet"))
        .arg(machine.path(WORKSPACE))
        .env("KIND", machine.kind)
        .env("BOTFLEET_HOME", machine.path("project/home"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();

    let (_, output) = wait_for_exit(child);
    assert_has(
        &output,
        &[
            "code 125\nroom-is-left\ncode 0\n",
            "less than 256.0 MiB of the disk",
        ],
    );
}
