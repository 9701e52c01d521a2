//! What the chat sees of a debate. Pure.

use super::ballot::Ballot;
use super::prose::Prose;
use super::record::{Call, Debate, DebateRecord};
use super::seating::DebateRefusal;
use super::verdict::{Ending, Reason};
use crate::base::text::truncate_end;
use crate::chat::outbox::Delivery;
use crate::chat::{Card, Layout, Text};
use crate::config::{BotId, Language};

const LONGEST_TITLE: usize = 200;

impl DebateRecord {
    /// The question's first line.
    pub fn title(&self) -> String {
        truncate_end(
            self.motion.question.lines().next().unwrap_or_default(),
            LONGEST_TITLE,
        )
    }

    pub(super) fn delivery(&self, card: Card) -> Delivery {
        Delivery::new(&self.place, card).with_default_sender(&self.chair)
    }

    fn text(&self, key: &str) -> Text {
        Text::new(key)
            .with("id", self.number)
            .with("title", self.title())
            .with("mode", self.motion.mode)
    }
}

fn card(layout: Layout, author: Option<BotId>, note: Text, markdown: String) -> Card {
    Card {
        layout,
        author,
        markdown,
        ..Card::info(note)
    }
}

pub(super) fn opening(debate: &Debate, language: Language) -> Card {
    let sides: Vec<_> = debate
        .seats(0)
        .into_iter()
        .map(|seat| Prose(debate, language).side(seat))
        .collect();
    Card::info(debate.record.text("debate_opened").with("sides", sides))
}

pub(super) fn statement(debate: &Debate, call: Call, ballot: &Ballot, language: Language) -> Card {
    let (prose, side) = (Prose(debate, language), debate.side(call.seat));
    let note = debate
        .record
        .text("debate_statement")
        .with("heading", prose.heading(call, ballot));
    card(
        Layout::Debate,
        side.is_bot.then(|| BotId::new(&side.name)),
        note,
        prose.statement(ballot),
    )
}

pub(super) fn digest(debate: &Debate, round: usize, language: Language) -> Card {
    let note = debate.record.text("debate_round").with("round", round + 1);
    card(
        Layout::Debate,
        None,
        note,
        Prose(debate, language).digest(round),
    )
}

pub(super) fn ending(debate: &Debate, language: Language) -> Card {
    let card = closing(
        debate,
        Layout::Verdict,
        "debate_verdict",
        Prose(debate, language).ending().unwrap_or_default(),
    );
    let (record, number) = (&debate.record, debate.record.number);
    // A stage's debate goes on as its task does.
    let card = match record.ending.as_ref().filter(|_| record.stage_of.is_none()) {
        Some(Ending::Verdict(_)) => {
            card.with_button("make_task", &format!("/debate task {number}"))
        }
        Some(Ending::NoVerdict(Reason::NothingToReview)) => return card,
        Some(Ending::NoVerdict(_)) => {
            card.with_button("ask_again", &format!("/debate retry {number}"))
        }
        None => card,
    };
    let author = record.is_among_bots().then(|| record.chair.clone());
    Card {
        author,
        ..card.with_button("full_report", &format!("/debate show {number}"))
    }
}

pub fn report(debate: &Debate, language: Language) -> Card {
    closing(
        debate,
        Layout::Debate,
        "debate_report",
        Prose(debate, language).report(),
    )
}

fn closing(debate: &Debate, layout: Layout, key: &str, markdown: String) -> Card {
    let is_decided = matches!(debate.record.ending, Some(Ending::Verdict(_)));
    let note = debate.record.text(key).with("is_decided", is_decided);
    card(
        layout,
        None,
        note.with("used", debate.models())
            .with("spent", debate.spent()),
        markdown,
    )
}

impl DebateRefusal {
    pub fn card(&self) -> Card {
        Card::warning(
            Text::new("debate_refused")
                .with("refusal", self)
                .with("english", self.to_string()),
        )
    }
}
