use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::chat::Topic;
use crate::config::{AccountId, ChatId, DiscussionCaps, Platform};

fn bot(letter: char) -> BotId {
    BotId::new(&letter.to_string())
}

fn room(size: usize, caps: DiscussionCaps) -> Room {
    Room {
        caps,
        ..Room::new("dev".into(), ('a'..).take(size).map(bot).collect())
    }
}

fn place(topic: u8) -> Place {
    let topic = (topic > 0).then(|| Topic {
        id: topic.to_string(),
        root: String::new(),
    });
    Place {
        topic,
        ..Place::new(
            ChatId::new(Platform::Telegram, -1),
            AccountId::new(Platform::Telegram, 1),
        )
    }
}

fn call(cause: String, topic: u8, addressees: Vec<BotId>) -> IncomingRequest {
    IncomingRequest {
        asker: None,
        cause,
        place: place(topic),
        message: None,
        addressees,
        may_grow: true,
    }
}

/// Plays a script, and returns who was given the floor: `a` in the conversation, `B` in a Bot Chat,
/// `!ab` for a cap's notice. A line is `person: @a`, `a: @b @team`, `a: pass`, `a: fail`, `a: > b`
/// (a hand-off) or a command.
fn play(room: &Room, script: &str) -> String {
    let (mut floor, mut seen) = (Floor::new("f".into()), Vec::new());
    for (number, line) in script.split(';').map(str::trim).enumerate() {
        let (who, said) = line.split_once(':').unwrap_or((line, ""));
        let named: Vec<_> = said
            .split_whitespace()
            .filter(|word| word.len() == 2)
            .map(BotId::new)
            .collect();
        let label = |due: &Due| {
            if due.errand.is_some() {
                due.bot.as_str().to_uppercase()
            } else {
                due.bot.to_string()
            }
        };
        let turn = floor
            .running
            .iter()
            .find(|turn| label(&turn.due) == who)
            .map(|turn| turn.id.clone());
        let turn = || turn.unwrap_or_else(|| panic!("`{line}` is out of turn after {seen:?}"));
        let effects = match (who, said.trim()) {
            ("person", _) => floor.call(room, call(number.to_string(), 0, named)),
            ("/continue", _) => floor.resume(room, number.to_string(), &place(0)).unwrap(),
            ("/stop", _) => floor.stop(room, &named).1,
            ("midnight", _) => floor.unpause(room),
            (_, "pause") => floor
                .end(room, &turn(), Ending::Paused(Pause::TaskBudget))
                .unwrap(),
            (_, "pass") => floor.end(room, &turn(), Ending::Passed).unwrap(),
            (_, "fail") => floor.end(room, &turn(), Ending::Failed).unwrap(),
            (_, said) if said.starts_with('>') => {
                floor
                    .hand_off(room, &turn(), &BotId::new(&said[1..]), "go".into())
                    .1
            }
            (_, said) => {
                let ending = Ending::Spoke {
                    text: said.into(),
                    mentions: named,
                    calls_team: said.contains("@team"),
                };
                floor.end(room, &turn(), ending).unwrap()
            }
        };
        seen.extend(effects.iter().filter_map(|effect| match effect {
            Effect::Start { turn, .. } => Some(label(&turn.due)),
            Effect::Capped { next, .. } => Some(format!(
                "!{}",
                next.iter().map(BotId::as_str).collect::<String>()
            )),
            Effect::ShowHandOff { .. } => None,
        }));
    }
    assert_eq!(
        floor.active().count(),
        0,
        "the room is not quiet after {seen:?}"
    );
    seen.join(" ")
}

