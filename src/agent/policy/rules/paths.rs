//! Which files are protected, and which files a command changes.

use globset::GlobMatcher;

use super::word::Word;

/// In lower case, as some file systems ignore it. Each counts in any folder, with all that is below
/// it.
const PROTECTED: [&str; 16] = [
    "/.gitignore/",
    "/agents.md/",
    "/.github/workflows/",
    "/.github/actions/",
    "/.gitea/workflows/",
    "/.forgejo/workflows/",
    "/.gitlab-ci.yml/",
    "/.gitlab/ci/",
    "/.circleci/",
    "/.buildkite/",
    "/.woodpecker/",
    "/.travis.yml/",
    "/.drone.yml/",
    "/jenkinsfile/",
    "/azure-pipelines.yml/",
    "/bitbucket-pipelines.yml/",
];

pub fn is_protected(path: &str) -> bool {
    let path = format!("/{}/", path.to_lowercase());
    path.ends_with("/.github/") || PROTECTED.iter().any(|protected| path.contains(protected))
}

/// A command may name a file from the root or a variable, and the workspace could then end at any
/// folder.
pub fn covers(glob: &GlobMatcher, path: &str) -> bool {
    let mut tails = path
        .match_indices('/')
        .map(|(slash, _)| &path[slash + 1..])
        .take(32);
    glob.is_match(path) || (!is_relative(path) && tails.any(|tail| glob.is_match(tail)))
}

pub fn is_relative(path: &str) -> bool {
    !path.starts_with(['/', '~', '$']) && !path.split('/').any(|name| name == "..")
}

/// `path` as seen from `folder`, without `.` and, where it can be done, without `..`.
pub fn resolve(folder: &str, path: &str) -> String {
    let whole = if folder.is_empty() || path.starts_with(['/', '~']) {
        path.into()
    } else {
        format!("{folder}/{path}")
    };
    let mut names = Vec::new();
    for name in whole.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name != ".." || names.pop_if(|last| *last != "..").is_none() {
            names.push(name);
        }
    }
    format!(
        "{}{}",
        if whole.starts_with('/') { "/" } else { "" },
        names.join("/")
    )
}

/// The files that the usual file commands change. Best effort: an option's value may be taken for a
/// file.
pub fn changed_by(words: &[Word]) -> Vec<String> {
    let Some((program, arguments)) = words.split_first() else {
        return Vec::new();
    };
    let mut operands: Vec<_> = arguments
        .iter()
        .filter(|word| !word.is_option())
        .map(|word| word.text.clone())
        .collect();
    let has = |letter: char, long: &str| {
        let is_short =
            |text: &str| text.starts_with('-') && !text.starts_with("--") && text.contains(letter);
        arguments
            .iter()
            .any(|word| is_short(&word.text) || word.text.starts_with(long))
    };
    match program.program() {
        "tee" | "rm" | "truncate" | "touch" | "unlink" => operands,
        "sed" | "perl" if has('i', "--in-place") => {
            let script = arguments
                .iter()
                .any(|word| word.text.starts_with("--expression="));
            operands.into_iter().skip(usize::from(!script)).collect()
        }
        "dd" => operands
            .iter()
            .filter_map(|operand| operand.strip_prefix("of="))
            .map(String::from)
            .collect(),
        "git"
            if arguments
                .first()
                .is_some_and(|verb| matches!(&*verb.text, "mv" | "rm")) =>
        {
            changed_by(arguments)
        }
        name @ ("cp" | "mv" | "ln" | "install") if !operands.is_empty() => {
            let named = arguments
                .iter()
                .find_map(|word| word.text.strip_prefix("--target-directory="));
            let index = if has('t', "--target-directory") {
                0
            } else {
                operands.len() - 1
            };
            let target = named.map_or_else(|| operands.remove(index), String::from);
            // The target may be a folder.
            let inside = |source: &String| {
                format!(
                    "{target:.256}/{}",
                    source.rsplit('/').next().unwrap_or_default()
                )
            };
            let is_file = target
                .rsplit('/')
                .next()
                .is_some_and(|name| name.trim_start_matches('.').contains('.'));
            let mut changed = vec![target.clone()];
            changed.extend(operands.iter().filter(|_| !is_file).map(inside));
            changed.extend(operands.into_iter().filter(|_| name == "mv"));
            changed
        }
        _ => Vec::new(),
    }
}
