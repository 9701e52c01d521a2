//! Opening debates, and the one document that numbers them and lists those that are open outside
//! any task.

use serde::{Deserialize, Serialize};

use super::cards;
use super::prose::Prose;
use super::queue::DebateJob;
use super::record::{Debate, DebateRecord, Earlier, Motion};
use super::seating::{self, DebateRefusal};
use crate::base::random;
use crate::base::secret::redact;
use crate::base::text::{truncate_end, truncate_middle};
use crate::base::time::Timestamp;
use crate::chat::{Place, Quote, outbox};
use crate::config::debate::DebateMode;
use crate::config::{BotId, ChatId, Config, Room, Spend};
use crate::jobs::Pause;
use crate::store::{Commit, Result, Store, Transaction};

const KEY: &str = "debates";
const MAX_OPEN_IN_A_CHAT: usize = 3;
const LONGEST_QUESTION: usize = 4000;
const LONGEST_BACKGROUND: usize = 16_000;
const MAX_REVIEWED: usize = 3;
const LONGEST_REVIEWED: usize = 12_000;

#[derive(Default, Serialize, Deserialize)]
pub struct DebateIndex {
    /// The last number that was given.
    pub count: u64,
    open: Vec<Open>,
}

#[derive(Serialize, Deserialize)]
pub struct Open {
    number: u64,
    chat: ChatId,
    /// A stop of any of these ends it.
    bots: Vec<BotId>,
    /// With none, it has a job.
    #[serde(rename = "wait")]
    pub pause: Option<Pause>,
    /// What it had spent when it was last given a fresh budget.
    pub(super) forgiven: Spend,
}

/// A debate as a person or a bot asks for it.
pub struct DebateRequest {
    pub question: String,
    pub quote: Option<Quote>,
    pub mode: Option<DebateMode>,
    pub teams: Vec<String>,
}

pub(super) fn id_key(id: &str) -> String {
    format!("debate-id:{id}")
}

fn decided_key(chat: &ChatId) -> String {
    format!("debates:{chat}")
}

impl DebateIndex {
    pub async fn read(transaction: &mut Transaction<'_>) -> Result<Self> {
        Ok(transaction.read(KEY).await?.unwrap_or_default())
    }

    pub fn save(&self, commit: &mut Commit) {
        commit.put(KEY, self);
    }

    pub fn entry(&self, number: u64) -> Option<&Open> {
        self.open.iter().find(|open| open.number == number)
    }

    /// Those that are being argued, in one chat or in all.
    pub async fn under_way(store: &Store, chat: Option<&ChatId>) -> Result<Vec<u64>> {
        let docket = Self::read(&mut store.begin()).await?;
        let running = docket
            .open
            .iter()
            .filter(|it| it.pause.is_none() && chat.is_none_or(|chat| it.chat == *chat));
        Ok(running.map(|open| open.number).collect())
    }

    /// Checks a request, and writes nothing. [`Self::start`] takes the result.
    pub async fn admit(
        &self,
        store: &Store,
        config: &Config,
        room: &Room,
        place: &Place,
        DebateRequest {
            question,
            quote,
            mode,
            teams,
        }: DebateRequest,
    ) -> Result<Result<DebateRecord, DebateRefusal>> {
        if !(1..=LONGEST_QUESTION).contains(&question.trim().chars().count()) {
            return Ok(Err(DebateRefusal::Length(LONGEST_QUESTION)));
        }
        let (mode, teams) = match mode {
            Some(mode) => (mode, teams),
            None => seating::usual(config, room, teams),
        };
        let motion = Motion {
            id: random::id(),
            question,
            background: String::new(),
            mode,
            teams,
        };
        let drafted = self.draft(store, config, room, place, &motion).await?;
        Ok(drafted.and_then(|record| {
            self.has_room_in(&place.chat)
                .map(|()| DebateRecord { quote, ..record })
        }))
    }

    /// Opens a debate that has a job of its own.
    pub fn start(mut self, commit: &mut Commit, config: &Config, record: DebateRecord) {
        self.list(commit, &record);
        self.file(commit, config, record);
    }

    /// Takes up one that was stopped or gave no verdict.
    pub fn reopen(
        mut self,
        commit: &mut Commit,
        record: &DebateRecord,
    ) -> Result<(), DebateRefusal> {
        self.has_room_in(&record.place.chat)?;
        self.list(commit, record);
        self.save(commit);
        Ok(())
    }

    /// Ends those of a chat in which any of `bots` has a part, or with no bots, all.
    pub async fn stop(
        transaction: &mut Transaction<'_>,
        chat: &ChatId,
        bots: &[BotId],
    ) -> Result<Vec<u64>> {
        let mut docket = Self::read(transaction).await?;
        let is_hit = |it: &mut Open| {
            it.chat == *chat && (bots.is_empty() || it.bots.iter().any(|bot| bots.contains(bot)))
        };
        let stopped: Vec<_> = docket
            .open
            .extract_if(.., is_hit)
            .map(|open| open.number)
            .collect();
        if !stopped.is_empty() {
            docket.save(transaction);
        }
        Ok(stopped)
    }

