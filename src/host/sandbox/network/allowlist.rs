//! Decides which hosts the proxy lets a command reach. It looks at names only. The dialer checks
//! their addresses.

use crate::config::HostRule;

/// The usual package registries, the hosts that they send downloads to, and their well-known public
/// mirrors.
const REGISTRIES: [&str; 7] = [
    "crates.io index.crates.io static.crates.io static.rust-lang.org rsproxy.cn",
    "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com nodejs.org jsr.io npm.jsr.io \
     *.npmmirror.com",
    "pypi.org pypi.python.org files.pythonhosted.org",
    "proxy.golang.org sum.golang.org storage.googleapis.com goproxy.cn goproxy.io \
     sum.golang.google.cn",
    "repo.maven.apache.org repo1.maven.org maven.google.com dl.google.com maven.aliyun.com \
     plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org downloads.gradle.org",
    "rubygems.org index.rubygems.org api.nuget.org repo.packagist.org pub.dev repo.hex.pm \
     builds.hex.pm",
    "mirrors.aliyun.com mirrors.cloud.tencent.com mirrors.huaweicloud.com repo.huaweicloud.com \
     mirrors.ustc.edu.cn *.tuna.tsinghua.edu.cn",
];

/// Whether a command may connect to a host and port.
#[derive(Debug, PartialEq)]
pub enum HostVerdict {
    Refused,
    /// A listed port of this machine.
    Local,
    /// Allowed even if the name resolves to a private address.
    Trusted,
    /// Allowed only if the name resolves to public addresses.
    IfPublic,
}

/// The hosts that one command may reach.
pub struct Allowlist {
    rules: Vec<HostRule>,
    /// This port is refused on every host, whatever the rules say.
    closed_port: Option<u16>,
}

impl Allowlist {
    /// The package registries are always added to `rules`.
    pub fn new(mut rules: Vec<HostRule>, closed_port: Option<u16>) -> Self {
        let registries = REGISTRIES.iter().flat_map(|hosts| hosts.split(' '));
        rules.extend(registries.map(|host| HostRule::parse(host).expect("it is a constant")));
        Self { rules, closed_port }
    }

    pub fn judge(&self, host: &str, port: u16) -> HostVerdict {
        if self.closed_port == Some(port) {
            return HostVerdict::Refused;
        }
        // A rule that trusts the host wins over one that wants it to be public.
        let covering = self.rules.iter().filter(|rule| rule.covers(host, port));
        match covering.min_by_key(|rule| rule.must_be_public) {
            None => HostVerdict::Refused,
            Some(rule) if rule.must_be_public => HostVerdict::IfPublic,
            Some(rule) if rule.local_port().is_some() => HostVerdict::Local,
            Some(_) => HostVerdict::Trusted,
        }
    }

    pub fn local_ports(&self) -> Vec<u16> {
        let mut ports: Vec<_> = self.rules.iter().filter_map(HostRule::local_port).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_registries_and_listed_hosts_are_trusted() {
        let listed = || {
            ["nexus.corp", "localhost:5432"]
                .map(|host| HostRule::parse(host).unwrap())
                .to_vec()
        };
        let usual = Allowlist::new(listed(), Some(6379));
        let approved = Allowlist::new(
            [vec![HostRule::any_public_host()], listed()].concat(),
            Some(6379),
        );
        let cases = [
            ("pypi.org", 443, HostVerdict::Trusted, HostVerdict::Trusted),
            (
                "nexus.corp",
                8081,
                HostVerdict::Trusted,
                HostVerdict::Trusted,
            ),
            (
                "nexus.corp",
                6379,
                HostVerdict::Refused,
                HostVerdict::Refused,
            ),
            ("localhost", 5432, HostVerdict::Local, HostVerdict::Local),
            (
                "localhost",
                8750,
                HostVerdict::Refused,
                HostVerdict::Refused,
            ),
            (
                "upload.pypi.org",
                443,
                HostVerdict::Refused,
                HostVerdict::IfPublic,
            ),
            (
                "169.254.169.254",
                80,
                HostVerdict::Refused,
                HostVerdict::IfPublic,
            ),
        ];
        for (host, port, usually, once_approved) in cases {
            assert_eq!(usual.judge(host, port), usually, "{host}:{port}");
            assert_eq!(approved.judge(host, port), once_approved, "{host}:{port}");
        }
        assert_eq!(usual.local_ports(), [5432]);
    }
}
