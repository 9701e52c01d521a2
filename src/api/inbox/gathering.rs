//! Holds a message back while more of it may be on the way, and then handles all its parts as one.
//!
//! The parts are stored as they arrive, so each is acknowledged at once and a crash loses none. A
//! timer ends the wait. Plain text never waits: if a forward follows it at once, as on Telegram, its
//! turn is taken back and it becomes the first part.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Inbox;
use super::handler::MessageHandler;
use super::parts::{self, Parts};
use super::seen::SeenMessage;
use crate::api::commands::{Command, Intent, MessageContext};
use crate::base::random;
use crate::base::time::{DAY, Timestamp};
use crate::chat::{EpochSnapshot, Incoming, Span};
use crate::config::{Actor, Room};
use crate::store::{Collection, Commit, Job, Result, retry_on_conflict};
use crate::team::board::message_tasks::{self, TaskEffect};
use crate::team::room::RequestState;

/// The start of the name of each chat's queue of messages whose wait is over.
pub const QUEUE_PREFIX: &str = "gathered:";
const GATHERINGS: Collection<Gathering> = Collection::new("gathering:");

const MAX_WAIT: Duration = Duration::from_secs(10);
/// Telegram forwards up to 100 messages at once, and each of a room's six accounts gets a copy.
const MAX_COPIES: usize = 600;
/// How soon an attachment must follow its words. No live card has appeared by then.
const ATTACHMENT_WAIT: Duration = Duration::from_millis(1200);

/// What one person has just sent in one conversation.
#[derive(Serialize, Deserialize)]
struct Gathering {
    parts: Parts,
    began: Timestamp,
    epoch_snapshot: EpochSnapshot,
    /// Its one part was plain text, which has been handled already.
    is_handled: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum GatheringJob {
    /// The wait of the gathering with this name is over.
    Due(String),
    /// It takes no more parts, and is being handled.
    Closed(Parts, EpochSnapshot),
}

impl Gathering {
    fn new(context: &MessageContext<'_>) -> Self {
        Self {
            parts: Parts::default(),
            began: Timestamp::now(),
            epoch_snapshot: context.epochs.snapshot_for(Actor::Gateway),
            is_handled: false,
        }
    }
}

/// The name changes with a stop, so that nothing joins what was sent before one.
fn name(context: &MessageContext<'_>) -> String {
    let Incoming { place, sender, .. } = &context.incoming;
    let epochs = format!("{:?}", context.epochs.snapshot_for(Actor::Gateway));
    format!(
        "{}:{}:{}",
        place.conversation(),
        sender.id,
        random::fingerprint(&epochs)
    )
}

/// The room, if the message may be a part of something at all.
fn room_if_gathered<'a>(handler: &MessageHandler<'a>) -> Option<&'a Room> {
    let incoming = &handler.context.incoming;
    let may_be_a_part = handler.context.role.is_some()
        && !incoming.is_button_press()
        && !incoming.is_from_console()
        && incoming.held_under.is_none()
        && handler.seen.parts.is_none()
        && handler.message.stop_invocation().is_none();
    handler.room.filter(|_| may_be_a_part)
}

/// Stores the message as a part, if it is one. Returns whether it did.
pub(super) async fn hold(handler: &mut MessageHandler<'_>) -> Result<bool> {
    let is_new = handler.seen.recorded.is_none() && !handler.is_stale();
    let Some(room) = room_if_gathered(handler).filter(|_| is_new) else {
        return Ok(false);
    };
    let context = &mut handler.context;
    let name = name(context);
    let key = GATHERINGS.key(&name);

    let mut gathering = match context.transaction.read(&key).await? {
        Some(open) if !open.is_handled => {
            if !joins(&open.parts, &context.incoming, &handler.message.intent) {
                // It runs at once, and must not take the open gathering's place.
                handler.seen.parts = Some(1);
                return Ok(false);
            }
            open
        }
        _ if !parts::may_go_on(&context.incoming) => return Ok(false),
        handled => {
            let mut gathering = Gathering::new(context);
            if let Some(words) = handled.as_ref().and_then(|handled| handled.parts.main())
                && parts::lacks_remark(&context.incoming)
                && let Some(words) = take_back(context, room, words).await?
            {
                gathering.parts.add(&words);
            }
            gathering
        }
    };

    gathering.parts.add(&context.incoming);
    let now = Timestamp::now();
    let due = (now + gathering.parts.wait()).min(gathering.began + MAX_WAIT);
    let queue = format!("{QUEUE_PREFIX}{}", context.incoming.place.chat);
    let transaction = &mut context.transaction;
    transaction.put_until(&key, &gathering, now + DAY);
    transaction.set_timer(key.as_str(), due, &queue, &GatheringJob::Due(name));
    Ok(true)
}

/// A command joins only attachments that it can use. The rest of a split text may look like one.
fn joins(parts: &Parts, incoming: &Incoming, intent: &Intent) -> bool {
    if parts.has(&incoming.key) {
        return true;
    }
    let is_welcome = match intent {
        _ if parts.is_cut() => true,
        Intent::Talk => true,
        Intent::Command(invocation) => {
            let takes_attachments = matches!(
                invocation.command,
                Command::Task | Command::Comment | Command::Unblock
            );
            takes_attachments && !parts.has_words()
        }
        Intent::UnknownCommand(_) => false,
    };
    is_welcome && parts.count() < MAX_COPIES
}

