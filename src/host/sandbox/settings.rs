//! Makes a command's copies of the package managers' settings. They keep mirrors, proxies and
//! certificates, but no credentials.

use std::collections::BTreeMap;
use std::fs::read_to_string;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use toml::{Table, Value};

use super::host::Host;
use super::maven::MavenSettings;
use super::urls::{strip_userinfo, urls_in};
use crate::base::random;

// The keys to keep. A key also counts if it ends in one of them after `:` or `-`, as in
// `@scope:registry`.
const NPM_KEYS: &str = "registry proxy noproxy cafile ca ca[] strict-ssl disturl mirror";
const PIP_KEYS: &str = "index-url trusted-host find-links proxy timeout retries cert";
const GIT_KEYS: &str = "name email proxy sslcainfo sslcapath sslverify insteadof defaultbranch";
const GO_KEYS: &str = "goproxy gosumdb gonosumdb gonoproxy goprivate goinsecure gotoolchain";
const CARGO_KEYS: &str = "source registries registry http net";
const UV_KEYS: &str = "index index-url extra-index-url native-tls";

const GITCONFIG: &str = ".gitconfig";

/// Each row has a file's default path, the variable that overrides that path, the name of its copy
/// in the private home, and the keys to keep. Files that share a copy are joined, and the later one
/// wins.
const SETTINGS_FILES: [(&str, &str, &str, &str); 13] = [
    ("/etc/npmrc", "", ".npmrc", NPM_KEYS),
    ("/usr/etc/npmrc", "", ".npmrc", NPM_KEYS),
    ("/usr/local/etc/npmrc", "", ".npmrc", NPM_KEYS),
    (".npmrc", "NPM_CONFIG_USERCONFIG", ".npmrc", NPM_KEYS),
    // pip refuses a section that comes twice, so the last of these replace the ones before.
    ("/etc/pip.conf", "", ".pip/pip.conf", PIP_KEYS),
    (".pip/pip.conf", "", ".pip/pip.conf", PIP_KEYS),
    (
        ".config/pip/pip.conf",
        "PIP_CONFIG_FILE",
        ".config/pip/pip.conf",
        PIP_KEYS,
    ),
    ("/etc/gitconfig", "", GITCONFIG, GIT_KEYS),
    (".config/git/config", "", GITCONFIG, GIT_KEYS),
    (".gitconfig", "GIT_CONFIG_GLOBAL", GITCONFIG, GIT_KEYS),
    (".config/go/env", "GOENV", ".config/go/env", GO_KEYS),
    ("/etc/uv/uv.toml", "", ".config/uv/uv.toml", UV_KEYS),
    (
        ".config/uv/uv.toml",
        "UV_CONFIG_FILE",
        ".config/uv/uv.toml",
        UV_KEYS,
    ),
];

/// The filtered settings of npm, pip, uv, Go, git, Cargo and Maven.
#[derive(Default)]
pub struct PackageSettings {
    /// For the private home: each name with its text.
    files: Vec<(PathBuf, String)>,
    /// What the settings refer to, such as certificates.
    pub paths: Vec<PathBuf>,
    cargo: String,
    pub maven: MavenSettings,
}

impl PackageSettings {
    pub fn read(host: &Host) -> Self {
        let mut settings = Self {
            maven: MavenSettings::read(host),
            ..Self::default()
        };
        for (default_path, variable, copy_name, keys) in SETTINGS_FILES {
            if let Some(file) = host.locate(variable, default_path)
                && let Ok(text) = read_to_string(file)
            {
                settings.add_file(copy_name, &text, keys);
            }
        }

        if let Some(folder) = host.locate("CARGO_HOME", ".cargo")
            && let Some(text) = cargo_files(&folder)
                .iter()
                .find_map(|file| read_to_string(file).ok())
        {
            let text = filter_toml(&text, CARGO_KEYS);
            settings.record_paths(&text);
            settings.cargo = text;
        }
        settings
    }

