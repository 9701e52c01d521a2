//! Proposes a makefile's rule `test`.

use super::commands::Proposal;
use super::folder::Folder;

const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

pub fn propose(folder: &Folder) -> Option<Proposal> {
    let has_rule = MAKEFILES
        .iter()
        .any(|name| folder.read(name).lines().any(is_test_rule));
    has_rule.then(|| Proposal::new(&[], &["make test"], &[]))
}

/// Whether a line of a makefile begins the rule for the target `test`.
fn is_test_rule(line: &str) -> bool {
    let (targets, rest) = line.split_once(':').unwrap_or_default();
    let is_recipe_or_comment = line.starts_with(['\t', '#']);
    let is_assignment = targets.contains('=') || rest.starts_with('=');
    if is_recipe_or_comment || is_assignment {
        return false;
    }
    targets.split_whitespace().any(|target| target == "test")
}
