//! `botfleet completions`.

use std::process::Command;

use crate::support::assert_has;

#[test]
fn each_shell_gets_a_script_and_an_unknown_one_gets_the_list() {
    let run = |shell| {
        Command::new(env!("CARGO_BIN_EXE_botfleet"))
            .args(["completions", shell])
            .output()
            .unwrap()
    };
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        assert_has(
            &String::from_utf8(run(shell).stdout).unwrap(),
            &["botfleet", "backup", "replace"],
        );
    }
    let unknown = run("csh");
    assert!(!unknown.status.success());
    assert_has(
        &String::from_utf8(unknown.stderr).unwrap(),
        &["csh", "bash", "zsh"],
    );
}
