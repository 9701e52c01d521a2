//! Tells a file's language from its extension, or else from its shebang.

/// The language of a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    /// TypeScript too.
    JavaScript,
    Go,
    Java,
    Kotlin,
    CSharp,
    Php,
    Ruby,
    Shell,
    Bats,
    Other,
}

const OTHER_EXTENSIONS: &str = "asm astro bat c cc clj cljc cljs cmd cpp cr cu cxx d dart el elm \
    erl ex exs f90 fish fs fsx gleam groovy h hh hpp hrl hs hxx jl lisp lua m ml mli mm nim pas pl \
    pm ps1 psm1 pyx r rkt scala scm sol svelte swift t tcl v vb vue zig";

/// Whether the path's extension is that of a programming or scripting language.
pub fn is_code(path: &str) -> bool {
    Language::of_path(path).is_some()
}

impl Language {
    pub fn of(path: &str, text: &str) -> Self {
        let language = Self::of_path(path).or_else(|| Self::of_shebang(text));
        language.unwrap_or(Self::Other)
    }

    fn of_path(path: &str) -> Option<Self> {
        let extension = std::path::Path::new(path).extension()?.to_str()?;
        Some(match extension.to_ascii_lowercase().as_str() {
            "rs" => Self::Rust,
            "py" | "pyw" => Self::Python,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Self::JavaScript,
            "go" => Self::Go,
            "java" => Self::Java,
            "kt" | "kts" => Self::Kotlin,
            "cs" => Self::CSharp,
            "php" => Self::Php,
            "rb" | "rake" => Self::Ruby,
            "sh" | "bash" | "zsh" | "ksh" => Self::Shell,
            "bats" => Self::Bats,
            other if OTHER_EXTENSIONS.split(' ').any(|known| known == other) => Self::Other,
            _ => return None,
        })
    }

    fn of_shebang(text: &str) -> Option<Self> {
        let command = text.strip_prefix("#!")?.lines().next()?;
        for word in command.split(['/', ' ']) {
            return Some(match word.trim_end_matches(|c: char| !c.is_alphabetic()) {
                "python" => Self::Python,
                "node" => Self::JavaScript,
                "ruby" => Self::Ruby,
                "sh" | "bash" | "dash" | "zsh" | "ksh" => Self::Shell,
                "bats" => Self::Bats,
                _ => continue,
            });
        }
        None
    }

    pub fn has_hash_comments(self) -> bool {
        matches!(self, Self::Python | Self::Ruby | Self::Shell | Self::Bats)
    }
}
