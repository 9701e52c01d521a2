//! The `network` key of `[harness]` and of a project: which hosts a command may reach.

use std::fmt;
use std::net::IpAddr;

use reqwest::Url;
use serde::Deserialize;

use super::Error;
use super::source::Source;

const MAX_HOSTS: usize = 200;
/// A command has no right to listen on a lower port, so none can be brought into its sandbox.
const MIN_LOCAL_PORT: u16 = 1024;
const LOCALHOST: &str = "localhost";
const ANY_HOST: &str = "*";
const HOST_EXAMPLES: &str =
    "write it like \"api.example.com\", \"*.example.com\" or \"localhost:5432\"";
/// The limit of DNS.
const MAX_HOST_CHARS: usize = 253;

/// What a command may reach.
#[derive(Clone, Debug, PartialEq)]
pub enum Network {
    /// Nothing. It is written `false`.
    Off,
    /// Everything that the machine reaches. It is written `true`.
    Open,
    /// The package registries and these hosts, through the gateway's proxy.
    Listed(Vec<HostRule>),
}

/// One host, every host below a domain, or one port of this machine.
#[derive(Clone, Debug, PartialEq)]
pub struct HostRule {
    /// In lower case, as a URL spells it.
    host: String,
    /// If this is not set, every port is allowed.
    port: Option<u16>,
    /// Set if nobody vouches for where the name points, so it must not lead to a private network.
    pub must_be_public: bool,
}

/// The `network` key as it is written.
#[derive(Deserialize)]
#[serde(untagged, expecting = "write true, false or a list of hosts")]
pub(super) enum Setting {
    Switch(bool),
    Word(String),
    Hosts(Vec<String>),
}

impl Network {
    /// Combines the settings of several projects. `None` stands for `default`.
    pub(super) fn combine(default: &Self, settings: Vec<Option<Self>>) -> Self {
        let settings: Vec<_> = settings
            .into_iter()
            .map(|setting| setting.unwrap_or_else(|| default.clone()))
            .collect();
        if settings.is_empty() {
            return default.clone();
        }
        if settings.contains(&Self::Off) {
            return Self::Off;
        }
        if settings.iter().all(|setting| *setting == Self::Open) {
            return Self::Open;
        }

        let mut combined = Self::Listed(Vec::new());
        for setting in settings.into_iter().chain([default.clone()]) {
            if let Self::Listed(rules) = setting {
                combined.allow(rules);
            }
        }
        combined
    }

    /// Adds hosts to a list. `Off` and `Open` stay as they are.
    pub fn allow(&mut self, more: impl IntoIterator<Item = HostRule>) {
        let Self::Listed(rules) = self else { return };
        for rule in more {
            if !rules.contains(&rule) {
                rules.push(rule);
            }
        }
    }

    pub(super) fn check(source: &Source, key: &str, setting: Setting) -> Result<Self, Error> {
        let hosts = match setting {
            Setting::Switch(true) => return Ok(Self::Open),
            Setting::Switch(false) => return Ok(Self::Off),
            // A `${VARIABLE}` always gives a string.
            Setting::Word(word) => match word.to_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => return Ok(Self::Open),
                "false" | "no" | "off" | "0" => return Ok(Self::Off),
                _ => vec![word],
            },
            Setting::Hosts(hosts) => hosts,
        };
        if hosts.len() > MAX_HOSTS {
            let fix = format!("list {MAX_HOSTS} hosts at most; \"*.example.com\" covers many");
            return Err(source.error(key, fix));
        }
        check_hosts(source, key, &hosts).map(Self::Listed)
    }
}

pub(super) fn check_hosts(
    source: &Source,
    key: &str,
    hosts: &[String],
) -> Result<Vec<HostRule>, Error> {
    hosts
        .iter()
        .map(|host| HostRule::parse(host).map_err(|problem| source.error(key, problem)))
        .collect()
}

