//! Decides whose words on a forge may reach a model: those of people with write access, and what a
//! member of the fleet has linked. Anybody at all may be able to write there.

use std::collections::HashMap;

use super::{ForgeApi, Link, Result, Thread, User};

/// Each author's access costs a call. Those beyond are not heard.
const MAX_AUTHORS: usize = 50;

/// Whether each of some users may write to a repository.
pub struct WriteAccess(HashMap<User, bool>);

impl WriteAccess {
    pub async fn of(api: &dyn ForgeApi, repository: &str, users: Vec<&User>) -> Result<Self> {
        let mut access = HashMap::new();
        for user in users {
            if !access.contains_key(user) && access.len() < MAX_AUTHORS {
                access.insert(user.clone(), api.may_write(repository, user).await?);
            }
        }
        Ok(Self(access))
    }

    /// `None` if the user was not asked about. A deleted account may not write.
    pub fn may_write(&self, user: &Option<User>) -> Option<bool> {
        match user {
            Some(user) => self.0.get(user).copied(),
            None => Some(false),
        }
    }
}

/// Removes the comments that a bot may not hear, and counts them. Returns `None` if it may hear
/// nothing of the thread. `members_links` are those that people have posted to this page.
pub async fn keep_heard(
    api: &dyn ForgeApi,
    repository: &str,
    thread: &mut Thread,
    members_links: &[Link],
) -> Result<Option<usize>> {
    let commenters = thread.comments.iter().flat_map(|comment| &comment.author);
    let authors = thread.author.iter().chain(commenters).collect();
    let access = WriteAccess::of(api, repository, authors).await?;
    let may_write = |user: &Option<User>| access.may_write(user) == Some(true);

    let needs_link = thread.is_confidential || !may_write(&thread.author);
    if needs_link && members_links.is_empty() {
        return Ok(None);
    }
    let anchors: Vec<_> = members_links.iter().flat_map(|link| &link.anchor).collect();

    let total = thread.comments.len();
    thread.comments.retain(|comment| {
        let is_by_thread_author = comment.author.is_some() && comment.author == thread.author;
        may_write(&comment.author) || is_by_thread_author || anchors.contains(&&comment.anchor)
    });
    Ok(Some(total - thread.comments.len()))
}