/// Remembers a message that was handled at once, in case its attachment is just behind it.
pub(super) fn expect_attachment(handler: &mut MessageHandler<'_>) {
    let is_request = matches!(handler.message.command(), None | Some(Command::Task));
    if !is_request || room_if_gathered(handler).is_none() {
        return;
    }
    let context = &mut handler.context;
    let mut gathering = Gathering::new(context);
    gathering.parts.add(&context.incoming);
    gathering.is_handled = true;
    let key = GATHERINGS.key(name(context));
    let until = gathering.began + ATTACHMENT_WAIT;
    context.transaction.put_until(&key, &gathering, until);
}

/// Undoes the handling of `words`, and returns them as a new part. If they have started a task, the
/// part is a comment on that. Returns `None` if they have been answered.
async fn take_back(
    context: &mut MessageContext<'_>,
    room: &Room,
    words: &Incoming,
) -> Result<Option<Incoming>> {
    let chat = &words.place.chat;
    let mut part = Incoming {
        key: format!("{}+", words.key),
        sender: context.incoming.sender.clone(),
        place: context.incoming.place.clone(),
        ..words.clone()
    };
    let origin = context.origin_of(&words.key);
    let effects = message_tasks::read(&mut context.transaction, &origin).await?;
    if let [(task, TaskEffect::Started)] = effects[..] {
        part.spans = vec![Span::Text(format!("/comment {task}"))];
        part.quote = None;
        return Ok(Some(part));
    }

    let seen = SeenMessage::read_under(&mut context.transaction, chat, &words.key).await?;
    let trigger_id = Incoming::trigger_id(&words.key);
    let mut room_transaction = context.room_transaction(room).await?;
    let state = room_transaction.state_of(&trigger_id).await?;
    let (Some((_, number)), RequestState::Unanswered) = (seen.entry, state) else {
        return Ok(None);
    };
    room_transaction.withdraw(&trigger_id, number).await?;
    SeenMessage::replaced_by(&part.key).save_under(&mut context.transaction, chat, &words.key);
    Ok(Some(part))
}

/// Puts an edit in the place of the part with `key`. Returns false if no such part is waiting.
pub(super) async fn replace_part(context: &mut MessageContext<'_>, key: &str) -> Result<bool> {
    let gathering_key = GATHERINGS.key(name(context));
    let gathering = context.transaction.read(&gathering_key).await?;
    let Some(mut gathering) = gathering.filter(|open| !open.is_handled && open.parts.has(key))
    else {
        return Ok(false);
    };
    gathering.parts.add(&Incoming {
        key: key.into(),
        edited: None,
        ..context.incoming.clone()
    });
    let until = Timestamp::now() + DAY;
    context
        .transaction
        .put_until(&gathering_key, &gathering, until);
    Ok(true)
}

impl Inbox {
    /// Handles a message whose wait is over. Doing so twice is harmless, like any redelivery.
    pub async fn handle_gathered(&self, job: &Job) -> Result<()> {
        let closed = match job.payload()? {
            GatheringJob::Due(name) => retry_on_conflict(|| self.close(job, &name)).await?,
            closed => closed,
        };
        if let GatheringJob::Closed(parts, epoch_snapshot) = closed {
            for mut incoming in parts.joined() {
                incoming.held_under = Some(epoch_snapshot.clone());
                self.handle_message(incoming).await?;
            }
        }
        let mut commit = Commit::default();
        commit.finish(&job.lease);
        self.services.store.commit(commit).await
    }

    /// Moves the parts into the job, and leaves out those that were recalled meanwhile.
    async fn close(&self, job: &Job, name: &str) -> Result<GatheringJob> {
        let mut transaction = self.services.store.begin();
        let key = GATHERINGS.key(name);
        let gathering = transaction.read(&key).await?;
        let Some(gathering) = gathering.filter(|open| !open.is_handled) else {
            // An earlier run of this job may have closed it, and then lost the store.
            let stored = self.services.store.queued(job.queue(), 1).await?.pop();
            return Ok(stored.unwrap_or(GatheringJob::Due(name.into())));
        };

        let mut parts = gathering.parts.clone();
        let mut seen_parts = Vec::new();
        for part in gathering.parts.distinct() {
            let seen = SeenMessage::read(&mut transaction, part).await?;
            if seen.is_finished {
                parts.remove(&part.key);
            } else {
                seen_parts.push((part, seen));
            }
        }

        let count = seen_parts.len();
        let main_key = parts.main().map_or("", |main| &main.key);
        for (part, mut seen) in seen_parts {
            if part.key == main_key {
                seen.parts = Some(count);
            } else {
                seen = SeenMessage::replaced_by(main_key);
            }
            seen.save(&mut transaction, part);
        }

        let closed = GatheringJob::Closed(parts, gathering.epoch_snapshot.clone());
        transaction.delete(&key);
        transaction.update_payload(&job.lease, &closed);
        transaction.commit().await?;
        Ok(closed)
    }
}