impl HostRule {
    /// Reads a host as people write it, with or without a port, or as a whole URL. The error holds
    /// the fix.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().replace('：', ":");
        let (scheme, rest) = text.split_once("://").unwrap_or(("", &text));
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        // A user name and a password must not get into an error.
        let authority = authority.rsplit('@').next().unwrap_or_default();

        let wildcard_domain = authority
            .strip_prefix("*.")
            .or_else(|| authority.strip_prefix('.'));
        let not_a_host = || format!("`{authority}` is not a host; {HOST_EXAMPLES}");
        let url = format!("http://{}", wildcard_domain.unwrap_or(authority));
        let url = Url::parse(&url).map_err(|_| not_a_host())?;
        let mut host = canonical_host(&url).ok_or_else(not_a_host)?;

        // `Url` drops the port 80, since it was given the scheme `http`.
        let written_port = if authority.ends_with(":80") {
            Some(80)
        } else {
            url.port()
        };
        let port = match scheme {
            "http" => written_port.or(Some(80)),
            "https" => written_port.or(Some(443)),
            _ => written_port,
        };

        if host == LOCALHOST && port.is_none_or(|port| port < MIN_LOCAL_PORT) {
            return Err(format!(
                "`{authority}` needs a port from {MIN_LOCAL_PORT} up, as in \"localhost:5432\"; \
                 for a lower one, set `network = true`"
            ));
        }
        if let Ok(address) = host.trim_matches(['[', ']']).parse()
            && is_local_or_metadata_address(address)
        {
            return Err(format!(
                "`{authority}` is an address that commands never reach; for this machine, write \
                 \"localhost:<port>\""
            ));
        }

        if wildcard_domain.is_some() {
            host = format!("*.{host}");
        }
        Ok(Self {
            host,
            port,
            must_be_public: false,
        })
    }

    pub fn any_public_host() -> Self {
        Self {
            host: ANY_HOST.into(),
            port: None,
            must_be_public: true,
        }
    }

    pub fn localhost(port: u16) -> Self {
        Self {
            host: LOCALHOST.into(),
            port: Some(port),
            must_be_public: false,
        }
    }

    /// The port, if the rule names one of this machine.
    pub fn local_port(&self) -> Option<u16> {
        if self.host == LOCALHOST {
            self.port
        } else {
            None
        }
    }

    /// `host` must come from `canonical_host`.
    pub fn covers(&self, host: &str, port: u16) -> bool {
        let is_host_covered = match self.host.strip_prefix(ANY_HOST) {
            Some(ending) => host.ends_with(ending) && host != LOCALHOST,
            None => host == self.host,
        };
        is_host_covered && self.port.is_none_or(|own| own == port)
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(formatter, "{}:{port}", self.host),
            None => formatter.write_str(&self.host),
        }
    }
}

/// A URL's host in the one spelling that rules are compared with, which is safe to show as text.
pub fn canonical_host(url: &Url) -> Option<String> {
    let host = url.host_str()?.trim_end_matches('.');
    if ["127.0.0.1", "[::1]"].contains(&host) {
        return Some(LOCALHOST.into());
    }
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:[]".contains(c);
    if !(1..=MAX_HOST_CHARS).contains(&host.len()) || !host.chars().all(is_allowed) {
        return None;
    }
    Some(host.into())
}

