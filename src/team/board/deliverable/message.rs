//! The message of a task's commit.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::team::board::task::Task;
use crate::team::workflow::{Feedback, FeedbackKind};

/// Ends every message. It also tells the gateway's commits from people's.
pub const TASK_TRAILER: &str = "Botfleet-Task: ";
const MAX_SUBJECT_CHARS: usize = 100;
const MAX_BODY_CHARS: usize = 3000;
/// Fewer commits than this show no style.
const MIN_EXAMPLES: usize = 3;

/// The beginning of a Conventional Commits subject, such as `fix(api): `.
static CONVENTIONAL_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let types = "feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert";
    Regex::new(&format!(r"^({types})(\([^)]*\))?!?(: |：)")).unwrap()
});
/// What would speak in a person's name or the gateway's, or keep a forge from running its checks.
static FORBIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    let trailers = r"^ *([a-z-]+-by|botfleet-task|skip-checks) *:.*\n?";
    let skips = r" ?\[((skip|no)[ -](ci|actions)|(ci|actions)[ -]skip)\]";
    Regex::new(&format!("(?im){trailers}|{skips}")).unwrap()
});
/// The type of a change whose author has named none, by a word in its subject.
const TYPES_BY_WORD: [(&str, &str); 3] = [
    ("revert", "revert"),
    ("fix", "fix fixes bug crash regression 修复 修正 崩溃"),
    (
        "feat",
        "add implement support allow 新增 添加 增加 实现 支持",
    ),
];

/// The author's message if there is one, and otherwise one that is made from the work order.
pub fn commit_message(task: &Task) -> String {
    let run = &task.run;
    let body = if let Some(order) = &run.plan.order {
        order.goal.clone()
    } else if let Some(commit) = &run.reverts {
        format!("This reverts commit {commit}.")
    } else {
        String::new()
    };
    let authors = run.work.commit_message.as_deref().map(sanitize);
    let text = match authors {
        Some(text) if !text.is_empty() => text,
        _ => sanitize(&format!("{}\n{body}", task.details.title)),
    };
    in_house_style(task, &text)
}

/// The message of a commit that revises the task's pull request.
pub fn revision_message(task: &Task) -> String {
    let feedback = &task.run.forge.feedback;
    let is_check = |item: &Feedback| item.kind == FeedbackKind::FailedCheck;
    let subject = if feedback.is_empty() {
        "Revise the change"
    } else if feedback.iter().all(is_check) {
        "Fix the failing checks"
    } else {
        "Address the review"
    };
    let mut answers: Vec<_> = feedback
        .iter()
        .filter_map(|item| item.answer.as_deref())
        .collect();
    answers.dedup();
    in_house_style(
        task,
        &sanitize(&format!("{subject}\n{}", answers.join("\n\n"))),
    )
}

/// `text` is a subject, and perhaps a body. The trailers are added.
fn in_house_style(task: &Task, text: &str) -> String {
    let (subject, body) = text.split_once('\n').unwrap_or((text, ""));
    let examples = task
        .run
        .work
        .base
        .as_ref()
        .map_or(&[][..], |base| &base.subjects);
    let subject = in_style_of(examples, subject.trim());
    let mut message = truncate_end(&subject, MAX_SUBJECT_CHARS) + "\n\n";
    if !body.trim().is_empty() {
        message += &(truncate_end(body.trim(), MAX_BODY_CHARS) + "\n\n");
    }
    let requester = task.details.requester.as_ref();
    if let Some(name) = requester.and_then(|person| person.name.as_ref()) {
        let name = sanitize(&name.replace(char::is_control, " "));
        message += &format!("Requested-by: {name}\n");
    }
    format!("{message}{TASK_TRAILER}{}\n", task.id)
}

fn sanitize(text: &str) -> String {
    let mut text = redact(text).replace(|c: char| c.is_control() && c != '\n', "");
    // Taking one out could join the pieces of another.
    while FORBIDDEN.is_match(&text) {
        text = FORBIDDEN.replace_all(&text, "").into_owned();
    }
    text.trim().into()
}

/// Gives `subject` a type and a small first letter, where most of the `examples` have those.
fn in_style_of(examples: &[String], subject: &str) -> String {
    let is_usual = |has_trait: &dyn Fn(&str) -> bool| {
        let count = examples.iter().filter(|example| has_trait(example)).count();
        count >= MIN_EXAMPLES && count * 2 > examples.len()
    };
    let is_conventional = is_usual(&|example| CONVENTIONAL_PREFIX.is_match(example));
    if !is_conventional || CONVENTIONAL_PREFIX.is_match(subject) {
        return subject.into();
    }
    let is_lower_case = is_usual(&|example| {
        let description = CONVENTIONAL_PREFIX.replace(example, "");
        description.starts_with(char::is_lowercase)
    });
    let mut description = subject.trim_end_matches(['.', '。']).to_owned();
    // A word such as `HTTP` or `ReadFile` keeps its capitals.
    let first_word = description.split(' ').next().unwrap_or_default();
    let has_one_capital = !first_word.chars().skip(1).any(char::is_uppercase);
    if is_lower_case
        && has_one_capital
        && let Some(first_letter) = description.get_mut(..1)
    {
        first_letter.make_ascii_lowercase();
    }
    format!("{}: {description}", guess_type(subject))
}

fn guess_type(subject: &str) -> &'static str {
    // Elsewhere in a subject, this word is mostly about a database's rollback.
    if subject.starts_with("回滚 #") {
        return "revert";
    }
    let subject = subject.to_lowercase();
    let words: Vec<_> = subject.split(|c: char| !c.is_alphanumeric()).collect();
    let has = |word: &str| words.contains(&word) || (!word.is_ascii() && subject.contains(word));
    let mut types = TYPES_BY_WORD.iter();
    let found = types.find(|(_, signs)| signs.split(' ').any(has));
    found.map_or("chore", |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_takes_the_style_of_the_history() {
        let conventional = ["fix(api): stop it", "feat!: add it", "docs: say it", "Oops"];
        let conventional = conventional.map(String::from);
        let cases = [
            ("Fix the login timeout.", "fix: fix the login timeout"),
            ("HTTP prefix support", "feat: HTTP prefix support"),
            ("修复登录超时", "fix: 修复登录超时"),
            ("修复事务回滚失败", "fix: 修复事务回滚失败"),
            ("回滚 #1：修复超时", "revert: 回滚 #1：修复超时"),
            ("Tidy the prefixes", "chore: tidy the prefixes"),
            ("perf(db): Cache it", "perf(db): Cache it"),
        ];
        for (subject, expected) in cases {
            assert_eq!(in_style_of(&conventional, subject), expected);
            assert_eq!(in_style_of(&conventional[2..], subject), subject);
        }
    }

    #[test]
    fn a_bot_can_neither_sign_for_a_person_nor_skip_the_checks() {
        let text = "Fix it [skip [skip ci] ci]\r\n\nWhy.\nSigned-off-by: Li\nbotfleet-task: 9";
        assert_eq!(sanitize(text), "Fix it\n\nWhy.");
    }
}
