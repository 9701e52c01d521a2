//! `/help` lists the commands.

use crate::chat::{Card, Text};

pub fn run() -> Card {
    Card::info(Text::new("help"))
}

#[cfg(test)]
mod tests {
    use crate::api::commands::command::NAMES;
    use crate::config::files::{CARDS, built_in};

    /// The language's texts, from the help on.
    fn help_text(language: &str) -> &'static str {
        let texts = built_in(&CARDS, &format!("texts/{language}.toml")).unwrap();
        let (_, help) = texts.split_once("\nhelp = ").unwrap();
        help
    }

    #[test]
    fn it_names_every_command_in_both_languages() {
        let english = help_text("en");
        let chinese = help_text("zh");
        for (_, name, alias) in NAMES {
            assert!(english.contains(&format!("/{name}")), "{name}");
            assert!(chinese.contains(&format!("/{name}")), "{name}");
            assert!(chinese.contains(&format!("/{alias}")), "{alias}");
        }
    }
}
