//! Generated chats, in which the caps must hold and every mention must be answered.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{place, request, room};
use crate::chat::Place;
use crate::config::{BotId, DiscussionCaps, MAX_BOTS, Room};
use crate::team::room::floor::scheduling::MAX_IDLE_TRIGGERS;
use crate::team::room::floor::{Effect, Floor, Reason, Turn, TurnEnding};

/// One event in a chat. A `mask` has a bit for each bot. A `turn` picks one of the running turns,
/// modulo their number.
#[derive(Clone, Debug)]
enum Step {
    Person {
        topic: u8,
        mask: u8,
        /// Makes it another account's copy of the last message.
        is_copy: bool,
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
        mentions_team: bool,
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
    let topic = 0..2u8;
    let mask = prop_oneof![Just(0), 0..64u8];
    let turn = 0..8usize;
    let person = (topic.clone(), mask.clone(), prop::bool::weighted(0.2));
    let speech = (turn.clone(), mask.clone(), any::<bool>());
    let step = prop_oneof![
        3 => person.prop_map(|(topic, mask, is_copy)| Step::Person { topic, mask, is_copy }),
        2 => topic.prop_map(|topic| Step::Continue { topic }),
        1 => mask.prop_map(|mask| Step::Stop { mask }),
        20 => speech.prop_map(|(turn, mask, mentions_team)| {
            Step::Speak { turn, mask, mentions_team }
        }),
        4 => turn.clone().prop_map(|turn| Step::Pass { turn }),
        2 => turn.clone().prop_map(|turn| Step::Fail { turn }),
        8 => (turn, 0..6usize).prop_map(|(turn, to)| Step::HandOff { turn, to }),
    ];
    prop::collection::vec(step, 1..120)
}

/// A floor with counts of its own, which are kept from the effects alone, as the people in the chat
/// would keep them.
struct ObservedChat {
    room: Room,
    floor: Floor,
    running: Vec<(Turn, Place)>,
    /// By trigger and bot.
    turn_counts: BTreeMap<(String, BotId), u32>,
    /// By trigger.
    message_counts: BTreeMap<String, u32>,
    /// Mentions by people that have had neither an answer nor an explanation.
    unanswered: Vec<(Place, BotId)>,
    /// The trigger and the topic of the last message from a person.
    last_message: Option<(String, u8)>,
    step_count: usize,
}

impl ObservedChat {
    fn new(room: Room) -> Self {
        Self {
            room,
            floor: Floor::new("f".into()),
            running: Vec::new(),
            turn_counts: BTreeMap::new(),
            message_counts: BTreeMap::new(),
            unanswered: Vec::new(),
            last_message: None,
            step_count: 0,
        }
    }

    fn apply(&mut self, step: Step) {
        self.step_count += 1;
        let step_id = self.step_count.to_string();
        match step {
            Step::Person {
                topic,
                mask,
                is_copy,
            } => {
                let addressees = self.bots_in(mask);
                match self.last_message.take() {
                    Some((trigger_id, topic)) if is_copy && !addressees.is_empty() => {
                        self.send_message(trigger_id, topic, addressees);
                    }
                    _ => self.send_message(step_id, topic, addressees),
                }
            }
            Step::Continue { topic } => {
                let effects = self
                    .floor
                    .continue_parked(&self.room, &step_id, &place(topic));
                self.observe(effects.unwrap_or_default(), &step_id);
            }
            Step::Stop { mask } => self.stop(&self.bots_in(mask)),
            Step::Speak {
                turn,
                mask,
                mentions_team,
            } => {
                let ending = TurnEnding::Spoke {
                    text: String::new(),
                    mentions: self.bots_in(mask),
                    mentions_team,
                };
                self.end_turn(turn, ending);
            }
            Step::Pass { turn } => self.end_turn(turn, TurnEnding::Passed),
            Step::Fail { turn } => self.end_turn(turn, TurnEnding::Failed),
            Step::HandOff { turn, to } => self.hand_off(turn, to),
        }
    }

    fn bots_in(&self, mask: u8) -> Vec<BotId> {
        let bots = self.room.bots.iter().enumerate();
        bots.filter(|(index, _)| mask & (1 << index) != 0)
            .map(|(_, bot)| bot.clone())
            .collect()
    }

    fn send_message(&mut self, trigger_id: String, topic: u8, addressees: Vec<BotId>) {
        for bot in &addressees {
            self.unanswered.push((place(topic), bot.clone()));
        }
        self.last_message = Some((trigger_id.clone(), topic));
        let request = request(trigger_id, topic, addressees);
        let effects = self.floor.add_request(&self.room, request);
        self.observe(effects, "");
    }

