//! Builds a command's `settings.xml` for Maven. It has the user's mirrors and repositories and the
//! gateway's proxy, but no credentials.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use roxmltree::{Document, Node};

use super::host::{Host, find_program};
use super::urls::strip_userinfo;

/// `servers` and `proxies` are left out, because they hold logins.
const KEPT_LISTS: [&str; 3] = ["mirrors", "profiles", "activeProfiles"];
/// A profile's properties often hold passphrases and tokens.
const OMITTED_ELEMENT: &str = "properties";
const SECRET_ELEMENTS: [&str; 2] = ["password", "passphrase"];

/// What a command may know of the user's and the installation's settings.
#[derive(Default)]
pub struct MavenSettings {
    /// The items of each of [`KEPT_LISTS`], as XML.
    lists: [String; 3],
    /// The URL of every mirror and repository.
    pub urls: Vec<String>,
    pub proxy_port: Option<u16>,
}

impl MavenSettings {
    pub fn read(host: &Host) -> Self {
        let mut settings = Self::default();
        let user_file = host.user_home().map(|home| home.join(".m2/settings.xml"));
        // The user's file comes first, since Maven takes the first mirror that matches.
        for file in [user_file, global_settings_file(host)]
            .into_iter()
            .flatten()
        {
            let bytes = std::fs::read(file).unwrap_or_default();
            settings.add(&String::from_utf8_lossy(&bytes));
        }
        settings
    }

    fn add(&mut self, text: &str) {
        let Ok(document) = Document::parse(text.trim_start()) else {
            return;
        };
        for list in document.root_element().children() {
            let Some(index) = KEPT_LISTS
                .iter()
                .position(|name| list.tag_name().name() == *name)
            else {
                continue;
            };
            for item in list.children().filter(Node::is_element) {
                let xml = self.sanitize(item);
                self.lists[index] += &xml;
            }
        }
    }

    /// Returns the element's XML without credentials, and records its URLs. Comments are left out,
    /// since people keep old passwords in them.
    fn sanitize(&mut self, element: Node) -> String {
        let name = element.tag_name().name();
        let mut content = String::new();
        for child in element.children() {
            if child.is_element() && child.tag_name().name() != OMITTED_ELEMENT {
                content += &self.sanitize(child);
            } else if child.is_text() {
                let text = strip_userinfo(child.text().unwrap_or_default().trim());
                content += &escape(&text);
                if name == "url" {
                    self.urls.push(text);
                }
            }
        }
        format!("<{name}>{content}</{name}>")
    }

    pub fn to_xml(&self, cache: &Path) -> String {
        let repository = escape(&cache.join("maven/repository").to_string_lossy());
        let mut xml = format!("<settings><localRepository>{repository}</localRepository>");
        for (name, items) in KEPT_LISTS.iter().zip(&self.lists) {
            xml += &format!("<{name}>{items}</{name}>");
        }
        if let Some(port) = self.proxy_port {
            let proxy = |protocol| {
                format!(
                    "<proxy><id>botfleet-{protocol}</id><protocol>{protocol}</protocol>\
                     <host>127.0.0.1</host><port>{port}</port>\
                     <nonProxyHosts>localhost|127.0.0.1</nonProxyHosts></proxy>"
                )
            };
            xml += &format!("<proxies>{}{}</proxies>", proxy("http"), proxy("https"));
        }
        xml + "</settings>\n"
    }
}

/// The settings file of the Maven installation, if it holds a login and so must be hidden.
pub fn global_settings_with_credentials(host: &Host) -> Option<PathBuf> {
    let file = global_settings_file(host)?;
    let text = read_to_string(&file).ok()?;
    let document = Document::parse(&text).ok()?;
    let has_secret = document
        .descendants()
        .any(|node| SECRET_ELEMENTS.contains(&node.tag_name().name()));
    has_secret.then_some(file)
}

fn global_settings_file(host: &Host) -> Option<PathBuf> {
    let program = find_program(host.search_path(), "mvn")?
        .canonicalize()
        .ok()?;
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
        let mut maven = MavenSettings::default();
        maven.add(
            "\u{feff}<?xml version='1.0'?>\r\n\
            <settings xmlns='http://maven.apache.org/SETTINGS/1.0.0'>
            <servers><server><password>hidden</password></server></servers>
            <mirrors><mirror><!-- hidden -->\
            <url> https://me:hidden@m.example/a&amp;b </url></mirror></mirrors>
            <profiles><profile><properties><gpg.passphrase>hidden</gpg.passphrase></properties>
            <repositories><repository><url>http://r.example:8081/</url></repository></repositories>\
            </profile></profiles>
            </settings>",
        );
        assert_eq!(
            maven.urls,
            ["https://m.example/a&b", "http://r.example:8081/"]
        );
        let settings = maven.to_xml(Path::new("/cache"));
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
