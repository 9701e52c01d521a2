//! Copies of the package managers' settings that keep mirrors, proxies and certificates, and no
//! credentials.

use std::collections::BTreeMap;
use std::fs::read_to_string;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cap_std::fs::Dir;
use regex::Regex;
use toml::{Table, Value};

use super::host::Host;
use super::maven::Maven;
use crate::base::random;

// The keys to keep. A key also counts if it ends in one of them after `:` or `-`, as in
// `@scope:registry`.
const NPM: &str = "registry proxy noproxy cafile ca ca[] strict-ssl disturl mirror";
const PIP: &str = "index-url trusted-host find-links proxy timeout retries cert";
const GIT: &str = "name email proxy sslcainfo sslcapath sslverify insteadof defaultbranch";
const GO: &str = "goproxy gosumdb gonosumdb gonoproxy goprivate goinsecure gotoolchain";
const CARGO: &str = "source registries registry http net";
const UV: &str = "index index-url extra-index-url native-tls";

const GITCONFIG: &str = ".gitconfig";

/// Where a file is, the variable that moves it, the place of its copy in the private home, and the
/// keys to keep. Files with one copy are joined, and the later one wins.
const FILES: [(&str, &str, &str, &str); 13] = [
    ("/etc/npmrc", "", ".npmrc", NPM),
    ("/usr/etc/npmrc", "", ".npmrc", NPM),
    ("/usr/local/etc/npmrc", "", ".npmrc", NPM),
    (".npmrc", "NPM_CONFIG_USERCONFIG", ".npmrc", NPM),
    // pip refuses a section that comes twice, so the last of these replace the ones before.
    ("/etc/pip.conf", "", ".pip/pip.conf", PIP),
    (".pip/pip.conf", "", ".pip/pip.conf", PIP),
    (
        ".config/pip/pip.conf",
        "PIP_CONFIG_FILE",
        ".config/pip/pip.conf",
        PIP,
    ),
    ("/etc/gitconfig", "", GITCONFIG, GIT),
    (".config/git/config", "", GITCONFIG, GIT),
    (".gitconfig", "GIT_CONFIG_GLOBAL", GITCONFIG, GIT),
    (".config/go/env", "GOENV", ".config/go/env", GO),
    ("/etc/uv/uv.toml", "", ".config/uv/uv.toml", UV),
    (
        ".config/uv/uv.toml",
        "UV_CONFIG_FILE",
        ".config/uv/uv.toml",
        UV,
    ),
];

static LOGIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(^|://)[^/ \t\n"',]+@"#).expect("it is valid"));
static URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"https?://[^ \t\r\n"',|]+"#).expect("it is valid"));

#[derive(Default)]
pub struct Settings {
    /// For the private home: each name with its text.
    files: Vec<(PathBuf, String)>,
    /// What the settings refer to, such as certificates.
    pub paths: Vec<PathBuf>,
    cargo: String,
    pub maven: Maven,
}

impl Settings {
    pub fn read(host: &Host) -> Self {
        let mut settings = Self {
            maven: Maven::read(host),
            ..Self::default()
        };
        for (usual, variable, copy, keys) in FILES {
            let Some(Ok(text)) = host.locate(variable, usual).map(read_to_string) else {
                continue;
            };
            let text = if keys == UV {
                filter_toml(&text, keys)
            } else {
                filter_lines(&text, keys)
            };
            settings.note_paths(&text);
            match settings
                .files
                .iter_mut()
                .find(|(name, _)| name == Path::new(copy))
            {
                Some((_, before)) if keys == PIP || keys == UV => *before = text,
                Some((_, before)) => before.push_str(&text),
                None => settings.files.push((copy.into(), text)),
            }
        }
        let cargo = host
            .locate("CARGO_HOME", ".cargo")
            .into_iter()
            .flat_map(|folder| cargo_files(&folder));
        if let Some(text) = cargo.filter_map(|file| read_to_string(file).ok()).next() {
            let text = filter_toml(&text, CARGO);
            settings.note_paths(&text);
            settings.cargo = text;
        }
        settings
    }

    /// Each file for the private home, with its text.
    pub fn home_files(&self, cache: &Path) -> Vec<(PathBuf, String)> {
        let mut files = self.files.clone();
        files.push((".m2/settings.xml".into(), self.maven.settings(cache)));
        files
    }

    /// Removes every proxy setting, since they would win over the variables. Returns those of the
    /// package managers, as `all_proxy` and `no_proxy`.
    pub fn take_proxy(&mut self) -> BTreeMap<&'static str, String> {
        let mut found = BTreeMap::new();
        let files = self
            .files
            .iter_mut()
            .map(|(name, text)| (name == Path::new(GITCONFIG), text));
        for (is_gits, text) in files.chain([(false, &mut self.cargo)]) {
            let mut kept = String::new();
            for line in text.lines() {
                let (key, value) = line.split_once('=').unwrap_or_default();
                let variable = match key.trim().to_lowercase().replace('_', "-").as_str() {
                    "proxy" | "http-proxy" | "https-proxy" => "all_proxy",
                    "noproxy" | "no-proxy" => "no_proxy",
                    _ => {
                        kept += &format!("{line}\n");
                        continue;
                    }
                };
                let value = value.trim_matches([' ', '"', '\'']);
                // Git's is often meant for one forge. npm writes the others for "none".
                if !is_gits && !["", "null", "false"].contains(&value) {
                    found.entry(variable).or_insert(value.to_owned());
                }
            }
            *text = kept;
        }
        found
    }

    /// The URLs of the package managers' mirrors. Call it after [`Self::take_proxy`]. Git's URLs
    /// are forges.
    pub fn mirrors(&self) -> Vec<String> {
        let files = self
            .files
            .iter()
            .filter(|(name, _)| name != Path::new(GITCONFIG))
            .map(|(_, text)| text);
        files
            .chain([&self.cargo])
            .chain(&self.maven.urls)
            .flat_map(|text| urls_in(text))
            .collect()
    }

    /// Cargo keeps its settings with its cache. Commands write there too, so no link may lead us
    /// out of it.
    pub fn install_cargo(&self, cache: &Path) -> io::Result<()> {
        let cache = Dir::open_ambient_dir(cache, cap_std::ambient_authority())?;
        if cache
            .symlink_metadata("cargo")
            .is_ok_and(|about| !about.is_dir())
        {
            cache.remove_file("cargo")?;
        }
        cache.create_dir_all("cargo")?;
        if cache
            .symlink_metadata("cargo/config.toml")
            .is_ok_and(|about| about.is_dir())
        {
            cache.remove_dir_all("cargo/config.toml")?;
        }
        let draft = format!("cargo/{}", random::id());
        cache.write(&draft, &self.cargo)?;
        cache.rename(&draft, &cache, "cargo/config.toml")
    }

    /// Cargo reads the settings of every folder above it, and fails on one that it can see but not
    /// open.
    pub fn cargo_files_above(workspace: &Path) -> impl Iterator<Item = PathBuf> {
        let files = workspace
            .ancestors()
            .skip(1)
            .flat_map(|folder| cargo_files(&folder.join(".cargo")));
        files.filter(|file| {
            !file.is_symlink() && read_to_string(file).is_ok_and(|text| !has_credentials(&text))
        })
    }

    fn note_paths(&mut self, text: &str) {
        let words = text
            .split([' ', '\t', '\n', '=', '"', '\''])
            .map(|word| word.trim_start_matches("file://"));
        self.paths.extend(
            words
                .filter(|word| word.starts_with('/'))
                .map(PathBuf::from),
        );
    }
}

pub fn system_files_with_credentials() -> impl Iterator<Item = PathBuf> {
    let system = FILES
        .into_iter()
        .map(|(file, ..)| PathBuf::from(file))
        .filter(|file| file.is_absolute());
    system.filter(|file| read_to_string(file).is_ok_and(|text| has_credentials(&text)))
}

/// Takes `user:password@` out of every address. `ssh://git@` names no one, and stays.
pub fn without_logins(text: &str) -> String {
    let strip =
        |found: &regex::Captures| found[usize::from(!found[0].ends_with("://git@"))].to_owned();
    LOGIN.replace_all(text, strip).into()
}

pub fn urls_in(text: &str) -> Vec<String> {
    URL.find_iter(text)
        .map(|url| url.as_str().to_owned())
        .collect()
}

fn cargo_files(folder: &Path) -> [PathBuf; 2] {
    [folder.join("config"), folder.join("config.toml")]
}

fn has_credentials(text: &str) -> bool {
    names_a_credential(text) || without_logins(text) != text
}

fn names_a_credential(text: &str) -> bool {
    let text = text.to_lowercase();
    let signs = [
        "token",
        "password",
        "secret",
        "_auth",
        "credential",
        "extraheader",
        "client-cert",
        "[env]",
    ];
    signs.iter().any(|sign| text.contains(sign))
}

