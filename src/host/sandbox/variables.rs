//! Builds a child's environment: an allowlist of the gateway's variables, plus the locations of its
//! home and caches.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::host::{Host, TOOLCHAINS};
use super::scratch::Scratch;
use super::urls::{strip_userinfo, urls_in};
use crate::base::secret::Secret;

// The lists of variables to pass on. Case is ignored, since those of proxies and of npm are written
// both ways.
const BASIC: &str = "USER LOGNAME LANG LANGUAGE LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES LC_NUMERIC \
                     LC_TIME TZ HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY";
const CERTIFICATES: &str = "SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE \
                            REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO GIT_SSL_CAPATH \
                            PIP_CERT CARGO_HTTP_CAINFO NPM_CONFIG_CAFILE";
/// The folders that these name become readable, as do the files in [`CERTIFICATES`].
const FOLDERS: &str = "GOROOT JAVA_HOME PIP_FIND_LINKS";
const TOOLS: &str = "RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL CARGO_HTTP_PROXY CARGO_HTTP_TIMEOUT \
                     CARGO_HTTP_MULTIPLEXING CARGO_NET_RETRY CARGO_NET_GIT_FETCH_WITH_CLI \
                     CARGO_BUILD_JOBS PYENV_VERSION PIP_TRUSTED_HOST PIP_PROXY PIP_TIMEOUT \
                     PIP_DEFAULT_TIMEOUT PIP_DISABLE_PIP_VERSION_CHECK UV_NATIVE_TLS \
                     NPM_CONFIG_PROXY NPM_CONFIG_HTTPS_PROXY NPM_CONFIG_NOPROXY \
                     NPM_CONFIG_STRICT_SSL GONOSUMDB GONOPROXY GOPRIVATE GOINSECURE GOTOOLCHAIN";
const MIRRORS: &str = "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS UV_INDEX UV_INDEX_URL \
                       UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL NPM_CONFIG_REGISTRY YARN_REGISTRY \
                       YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY GOPROXY GOSUMDB \
                       RUSTUP_DIST_SERVER MVNW_REPOURL";