    fn stop(&mut self, bots: &[BotId]) {
        let (stopped, effects) = self.floor.stop(&self.room, bots);

        let ended: Vec<_> = self
            .running
            .extract_if(.., |(turn, _)| !self.floor.is_running(&turn.id))
            .collect();
        let ended_bots: Vec<_> = ended.iter().map(|(turn, _)| turn.bot().clone()).collect();
        assert_eq!(stopped.running, ended_bots);
        for (turn, _) in &ended {
            let effects = self
                .floor
                .end_turn(&self.room, &turn.id, TurnEnding::Passed);
            assert_eq!(effects, None);
        }

        let is_stopped = |bot: &BotId| bots.is_empty() || bots.contains(bot);
        for pending in self.floor.active_turns() {
            assert!(!is_stopped(&pending.bot), "a stopped bot goes on");
        }
        self.unanswered.retain(|(_, bot)| !is_stopped(bot));
        // The inbox lets no copy from before a stop through.
        self.last_message = None;
        self.observe(effects, "");
    }

    fn end_turn(&mut self, turn: usize, ending: TurnEnding) {
        let Some(index) = turn.checked_rem(self.running.len()) else {
            return;
        };
        let (turn, _) = self.running.remove(index);
        if matches!(ending, TurnEnding::Spoke { .. }) {
            self.count_message(&turn.pending.trigger_id);
        }
        let effects = self.floor.end_turn(&self.room, &turn.id, ending).unwrap();
        self.observe(effects, "");
    }

    fn hand_off(&mut self, turn: usize, to: usize) {
        let Some(index) = turn.checked_rem(self.running.len()) else {
            return;
        };
        let (turn, _) = self.running[index].clone();
        let to = &self.room.bots[to % self.room.bots.len()];
        if to != turn.bot() {
            let (_, effects) = self.floor.hand_off(&self.room, &turn.id, to, String::new());
            self.observe(effects, &turn.pending.trigger_id);
        }
    }

    /// Any hand-off that is shown counts as a message of `trigger_id`.
    fn observe(&mut self, effects: Vec<Effect>, trigger_id: &str) {
        for effect in effects {
            match effect {
                Effect::StartTurn { turn, place, .. } => self.observe_start(*turn, place),
                Effect::ShowHandOff(_) => self.count_message(trigger_id),
                Effect::AnnounceCap { place, next, .. } => self
                    .unanswered
                    .retain(|(asked_in, bot)| *asked_in != place || !next.contains(bot)),
            }
        }
    }

    fn observe_start(&mut self, turn: Turn, place: Place) {
        for (other, other_place) in &self.running {
            assert_ne!(
                track(other, other_place),
                track(&turn, &place),
                "two speak at once"
            );
        }

        let key = (turn.pending.trigger_id.clone(), turn.bot().clone());
        let count = self.turn_counts.entry(key).or_default();
        *count += 1;
        assert!(*count <= self.room.caps.rounds, "too many turns");

        // Such a turn has read the mention, and ends in an answer, a notice or a stop's
        // confirmation.
        if turn.pending.reason == Reason::Addressed {
            self.unanswered
                .retain(|(asked_in, bot)| *asked_in != place || bot != turn.bot());
        }
        self.running.push((turn, place));
    }

    fn count_message(&mut self, trigger_id: &str) {
        let count = self.message_counts.entry(trigger_id.into()).or_default();
        *count += 1;
        assert!(*count <= self.room.caps.messages, "too many messages");
    }
}

fn track(turn: &Turn, place: &Place) -> String {
    if turn.pending.is_in_bot_chat() {
        turn.bot().to_string()
    } else {
        place.conversation()
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_trigger_exceeds_its_caps_and_every_mention_is_answered_or_explained(
        size in 2..=MAX_BOTS,
        (rounds, messages) in prop_oneof![Just((3, 10)), (1..5u32, 1..13u32)],
        steps in steps(),
    ) {
        let mut chat = ObservedChat::new(room(size, DiscussionCaps { rounds, messages }));
        for step in steps {
            chat.apply(step);
        }

        // Left alone, even bots that always call on everyone fall silent: the caps bound this loop.
        while !chat.running.is_empty() {
            chat.apply(Step::HandOff { turn: 0, to: chat.step_count });
            chat.apply(Step::Speak { turn: 0, mask: u8::MAX, mentions_team: true });
        }
        prop_assert_eq!(chat.floor.active_turns().count(), 0);
        prop_assert!(chat.floor.triggers.len() <= 2 * MAX_IDLE_TRIGGERS);
        prop_assert_eq!(chat.unanswered, []);
    }
}
