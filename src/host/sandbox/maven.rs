//! Maven's `settings.xml` for a command: the user's mirrors and repositories, the proxy, and no
//! credentials.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use roxmltree::{Document, Node};

use super::host::{Host, find};
use super::settings::without_logins;

/// The lists to keep. `servers` and `proxies` hold logins.
const LISTS: [&str; 3] = ["mirrors", "profiles", "activeProfiles"];
/// Of a profile, these hold passphrases and tokens.
const LEFT_OUT: &str = "properties";
const SECRETS: [&str; 2] = ["password", "passphrase"];

#[derive(Default)]
pub struct Maven {
    /// The items of each of [`LISTS`], as XML.
    lists: [String; 3],
    /// Of every mirror and repository.
    pub urls: Vec<String>,
    pub proxy_port: Option<u16>,
}

impl Maven {
    pub fn read(host: &Host) -> Self {
        let mut maven = Self::default();
        let users = host.user_home().map(|home| home.join(".m2/settings.xml"));
        // The user's come first, since the first mirror that matches is taken.
        for file in users.into_iter().chain(installations_settings(host)) {
            maven.add(&String::from_utf8_lossy(
                &std::fs::read(file).unwrap_or_default(),
            ));
        }
        maven
    }

    fn add(&mut self, text: &str) {
        let Ok(document) = Document::parse(text.trim_start()) else {
            return;
        };
        for list in document.root_element().children() {
            let Some(index) = LISTS
                .iter()
                .position(|name| list.tag_name().name() == *name)
            else {
                continue;
            };
            for item in list.children().filter(Node::is_element) {
                let copy = self.copy(item);
                self.lists[index] += &copy;
            }
        }
    }

    /// Without comments, in which people keep old passwords.
    fn copy(&mut self, element: Node) -> String {
        let name = element.tag_name().name();
        let mut content = String::new();
        for child in element.children() {
            if child.is_element() && child.tag_name().name() != LEFT_OUT {
                content += &self.copy(child);
            } else if child.is_text() {
                let text = without_logins(child.text().unwrap_or_default().trim());
                content += &escape(&text);
                if name == "url" {
                    self.urls.push(text);
                }
            }
        }
        format!("<{name}>{content}</{name}>")
    }

    pub fn settings(&self, cache: &Path) -> String {
        let repository = escape(&cache.join("maven/repository").to_string_lossy());
        let mut xml = format!("<settings><localRepository>{repository}</localRepository>");
        for (name, items) in LISTS.iter().zip(&self.lists) {
            xml += &format!("<{name}>{items}</{name}>");
        }
        if let Some(port) = self.proxy_port {
            let proxy = |protocol| {
                format!(
                    "<proxy><id>botfleet-{protocol}</id><protocol>{protocol}</protocol><host>127.\
                     0.0.1</host><port>{port}</port><nonProxyHosts>localhost|127.0.0.1</\
                     nonProxyHosts></proxy>"
                )
            };
            xml += &format!("<proxies>{}{}</proxies>", proxy("http"), proxy("https"));
        }
        xml + "</settings>\n"
    }
}

/// The settings beside the program, if they hold a login and so must be hidden.
pub fn installations_credentials(host: &Host) -> Option<PathBuf> {
    let file = installations_settings(host)?;
    let text = read_to_string(&file).ok()?;
    let document = Document::parse(&text).ok()?;
    let has_secret = document
        .descendants()
        .any(|node| SECRETS.contains(&node.tag_name().name()));
    has_secret.then_some(file)
}

fn installations_settings(host: &Host) -> Option<PathBuf> {
    let program = find(host.path(), "mvn")?.canonicalize().ok()?;
    Some(program.parent()?.with_file_name("conf/settings.xml"))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_and_repositories_are_kept_and_logins_are_not() {
        let mut maven = Maven::default();
        maven.add(
            "\u{feff}<?xml version='1.0'?>\r\n<settings xmlns='http://maven.apache.org/SETTINGS/1.0.0'>
            <servers><server><password>hidden</password></server></servers>
            <mirrors><mirror><!-- hidden --><url> https://me:hidden@m.example/a&amp;b </url></mirror></mirrors>
            <profiles><profile><properties><gpg.passphrase>hidden</gpg.passphrase></properties>
            <repositories><repository><url>http://r.example:8081/</url></repository></repositories></profile></profiles>
            </settings>",
        );
        assert_eq!(
            maven.urls,
            ["https://m.example/a&b", "http://r.example:8081/"]
        );
        let settings = maven.settings(Path::new("/cache"));
        assert!(
            settings.contains(
                "<mirrors><mirror><url>https://m.example/a&amp;b</url></mirror></mirrors>"
            )
        );
        assert!(
            !settings.contains("hidden") && Document::parse(&settings).is_ok(),
            "{settings}"
        );
    }
}