/// For files of `key = value` lines and `[sections]`, where an indented line without a key
/// continues a value.
fn filter_lines(text: &str, keys: &str) -> String {
    let wanted = |key: &str| {
        let key = key.trim().to_lowercase().replace('_', "-");
        let ends_in = |known| {
            key.strip_suffix(known)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with([':', '-']))
        };
        keys.split(' ').any(ends_in) && !names_a_credential(&key)
    };
    let (mut kept, mut keeping) = (String::new(), false);
    for line in text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
    {
        let line = match line.split_once('=') {
            _ if line.trim_start().starts_with('[') => {
                keeping = false;
                Some(without_logins(line))
            }
            Some((key, value)) => {
                keeping = wanted(key);
                let value = value.trim();
                // An e-mail address only looks like a login.
                let value = if key.trim() == "email" {
                    value.into()
                } else {
                    without_logins(value)
                };
                keeping.then(|| format!("{}={value}", key.trim()))
            }
            None => (keeping && line.starts_with([' ', '\t'])).then(|| without_logins(line)),
        };
        kept.extend(line.map(|line| line + "\n"));
    }
    kept
}

fn filter_toml(text: &str, keys: &str) -> String {
    fn clean(value: &mut Value) {
        match value {
            Value::String(text) => *text = without_logins(text),
            Value::Array(values) => values.iter_mut().for_each(clean),
            Value::Table(table) => {
                table.retain(|key, _| !names_a_credential(key));
                table.iter_mut().for_each(|(_, value)| clean(value));
            }
            _ => {}
        }
    }
    let mut table: Table = text.parse().unwrap_or_default();
    table.retain(|key, _| keys.split(' ').any(|known| known == key));
    table.iter_mut().for_each(|(_, value)| clean(value));
    table.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_files_keep_mirrors_only() {
        let npm = "registry=https://me:p@ss@n.example/\n//n.example/:_authToken=x\n@us:registry=https://u.example/@us\n; x";
        assert_eq!(
            filter_lines(npm, NPM),
            "registry=https://n.example/\n@us:registry=https://u.example/@us\n"
        );
        let pip = "[global]\nextra_index_url =\n  https://x@p.example\nclient-cert = /x\n  /y\n";
        assert_eq!(
            filter_lines(pip, PIP),
            "[global]\nextra_index_url=\n  https://p.example\n"
        );
        let git = "[user]\n\temail = a@b.example\n[url \"https://x@g.example\"]\n\tinsteadOf = \
                   g:\n[http]\n\textraHeader = x";
        let kept = "[user]\nemail=a@b.example\n[url \"https://g.example\"]\ninsteadOf=g:\n[http]\n";
        assert_eq!(filter_lines(git, GIT), kept);
    }

    #[test]
    fn mirrors_are_found_and_neither_proxies_nor_forges_count() {
        let files = [
            (
                GITCONFIG,
                "[http]\nproxy=http://localhost:1080\n[url \"https://forge.example/\"]\ninsteadOf=f:\n",
            ),
            (
                ".npmrc",
                "proxy=null\nhttps-proxy=localhost:7890\nnoproxy=.corp\nregistry=http://localhost:4873/\n",
            ),
            (
                ".config/go/env",
                "GOPROXY=https://a.example,https://b.example|direct\n",
            ),
        ];
        let mut settings = Settings {
            files: files.map(|(name, text)| (name.into(), text.into())).into(),
            cargo: "[http]\nproxy = \"localhost:7890\"\n[source.m]\nregistry = \"sparse+https://c.example/\"\n".into(),
            ..Settings::default()
        };
        assert_eq!(
            settings.take_proxy(),
            [
                ("all_proxy", "localhost:7890".into()),
                ("no_proxy", ".corp".into())
            ]
            .into()
        );
        let mirrors = [
            "http://localhost:4873/",
            "https://a.example",
            "https://b.example",
            "https://c.example/",
        ];
        assert_eq!(settings.mirrors(), mirrors);
        let copies = format!("{:?} {}", settings.files, settings.cargo);
        assert!(
            !copies.contains("7890") && !copies.contains("1080"),
            "{copies}"
        );
    }

    #[test]
    fn cargo_keeps_its_sources_only() {
        let text = "registries.us = { index = 'sparse+https://a:b@c.example/', token = 'x' \
                    }\n[env]\nKEY = 'x'";
        assert_eq!(
            filter_toml(text, CARGO),
            "[registries.us]\nindex = \"sparse+https://c.example/\"\n"
        );
    }
}
