//! The manual's links lead somewhere, and its index leaves no page out.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let entries = Path::new(ROOT).join(folder).read_dir().unwrap();
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect()
}

/// A page's links to other files, and the anchors that a forge gives its headings.
fn links_and_anchors(page: &Path) -> (Vec<String>, Vec<String>) {
    let markdown = std::fs::read_to_string(page).unwrap();
    let mut links = Vec::new();
    let mut anchors = Vec::new();
    let mut heading = String::new();
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(dest_url.to_string());
            }
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                anchors.push(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    links.retain(|link| !link.contains("://"));
    (links, anchors)
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let folders = ["", "docs", "docs/guide", "docs/reference", "docs/internals"];
    let mut broken = Vec::new();
    for page in folders.into_iter().flat_map(pages_in) {
        for link in links_and_anchors(&page).0 {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = match file {
                "" => page.clone(),
                file => page.with_file_name(file),
            };
            let has_anchor = || links_and_anchors(&target).1.contains(&anchor.into());
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let docs = Path::new(ROOT).join("docs");
    let (links, _) = links_and_anchors(&docs.join("README.md"));
    let folders = ["docs/guide", "docs/reference", "docs/internals"];
    let mut unlisted: Vec<_> = folders.into_iter().flat_map(pages_in).collect();
    unlisted.retain(|page| !links.iter().any(|link| docs.join(link) == *page));
    assert!(unlisted.is_empty(), "{unlisted:#?}");
}