#[test]
fn the_floor_goes_where_the_rules_say() {
    let cases = [
        ("person: @c @a; c:; a:", "c a"),
        ("person: @a @b; a: @b @c @a; b:; c:", "a b c"),
        ("person: @a @b; a:; b: @a @c; c:; a:", "a b c a"),
        (
            "person: @a; a: @b; b: @a; a: @b; b: @a; a: @b; b: @a; /continue; a: @b; b: pass",
            "a b a b a b !a a b",
        ),
        // Discussions: roster order, skipping whoever has nothing unread.
        ("person:; a: pass; b: pass; c: pass", "a b c"),
        ("person:; a:; b: pass; c: fail", "a b c"),
        (
            "person:; a: pass; b:; c: pass; a:; b: pass; c: pass",
            "a b c a b c",
        ),
        (
            "person:; a:; b:; c:; a:; b:; c:; a:; b:; c:",
            "a b c a b c a b c !ab",
        ),
        (
            "person:; a:; b:; c:; a:; b:; c:; a:; b: pass; c: pass",
            "a b c a b c a b c",
        ),
        ("person: @a; a: @team; b: pass; c: pass", "a b c"),
        ("person: @b; b: @team", "b"),
        // A person's next message keeps what is owed, and drops the rest.
        ("person:; person: @c; a:; c:", "a c"),
        ("person: @a @b; person: @c; person: @b; a:; b:; c:", "a b c"),
        // Hand-offs run beside the room, and wake their sender, whatever the outcome.
        ("person: @a; a: > b; a:; B: @a; a: pass", "a B a"),
        ("person: @a; a: > b; B: fail; a:; a:", "a B a"),
        (
            "person: @a; a: > b; a: > b; a:; B:; B: pass; a: pass; a: pass",
            "a B B a a",
        ),
        (
            "person: @a; a: > b; a:; B: > c; B:; a: pass; C:; B:; a:",
            "a B C a B a",
        ),
        // A pause costs no turn, holds up nobody, and keeps who is waiting for the work.
        (
            "person: @a @b; a: pause; b:; midnight; /continue; a: pause; midnight; /continue; a:",
            "a b a a",
        ),
        (
            "person: @a; a: > b; a:; B: pause; /continue; B:; a:",
            "a B B a",
        ),
        ("person: @a; a: pause; person: @a; a:; midnight", "a a"),
        // Stops.
        ("person: @a @b; a: > c; /stop; person: @b; b:", "a C b"),
        ("person: @a; a: > b; a:; /stop: @b", "a B"),
        ("person: @a @c; a: > b; /stop: @a; c: @a", "a B c"),
        ("person:; /stop: @a; b:; c: pass", "a b c"),
    ];
    for (script, expected) in cases {
        assert_eq!(
            play(&room(3, DiscussionCaps::default()), script),
            expected,
            "{script}"
        );
    }
}

#[test]
fn finished_messages_do_not_push_out_paused_work() {
    let chatter = "person: @b; b:; ".repeat(MAX_RESTING);
    assert!(
        play(
            &room(3, DiscussionCaps::default()),
            &format!("person: @a; a: pause; {chatter}/continue; a:")
        )
        .ends_with("b a")
    );
}

#[test]
fn the_message_cap_counts_replies_and_hand_offs_but_not_passes() {
    let cases = [
        (
            "person:; a:; b:; /continue; c: pass; a: pass",
            "a b !ca c a",
        ),
        ("person: @a @b @c; a: pass; b:; c:", "a b c"),
        ("person: @a; a: > b; a: pass; B: pass; a: pass", "a B a"),
        (
            "person: @a; a: > b; a: > c; a:; /continue; B: pass; C: pass; a: pass",
            "a !bc B C a",
        ),
    ];
    for (script, expected) in cases {
        assert_eq!(
            play(
                &room(
                    3,
                    DiscussionCaps {
                        rounds: 3,
                        messages: 2
                    }
                ),
                script
            ),
            expected,
            "{script}"
        );
    }
}

