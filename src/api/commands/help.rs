//! `/help`.

use crate::chat::{Card, Text};

pub fn run() -> Card {
    Card::info(Text::new("help"))
}

#[cfg(test)]
mod tests {
    use crate::api::commands::NAMES;
    use crate::config::files::{CARDS, built_in};

    #[test]
    fn it_names_every_command_in_both_languages() {
        let help = |language| {
            built_in(&CARDS, &format!("texts/{language}.toml"))
                .unwrap()
                .split_once("\nhelp = ")
                .unwrap()
                .1
        };
        for (_, name, alias) in NAMES {
            assert!(help("en").contains(&format!("/{name}")), "{name}");
            assert!(
                help("zh").contains(&format!("/{name}"))
                    && help("zh").contains(&format!("/{alias}")),
                "{alias}"
            );
        }
    }
}