    /// Adds the `keys` of a settings file to the copy of that name.
    fn add_file(&mut self, copy_name: &str, text: &str, keys: &str) {
        let text = if keys == UV_KEYS {
            filter_toml(text, keys)
        } else {
            filter_lines(text, keys)
        };
        self.record_paths(&text);

        let copy = self
            .files
            .iter_mut()
            .find(|(name, _)| name == Path::new(copy_name));
        match copy {
            Some((_, earlier)) if keys == PIP_KEYS || keys == UV_KEYS => *earlier = text,
            Some((_, earlier)) => earlier.push_str(&text),
            None => self.files.push((copy_name.into(), text)),
        }
    }

    /// Each file for the private home, with its text.
    pub fn home_files(&self, cache: &Path) -> Vec<(PathBuf, String)> {
        let mut files = self.files.clone();
        files.push((".m2/settings.xml".into(), self.maven.to_xml(cache)));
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
        for (is_gitconfig, text) in files.chain([(false, &mut self.cargo)]) {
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
                // Git's proxy is often meant for one server only. npm writes `null` or `false` for
                // no proxy.
                if !is_gitconfig && !["", "null", "false"].contains(&value) {
                    found.entry(variable).or_insert(value.to_owned());
                }
            }
            *text = kept;
        }
        found
    }

    /// The URLs of the package managers' mirrors. Call it after [`Self::take_proxy`], or a proxy
    /// would count as one. Git's URLs are left out, since they name code hosting sites.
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

    /// Writes Cargo's settings into `cache`, where Cargo looks for them. Commands can write there
    /// too, so a link in it must not lead out of it.
    pub fn install_cargo(&self, cache: &Path) -> io::Result<()> {
        let cache = Dir::open_ambient_dir(cache, cap_std::ambient_authority())?;
        if cache
            .symlink_metadata("cargo")
            .is_ok_and(|metadata| !metadata.is_dir())
        {
            cache.remove_file("cargo")?;
        }
        cache.create_dir_all("cargo")?;
        if cache
            .symlink_metadata("cargo/config.toml")
            .is_ok_and(|metadata| metadata.is_dir())
        {
            cache.remove_dir_all("cargo/config.toml")?;
        }

        let temporary = format!("cargo/{}", random::id());
        cache.write(&temporary, &self.cargo)?;
        cache.rename(&temporary, &cache, "cargo/config.toml")
    }

    /// The settings files above `workspace` that hold no credentials. Cargo reads those of every
    /// folder above it, and fails on one that it can see but not open.
    pub fn cargo_files_above(workspace: &Path) -> impl Iterator<Item = PathBuf> {
        let files = workspace
            .ancestors()
            .skip(1)
            .flat_map(|folder| cargo_files(&folder.join(".cargo")));
        files.filter(|file| {
            !file.is_symlink() && read_to_string(file).is_ok_and(|text| !has_credentials(&text))
        })
    }

    fn record_paths(&mut self, text: &str) {
        for word in text.split([' ', '\t', '\n', '=', '"', '\'']) {
            let word = word.trim_start_matches("file://");
            if word.starts_with('/') {
                self.paths.push(word.into());
            }
        }
    }
}

pub fn system_files_with_credentials() -> impl Iterator<Item = PathBuf> {
    let system = SETTINGS_FILES
        .into_iter()
        .map(|(file, ..)| PathBuf::from(file))
        .filter(|file| file.is_absolute());
    system.filter(|file| read_to_string(file).is_ok_and(|text| has_credentials(&text)))
}

fn cargo_files(folder: &Path) -> [PathBuf; 2] {
    [folder.join("config"), folder.join("config.toml")]
}

fn has_credentials(text: &str) -> bool {
    mentions_credential(text) || strip_userinfo(text) != text
}

