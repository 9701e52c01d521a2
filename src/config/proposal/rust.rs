//! Proposes commands for Cargo.

use super::commands::Proposal;
use super::folder::Folder;

pub fn propose(folder: &Folder) -> Option<Proposal> {
    // Such a crate is a Python extension, whose tests are Python's.
    let is_extension =
        folder.read_toml("pyproject.toml")["build-system"]["build-backend"] == "maturin";
    if !folder.has("Cargo.toml") || is_extension {
        return None;
    }

    let is_workspace = |folder: &Folder| folder.read_toml("Cargo.toml")["workspace"].is_object();
    let root = folder.find_upwards(is_workspace);
    let setup = if root.as_ref().unwrap_or(folder).has("Cargo.lock") {
        "cargo fetch --locked"
    } else {
        "cargo fetch"
    };

    // Without the option, a root that is a package too tests only itself.
    let manifest = folder.read_toml("Cargo.toml");
    let workspace = &manifest["workspace"];
    let has_chosen_members = workspace["default-members"].is_array();
    let verify = if workspace["members"].is_array() && !has_chosen_members {
        "cargo test --workspace"
    } else {
        "cargo test"
    };
    Some(Proposal::new(&[setup], &[verify], &[]))
}
