//! Proposes commands for npm, pnpm and Yarn.

mod build;
mod manager;

use serde_json::Value;

use self::manager::Manager;
use super::commands::Proposal;
use super::folder::Folder;

pub fn propose(folder: &Folder, has_program: &dyn Fn(&str) -> bool) -> Option<Proposal> {
    let manifest = folder.read_json("package.json");
    if !manifest.is_object() {
        return None;
    }
    let root = manager::find_root(folder);
    let is_in_workspace = manager::is_workspace(&root);
    let manager = Manager::of(&root, has_program);
    let program = &manager.program;

    let mut proposal = Proposal::default();
    // Yarn runs no script before an installation, however empty.
    let has_work = is_in_workspace || manager::has_install_script(folder) || program != "npm";
    if has_work || !build::dependencies(&manifest).is_empty() {
        proposal = Proposal::new(&[&manager.install], &[], manager.keep);
    }

    if is_in_workspace && build::members_need_build(&root) {
        let root_manifest = root.read_json("package.json");
        let command = if root_manifest["scripts"]["build"].is_string() {
            format!("{program} run build")
        } else {
            manager.in_every_member("build")
        };
        proposal.setup.push(in_folder(&root, command));
    } else if build::tests_need_own_build(folder, &manifest) {
        proposal.setup.push(format!("{program} run build"));
    }

    if has_tests(&manifest) {
        let options = options_against_watching(&manifest, program);
        proposal.verify.push(format!("{program} test{options}"));
    } else if is_in_workspace && root.is_project() && has_tested_member(&root) {
        proposal.verify.push(manager.in_every_member("test"));
    }
    Some(proposal)
}

fn has_tests(manifest: &Value) -> bool {
    let script = manifest["scripts"]["test"].as_str().unwrap_or_default();
    // `npm init` writes a script that only fails.
    !script.trim().is_empty() && !script.contains("no test specified")
}

fn has_tested_member(root: &Folder) -> bool {
    let files = root.files();
    let mut manifests = files.iter().filter(|name| name.ends_with("/package.json"));
    manifests.any(|name| has_tests(&root.read_json(name)))
}

fn in_folder(folder: &Folder, command: String) -> String {
    if folder.is_project() {
        return command;
    }
    format!("(cd {} && {command})", folder.path_to(""))
}

/// Test runners do not watch where `CI` is set, unless the script tells them to.
fn options_against_watching(manifest: &Value, program: &str) -> String {
    let script = manifest["scripts"]["test"].as_str().unwrap_or_default();
    // Options reach only the script's last command.
    let last_command = script.rsplit("&&").next().unwrap_or_default();
    let has_word = |wanted: &str| last_command.split(' ').any(|word| word == wanted);
    let option = if has_word("--watchAll") {
        "--watchAll=false"
    } else if has_word("--watch") || last_command.trim().starts_with("ng test") {
        "--no-watch"
    } else {
        return String::new();
    };
    let separator = if program == "npm" { " -- " } else { " " };
    format!("{separator}{option}")
}
