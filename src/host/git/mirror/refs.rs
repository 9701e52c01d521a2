//! The mirror's branches and tags.

use super::Mirror;
use crate::host::git::Result;
use crate::host::git::remote::REMOTE_BRANCHES;

pub const MIRRORED_REFS: [&str; 4] = ["refs/heads", "refs/tags", "refs/remotes", "refs/botfleet"];
const TRACKING_BRANCHES: &str = "refs/remotes/";

/// The content of the mirror's `packed-refs`.
pub async fn list(mirror: &Mirror) -> Result<Vec<u8>> {
    let listing = mirror
        .project_git()
        .args(["for-each-ref", "--format=%(objectname) %(refname)"])
        .args(MIRRORED_REFS)
        .run()
        .await?;
    Ok(with_fetched_branches(&listing).into_bytes())
}

/// Where the gateway has fetched a remote, what it found takes the place of the person's remote
/// branches.
fn with_fetched_branches(listing: &str) -> String {
    let refs: Vec<_> = listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .collect();
    let mut fetched_remotes: Vec<_> = refs
        .iter()
        .filter_map(|(_, name)| remote_of(name, REMOTE_BRANCHES))
        .collect();
    fetched_remotes.dedup();

    let mut text = String::new();
    for (id, name) in refs {
        let remote = remote_of(name, TRACKING_BRANCHES);
        if let Some(branch) = name.strip_prefix(REMOTE_BRANCHES) {
            text += &format!("{id} {TRACKING_BRANCHES}{branch}\n");
        } else if !remote.is_some_and(|remote| fetched_remotes.contains(&remote)) {
            text += &format!("{id} {name}\n");
        }
    }
    text
}

fn remote_of<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    name.strip_prefix(prefix)?.split('/').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fetched_remote_replaces_the_persons_view_of_it() {
        let listing = "1 refs/botfleet/remotes/origin/main\n2 refs/heads/main\n\
                       3 refs/remotes/fork/main\n4 refs/remotes/origin/gone\n\
                       5 refs/remotes/origin/main";
        assert_eq!(
            with_fetched_branches(listing),
            "1 refs/remotes/origin/main\n2 refs/heads/main\n3 refs/remotes/fork/main\n"
        );
    }
}
