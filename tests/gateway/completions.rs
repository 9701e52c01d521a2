//! Tests of `botfleet completions`.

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
        let script = String::from_utf8(run(shell).stdout).unwrap();
        assert_has(&script, &["botfleet", "backup", "replace"]);
    }

    let unknown = run("csh");
    assert!(!unknown.status.success());
    let error = String::from_utf8(unknown.stderr).unwrap();
    assert_has(&error, &["csh", "bash", "zsh"]);
}