/// With `CI`, test runners do not watch for changes and installers do not ask.
const FIXED: [(&str, &str); 7] = [
    ("CI", "1"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("PYTHONUNBUFFERED", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
];
/// With these, what is installed lies in the checkout and has no link into the home or the cache,
/// so it outlasts the command, and a copy of the checkout can run it.
const SELF_CONTAINED: [(&str, &str); 8] = [
    ("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
    ("PIPENV_VENV_IN_PROJECT", "1"),
    ("UV_LINK_MODE", "copy"),
    // A Python in the private home would be gone after the command. uv's error names the fix.
    ("UV_PYTHON_DOWNLOADS", "manual"),
    ("YARN_ENABLE_GLOBAL_CACHE", "false"),
    ("pnpm_config_package_import_method", "clone-or-copy"),
    // Corepack would write its choice of a version into `package.json`.
    ("COREPACK_ENABLE_AUTO_PIN", "0"),
    ("COREPACK_ENABLE_DOWNLOAD_PROMPT", "0"),
];
/// Left to itself, pnpm puts its store into the checkout if that is a mount of its own.
const PNPM_STORE: &str = "pnpm/store";
/// Each variable with its folder in the command's cache.
const CACHES: [(&str, &str); 11] = [
    ("CARGO_HOME", "cargo"),
    ("npm_config_cache", "npm"),
    ("PNPM_HOME", "pnpm"),
    ("pnpm_config_store_dir", PNPM_STORE),
    ("YARN_GLOBAL_FOLDER", "yarn"),
    ("PIP_CACHE_DIR", "pip"),
    ("GOPATH", "go"),
    ("GOCACHE", "go-build"),
    ("GRADLE_USER_HOME", "gradle"),
    ("MAVEN_USER_HOME", "maven"),
    ("XDG_CACHE_HOME", "other"),
];

/// Those of the gateway's variables that a command gets.
pub fn passed_on(host: &Host) -> BTreeMap<String, String> {
    let mut env = BTreeMap::new();
    for (name, value) in host.env.iter() {
        if is_listed(&[BASIC, CERTIFICATES, FOLDERS, TOOLS], name) || is_mirror_variable(name) {
            env.insert(name.to_owned(), strip_userinfo(value));
        }
    }
    env
}

pub fn for_command(host: &Host, scratch: &Scratch, cache: &Path) -> BTreeMap<String, String> {
    let mut env = passed_on(host);
    for (name, value) in FIXED.into_iter().chain(SELF_CONTAINED) {
        env.insert(name.into(), value.into());
    }
    env.insert("PATH".into(), host.search_path().into());

    let mut set_path = |name: &str, path: PathBuf| {
        env.insert(name.into(), path.to_string_lossy().into());
    };
    // Without these, toolchains would look for themselves in the private home.
    for (name, default_path) in TOOLCHAINS {
        if let Some(folder) = host.locate(name, default_path)
            && folder.is_dir()
        {
            set_path(name, folder);
        }
    }
    if let Some(base) = host.locate("PYTHONUSERBASE", ".local")
        && base.join("lib").is_dir()
    {
        set_path("PYTHONUSERBASE", base);
    }
    for (name, folder) in CACHES {
        set_path(name, cache.join(folder));
    }
    set_path("HOME", scratch.home());
    set_path("TMPDIR", scratch.temp());
    env
}

/// The name and text of a file for the private home. It stands in for the `pnpm_config_` variables,
/// which pnpm reads only from version 11. npm's own would make npm warn of unknown settings.
pub fn pnpm_settings(cache: &Path) -> (PathBuf, String) {
    let store = cache.join(PNPM_STORE);
    let text = format!(
        "store-dir={}\npackage-import-method=clone-or-copy\n",
        store.display()
    );
    (".config/pnpm/rc".into(), text)
}

/// The variables with their secret values as plain text.
pub fn expose(variables: &[(String, Secret)]) -> impl Iterator<Item = (String, String)> {
    variables
        .iter()
        .map(|(name, value)| (name.clone(), value.expose().to_owned()))
}

/// Java takes no notice of `HOME` and `TMPDIR`, and would use folders that the sandbox hides.
pub fn redirect_java_folders(env: &mut BTreeMap<String, String>, scratch: &Scratch) {
    let options = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    let ours = format!(
        "-Duser.home='{}' -Djava.io.tmpdir='{}'",
        scratch.home().display(),
        scratch.temp().display()
    );
    *options = format!("{ours} {options}").trim_end().into();
}

/// The URLs of the mirrors that a command's variables name.
pub fn mirrors(env: &BTreeMap<String, String>) -> Vec<String> {
    env.iter()
        .filter(|(name, _)| is_mirror_variable(name))
        .flat_map(|(_, value)| urls_in(value))
        .collect()
}

fn is_mirror_variable(name: &str) -> bool {
    is_listed(&[MIRRORS], name)
        || (name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX"))
}

/// A trusted program keeps the real home, and the proxy's login.
pub fn for_server(host: &Host) -> BTreeMap<String, String> {
    let passed = host
        .env
        .iter()
        .filter(|(name, _)| is_listed(&[BASIC, CERTIFICATES, "HOME TMPDIR"], name));
    passed
        .chain([("PATH", host.search_path())])
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// The files and folders that the passed variables name.
pub fn paths(host: &Host) -> impl Iterator<Item = PathBuf> {
    host.env
        .iter()
        .filter(|(name, _)| is_listed(&[CERTIFICATES, FOLDERS], name))
        .flat_map(|(_, value)| std::env::split_paths(value))
}

fn is_listed(lists: &[&str], name: &str) -> bool {
    lists
        .iter()
        .flat_map(|list| list.split(' '))
        .any(|known| known.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_are_passed_on_and_credentials_are_not() {
        let given = [
            ("MODEL_KEY", "hidden"),
            ("CARGO_REGISTRIES_OURS_TOKEN", "hidden"),
            ("NPM_CONFIG__AUTH", "hidden"),
            ("https_proxy", "http://me:hidden@proxy.example:8080"),
            ("GOPROXY", "https://go.example,direct"),
        ];
        let host = Host {
            home: "/home".into(),
            env: given
                .into_iter()
                .map(|(a, b)| (a.to_owned(), b.to_owned()))
                .collect(),
        };
        let env = for_command(&host, &Scratch::new().unwrap(), Path::new("/cache"));
        assert!(!format!("{env:?}").contains("hidden"), "{env:?}");
        assert_eq!(
            [&env["https_proxy"], &env["GOPROXY"]],
            ["http://proxy.example:8080", "https://go.example,direct"]
        );
        assert_eq!(
            for_server(&host).keys().collect::<Vec<_>>(),
            ["PATH", "https_proxy"]
        );
    }
}
