//! Scripts of a chat, each with the order in which the bots must get the floor.

use super::{place, request, room};
use crate::config::{BotId, DiscussionCaps, Room};
use crate::jobs::Pause;
use crate::team::room::floor::scheduling::MAX_IDLE_TRIGGERS;
use crate::team::room::floor::{Effect, Floor, Turn, TurnEnding};

/// Plays a script, and returns who was given the floor: `a` in the conversation, `B` in a Bot Chat,
/// and `!ab` for a cap's notice that names `a` and `b`.
///
/// Semicolons separate the script's lines. A line is `person: @a`, `a: @b @team`, `a: pass`,
/// `a: fail`, `a: pause`, `a: > b` (a hand-off), `midnight` or a command.
fn play(room: &Room, script: &str) -> String {
    let mut floor = Floor::new("f".into());
    let mut seen = Vec::new();
    for (number, line) in script.split(';').map(str::trim).enumerate() {
        let Some(effects) = play_line(&mut floor, room, number.to_string(), line) else {
            panic!("`{line}` is out of turn after {seen:?}");
        };
        for effect in effects {
            match effect {
                Effect::StartTurn { turn, .. } => seen.push(label(&turn)),
                Effect::AnnounceCap { next, .. } => {
                    let bots: String = next.iter().map(BotId::as_str).collect();
                    seen.push(format!("!{bots}"));
                }
                Effect::ShowHandOff(_) => {}
            }
        }
    }
    assert_eq!(
        floor.active_turns().count(),
        0,
        "the room is not quiet after {seen:?}"
    );
    seen.join(" ")
}

/// Returns `None` if the line cannot happen at this point.
fn play_line(floor: &mut Floor, room: &Room, line_id: String, line: &str) -> Option<Vec<Effect>> {
    let (who, said) = line.split_once(':').unwrap_or((line, ""));
    let said = said.trim();
    let mentions: Vec<_> = said
        .split_whitespace()
        .filter(|word| word.len() == "@a".len())
        .map(BotId::new)
        .collect();
    match who {
        "person" => return Some(floor.add_request(room, request(line_id, 0, mentions))),
        "/continue" => return floor.continue_parked(room, &line_id, &place(0)),
        "/stop" => return Some(floor.stop(room, &mentions).1),
        "midnight" => return Some(floor.renew_daily_budget(room)),
        _ => {}
    }

    let turn = floor.running.iter().find(|turn| label(turn) == who)?;
    let turn_id = turn.id.clone();
    if let Some(target) = said.strip_prefix('>') {
        let (_, effects) = floor.hand_off(room, &turn_id, &BotId::new(target), "go".into());
        return Some(effects);
    }
    let ending = match said {
        "pause" => TurnEnding::Paused(Pause::TaskBudget),
        "pass" => TurnEnding::Passed,
        "fail" => TurnEnding::Failed,
        _ => TurnEnding::Spoke {
            text: said.into(),
            mentions,
            mentions_team: said.contains("@team"),
        },
    };
    floor.end_turn(room, &turn_id, ending)
}

fn label(turn: &Turn) -> String {
    if turn.pending.is_in_bot_chat() {
        turn.bot().as_str().to_uppercase()
    } else {
        turn.bot().to_string()
    }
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
        // Discussions: the room's order, skipping whoever has nothing unread.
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
    let room = room(3, DiscussionCaps::default());
    for (script, expected) in cases {
        assert_eq!(play(&room, script), expected, "{script}");
    }
}

#[test]
fn finished_messages_do_not_push_out_paused_work() {
    let room = room(3, DiscussionCaps::default());
    let chatter = "person: @b; b:; ".repeat(MAX_IDLE_TRIGGERS);
    let script = format!("person: @a; a: pause; {chatter}/continue; a:");
    assert!(play(&room, &script).ends_with("b a"));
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
    let caps = DiscussionCaps {
        rounds: 3,
        messages: 2,
    };
    let room = room(3, caps);
    for (script, expected) in cases {
        assert_eq!(play(&room, script), expected, "{script}");
    }
}