/// Whether an address is the machine itself, on its link, or its cloud's metadata service. No host
/// name may lead a command to these.
pub fn is_local_or_metadata_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_unspecified = v4.octets()[0] == 0;
            let is_alibaba_metadata = v4.octets() == [100, 100, 100, 200];
            v4.is_loopback() || v4.is_link_local() || is_unspecified || is_alibaba_metadata
        }
        IpAddr::V6(v6) => {
            let is_amazon_metadata = matches!(v6.segments(), [0xfd00, 0xec2, ..]);
            v6.is_loopback()
                || v6.is_unspecified()
                || v6.is_unicast_link_local()
                || is_amazon_metadata
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_read_as_people_write_them() {
        let cases = [
            (" API.Example.com. ", "api.example.com"),
            ("api.example.com:80", "api.example.com:80"),
            (
                "https://me:pw@api.example.com/v1?x=1",
                "api.example.com:443",
            ),
            ("http://nexus:8081/repository/", "nexus:8081"),
            ("*.example.com", "*.example.com"),
            (".example.com:8443", "*.example.com:8443"),
            ("例子.中国", "xn--fsqu00a.xn--fiqs8s"),
            ("10.0.0.7", "10.0.0.7"),
            ("localhost：5432", "localhost:5432"),
            ("postgres://127.0.0.1:5432/app", "localhost:5432"),
            ("[::1]:5432", "localhost:5432"),
        ];
        for (written, read) in cases {
            assert_eq!(HostRule::parse(written).unwrap().to_string(), read);
        }
    }

    #[test]
    fn a_host_that_cannot_be_listed_names_the_fix() {
        let cases = [
            ("", "is not a host"),
            ("*", "is not a host"),
            ("a.example.com, b.example.com", "is not a host"),
            ("https://me:hunter2@a b", "`a b` is not a host"),
            ("localhost", "needs a port"),
            ("localhost:80", "network = true"),
            ("169.254.169.254", "never reach"),
            ("0.0.0.0:8080", "never reach"),
            ("[::ffff:127.0.0.1]:8080", "never reach"),
        ];
        for (written, fix) in cases {
            let error = HostRule::parse(written).unwrap_err();
            assert!(error.contains(fix), "{error}");
        }
    }

    #[test]
    fn a_rule_covers_no_lookalike() {
        let cases = [
            ("example.com", "example.com", 22, true),
            ("example.com", "www.example.com", 443, false),
            ("example.com", "example.com.evil.example", 443, false),
            ("*.example.com", "a.b.example.com", 443, true),
            ("*.example.com", "badexample.com", 443, false),
            ("example.com:8443", "example.com", 443, false),
            ("localhost:5432", "localhost", 5432, true),
            ("localhost:5432", "localhost", 6379, false),
        ];
        for (rule, host, port, expected) in cases {
            assert_eq!(
                HostRule::parse(rule).unwrap().covers(host, port),
                expected,
                "{rule} {host}:{port}"
            );
        }
        assert!(HostRule::any_public_host().covers("example.com", 22));
        assert!(!HostRule::any_public_host().covers("localhost", 6379));
    }

    #[test]
    fn private_networks_are_not_the_machine() {
        let barred = "127.0.0.2 0.0.0.0 169.254.169.254 100.100.100.200 ::1 :: fe80::1 \
                      fd00:ec2::254 ::ffff:169.254.0.1";
        let reachable = "10.0.0.1 192.168.1.1 100.64.0.1 93.184.216.34 fd12::1 2606:4700::1";
        let is_barred = |address: &str| is_local_or_metadata_address(address.parse().unwrap());
        assert!(barred.split(' ').all(is_barred));
        assert!(!reachable.split(' ').any(is_barred));
    }

    #[test]
    fn the_strictest_project_decides_and_lists_add_up() {
        use Network::{Off, Open};
        let list = |hosts: &[&str]| {
            Network::Listed(
                hosts
                    .iter()
                    .map(|host| HostRule::parse(host).unwrap())
                    .collect(),
            )
        };
        let cases = [
            (Open, vec![], Open),
            (Open, vec![None], Open),
            (Off, vec![Some(Open)], Open),
            (Open, vec![Some(list(&["a"]))], list(&["a"])),
            (list(&[]), vec![Some(Open), Some(Off)], Off),
            (list(&[]), vec![Some(Open), None], list(&[])),
            (
                list(&["all"]),
                vec![Some(list(&["a"])), Some(list(&["b"]))],
                list(&["a", "b", "all"]),
            ),
        ];
        for (default, projects, expected) in cases {
            assert_eq!(Network::combine(&default, projects), expected);
        }
    }
}
