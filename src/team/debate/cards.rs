//! The cards that the chat sees of a debate.

use super::ballot::Ballot;
use super::ending::{DebateEnding, NoVerdictReason};
use super::markdown::DebateMarkdown;
use super::record::{Debate, DebateRecord, SpeakingSlot};
use super::sides::DebateRefusal;
use crate::base::text::truncate_end;
use crate::chat::outbox::Delivery;
use crate::chat::{Card, Layout, Text};
use crate::config::Language;

const MAX_TITLE_CHARS: usize = 200;

impl DebateRecord {
    /// The question's first line.
    pub fn title(&self) -> String {
        let first_line = self.motion.question.lines().next().unwrap_or_default();
        truncate_end(first_line, MAX_TITLE_CHARS)
    }

    pub(super) fn delivery(&self, card: Card) -> Delivery {
        let mut delivery = Delivery::new(&self.place, card);
        delivery.thread.clone_from(&self.thread);
        delivery.with_default_sender(&self.chair)
    }

    /// The text `key`, with the values that all of a debate's texts can use.
    fn text(&self, key: &str) -> Text {
        Text::new(key)
            .with("id", self.number)
            .with("title", self.title())
            .with("mode", self.motion.mode)
    }
}

pub(super) fn opening(debate: &Debate, language: Language) -> Card {
    let markdown = DebateMarkdown(debate, language);
    let seats = debate.seats(0);
    let sides: Vec<_> = seats.into_iter().map(|seat| markdown.side(seat)).collect();
    Card::info(debate.record.text("debate_opened").with("sides", sides))
}

pub(super) fn statement(
    debate: &Debate,
    slot: SpeakingSlot,
    ballot: &Ballot,
    language: Language,
) -> Card {
    let markdown = DebateMarkdown(debate, language);
    let heading = markdown.heading(slot, ballot);
    let text = debate.record.text("debate_statement");
    Card {
        layout: Layout::Debate,
        author: debate.side(slot.seat).bot(),
        markdown: markdown.statement(ballot),
        ..Card::info(text.with("heading", heading))
    }
}

/// One round's positions, for a room whose cap has no space for each statement.
pub(super) fn digest(debate: &Debate, round: usize, language: Language) -> Card {
    let text = debate.record.text("debate_round").with("round", round + 1);
    Card {
        layout: Layout::Debate,
        markdown: DebateMarkdown(debate, language).digest(round),
        ..Card::info(text)
    }
}

/// The verdict, or the reason why there is none.
pub(super) fn ending(debate: &Debate, language: Language) -> Card {
    let record = &debate.record;
    let number = record.number;
    let mut card = Card {
        layout: Layout::Verdict,
        markdown: DebateMarkdown(debate, language)
            .ending()
            .unwrap_or_default(),
        ..Card::info(summary_text(debate, "debate_verdict"))
    };

    // If the debate is a stage, its task decides what happens next.
    if record.stage_of.is_none() {
        match &record.ending {
            Some(DebateEnding::Verdict(_)) => {
                card = card.with_button("make_task", &format!("/debate task {number}"));
            }
            Some(DebateEnding::NoVerdict(NoVerdictReason::NothingToReview)) => return card,
            Some(DebateEnding::NoVerdict(_)) => {
                card = card.with_button("ask_again", &format!("/debate retry {number}"));
            }
            None => {}
        }
    }
    card.author = record.judging_bot();
    card.with_button("full_report", &format!("/debate show {number}"))
}

/// The whole debate, with every statement.
pub fn report(debate: &Debate, language: Language) -> Card {
    Card {
        layout: Layout::Debate,
        markdown: DebateMarkdown(debate, language).report(),
        ..Card::info(summary_text(debate, "debate_report"))
    }
}

/// The text `key`, with whether the debate was decided, by which models, and at what cost.
fn summary_text(debate: &Debate, key: &str) -> Text {
    let is_decided = matches!(debate.record.ending, Some(DebateEnding::Verdict(_)));
    let text = debate.record.text(key);
    text.with("is_decided", is_decided)
        .with("used", debate.models())
        .with("spent", debate.spent())
}

impl DebateRefusal {
    pub fn card(&self) -> Card {
        let text = Text::new("debate_refused")
            .with("refusal", self)
            .with("english", self.to_string());
        Card::warning(text)
    }
}
