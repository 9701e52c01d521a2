//! Which files are protected, and which files a command changes.

use globset::GlobMatcher;

use super::word::ShellWord;

/// How many leading folders of a path are tried as the workspace.
const MAX_WORKSPACE_DEPTH: usize = 32;

/// In lower case, since some file systems ignore case. Each is protected in any folder, together
/// with everything below it.
const PROTECTED_PATHS: [&str; 17] = [
    "/.gitignore/",
    "/agents.md/",
    "/claude.md/",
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
    path.ends_with("/.github/")
        || PROTECTED_PATHS
            .iter()
            .any(|protected| path.contains(protected))
}

/// Whether a rule's `glob`, which is relative to the workspace, may match `path`. If the path
/// starts at the root or with a variable, any folder in it could be the workspace.
pub fn covers(glob: &GlobMatcher, path: &str) -> bool {
    let mut suffixes = path
        .match_indices('/')
        .map(|(slash, _)| &path[slash + 1..])
        .take(MAX_WORKSPACE_DEPTH);
    glob.is_match(path) || (!is_relative(path) && suffixes.any(|suffix| glob.is_match(suffix)))
}

/// Whether `path` stays below the current folder, as far as its text shows.
pub fn is_relative(path: &str) -> bool {
    !path.starts_with(['/', '~', '$']) && !path.split('/').any(|name| name == "..")
}

/// `path` as seen from `folder`, without `.` and, where it can be done, without `..`.
pub fn resolve(folder: &str, path: &str) -> String {
    let joined = if folder.is_empty() || path.starts_with(['/', '~']) {
        path.into()
    } else {
        format!("{folder}/{path}")
    };

    let mut names = Vec::new();
    for name in joined.split('/') {
        match name {
            "" | "." => {}
            ".." if names.last().is_some_and(|last| *last != "..") => {
                names.pop();
            }
            _ => names.push(name),
        }
    }

    let root = if joined.starts_with('/') { "/" } else { "" };
    format!("{root}{}", names.join("/"))
}

/// The files that the usual file commands change. Best effort: an option's value may be taken for a
/// file.
pub fn changed_by(words: &[ShellWord]) -> Vec<String> {
    let Some((program, arguments)) = words.split_first() else {
        return Vec::new();
    };
    let operands: Vec<_> = arguments
        .iter()
        .filter(|word| !word.is_option())
        .map(|word| word.text.clone())
        .collect();
    let first_argument = arguments.first().map(|word| word.text.as_str());

    match program.program() {
        "tee" | "rm" | "truncate" | "touch" | "unlink" => operands,
        "sed" | "perl" if has_option(arguments, 'i', "--in-place") => {
            // Without this option, the first operand is the script.
            let has_script_option = arguments
                .iter()
                .any(|word| word.text.starts_with("--expression="));
            let script_operands = usize::from(!has_script_option);
            operands.into_iter().skip(script_operands).collect()
        }
        "dd" => operands
            .iter()
            .filter_map(|operand| operand.strip_prefix("of="))
            .map(String::from)
            .collect(),
        "git" if matches!(first_argument, Some("mv" | "rm")) => changed_by(arguments),
        name @ ("cp" | "mv" | "ln" | "install") if !operands.is_empty() => {
            changed_by_copy(name, arguments, operands)
        }
        _ => Vec::new(),
    }
}

/// For `cp` and the programs that take the same arguments. There must be an operand.
fn changed_by_copy(
    program: &str,
    arguments: &[ShellWord],
    mut operands: Vec<String>,
) -> Vec<String> {
    let target_option = arguments
        .iter()
        .find_map(|word| word.text.strip_prefix("--target-directory="));
    let target = if let Some(target) = target_option {
        target.to_owned()
    } else if has_option(arguments, 't', "--target-directory") {
        operands.remove(0)
    } else {
        operands.remove(operands.len() - 1)
    };
    let sources = operands;

    let mut changed = vec![target.clone()];
    // A target without an extension may be a folder.
    let has_extension = file_name(&target).trim_start_matches('.').contains('.');
    if !has_extension {
        for source in &sources {
            changed.push(format!("{target:.256}/{}", file_name(source)));
        }
    }
    if program == "mv" {
        changed.extend(sources);
    }
    changed
}

/// The short option also counts in a group, such as `-ni`.
fn has_option(arguments: &[ShellWord], short: char, long: &str) -> bool {
    arguments.iter().any(|word| {
        let is_short = word.is_option() && !word.text.starts_with("--");
        (is_short && word.text.contains(short)) || word.text.starts_with(long)
    })
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
