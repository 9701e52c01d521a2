//! Finds the paths that a failed command may have missed because the sandbox hides them.
//!
//! The command chooses its own output, so the result is a hint for a person, and grants nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const MAX_PATHS: usize = 5;
/// Each costs a few system calls.
const MAX_LOOKUPS: usize = 200;
/// Of longer output, the start and the end are searched, each up to this much.
const MAX_SEARCHED_BYTES: usize = 256 * 1024;
const MAX_PATH_BYTES: usize = 1024;
/// The sandbox has its own of these.
const REPLACED_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];
const HOME_SPELLINGS: [&str; 3] = ["~/", "$HOME/", "${HOME}/"];
const PATH_DELIMITERS: &str = " \t'\"`‘’“”()[]<>,;:=|&";
/// How programs say, in lower case, that they could not find or open something.
const COMPLAINTS: [&str; 19] = [
    "no such file",
    "not found",
    "notfound",
    "not exist",
    "n't exist",
    "permission denied",
    "accessdenied",
    "nosuchfile",
    "enoent",
    "eacces",
    "cannot ",
    "can't ",
    "could not ",
    "couldn't ",
    "unable to ",
    "failed to ",
    "not a valid",
    "no rule to make",
    "missing",
];

/// Where a command ran, and what it could see.
pub struct Surroundings<'a> {
    pub workspace: &'a Path,
    pub user_home: Option<&'a Path>,
    /// The command's `HOME`.
    pub private_home: &'a Path,
    /// Both are asked about canonical paths.
    pub is_visible: &'a dyn Fn(&Path) -> bool,
    /// What no setting makes readable, and whose existence is nobody's business.
    pub is_secret: &'a dyn Fn(&Path) -> bool,
}

/// The paths that exist on this machine but not in the sandbox, of those that the complaints in
/// `output` name, and then those that `command` does. This blocks, since it looks them up.
pub fn hidden_paths(command: &str, output: &str, surroundings: &Surroundings) -> Vec<PathBuf> {
    let complaints: Vec<_> = searched_lines(output).filter(is_complaint).collect();
    // A command whose tests merely fail did not miss the paths in its arguments.
    if complaints.is_empty() {
        return Vec::new();
    }

    let mut seen = BTreeSet::new();
    let mut hidden = Vec::new();
    for text in complaints.into_iter().chain([command]) {
        for path in words(text).filter_map(|word| surroundings.meaning(word)) {
            if seen.len() == MAX_LOOKUPS || hidden.len() == MAX_PATHS {
                return hidden;
            }
            if seen.insert(path.clone())
                && let Ok(path) = path.canonicalize()
                && surroundings.hides(&path)
                && !hidden.contains(&path)
            {
                hidden.push(path);
            }
        }
    }
    hidden
}

impl Surroundings<'_> {
    /// The path on this machine that a word stands for, if it may lie outside the workspace.
    fn meaning(&self, word: &str) -> Option<PathBuf> {
        let path = Path::new(word);
        let in_home = HOME_SPELLINGS
            .iter()
            .find_map(|home| word.strip_prefix(home))
            .map(Path::new)
            .or_else(|| path.strip_prefix(self.private_home).ok());
        if let Some(inner) = in_home {
            return Some(self.user_home?.join(inner));
        }
        let may_leave = path.is_absolute() || word.starts_with("../");
        may_leave.then(|| self.workspace.join(path))
    }

    fn hides(&self, path: &Path) -> bool {
        // Tools mention such folders in passing, and a test's `/tmp` or `/home` is often a URL's.
        let is_too_wide = path.parent().is_none_or(|parent| parent == "/")
            || self.user_home.is_some_and(|home| home.starts_with(path))
            || self.workspace.starts_with(path);
        let is_replaced = REPLACED_FOLDERS.iter().any(|name| path.starts_with(name));
        !is_too_wide && !is_replaced && !(self.is_visible)(path) && !(self.is_secret)(path)
    }
}

