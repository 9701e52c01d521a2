//! A command's proxy variables. The user's are read to find the upstream proxy, and are then
//! replaced by ones that name the gateway's proxy.

use std::collections::BTreeMap;

use crate::config::Env;
use crate::host::sandbox::urls::strip_userinfo;

/// Most programs read one of the first four. Cargo, npm and Yarn get their own variables, because
/// they prefer their settings files to the general ones.
const PROXY_VARIABLES: &str = "HTTP_PROXY HTTPS_PROXY http_proxy https_proxy ALL_PROXY all_proxy \
                               CARGO_HTTP_PROXY npm_config_proxy npm_config_https_proxy \
                               YARN_HTTP_PROXY YARN_HTTPS_PROXY";
const GENERAL_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];
/// Variables that only one program reads, each with the general variable of the same meaning.
const PROGRAM_VARIABLES: [(&str, &str); 7] = [
    ("pip_proxy", "all_proxy"),
    ("cargo_http_proxy", "all_proxy"),
    ("npm_config_proxy", "all_proxy"),
    ("npm_config_https_proxy", "all_proxy"),
    ("npm_config_noproxy", "no_proxy"),
    ("yarn_http_proxy", "all_proxy"),
    ("yarn_https_proxy", "all_proxy"),
];
/// The command's own loopback, in the spellings that different clients understand.
const LOOPBACK_HOSTS: &str = "localhost,.localhost,127.0.0.1,127.0.0.0/8,::1,[::1],0.0.0.0";

/// The general proxy variable that `name` corresponds to, if any. Names are listed exactly, so that
/// a project's `TRUST_PROXY` does not count.
fn general_name(name: &str) -> Option<&'static str> {
    for (specific, general) in PROGRAM_VARIABLES {
        if specific.eq_ignore_ascii_case(name) {
            return Some(general);
        }
    }
    GENERAL_VARIABLES
        .into_iter()
        .find(|general| general.eq_ignore_ascii_case(name))
}

/// The variables that name the proxy to chain to: the command's own, else the gateway's, else a
/// settings file's.
pub fn upstream_proxy(
    gateway: &Env,
    command: &BTreeMap<String, String>,
    from_settings: BTreeMap<&str, String>,
) -> Env {
    // The command inherits the gateway's variables without their logins. Those copies must not
    // replace the originals.
    let is_inherited = |name: &str, value: &str| {
        gateway
            .get(name)
            .is_some_and(|original| strip_userinfo(original) == value)
    };
    let gateway_variables: Vec<_> = gateway.iter().collect();
    let command_variables: Vec<_> = command
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .filter(|(name, value)| !is_inherited(name, value))
        .collect();

    let mut chosen = from_settings;
    for mut variables in [gateway_variables, command_variables] {
        // The general ones go last, and so win.
        variables.sort_by_key(|(name, _)| {
            (
                GENERAL_VARIABLES.contains(&name.to_lowercase().as_str()),
                *name,
            )
        });
        for (name, value) in variables {
            if let Some(general) = general_name(name) {
                chosen.insert(general, value.to_owned());
            }
        }
    }
    chosen
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

/// Replaces whatever proxy `env` names. `ssh_option` comes from [`super::ssh::option`].
pub fn point_at_proxy(env: &mut BTreeMap<String, String>, port: u16, ssh_option: &str) {
    env.retain(|name, _| general_name(name).is_none());
    for name in PROXY_VARIABLES.split(' ') {
        env.insert(name.into(), format!("http://127.0.0.1:{port}"));
    }

    // The machine's name usually means its loopback too.
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let direct = format!("{LOOPBACK_HOSTS},{}", machine.trim());
    for name in ["NO_PROXY", "no_proxy"] {
        env.insert(name.into(), direct.trim_end_matches(',').into());
    }
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());

    // Java, and so Gradle, reads only system properties. Maven has its own settings.
    let java = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    for scheme in ["http", "https"] {
        *java += &format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}");
    }

    let ssh = env
        .entry("GIT_SSH_COMMAND".into())
        .or_insert_with(|| "ssh".into());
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
            ("TRUST_PROXY", "1"),
            ("GIT_SSH_COMMAND", "ssh -i key"),
        ];
        let mut env = given
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into();
        point_at_proxy(&mut env, 4000, "-o X");
        assert!(!format!("{env:?}").contains("corp.example"), "{env:?}");
        let kept = ["https_proxy", "GOPROXY", "TRUST_PROXY", "GIT_SSH_COMMAND"]
            .map(|name| env[name].as_str());
        assert_eq!(
            kept,
            [
                "http://127.0.0.1:4000",
                "https://go.example",
                "1",
                "ssh -i key -o X"
            ]
        );
    }

    #[test]
    fn the_nearest_proxy_setting_is_chained_to() {
        let chosen = |gateway: &[(&str, &str)], command: &[(&str, &str)]| {
            let command = command
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect();
            let env = upstream_proxy(
                &gateway.iter().copied().collect(),
                &command,
                [("all_proxy", "file".into())].into(),
            );
            env.get("all_proxy").unwrap().to_owned()
        };
        assert_eq!(chosen(&[], &[]), "file");
        assert_eq!(chosen(&[("PIP_PROXY", "pip")], &[]), "pip");
        assert_eq!(
            chosen(&[("PIP_PROXY", "pip"), ("ALL_PROXY", "all")], &[]),
            "all"
        );
        assert_eq!(
            chosen(
                &[("ALL_PROXY", "http://me:pw@all")],
                &[("ALL_PROXY", "http://all")]
            ),
            "http://me:pw@all"
        );
        assert_eq!(
            chosen(&[("ALL_PROXY", "all")], &[("all_proxy", "own")]),
            "own"
        );
    }
}