    /// Lets those go on that wait for any of `waits`, in one chat or in all.
    pub async fn wake(
        transaction: &mut Transaction<'_>,
        waits: &[Pause],
        chat: Option<&ChatId>,
    ) -> Result<Vec<u64>> {
        let (mut docket, mut woken) = (Self::read(transaction).await?, Vec::new());
        for open in docket
            .open
            .iter_mut()
            .filter(|open| chat.is_none_or(|chat| open.chat == *chat))
        {
            let Some(wait) = open.pause.take_if(|wait| waits.contains(wait)) else {
                continue;
            };
            let Some(record) = DebateRecord::read(transaction, open.number).await? else {
                continue;
            };
            if matches!(wait, Pause::TaskBudget | Pause::Quota) {
                open.forgiven = record.spent;
            }
            DebateJob::enqueue_hold(transaction, &record);
            woken.push(open.number);
        }
        if !woken.is_empty() {
            docket.save(transaction);
        }
        Ok(woken)
    }

    pub(super) fn pause(&mut self, number: u64, wait: Pause) {
        self.open
            .iter_mut()
            .filter(|open| open.number == number)
            .for_each(|open| open.pause = Some(wait));
    }

    pub(super) fn strike(&mut self, number: u64) {
        self.open.retain(|open| open.number != number);
    }

    fn has_room_in(&self, chat: &ChatId) -> Result<(), DebateRefusal> {
        let open = self.open.iter().filter(|open| open.chat == *chat).count();
        if open < MAX_OPEN_IN_A_CHAT {
            Ok(())
        } else {
            Err(DebateRefusal::Busy(MAX_OPEN_IN_A_CHAT))
        }
    }

    fn list(&mut self, commit: &mut Commit, record: &DebateRecord) {
        let sides = record
            .sides
            .iter()
            .filter(|side| side.is_bot)
            .map(|side| BotId::new(&side.name));
        let (number, bots) = (record.number, sides.chain([record.chair.clone()]).collect());
        self.open.push(Open {
            number,
            chat: record.place.chat.clone(),
            bots,
            pause: None,
            forgiven: record.spent,
        });
        DebateJob::enqueue_hold(commit, record);
    }

    pub(super) async fn draft(
        &self,
        store: &Store,
        config: &Config,
        room: &Room,
        place: &Place,
        motion: &Motion,
    ) -> Result<Result<DebateRecord, DebateRefusal>> {
        let motion = Motion {
            question: truncate_end(redact(&motion.question).trim(), LONGEST_QUESTION),
            background: truncate_middle(redact(&motion.background).trim(), LONGEST_BACKGROUND),
            ..motion.clone()
        };
        let earlier = if motion.mode == DebateMode::MetaReview {
            earlier(store, config, &place.chat).await?
        } else {
            Vec::new()
        };
        Ok(
            seating::seat(config, room, &motion).map(|sides| DebateRecord {
                number: self.count + 1,
                motion,
                quote: None,
                place: place.clone(),
                placement: crate::jobs::affinity::for_talk(room, &place.chat),
                began: Timestamp::now(),
                chair: room.lead().clone(),
                sides,
                seats: config.debates.max_teams,
                messages: room.caps.messages,
                earlier,
                stage_of: None,
                task: None,
                digests: 0,
                spent: Spend::default(),
                ending: None,
            }),
        )
    }

    pub(super) fn file(mut self, commit: &mut Commit, config: &Config, record: DebateRecord) {
        self.count = record.number;
        self.save(commit);
        commit.put(&id_key(&record.motion.id), &record.number);
        record.save(commit);
        let debate = Debate {
            record,
            statements: Vec::new(),
        };
        outbox::post(
            commit,
            &debate
                .record
                .delivery(cards::opening(&debate, config.language)),
        );
    }
}

/// Keeps a verdict in mind for its chat's next meta review.
pub(super) async fn note_decided(
    transaction: &mut Transaction<'_>,
    record: &DebateRecord,
) -> Result<()> {
    if record.motion.mode != DebateMode::MetaReview {
        let key = decided_key(&record.place.chat);
        let older: Vec<u64> = transaction.read(&key).await?.unwrap_or_default();
        transaction.put(
            &key,
            &[record.number]
                .into_iter()
                .chain(older)
                .take(MAX_REVIEWED)
                .collect::<Vec<_>>(),
        );
    }
    Ok(())
}

async fn earlier(store: &Store, config: &Config, chat: &ChatId) -> Result<Vec<Earlier>> {
    let mut all = Vec::new();
    for number in store
        .get::<Vec<u64>>(&decided_key(chat))
        .await?
        .unwrap_or_default()
    {
        let Some(debate) = Debate::load(store, number).await? else {
            continue;
        };
        let ballots = (0..debate.rounds().len()).flat_map(|round| debate.ballots(round));
        let heard: Vec<_> = ballots.map(|(seat, _)| &debate.side(seat).name).collect();
        let unheard = config
            .debates
            .teams
            .iter()
            .filter(|team| !heard.contains(&&team.name));
        all.push(Earlier {
            number,
            report: truncate_end(&Prose(&debate, config.language).report(), LONGEST_REVIEWED),
            unheard: unheard.map(|team| team.title.clone()).collect(),
        });
    }
    Ok(all)
}
