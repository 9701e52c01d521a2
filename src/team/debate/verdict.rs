//! Makes a debate's verdict from the judge's ruling and the tally. Where they differ, the tally
//! wins.

use super::ballot::Ruling;
use super::ending::Verdict;
use super::markdown::{self, DebateMarkdown};
use super::record::Debate;
use super::tally::Tally;
use crate::config::Language;

/// How many points of dissent the tally may add to the judge's own. The report has the rest.
const MAX_COUNTED_DISSENT: usize = 10;

pub fn make_verdict(debate: &Debate, ruling: Ruling, language: Language) -> Verdict {
    let absent = debate
        .absences()
        .into_iter()
        .filter_map(|(seat, _)| seat)
        .map(|seat| debate.side(seat).name.clone())
        .collect();
    let mut verdict = Verdict {
        debate: debate.record.number,
        decision: ruling.decision,
        reasons: ruling.reasons,
        dissent: Vec::new(),
        confidence: ruling.confidence,
        absent,
        high_risks: 0,
        mutual_conflicts: 0,
        markdown: String::new(),
    };

    match debate.tally() {
        Tally::Votes(proposals) => {
            if let Some(winner) = proposals.first() {
                verdict.decision = winner.position.clone();
                verdict.confidence = winner.share;
                for (juror, position) in &winner.opposed {
                    verdict.dissent.push(format!("{juror}: {position}"));
                }
            }
        }
        Tally::Conflicts(conflicts) => {
            let mutual = conflicts.iter().filter(|conflict| conflict.is_mutual);
            verdict.dissent = mutual.map(markdown::conflict_line).collect();
            verdict.mutual_conflicts = verdict.dissent.len();
        }
        Tally::Risks(risks) => {
            verdict.high_risks = risks.iter().filter(|risk| risk.is_high).count();
        }
        Tally::None | Tally::LeftOut(_) | Tally::Audit { .. } => {}
    }
    verdict.dissent.truncate(MAX_COUNTED_DISSENT);
    verdict.dissent.extend(ruling.dissent);

    verdict.markdown = DebateMarkdown(debate, language).verdict(&verdict);
    verdict
}
