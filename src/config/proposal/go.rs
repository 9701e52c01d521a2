//! Proposes commands for Go.

use super::commands::Proposal;
use super::folder::Folder;

const TEST_PACKAGES: &str = "go test ./...";
/// At the root of a workspace, `./...` matches no module.
const TEST_WORKSPACE: &str = "go test $(go list -m -f '{{.Dir}}/...')";

pub fn propose(folder: &Folder) -> Option<Proposal> {
    if folder.has("go.work") {
        return Some(for_root(folder, TEST_WORKSPACE));
    }
    folder
        .has("go.mod")
        .then(|| for_root(folder, TEST_PACKAGES))
}

/// For a folder of a module that begins further up.
pub fn propose_for_package(folder: &Folder) -> Option<Proposal> {
    let module = folder.find_upwards(|folder| folder.has("go.mod"))?;
    let has_code = folder.files().iter().any(|name| name.ends_with(".go"));
    has_code.then(|| for_root(&module, TEST_PACKAGES))
}

fn for_root(root: &Folder, verify: &str) -> Proposal {
    if root.has("vendor/modules.txt") {
        return Proposal::new(&[], &[verify], &[]);
    }
    Proposal::new(&["go mod download"], &[verify], &[])
}
