//! What members have said in a conversation. Only that, and no model's choice, lets a stranger's
//! words on a forge reach a bot.

use crate::agent::Agent;
use crate::chat::File;
use crate::host::forge::{Link, Target};
use crate::store::Result;
use crate::team::room::transcript::{self, TranscriptEntry};

/// How far back a member's words count.
const MAX_MESSAGES: u64 = 200;

pub async fn members_links(agent: &Agent<'_>) -> Result<Vec<Link>> {
    let forges = &agent.context.config.forges;
    if forges.is_empty() {
        return Ok(Vec::new());
    }
    Ok(Link::find_all(forges, &members_words(agent).await?))
}

/// Whether a member has written the number of the pull request `target`, alone or in a link.
pub async fn has_member_named(agent: &Agent<'_>, target: &str) -> Result<bool> {
    let links = Link::find_all(&agent.context.config.forges, target);
    let number = match links.first().map(|link| link.target) {
        Some(Target::PullRequest(number)) => number.to_string(),
        _ => target.trim().trim_start_matches(['#', '＃', '!']).into(),
    };
    let words = members_words(agent).await?;
    let mut tokens = words.split(|c: char| !c.is_ascii_alphanumeric());
    Ok(tokens.any(|token| token == number))
}

/// Whether the last thing that a member sent was a voice message.
pub async fn was_last_spoken(agent: &Agent<'_>) -> Result<bool> {
    let conversation = agent.context.place.conversation();
    let entries = transcript::latest(&agent.services.store, &conversation, MAX_MESSAGES).await?;
    let last_files = entries.iter().rev().find_map(|entry| match entry {
        TranscriptEntry::Person { files, .. } => Some(files),
        _ => None,
    });
    Ok(last_files.is_some_and(|files| files.iter().any(File::is_voice)))
}

/// Only members' messages are in a transcript.
async fn members_words(agent: &Agent<'_>) -> Result<String> {
    let conversation = agent.context.place.conversation();
    let mut words = String::new();
    for entry in transcript::latest(&agent.services.store, &conversation, MAX_MESSAGES).await? {
        if let TranscriptEntry::Person { text, .. } = entry {
            words += &format!("{text}\n");
        }
    }
    Ok(words)
}
