//! Proposes a project's `setup`, `verify` and `keep` from its files, for a person to confirm.
//!
//! `setup` runs before every check, on a clean checkout that has only the `keep` folders of an
//! earlier commit. So it must be quick when nothing has changed, and must make again whatever lies
//! outside those folders. `verify` installs nothing.

mod commands;
mod folder;
mod go;
mod java;
mod make;
mod node;
mod python;
mod rust;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use self::commands::Proposal;
use self::folder::Folder;

/// `top` is the top of the repository, and `folder` is the project's folder relative to it, in
/// which the commands run. This only reads files. What it cannot tell is left empty.
pub fn propose(top: &Path, folder: &Path, has_program: &dyn Fn(&str) -> bool) -> Proposal {
    let folder = Folder::new(top, folder);
    let candidates = [
        rust::propose(&folder),
        go::propose(&folder),
        java::propose_maven(&folder),
        java::propose_gradle(&folder),
        node::propose(&folder, has_program),
        python::propose(&folder, has_program),
        make::propose(&folder),
        go::propose_for_package(&folder),
    ];

    // A manifest without tests often serves only a formatter or the documentation.
    let mut without_tests = None;
    for proposal in candidates.into_iter().flatten() {
        if !proposal.verify.is_empty() {
            return proposal;
        }
        without_tests.get_or_insert(proposal);
    }
    without_tests.unwrap_or_default()
}
