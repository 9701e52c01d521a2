//! The verdict on a command line: the strictest of those on its parts.

use super::script::{Part, Script, Step};
use super::word::{self, Word};
use super::{Case, Reason, outward, paths, pattern, read_only};
use crate::base::text;
use crate::config::{Rule, Subject, Verdict};

pub const MAX_BYTES: usize = 64 * 1024;
const LONGEST_QUOTE: usize = 200;
const LONGEST_FOLDER: usize = 512;
/// How many words of unparsed text are tried as one command.
const LONGEST_GUESS: usize = 16;

pub fn judge(case: &mut Case, line: &str) {
    if line.len() > MAX_BYTES {
        return case.find(
            Verdict::Deny,
            Reason::LongCommand {
                bytes: line.len(),
                most: MAX_BYTES,
            },
        );
    }
    // A line with no part at all is still a use of the tool.
    case.apply_home(false, |_| false);
    let script = Script::parse(line);
    let mut murky = script.murky || script.abandoned;
    let mut needs_sandbox = murky || script.elaborate;
    let mut folder = String::new();
    for step in &script.steps {
        match step {
            Step::Write(target) => judge_write(case, &folder, &target.text),
            Step::Run(part) => {
                needs_sandbox |= !judge_part(case, part) && !read_only::is_read_only(part);
                murky |= !part.plain && outward::is_undecided(&part.words);
                for path in paths::changed_by(&part.words) {
                    judge_write(case, &folder, &path);
                }
                if let [program, .., target] = part.words.as_slice()
                    && matches!(&*program.text, "cd" | "pushd")
                {
                    folder = text::head(&paths::resolve(&folder, &target.text), LONGEST_FOLDER);
                }
            }
        }
    }
    if murky {
        judge_text(case, line);
    }
    if script.abandoned {
        case.find(Verdict::Ask, Reason::Unclear);
    }
    if needs_sandbox && case.policy.unconfined {
        case.find(Verdict::Ask, Reason::NoSandbox);
    }
}

/// Returns whether one of the home's rules decided.
fn judge_part(case: &mut Case, part: &Part) -> bool {
    let spellings = pattern::spellings(part);
    let quote = || {
        text::head(
            &word::join(&[&part.assignments[..], &part.words].concat()),
            LONGEST_QUOTE,
        )
    };
    if is_production(case, &spellings) {
        case.find(Verdict::Deny, Reason::Production(quote()));
    }
    let decided = case.apply_home(part.plain, |rule| match &rule.subject {
        Subject::Command(allowed) if rule.verdict == Verdict::Allow => {
            pattern::matches_command(allowed, &spellings[0])
        }
        _ => guards(rule, &spellings),
    });
    let is_outward = outward::is_outward(&part.words);
    case.ruling.is_outward |= is_outward;
    if is_outward && !decided {
        case.find(Verdict::Ask, Reason::Outward(quote()));
    }
    decided
}

/// Whether a `cd` is still in force is not known, so the path is judged both ways.
fn judge_write(case: &mut Case, folder: &str, path: &str) {
    for path in [paths::resolve(folder, path), paths::resolve("", path)] {
        if !path.starts_with("/dev/") {
            case.write(
                &path,
                0,
                paths::is_relative(&path) && !path.contains(['$', '`']),
            );
        }
    }
}

/// Looks for guarded commands anywhere in a line that its syntax tree does not explain. A guess
/// lends nothing.
fn judge_text(case: &mut Case, line: &str) {
    let bare = line
        .replace("\\\n", "")
        .replace("\\n", "\n")
        .replace(['\'', '"', '\\'], "");
    for phrase in bare.split(['\n', ';', '&', '|', '(', ')', '`']) {
        let words: Vec<_> = phrase.split_whitespace().map(Word::literal).collect();
        for start in 0..words.len() {
            let mut words = words[start..words.len().min(start + LONGEST_GUESS)].to_vec();
            words[0] = Word::literal(words[0].text.rsplit(['=', '<']).next().unwrap_or_default());
            let spellings = pattern::spellings(&Part {
                words,
                ..Part::default()
            });
            if is_production(case, &spellings) {
                case.find(
                    Verdict::Deny,
                    Reason::Production(text::head(&spellings[0], LONGEST_QUOTE)),
                );
            }
            for rule in case
                .policy
                .harness
                .rules
                .iter()
                .filter(|rule| guards(rule, &spellings))
            {
                let denies = rule.verdict == Verdict::Deny;
                case.find(
                    rule.verdict,
                    if denies {
                        Reason::Home(rule.reason.clone())
                    } else {
                        Reason::Unclear
                    },
                );
            }
        }
    }
    let words = bare.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_' | '.'));
    if outward::can_be_made_of(&words.map(str::to_lowercase).collect()) {
        case.find(Verdict::Ask, Reason::Unclear);
    }
}

fn guards(rule: &Rule, spellings: &[String]) -> bool {
    rule.verdict != Verdict::Allow
        && matches!(&rule.subject, Subject::Command(guarded) if pattern::catches(guarded, spellings))
}

fn is_production(case: &Case, spellings: &[String]) -> bool {
    let mut patterns = case
        .policy
        .projects
        .iter()
        .flat_map(|project| &project.production);
    patterns.any(|production| pattern::catches(production, spellings))
}