#[derive(Clone, Debug)]
enum Step {
    /// Bots are bits of a mask. `again` makes it a late copy of the last message.
    Person {
        topic: u8,
        mask: u8,
        again: bool,
    },
    Continue {
        topic: u8,
    },
    Stop {
        mask: u8,
    },
    Speak {
        turn: usize,
        mask: u8,
        calls_team: bool,
    },
    Pass {
        turn: usize,
    },
    Fail {
        turn: usize,
    },
    HandOff {
        turn: usize,
        to: usize,
    },
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let (topic, mask, turn) = (0..2u8, prop_oneof![Just(0), 0..64u8], 0..8usize);
    let step = prop_oneof![
        3 => (topic.clone(), mask.clone(), prop::bool::weighted(0.2)).prop_map(|(topic, mask, again)| Step::Person { topic, mask, again }),
        2 => topic.prop_map(|topic| Step::Continue { topic }),
        1 => mask.clone().prop_map(|mask| Step::Stop { mask }),
        20 => (turn.clone(), mask, any::<bool>()).prop_map(|(turn, mask, calls_team)| Step::Speak { turn, mask, calls_team }),
        4 => turn.clone().prop_map(|turn| Step::Pass { turn }),
        2 => turn.clone().prop_map(|turn| Step::Fail { turn }),
        8 => (turn, 0..6usize).prop_map(|(turn, to)| Step::HandOff { turn, to }),
    ];
    prop::collection::vec(step, 1..120)
}

/// Keeps its own books from the effects alone, as the people in the chat would.
struct Onlooker {
    room: Room,
    floor: Floor,
    running: Vec<(Turn, Place)>,
    turns: BTreeMap<(String, BotId), u32>,
    messages: BTreeMap<String, u32>,
    /// Mentions by people that have had neither an answer nor a reason.
    waiting: Vec<(Place, BotId)>,
    last_message: Option<(String, u8)>,
    causes: usize,
}

impl Onlooker {
    fn masked(&self, mask: u8) -> Vec<BotId> {
        self.room
            .bots
            .iter()
            .enumerate()
            .filter(|(index, _)| mask >> index & 1 == 1)
            .map(|(_, bot)| bot.clone())
            .collect()
    }

    fn publish(&mut self, cause: &str) {
        let messages = self.messages.entry(cause.into()).or_default();
        *messages += 1;
        assert!(*messages <= self.room.caps.messages, "too many messages");
    }

    /// `cause` pays for any hand-off that is shown.
    fn watch(&mut self, effects: Vec<Effect>, cause: &str) {
        for effect in effects {
            match effect {
                Effect::Start { turn, place, .. } => {
                    let lane = |due: &Due, place: &Place| {
                        due.errand
                            .as_ref()
                            .map_or(place.conversation(), |_| due.bot.to_string())
                    };
                    assert!(
                        self.running
                            .iter()
                            .all(|(other, at)| lane(&other.due, at) != lane(&turn.due, &place)),
                        "two speak at once"
                    );
                    let turns = self
                        .turns
                        .entry((turn.due.cause.clone(), turn.due.bot.clone()))
                        .or_default();
                    *turns += 1;
                    assert!(*turns <= self.room.caps.rounds, "too many turns");
                    // Such a turn has read the mention, and ends in an answer, a notice or a stop's
                    // confirmation.
                    if turn.due.reason == Reason::Addressed {
                        self.waiting
                            .retain(|mention| *mention != (place.clone(), turn.due.bot.clone()));
                    }
                    self.running.push((turn, place));
                }
                Effect::ShowHandOff { .. } => self.publish(cause),
                Effect::Capped { place, next, .. } => self
                    .waiting
                    .retain(|(at, bot)| *at != place || !next.contains(bot)),
            }
        }
    }

    fn end(&mut self, turn: usize, ending: Ending) {
        let Some(index) = turn.checked_rem(self.running.len()) else {
            return;
        };
        let (turn, _) = self.running.remove(index);
        if matches!(ending, Ending::Spoke { .. }) {
            self.publish(&turn.due.cause);
        }
        let effects = self.floor.end(&self.room, &turn.id, ending).unwrap();
        self.watch(effects, "");
    }

