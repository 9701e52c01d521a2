//! A repository's submodules.
//!
//! Their commits come from the person's own checkouts of them, or else from clones that the gateway
//! keeps in the repository's git folder. A worktree gets their files and no `.git`, so a bot can
//! use them and cannot commit to them.

mod checkout;
mod source;

pub use self::checkout::SubmoduleUpdate;

const MODULES_FILE: &str = ".gitmodules";
/// Submodules that are nested more deeply stay empty.
const MAX_DEPTH: usize = 5;

/// A submodule's place in a commit or an index.
struct Gitlink {
    path: String,
    commit: String,
}

/// Reads what `ls-tree -z` or `ls-files -z --stage` has listed.
fn parse_gitlinks(listing: &str) -> Vec<Gitlink> {
    let mut gitlinks = Vec::new();
    for entry in listing.split_terminator('\0') {
        if let Some((header, path)) = entry.split_once('\t')
            && let Some(fields) = header.strip_prefix(super::SUBMODULE_MODE)
            && let Some(commit) = fields.split_whitespace().find(|field| *field != "commit")
        {
            gitlinks.push(Gitlink {
                path: path.into(),
                commit: commit.into(),
            });
        }
    }
    gitlinks
}
