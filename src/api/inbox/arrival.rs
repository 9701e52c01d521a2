//! The decision on one copy of one message, made in the commit that records it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::reading::{Address, Reading};
use super::standing::KnownRoles;
use crate::api::commands::{self, Command, CommandServices, Context, Invocation, Parsed};
use crate::base::random;
use crate::base::time::{DAY, HOUR, MINUTE, Timestamp};
use crate::chat::access::{self, Role};
use crate::chat::hearing::ObservedDelivery;
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::ChatSettings;
use crate::chat::{Card, Contact, EpochSnapshot, Epochs, Incoming, Layout, Span, Text, Tone};
use crate::config::{AccountId, BotId, Config, ListenMode, Room, TaskId};
use crate::store::{Result, Transaction, skip_unreadable};
use crate::team::board::Task;
use crate::team::room::{IncomingRequest, TranscriptEntry};

const STALE_AFTER: Duration = MINUTE.saturating_mul(15);
/// Longer than any platform redelivers.
const REMEMBER_SEEN: Duration = DAY.saturating_mul(2);
const BETWEEN_LIKE_NOTICES: Duration = MINUTE.saturating_mul(10);

/// Why a copy was not acted on.
pub type Ignored = &'static str;
pub const NOT_ALLOWED: Ignored = "not allowed";
pub const DUPLICATE: Ignored = "duplicate";

/// What earlier copies of a message have done. Each account recognises only some of its mentions.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    /// It is in the transcript, under these epochs.
    recorded: Option<EpochSnapshot>,
    woke: Vec<BotId>,
    /// Its command was refused aloud.
    refused: bool,
    /// No later copy can add anything.
    settled: bool,
}

struct Arrival<'a> {
    context: Context<'a>,
    reading: &'a Reading,
    room: Option<&'a Room>,
    seen: Seen,
    complaint: Option<Text>,
}

pub struct Decided {
    pub ignored: Option<Ignored>,
    /// The warning or error with which it was answered.
    pub complaint: Option<Text>,
}

fn seen_key(incoming: &Incoming) -> String {
    format!("seen:{}:{}", incoming.place.chat, incoming.key)
}

/// Makes every further copy of the message a duplicate. Returns false if this one is.
pub async fn settle_if_new(transaction: &mut Transaction<'_>, incoming: &Incoming) -> Result<bool> {
    let key = seen_key(incoming);
    let seen: Seen = skip_unreadable(transaction.read(&key).await)?
        .flatten()
        .unwrap_or_default();
    transaction.put_until(
        &key,
        &Seen {
            settled: true,
            ..Seen::default()
        },
        Timestamp::now() + REMEMBER_SEEN,
    );
    Ok(!seen.settled)
}

pub async fn decide(
    services: &CommandServices,
    roles: &KnownRoles,
    config: &Config,
    mut incoming: Incoming,
    reading: &Reading,
) -> Result<Decided> {
    let mut transaction = services.store.begin();
    let mut settings = ChatSettings::read(&mut transaction, &mut incoming.place).await?;
    let room = settings.room(config, &incoming.place);
    let key = seen_key(&incoming);
    let seen: Seen = transaction.read(&key).await?.unwrap_or_default();
    let by_room = room.as_ref().filter(|room| room.open).map(|_| Role::Member);
    let own_role = access::role_of(&mut transaction, config, &incoming.sender).await?;
    roles.note(config, &incoming.sender, own_role);
    let role = own_role.or(by_room);
    let is_public = matches!(&reading.command, Parsed::Command(invocation) if invocation.command.least_role().is_none());
    if role.is_none() && !is_public {
        return Ok(Decided {
            ignored: Some(NOT_ALLOWED),
            complaint: None,
        });
    }

    // Each app knows a person by an id of its own, so every copy has something to teach.
    if role.is_some() {
        Contact::record(&mut transaction, &incoming.place.via, &incoming.sender).await?;
        incoming
            .place
            .record_direct_chat(&mut transaction, &incoming.sender)
            .await?;
        settings.note(
            &mut transaction,
            &incoming.place,
            ObservedDelivery::of(&incoming),
        );
    }
    if seen.settled {
        return transaction.commit().await.map(|()| Decided {
            ignored: Some(DUPLICATE),
            complaint: None,
        });
    }
    incoming.place.peer = incoming.place.direct.then(|| incoming.sender.id.clone());
    let epochs = Epochs::read(&mut transaction, &incoming.place.chat).await?;
    let context = Context {
        transaction,
        services,
        config,
        incoming,
        text: &reading.text,
        role,
        settings,
        epochs,
    };
    let mut arrival = Arrival {
        context,
        reading,
        room: room.as_ref(),
        seen,
        complaint: None,
    };
    let ignored = arrival.act().await?;
    let mut transaction = arrival.context.transaction;
    // A copy that changed nothing leaves no trace, and costs no sync.
    if !transaction.is_empty() || arrival.seen.settled {
        transaction.put_until(&key, &arrival.seen, Timestamp::now() + REMEMBER_SEEN);
    }
    transaction.commit().await.map(|()| Decided {
        ignored,
        complaint: arrival.complaint,
    })
}

