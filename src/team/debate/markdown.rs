//! Writes a debate's statements, its verdict and its report as Markdown, in the fleet's language.

use super::ballot::Ballot;
use super::ending::{DebateEnding, NoVerdictReason, Verdict};
use super::plan::Stance;
use super::record::{Absence, Debate, SpeakingSlot};
use super::tally::{Conflict, RankedRisk, Tally, VotedProposal};
use crate::base::text::bullet_list;
use crate::chat::markdown::code_block;
use crate::config::Language;

/// The report has all of a tally's lines.
const MAX_TALLY_LINES_ON_CARD: usize = 5;

/// Writes the parts of one debate in one language.
pub struct DebateMarkdown<'a>(pub &'a Debate, pub Language);

/// How much of the tally is written.
#[derive(Clone, Copy, PartialEq)]
enum TallyLength {
    FitsOnCard,
    Full,
}

impl DebateMarkdown<'_> {
    fn debate(&self) -> &Debate {
        self.0
    }

    fn localized<T>(&self, english: T, chinese: T) -> T {
        match self.1 {
            Language::English => english,
            Language::Chinese => chinese,
        }
    }

    /// A side's title, with the stance that it was assigned.
    pub fn side(&self, seat: usize) -> String {
        let stance = match self.debate().stance(seat) {
            Some(Stance::For) => self.localized(" (for)", "（正方）"),
            Some(Stance::Against) => self.localized(" (against)", "（反方）"),
            Some(Stance::Challenger) => self.localized(" (challenger)", "（质疑方）"),
            None => "",
        };
        format!("{}{stance}", self.debate().side(seat).title)
    }

    /// The line above a statement: its round, its side and its confidence.
    pub fn heading(&self, slot: SpeakingSlot, ballot: &Ballot) -> String {
        let number = slot.round + 1;
        let round = self.localized(format!("Round {number}"), format!("第 {number} 轮"));
        let side = self.side(slot.seat);
        format!("{round} · {side} · {}", percent(ballot.confidence))
    }

    pub fn statement(&self, ballot: &Ballot) -> String {
        // The end of the block quote also ends a code fence that the model left open.
        let argument = ballot.argument.replace(['\n', '\r'], "\n> ");
        let details = bullet_list(self.ballot_details(ballot));
        format!("{}\n\n> {argument}\n\n{details}", ballot.position)
    }

    /// One line for each thing that a ballot has besides its position and its argument.
    fn ballot_details(&self, ballot: &Ballot) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(numbers) = &ballot.supports {
            let label = self.localized("Votes for: ", "投票支持：");
            let titles: Vec<_> = numbers
                .iter()
                .map(|number| self.debate().side(number - 1).title.as_str())
                .collect();
            lines.push(format!("{label}{}", titles.join(", ")));
        }
        if let Some(name) = &ballot.call_in {
            let label = self.localized("Calls in: ", "邀请：");
            lines.push(format!("{label}{}", self.title_of(name)));
        }
        if let Some(score) = ballot.score {
            let label = self.localized("Score: ", "评分：");
            lines.push(format!("{label}{score}/5"));
        }
        for risk in ballot.risks.iter().flatten() {
            let title = &risk.title;
            lines.push(format!("{title} ({} × {})", risk.severity, risk.likelihood));
        }
        for objection in ballot.conflicts.iter().flatten() {
            let title = self.title_of(&objection.with);
            lines.push(format!("↔ {title}: {}", objection.point));
        }
        lines
    }

    fn title_of(&self, side_name: &str) -> &str {
        let sides = &self.debate().record.sides;
        let side = sides.iter().find(|side| side.name == side_name);
        side.map_or("", |side| &side.title)
    }

    /// One line for each ballot of a round.
    pub fn digest(&self, round: usize) -> String {
        let lines = self.debate().ballots(round).map(|(seat, ballot)| {
            let confidence = percent(ballot.confidence);
            format!("**{}** {confidence} · {}", self.side(seat), ballot.position)
        });
        bullet_list(lines)
    }

    pub fn verdict(&self, verdict: &Verdict) -> String {
        let decision_label = self.localized("Decision:", "结论：");
        let confidence_label = self.localized("Confidence:", "置信度：");
        let mut dissent = verdict.dissent.clone();
        if dissent.is_empty() {
            dissent.push(self.localized("None", "无").to_owned());
        }

        let parts = [
            format!("**{decision_label}** {}\n\n", verdict.decision),
            section(self.localized("Reasons", "理由"), &verdict.reasons),
            section(self.localized("Dissent", "异议"), &dissent),
            self.tally(TallyLength::FitsOnCard),
            self.absences(),
            format!("**{confidence_label}** {}", percent(verdict.confidence)),
        ];
        parts.concat()
    }

    pub fn no_verdict(&self, reason: &NoVerdictReason) -> String {
        let explanation = match reason {
            NoVerdictReason::TooFewBallots { ballots, needed } => self.localized(
                format!("Too few ballots: {ballots}, where {needed} are needed."),
                format!("有效意见太少：需要 {needed} 份，只收到 {ballots} 份。"),
            ),
            NoVerdictReason::NoRuling => self.localized(
                "The judge gave no ruling.".into(),
                "裁判没有给出裁决。".into(),
            ),
            NoVerdictReason::NothingToReview => self.localized(
                "This chat has no earlier verdict to review.".into(),
                "这里还没有可供复核的裁决。".into(),
            ),
        };
        let text = format!("{explanation}\n\n{}", self.absences());
        text.trim_end().into()
    }

    /// `None` if the debate has not ended.
    pub fn ending(&self) -> Option<String> {
        match self.debate().record.ending.as_ref()? {
            DebateEnding::Verdict(verdict) => Some(verdict.markdown.clone()),
            DebateEnding::NoVerdict(reason) => Some(self.no_verdict(reason)),
        }
    }

    pub fn absence(&self, absence: &Absence) -> String {
        let reason = match absence {
            Absence::Failed(detail) => {
                let reason = self.localized("its model failed", "模型调用失败");
                return format!("{reason} ({detail})");
            }
            Absence::TimedOut => self.localized("timed out", "超时"),
            Absence::Malformed => self.localized("gave no valid ballot", "没有提交有效意见"),
            Absence::Removed => self.localized("is no longer configured", "已不在配置中"),
        };
        reason.into()
    }

    fn absences(&self) -> String {
        let mut lines = Vec::new();
        for (seat, absence) in self.debate().absences() {
            let speaker = match seat {
                Some(seat) => self.debate().side(seat).title.as_str(),
                None => self.localized("The judge", "裁判"),
            };
            lines.push(format!("{speaker}: {}", self.absence(absence)));
        }
        section(self.localized("Absent", "缺席"), &lines)
    }

    fn tally(&self, length: TallyLength) -> String {
        let (title, mut lines) = match self.debate().tally() {
            Tally::None => return String::new(),
            Tally::Votes(proposals) => {
                let lines = proposals.iter().map(proposal_line).collect();
                (self.localized("Weighted vote", "加权投票"), lines)
            }
            Tally::LeftOut(teams) if teams.is_empty() => return String::new(),
            Tally::LeftOut(teams) => (self.localized("Left out", "未参加"), vec![teams.join(", ")]),
            Tally::Audit { median, unheard } => {
                let lines = self.audit_lines(median, &unheard);
                (self.localized("Audit", "复核"), lines)
            }
            Tally::Risks(risks) => {
                let lines = risks.iter().map(|risk| self.risk_line(risk)).collect();
                (self.localized("Risks", "风险"), lines)
            }
            Tally::Conflicts(conflicts) if length == TallyLength::Full => {
                let lines = conflicts.iter().map(conflict_line).collect();
                (self.localized("All conflicts", "全部冲突"), lines)
            }
            Tally::Conflicts(mut conflicts) => {
                // The card already lists the mutual ones as dissent.
                conflicts.retain(|conflict| !conflict.is_mutual);
                let lines = conflicts.iter().map(conflict_line).collect();
                (self.localized("Further conflicts", "其他冲突"), lines)
            }
        };

        if length == TallyLength::FitsOnCard && lines.len() > MAX_TALLY_LINES_ON_CARD {
            let more = lines.len() - MAX_TALLY_LINES_ON_CARD;
            lines.truncate(MAX_TALLY_LINES_ON_CARD);
            lines.push(self.localized(
                format!("{more} more in the report"),
                format!("另有 {more} 条，见报告"),
            ));
        }
        section(title, &lines)
    }

    fn audit_lines(&self, median: u32, unheard: &[String]) -> Vec<String> {
        let earlier_debates = &self.debate().record.earlier_debates;
        let numbers: Vec<_> = earlier_debates
            .iter()
            .map(|earlier| earlier.number.to_string())
            .collect();
        let numbers = numbers.join(", ");
        let median = format!("{median}/5");
        let unheard = unheard.join(", ");

        let rows = [
            (self.localized("Debates: ", "辩论："), numbers),
            (self.localized("Median score: ", "评分中位数："), median),
            (self.localized("Never heard: ", "从未发言："), unheard),
        ];
        rows.into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(label, value)| format!("{label}{value}"))
            .collect()
    }

    fn risk_line(&self, ranked: &RankedRisk) -> String {
        let risk = &ranked.risk;
        let mut notes = vec![ranked.by.as_str()];
        if !risk.reversible {
            notes.push(self.localized("irreversible", "不可逆"));
        }
        if ranked.is_high {
            notes.push(self.localized("for a lead to accept", "需负责人确认"));
        }
        let notes = notes.join(", ");
        let score = ranked.score;
        format!("**{score}** {} ({notes}) {}", risk.title, risk.mitigation)
    }

    /// The question, the ending and every statement.
    pub fn report(&self) -> String {
        let debate = self.debate();
        let question = code_block(&debate.record.motion.question);
        let ending = self.ending().unwrap_or_default();
        let mut report = format!("{question}\n\n{ending}\n\n");

        for round in 0..debate.round_count() {
            for (seat, ballot) in debate.ballots(round) {
                let heading = self.heading(SpeakingSlot { round, seat }, ballot);
                report += &format!("### {heading}\n{}\n", self.statement(ballot));
            }
        }

        // The verdict above has the card's version of the tally.
        let full_tally = self.tally(TallyLength::Full);
        if full_tally != self.tally(TallyLength::FitsOnCard) {
            report += &full_tally;
        }
        report
    }
}

pub(super) fn conflict_line(conflict: &Conflict) -> String {
    let sides = conflict.between.join(" ↔ ");
    format!("{sides}: {}", conflict.points.join(" / "))
}

fn proposal_line(proposal: &VotedProposal) -> String {
    let share = percent(proposal.share);
    format!("{share} {}: {}", proposal.by, proposal.position)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A list under a bold title, or nothing if the list is empty.
fn section(title: &str, items: &[String]) -> String {
    if items.is_empty() {
        return String::new();
    }
    format!("**{title}**\n{}\n", bullet_list(items))
}
