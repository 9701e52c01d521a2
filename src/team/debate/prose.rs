//! A debate as Markdown, in the fleet's language: its statements, its verdict and its report. Pure.

use super::ballot::Ballot;
use super::plan::Stance;
use super::record::{Absence, Call, Debate};
use super::tally::{Ranked, Tally};
use super::verdict::{Ending, Reason, Verdict};
use crate::base::text::bullet_list;
use crate::chat::markdown::code_block;
use crate::config::Language;

/// Of a tally's lines. The report has them all.
const MAX_ON_A_CARD: usize = 5;

pub struct Prose<'a>(pub &'a Debate, pub Language);

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn section(title: &str, items: impl IntoIterator<Item = String>) -> String {
    let items = bullet_list(items);
    if items.is_empty() {
        items
    } else {
        format!("**{title}**\n{items}\n")
    }
}

impl Prose<'_> {
    fn word<T>(&self, english: T, chinese: T) -> T {
        if self.1 == Language::Chinese {
            chinese
        } else {
            english
        }
    }

    /// Its title, with the stance that it was given.
    pub fn side(&self, seat: usize) -> String {
        let stance = self.0.stance(seat).map(|stance| match stance {
            Stance::For => self.word(" (for)", "（正方）"),
            Stance::Against => self.word(" (against)", "（反方）"),
            Stance::Challenger => self.word(" (challenger)", "（质疑方）"),
        });
        format!("{}{}", self.0.side(seat).title, stance.unwrap_or_default())
    }

    pub fn statement(&self, ballot: &Ballot) -> String {
        // As a quote, which also ends a code fence that the model left open.
        let argument = ballot.argument.replace(['\n', '\r'], "\n> ");
        format!(
            "{}\n\n> {argument}\n\n{}",
            ballot.position,
            bullet_list(self.particulars(ballot))
        )
    }

    /// What its form asked for besides.
    pub fn particulars(&self, ballot: &Ballot) -> Vec<String> {
        let sides = &self.0.record.sides;
        let title = |name: &String| {
            sides
                .iter()
                .find(|side| side.name == *name)
                .map_or("", |side| &side.title)
        };
        let supports = ballot.supports.iter().map(|numbers| {
            let titles: Vec<_> = numbers
                .iter()
                .map(|number| self.0.side(number - 1).title.as_str())
                .collect();
            format!(
                "{}{}",
                self.word("Votes for: ", "投票支持："),
                titles.join(", ")
            )
        });
        let call_in = ballot
            .call_in
            .iter()
            .map(|name| format!("{}{}", self.word("Calls in: ", "邀请："), title(name)));
        let score = ballot
            .score
            .map(|score| format!("{}{score}/5", self.word("Score: ", "评分：")));
        let risks = ballot
            .risks
            .iter()
            .flatten()
            .map(|it| format!("{} ({} × {})", it.title, it.severity, it.likelihood));
        let conflicts = ballot
            .conflicts
            .iter()
            .flatten()
            .map(|it| format!("↔ {}: {}", title(&it.with), it.point));
        supports
            .chain(call_in)
            .chain(score)
            .chain(risks)
            .chain(conflicts)
            .collect()
    }

    pub fn digest(&self, round: usize) -> String {
        let line = |(seat, ballot): (usize, &Ballot)| {
            format!(
                "**{}** {} · {}",
                self.side(seat),
                percent(ballot.confidence),
                ballot.position
            )
        };
        bullet_list(self.0.ballots(round).map(line))
    }

    pub fn verdict(&self, verdict: &Verdict) -> String {
        let none = verdict
            .dissent
            .is_empty()
            .then(|| self.word("None", "无").to_owned());
        let parts = [
            format!(
                "**{}** {}\n\n",
                self.word("Decision:", "结论："),
                verdict.decision
            ),
            section(self.word("Reasons", "理由"), verdict.reasons.clone()),
            section(
                self.word("Dissent", "异议"),
                verdict.dissent.iter().cloned().chain(none),
            ),
            self.tally(MAX_ON_A_CARD),
            self.absences(),
            format!(
                "**{}** {}",
                self.word("Confidence:", "置信度："),
                percent(verdict.confidence)
            ),
        ];
        parts.concat()
    }

    pub fn no_verdict(&self, reason: &Reason) -> String {
        let why = match reason {
            Reason::TooFewBallots { ballots, needed } => self.word(
                format!("Too few ballots: {ballots}, where {needed} are needed."),
                format!("有效意见太少：需要 {needed} 份，只收到 {ballots} 份。"),
            ),
            Reason::NoRuling => self
                .word("The judge gave no ruling.", "裁判没有给出裁决。")
                .into(),
            Reason::NothingToReview => self
                .word(
                    "This chat has no earlier verdict to review.",
                    "这里还没有可供复核的裁决。",
                )
                .into(),
        };
        format!("{why}\n\n{}", self.absences()).trim_end().into()
    }

    pub fn ending(&self) -> Option<String> {
        self.0.record.ending.as_ref().map(|ending| match ending {
            Ending::Verdict(verdict) => verdict.markdown.clone(),
            Ending::NoVerdict(reason) => self.no_verdict(reason),
        })
    }

    pub fn absence(&self, absence: &Absence) -> String {
        match absence {
            Absence::Failed(detail) => format!(
                "{} ({detail})",
                self.word("its model failed", "模型调用失败")
            ),
            Absence::TimedOut => self.word("timed out", "超时").into(),
            Absence::Malformed => self.word("gave no valid ballot", "没有提交有效意见").into(),
            Absence::Removed => self.word("is no longer configured", "已不在配置中").into(),
        }
    }

    fn absences(&self) -> String {
        let line = |(seat, why): (Option<usize>, &Absence)| {
            let who = seat.map_or(self.word("The judge", "裁判"), |seat| {
                &self.0.side(seat).title
            });
            format!("{who}: {}", self.absence(why))
        };
        section(
            self.word("Absent", "缺席"),
            self.0.absences().into_iter().map(line),
        )
    }

    fn tally(&self, most: usize) -> String {
        let (title, mut lines): (_, Vec<_>) = match self.0.tally() {
            Tally::None => return String::new(),
            Tally::Votes(all) => (
                self.word("Weighted vote", "加权投票"),
                all.iter()
                    .map(|it| format!("{} {}: {}", percent(it.share), it.by, it.position))
                    .collect(),
            ),
            Tally::LeftOut(teams) => (
                self.word("Left out", "未参加"),
                (!teams.is_empty())
                    .then(|| teams.join(", "))
                    .into_iter()
                    .collect(),
            ),
            Tally::Audit { median, unheard } => {
                let numbers: Vec<_> = self
                    .0
                    .record
                    .earlier
                    .iter()
                    .map(|it| it.number.to_string())
                    .collect();
                let lines = [
                    (self.word("Debates: ", "辩论："), numbers.join(", ")),
                    (
                        self.word("Median score: ", "评分中位数："),
                        format!("{median}/5"),
                    ),
                    (self.word("Never heard: ", "从未发言："), unheard.join(", ")),
                ];
                let lines = lines.into_iter().filter(|(_, value)| !value.is_empty());
                (
                    self.word("Audit", "复核"),
                    lines
                        .map(|(name, value)| format!("{name}{value}"))
                        .collect(),
                )
            }
            Tally::Risks(all) => (
                self.word("Risks", "风险"),
                all.iter().map(|it| self.risk(it)).collect(),
            ),
            Tally::Conflicts(all) => {
                // A card has the mutual ones as dissent.
                let is_whole = most > MAX_ON_A_CARD;
                let shown = all.iter().filter(|it| is_whole || !it.is_mutual);
                let lines = shown
                    .map(|it| format!("{}: {}", it.between.join(" ↔ "), it.points.join(" / ")));
                let title = if is_whole {
                    self.word("All conflicts", "全部冲突")
                } else {
                    self.word("Further conflicts", "其他冲突")
                };
                (title, lines.collect())
            }
        };
        if let Some(more) = lines.len().checked_sub(most).filter(|more| *more > 0) {
            lines.truncate(most);
            lines.push(self.word(
                format!("{more} more in the report"),
                format!("另有 {more} 条，见报告"),
            ));
        }
        section(title, lines)
    }

    fn risk(
        &self,
        Ranked {
            by,
            risk,
            score,
            is_high,
        }: &Ranked,
    ) -> String {
        let marks = [
            (true, by.as_str()),
            (!risk.reversible, self.word("irreversible", "不可逆")),
            (*is_high, self.word("for a lead to accept", "需负责人确认")),
        ];
        let marks: Vec<_> = marks
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, mark)| mark)
            .collect();
        format!(
            "**{score}** {} ({}) {}",
            risk.title,
            marks.join(", "),
            risk.mitigation
        )
    }

    pub fn report(&self) -> String {
        let motion = &self.0.record.motion;
        let mut report = format!(
            "{}\n\n{}\n\n",
            code_block(&motion.question),
            self.ending().unwrap_or_default()
        );
        for round in 0..self.0.rounds().len() {
            for (seat, ballot) in self.0.ballots(round) {
                let heading = self.heading(Call { round, seat }, ballot);
                report += &format!("### {heading}\n{}\n", self.statement(ballot));
            }
        }
        let (whole, on_the_card) = (self.tally(usize::MAX), self.tally(MAX_ON_A_CARD));
        report + if whole == on_the_card { "" } else { &whole }
    }

    pub fn heading(&self, Call { round, seat }: Call, ballot: &Ballot) -> String {
        let round = self.word(
            format!("Round {}", round + 1),
            format!("第 {} 轮", round + 1),
        );
        format!(
            "{round} · {} · {}",
            self.side(seat),
            percent(ballot.confidence)
        )
    }
}
