//! The variables that send a command's programs to the proxy.

use std::collections::BTreeMap;

/// Most programs read one of the first four. Cargo, npm and Yarn would prefer a settings file to those.
const PROXY_VARIABLES: &str = "HTTP_PROXY HTTPS_PROXY http_proxy https_proxy ALL_PROXY all_proxy CARGO_HTTP_PROXY \
    npm_config_proxy npm_config_https_proxy YARN_HTTP_PROXY YARN_HTTPS_PROXY";
/// The command's own loopback.
const DIRECT: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// Whether a variable or a setting is about a network proxy. Go's "proxies" are mirrors.
pub fn is_about_a_proxy(name: &str) -> bool {
    let name = name.trim().to_lowercase();
    name.ends_with("proxy") && !["goproxy", "gonoproxy"].contains(&name.as_str())
}

/// Replaces whatever proxy `env` names. `ssh_option` comes from [`super::ssh::option`].
pub fn point_at_proxy(env: &mut BTreeMap<String, String>, port: u16, ssh_option: &str) {
    env.retain(|name, _| !is_about_a_proxy(name));
    for name in PROXY_VARIABLES.split(' ') {
        env.insert(name.into(), format!("http://127.0.0.1:{port}"));
    }
    for name in ["NO_PROXY", "no_proxy"] {
        env.insert(name.into(), DIRECT.into());
    }
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());

    // Java, and so Gradle, reads only system properties. Maven has its own settings.
    let java = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    for scheme in ["http", "https"] {
        *java += &format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}");
    }
    let ssh = env.entry("GIT_SSH_COMMAND".into()).or_insert_with(|| "ssh".into());
    *ssh += &format!(" {ssh_option}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_proxy_is_replaced_and_their_other_settings_stay() {
        let given = [
            ("PIP_PROXY", "http://corp.example:8080"),
            ("no_proxy", ".corp.example"),
            ("GOPROXY", "https://go.example"),
            ("GIT_SSH_COMMAND", "ssh -i key"),
        ];
        let mut env = given.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        point_at_proxy(&mut env, 4000, "-o X");
        assert!(!format!("{env:?}").contains("corp.example"), "{env:?}");
        let kept = ["https_proxy", "GOPROXY", "GIT_SSH_COMMAND"].map(|name| env[name].as_str());
        assert_eq!(kept, ["http://127.0.0.1:4000", "https://go.example", "ssh -i key -o X"]);
    }
}