    fn take(&mut self, step: Step) {
        self.causes += 1;
        let fresh = self.causes.to_string();
        match step {
            Step::Person { topic, mask, again } => {
                let addressees = self.masked(mask);
                let (cause, topic) = self
                    .last_message
                    .take()
                    .filter(|_| again && !addressees.is_empty())
                    .unwrap_or((fresh, topic));
                self.waiting
                    .extend(addressees.iter().map(|bot| (place(topic), bot.clone())));
                self.last_message = Some((cause.clone(), topic));
                let effects = self.floor.call(&self.room, call(cause, topic, addressees));
                self.watch(effects, "");
            }
            Step::Continue { topic } => {
                let effects = self.floor.resume(&self.room, fresh.clone(), &place(topic));
                self.watch(effects.unwrap_or_default(), &fresh);
            }
            Step::Stop { mask } => {
                let bots = self.masked(mask);
                let (stopped, effects) = self.floor.stop(&self.room, &bots);
                let ended: Vec<_> = self
                    .running
                    .extract_if(.., |(turn, _)| !self.floor.is_running(&turn.id))
                    .collect();
                assert_eq!(
                    stopped.running,
                    ended
                        .iter()
                        .map(|(turn, _)| turn.due.bot.clone())
                        .collect::<Vec<_>>()
                );
                assert!(ended.iter().all(|(turn, _)| {
                    self.floor
                        .end(&self.room, &turn.id, Ending::Passed)
                        .is_none()
                }));
                assert!(
                    self.floor
                        .active()
                        .all(|due| !bots.is_empty() && !bots.contains(&due.bot)),
                    "a stopped bot goes on"
                );
                self.waiting
                    .retain(|(_, bot)| !bots.is_empty() && !bots.contains(bot));
                // The inbox lets no copy from before a stop through.
                self.last_message = None;
                self.watch(effects, "");
            }
            Step::Speak {
                turn,
                mask,
                calls_team,
            } => {
                self.end(
                    turn,
                    Ending::Spoke {
                        text: String::new(),
                        mentions: self.masked(mask),
                        calls_team,
                    },
                );
            }
            Step::Pass { turn } => self.end(turn, Ending::Passed),
            Step::Fail { turn } => self.end(turn, Ending::Failed),
            Step::HandOff { turn, to } => {
                let Some((turn, _)) = turn
                    .checked_rem(self.running.len())
                    .map(|index| self.running[index].clone())
                else {
                    return;
                };
                let to = &self.room.bots[to % self.room.bots.len()];
                if *to != turn.due.bot {
                    let (_, effects) = self.floor.hand_off(&self.room, &turn.id, to, String::new());
                    self.watch(effects, &turn.due.cause);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_cause_passes_its_caps_and_every_mention_ends_in_an_answer_or_a_reason(
        size in 2..=MAX_BOTS,
        caps in prop_oneof![Just((3, 10)), (1..5u32, 1..13u32)],
        steps in steps(),
    ) {
        let mut chat = Onlooker {
            room: room(size, DiscussionCaps { rounds: caps.0, messages: caps.1 }),
            floor: Floor::new("f".into()),
            running: Vec::new(),
            turns: BTreeMap::new(),
            messages: BTreeMap::new(),
            waiting: Vec::new(),
            last_message: None,
            causes: 0,
        };
        steps.into_iter().for_each(|step| chat.take(step));
        // Left alone, even bots that always call on everyone fall silent: the caps above bound this
        // loop.
        while !chat.running.is_empty() {
            chat.take(Step::HandOff { turn: 0, to: chat.causes });
            chat.take(Step::Speak { turn: 0, mask: u8::MAX, calls_team: true });
        }
        prop_assert_eq!(chat.floor.active().count(), 0);
        prop_assert!(chat.floor.causes.len() <= 2 * MAX_RESTING);
        prop_assert_eq!(chat.waiting, []);
    }
}