impl Arrival<'_> {
    async fn act(&mut self) -> Result<Option<Ignored>> {
        let (reading, room) = (self.reading, self.room);
        let invocation = match &reading.command {
            // Outside a room, a bare "stop" is somebody's conversation.
            Parsed::Command(invocation)
                if invocation.is_bare && room.is_none() && !reading.mentions_us() =>
            {
                None
            }
            Parsed::Command(_) | Parsed::Unknown(_) if reading.only_foreign_bots => {
                return Ok(Some("a command for another bot"));
            }
            Parsed::Command(invocation) => Some(invocation),
            Parsed::Unknown(_) | Parsed::Talk => None,
        };
        let stops = invocation.is_some_and(|invocation| invocation.command.is_a_stop());
        let Context {
            services, incoming, ..
        } = &self.context;
        if !stops && outbox::is_full(&services.store, &incoming.place.chat).await? {
            // Seldom, since each notice joins the queue that is full.
            let name = format!("full:{}", incoming.place.chat);
            if self.context.transaction.once_per(HOUR, &name).await? {
                self.settle_with(Card::warning(Text::new("too_busy")));
            }
            return Ok(Some("the chat's outbox is full"));
        }

        match (invocation, room, &reading.command) {
            // A stop counts however late it is, or seems to be by a wrong clock.
            (Some(_), ..) | (_, Some(_), Parsed::Unknown(_)) if !stops && self.is_stale() => {
                self.skip_as_stale().await
            }
            (
                Some(Invocation {
                    command: Command::Resume | Command::Continue,
                    ..
                }),
                ..,
            ) if self.was_overtaken() => self.skip_as_overtaken().await,
            (Some(invocation), ..) if self.context.role < invocation.command.least_role() => {
                // Not settled: another account's copy may know the person by an id that is listed.
                if !std::mem::replace(&mut self.seen.refused, true) {
                    self.reply(commands::only_a_lead(invocation.command));
                }
                Ok(Some("not a lead"))
            }
            (Some(invocation), ..) => {
                let reply = commands::run(&mut self.context, room, invocation).await?;
                if reply.is_none() && invocation.command.least_role().is_none() {
                    return Ok(Some("asked too often"));
                }
                let Context { incoming, .. } = &self.context;
                tracing::info!(command = invocation.command.name(), by = %incoming.sender.id, chat = %incoming.place.chat, "command");
                reply.into_iter().for_each(|reply| self.reply(reply));
                self.complaint.take_if(|_| stops);
                self.seen.settled = true;
                Ok(None)
            }
            (None, Some(_), Parsed::Unknown(meant)) => {
                self.settle_with(Card::info(
                    Text::new("unknown_command").with("meant", meant),
                ));
                Ok(None)
            }
            (None, Some(room), _) => match self.task_replied_to().await? {
                Some(_) if self.is_stale() => self.skip_as_stale().await,
                Some(task) => {
                    let reply =
                        commands::steer(&mut self.context, Command::Comment, task, &reading.text)
                            .await?;
                    reply.into_iter().for_each(|reply| self.settle_with(reply));
                    Ok(None)
                }
                None => self.talk(room).await,
            },
            (None, None, _) => {
                if reading.mentions_us() {
                    self.settle_once("not-a-room", commands::not_a_room())
                        .await?;
                }
                Ok(Some("not a room"))
            }
        }
    }

    async fn talk(&mut self, room: &Room) -> Result<Option<Ignored>> {
        let (Some(role), Incoming { place, .. }) = (self.context.role, &self.context.incoming)
        else {
            return Ok(Some(NOT_ALLOWED));
        };
        let listens = room.listen == ListenMode::All
            || room.listen == ListenMode::Leads && role == Role::Lead;
        let address = self
            .reading
            .address(room, place.direct, self.replied_to(room).await?);
        let first_epochs = self.seen.recorded.as_ref();
        // The bots that this copy wakes, with none for a discussion.
        let mut wakes = match &address {
            Address::Bots(bots) => {
                let was_stopped = |bot| {
                    first_epochs
                        .is_some_and(|stamp| !self.context.epochs.allow(&stamp.for_bot(bot)))
                };
                let new: Vec<_> = bots
                    .iter()
                    .filter(|bot| !self.seen.woke.contains(bot) && !was_stopped(bot))
                    .cloned()
                    .collect();
                (!new.is_empty()).then_some(new)
            }
            Address::Nobody if listens && first_epochs.is_none() => Some(Vec::new()),
            Address::Nobody | Address::NotForUs | Address::Absent(_) => None,
        };

        match (&wakes, self.context.halt_notice()) {
            (Some(_), _) if self.is_stale() => return self.skip_as_stale().await,
            (Some(bots), Some(notice)) => {
                // People go on talking during a halt, and not every line of that needs the
                // reminder.
                if bots.is_empty() {
                    self.settle_once(
                        &format!("halt-{}", self.context.epochs.fleet_epoch()),
                        notice,
                    )
                    .await?;
                } else {
                    self.settle_with(notice);
                }
                return Ok(Some("halted"));
            }
            (Some(_), None) if self.was_overtaken() => return self.skip_as_overtaken().await,
            (None, _) if let Address::Absent(bot) = address => {
                self.settle_with(Card::info(Text::new("not_in_room").with("bot", bot)));
                return Ok(Some("the bot is not in this room"));
            }
            (None, _) if first_epochs.is_some() => return Ok(Some(DUPLICATE)),
            (None, _) if self.is_stale() => return Ok(Some("stale")),
            // Remembered, it would be read, and perhaps acted on, after the halt.
            (None, Some(_)) if self.reading.others => return Ok(Some("halted")),
            _ => {}
        }
        if let Some(bots) = &mut wakes
            && !bots.is_empty()
        {
            let written = self.context.incoming.written_at();
            bots.retain(|bot| !self.context.epochs.overtook_for(bot, written));
            if bots.is_empty() {
                return self.skip_for_stopped_bots().await;
            }
        }
        self.record_and_wake(room, role, wakes).await
    }

    async fn record_and_wake(
        &mut self,
        room: &Room,
        role: Role,
        wakes: Option<Vec<BotId>>,
    ) -> Result<Option<Ignored>> {
        let Incoming {
            key,
            message,
            place,
            sender,
            spans,
            quote,
            ..
        } = self.context.incoming.clone();
        let stamp = self.context.epochs.stamp(room.lead());
        if wakes.is_some() && self.seen.woke.is_empty() && !self.is_within_rate().await? {
            let text = Text::new("too_fast")
                .with("most", self.context.config.messages_per_minute)
                .with_person(&sender);
            if self
                .context
                .transaction
                .once_per(MINUTE, &format!("rate:{}:{}", sender.id, place.chat))
                .await?
            {
                self.reply(Card::warning(text));
            }
            self.seen.settled = true;
            return Ok(Some("too many messages"));
        }
        let mut driver = self.context.driver(room).await?;
        if wakes.is_some() && driver.is_full() {
            self.settle_once("busy", Card::warning(Text::new("too_busy")))
                .await?;
            return Ok(Some("too many turns are waiting"));
        }
        if self.seen.recorded.is_none() {
            let quote = quote.map(|quote| Box::new(quote.sanitized()));
            driver
                .record(&TranscriptEntry::Person {
                    person: sender.clone(),
                    role,
                    text: self.reading.text.clone(),
                    files: Span::files(&spans),
                    quote,
                    via: place.via.clone(),
                })
                .await?;
            self.seen.recorded = Some(stamp);
        }
        let Some(addressees) = wakes else {
            return Ok(Some("not mentioned"));
        };
        self.seen.woke.extend(addressees.iter().cloned());
        let may_grow = self.reading.others && !place.direct;
        driver
            .call(IncomingRequest {
                cause: random::fingerprint(&key),
                asker: Some(sender),
                place,
                message,
                addressees,
                may_grow,
            })
            .await
            .map(|()| None)
    }

    /// Counts the message against its sender's minute.
    async fn is_within_rate(&mut self) -> Result<bool> {
        let Context {
            transaction,
            incoming,
            config,
            ..
        } = &mut self.context;
        let key = format!("rate:{}", incoming.sender.id);
        let in_a_minute = Timestamp::now() + MINUTE;
        let stored = transaction.read::<(usize, Timestamp)>(&key).await?;
        // A minute that ends much later than one from now began by a clock that has been set back
        // since.
        let current = stored.filter(|(_, until)| *until < in_a_minute + MINUTE);
        let (count, until) = current.unwrap_or((0, in_a_minute));
        let is_within = count < config.messages_per_minute;
        if is_within {
            transaction.put_until(&key, &(count + 1, until), until);
        }
        Ok(is_within)
    }

    /// The open task whose card the message answers, unless it is meant for someone else.
    async fn task_replied_to(&self) -> Result<Option<TaskId>> {
        let Context {
            services, incoming, ..
        } = &self.context;
        let Some(quote) = incoming
            .quote
            .as_ref()
            .filter(|_| self.reading.is_for_a_task())
        else {
            return Ok(None);
        };
        let Some(id) = services
            .chats
            .stored_quote(&incoming.place, quote)
            .await?
            .and_then(|said| said.task)
        else {
            return Ok(None);
        };
        Ok(Task::load(&services.store, id)
            .await?
            .filter(|task| !task.state().has_ended())
            .map(|task| task.id))
    }

    async fn replied_to(&self, room: &Room) -> Result<Option<BotId>> {
        let Context {
            services,
            config,
            incoming,
            ..
        } = &self.context;
        let Some(quote) = &incoming.quote else {
            return Ok(None);
        };
        if let Some(bot) = services
            .chats
            .stored_quote(&incoming.place, quote)
            .await?
            .and_then(|said| said.bot)
        {
            return Ok(Some(bot));
        }
        let account = quote
            .author
            .as_ref()
            .and_then(|author| config.account(&AccountId::new(author.id.0, &author.id.1)));
        // Which bot a shared account spoke for, only that account's own copy can tell.
        Ok(account.and_then(|account| {
            account
                .profile
                .clone()
                .or((account.id == incoming.place.via).then(|| room.lead().clone()))
        }))
    }

    fn is_stale(&self) -> bool {
        Timestamp::now().since(self.context.incoming.sent) > STALE_AFTER
    }

    fn was_overtaken(&self) -> bool {
        self.context.incoming.message.is_some()
            && self
                .context
                .epochs
                .overtook(self.context.incoming.written_at())
    }

    async fn skip_as_overtaken(&mut self) -> Result<Option<Ignored>> {
        self.settle_once("overtaken", Card::warning(Text::new("skipped_overtaken")))
            .await?;
        Ok(Some("written before a stop"))
    }

    /// Not settled: another account's copy may show that a further bot is addressed.
    async fn skip_for_stopped_bots(&mut self) -> Result<Option<Ignored>> {
        let ignored = self.skip_as_overtaken().await?;
        self.seen.settled = false;
        Ok(ignored)
    }

    async fn skip_as_stale(&mut self) -> Result<Option<Ignored>> {
        if self.context.role.is_some() {
            let clock = Timestamp::now().format(&self.context.config.timezone, "%F %R %Z");
            self.settle_once(
                "stale",
                Card::warning(Text::new("skipped_stale").with("clock", clock)),
            )
            .await?;
        }
        Ok(Some("stale"))
    }

    fn reply(&mut self, card: Card) {
        if let Layout::Notice(Tone::Warning | Tone::Error) = card.layout {
            self.complaint.clone_from(&card.note);
        }
        let delivery = Delivery::new(&self.context.incoming.place, card);
        let delivery = match self.room {
            Some(room) => delivery.with_default_sender(room.lead()),
            None => delivery,
        };
        outbox::post(&mut self.context.transaction, &delivery);
    }

    fn settle_with(&mut self, card: Card) {
        self.reply(card);
        self.seen.settled = true;
    }

    /// Sends `card` unless the chat has lately had a notice of this `kind`.
    async fn settle_once(&mut self, kind: &str, card: Card) -> Result<()> {
        let name = format!("{kind}:{}", self.context.incoming.place.chat);
        if self
            .context
            .transaction
            .once_per(BETWEEN_LIKE_NOTICES, &name)
            .await?
        {
            self.settle_with(card);
        }
        self.seen.settled = true;
        Ok(())
    }
}
