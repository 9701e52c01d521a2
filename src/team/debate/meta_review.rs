//! Remembers each chat's latest verdicts, which are what a debate in the mode `meta_review` looks
//! at.

use super::markdown::DebateMarkdown;
use super::record::{Debate, DebateRecord, EarlierDebate};
use crate::base::text::truncate_end;
use crate::config::debate::DebateMode;
use crate::config::{ChatId, Config};
use crate::store::{Collection, Result, Store, Transaction};

const MAX_REVIEWED_DEBATES: usize = 3;
const MAX_REPORT_CHARS: usize = 12_000;

/// For each chat, the numbers of its latest debates with a verdict, the newest first.
const DECIDED_DEBATES: Collection<Vec<u64>> = Collection::new("debates:");

pub(super) async fn remember_verdict(
    transaction: &mut Transaction<'_>,
    record: &DebateRecord,
) -> Result<()> {
    if record.motion.mode == DebateMode::MetaReview {
        return Ok(());
    }
    let key = DECIDED_DEBATES.key(&record.place.chat);
    let mut numbers = transaction.read(&key).await?.unwrap_or_default();
    numbers.insert(0, record.number);
    numbers.truncate(MAX_REVIEWED_DEBATES);
    transaction.put(&key, &numbers);
    Ok(())
}

pub(super) async fn load_earlier_debates(
    store: &Store,
    config: &Config,
    chat: &ChatId,
) -> Result<Vec<EarlierDebate>> {
    let numbers = store.get(&DECIDED_DEBATES.key(chat)).await?;
    let mut earlier_debates = Vec::new();
    for number in numbers.unwrap_or_default() {
        let Some(debate) = Debate::load(store, number).await? else {
            continue;
        };
        let report = DebateMarkdown(&debate, config.language).report();
        earlier_debates.push(EarlierDebate {
            number,
            report: truncate_end(&report, MAX_REPORT_CHARS),
            unheard: unheard_teams(config, &debate),
        });
    }
    Ok(earlier_debates)
}

/// The titles of the configured teams that gave no ballot in `debate`.
fn unheard_teams(config: &Config, debate: &Debate) -> Vec<String> {
    let heard: Vec<_> = (0..debate.round_count())
        .flat_map(|round| debate.ballots(round))
        .map(|(seat, _)| debate.side(seat).name.as_str())
        .collect();
    let teams = config.debates.teams.iter();
    teams
        .filter(|team| !heard.contains(&team.name.as_str()))
        .map(|team| team.title.clone())
        .collect()
}