fn searched_lines(output: &str) -> impl Iterator<Item = &str> {
    let (start, rest) = output.split_at(output.floor_char_boundary(MAX_SEARCHED_BYTES));
    let skipped = rest.floor_char_boundary(rest.len().saturating_sub(MAX_SEARCHED_BYTES));
    start.lines().chain(rest[skipped..].lines())
}

fn is_complaint(line: &&str) -> bool {
    let line = line.to_lowercase();
    COMPLAINTS.iter().any(|words| line.contains(words))
}

/// What may be a path in `text`. One with spaces is found only between quotes.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let quoted = text.split(['\'', '"', '`']).skip(1).step_by(2);
    let plain = text.split(|c| PATH_DELIMITERS.contains(c));
    let plain = plain.map(|word| word.strip_suffix('.').unwrap_or(word));
    quoted
        .chain(plain)
        .filter(|word| word.len() <= MAX_PATH_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILES: &str = "home/data/a.csv,home/my data/b,home/.ssh/key,code/lib/Cargo.toml,\
                         code/app/main.py,many/1,many/2,many/3,many/4,many/5,many/6";

    /// Runs in `code/app`, the only visible folder. `@` stands for the folder that holds it all.
    fn find(command: &str, output: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in FILES.split(',') {
            std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            std::fs::write(root.join(name), "").unwrap();
        }
        std::os::unix::fs::symlink(root.join("home/data"), root.join("code/app/link")).unwrap();
        let surroundings = Surroundings {
            workspace: &root.join("code/app"),
            user_home: Some(&root.join("home")),
            private_home: Path::new("/private/home"),
            is_visible: &|path| path.starts_with(root.join("code/app")),
            is_secret: &|path| path.starts_with(root.join("home/.ssh")),
        };
        let expand = |text: &str| text.replace('@', root.to_str().unwrap());
        let found = hidden_paths(&expand(command), &expand(output), &surroundings);
        let name = |path: &PathBuf| path.strip_prefix(&root).unwrap().display().to_string();
        found.iter().map(name).collect()
    }

    #[test]
    fn a_hidden_path_is_found_however_it_is_named() {
        let data = "home/data/a.csv";
        let cases = [
            ("", "cat: @/home/data/a.csv: Permission denied", data),
            ("", "No such file: '/private/home/data/a.csv'", data),
            ("", "Not found at: file://@/home/data/a.csv.", data),
            ("", "cannot open @/code/app/link/a.csv", data),
            ("", "ENOENT, open '@/home/my data/b'", "home/my data/b"),
            ("", "failed to read `@/code/app/../lib`", "code/lib"),
            ("run ~/data/a.csv", "input not found", data),
            ("IN=${HOME}/data/a.csv run", "input not found", data),
            ("make -C ../lib", "../lib: No such file", "code/lib"),
        ];
        for (command, output, expected) in cases {
            assert_eq!(find(command, output), [expected], "{command} {output}");
        }
    }

    #[test]
    fn other_failures_name_nothing() {
        let cases = [
            ("run ~/data/a.csv", "assert 1 == 2"),
            ("", "assert path == '@/home/data/a.csv'\nkey not found"),
            ("", "cannot import @/code/app/main.py"),
            ("", "No such file: @/home/data/other.csv"),
            ("", "404 Not Found: / /tmp /home https://example.com/a"),
            ("", "cannot open /dev/null or /proc/self/status"),
            ("", "could not find Cargo.toml in @/code or ~/ or ../.."),
            ("", "cannot open ~/.ssh/key"),
        ];
        for (command, output) in cases {
            assert_eq!(find(command, output), [""; 0], "{command} {output}");
        }
    }

    #[test]
    fn long_output_is_searched_at_its_ends_for_a_few_paths() {
        let noise = "通过\n".repeat(MAX_SEARCHED_BYTES);
        let names: String = (1..=6).map(|n| format!(" @/many/{n}")).collect();
        let output = format!("{noise}cannot open ~/data\n{noise}cannot open{names}");
        let expected = ["many/1", "many/2", "many/3", "many/4", "many/5"];
        assert_eq!(find("", &output), expected);
    }
}