fn mentions_credential(text: &str) -> bool {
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

/// Keeps the `keys` of a file of `key = value` lines and `[sections]`, in which an indented line
/// without a key continues a value.
fn filter_lines(text: &str, keys: &str) -> String {
    let mut kept = String::new();
    let mut is_in_kept_value = false;
    for line in text.lines() {
        let trimmed = line.trim_start();
        if trimmed.starts_with(['#', ';']) {
            continue;
        }

        if trimmed.starts_with('[') {
            is_in_kept_value = false;
            kept += &format!("{}\n", strip_userinfo(line));
        } else if let Some((key, value)) = line.split_once('=') {
            let key = key.trim();
            is_in_kept_value = is_kept_key(key, keys);
            if is_in_kept_value {
                // An e-mail address only looks like a login.
                let value = if key == "email" {
                    value.trim().to_owned()
                } else {
                    strip_userinfo(value.trim())
                };
                kept += &format!("{key}={value}\n");
            }
        } else if is_in_kept_value && line.starts_with([' ', '\t']) {
            kept += &format!("{}\n", strip_userinfo(line));
        }
    }
    kept
}

fn is_kept_key(key: &str, keys: &str) -> bool {
    let key = key.to_lowercase().replace('_', "-");
    let ends_in = |known| {
        key.strip_suffix(known)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with([':', '-']))
    };
    keys.split(' ').any(ends_in) && !mentions_credential(&key)
}

/// Keeps the top-level `keys` of a TOML file.
fn filter_toml(text: &str, keys: &str) -> String {
    let mut table: Table = text.parse().unwrap_or_default();
    table.retain(|key, _| keys.split(' ').any(|known| known == key));
    for (_, value) in table.iter_mut() {
        remove_credentials(value);
    }
    table.to_string()
}

fn remove_credentials(value: &mut Value) {
    match value {
        Value::String(text) => *text = strip_userinfo(text),
        Value::Array(values) => {
            for value in values {
                remove_credentials(value);
            }
        }
        Value::Table(table) => {
            table.retain(|key, _| !mentions_credential(key));
            for (_, value) in table.iter_mut() {
                remove_credentials(value);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_files_keep_mirrors_only() {
        let npm = "registry=https://me:p@ss@n.example/\n//n.example/:_authToken=x\n\
                   @us:registry=https://u.example/@us\n; x";
        assert_eq!(
            filter_lines(npm, NPM_KEYS),
            "registry=https://n.example/\n@us:registry=https://u.example/@us\n"
        );
        let pip = "[global]\nextra_index_url =\n  https://x@p.example\nclient-cert = /x\n  /y\n";
        assert_eq!(
            filter_lines(pip, PIP_KEYS),
            "[global]\nextra_index_url=\n  https://p.example\n"
        );
        let git = "[user]\n\temail = a@b.example\n[url \"https://x@g.example\"]\n\tinsteadOf = \
                   g:\n[http]\n\textraHeader = x";
        let kept = "[user]\nemail=a@b.example\n[url \"https://g.example\"]\ninsteadOf=g:\n[http]\n";
        assert_eq!(filter_lines(git, GIT_KEYS), kept);
    }

    #[test]
    fn mirrors_are_found_and_neither_proxies_nor_forges_count() {
        let files = [
            (
                GITCONFIG,
                "[http]\nproxy=http://localhost:1080\n\
                 [url \"https://forge.example/\"]\ninsteadOf=f:\n",
            ),
            (
                ".npmrc",
                "proxy=null\nhttps-proxy=localhost:7890\nnoproxy=.corp\n\
                 registry=http://localhost:4873/\n",
            ),
            (
                ".config/go/env",
                "GOPROXY=https://a.example,https://b.example|direct\n",
            ),
        ];
        let mut settings = PackageSettings {
            files: files.map(|(name, text)| (name.into(), text.into())).into(),
            cargo: "[http]\nproxy = \"localhost:7890\"\n\
                    [source.m]\nregistry = \"sparse+https://c.example/\"\n"
                .into(),
            ..PackageSettings::default()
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
            filter_toml(text, CARGO_KEYS),
            "[registries.us]\nindex = \"sparse+https://c.example/\"\n"
        );
    }
}
