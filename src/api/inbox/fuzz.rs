//! Fuzzes the parsers that read what a person or a bot writes.

use super::parsed_message::ParsedMessage;
use crate::api::commands::Intent;
use crate::base::fuzz;
use crate::base::time::Timestamp;
use crate::chat::Span;
use crate::config::Schedule;
use crate::config::tests::load;
use crate::team::room::Mentions;

#[test]
fn mentions_and_commands() {
    let config = load(&[], &[]).unwrap();
    let examples = [
        "@hermes @B_Coder，看一下 `@a` @team",
        "/stop @b_coder",
        "／停止",
        "别说了！",
        "/task@bot trio quick: 重构 mail@host.example",
        "/budget +5M",
        "> @总管\n```\n/halt\n```\n[@a_architect](x)",
        "every 30m",
        "0 9 * * 1",
        "tomorrow 09:00",
    ];
    fuzz::run(&examples, |input| {
        let text = String::from_utf8_lossy(input).into_owned();
        let typed = ParsedMessage::new(&[Span::Text(text.clone())], &config);
        typed.address(config.rooms.values().next().unwrap(), false, None);

        for bot in &Mentions::in_markdown(&text, &config.profiles).bots {
            assert!(config.profiles.get(bot).is_some());
        }

        // Any result will do, as long as it does not panic.
        let _ = Schedule::parse_at(&text, Timestamp::now(), &config.timezone);

        // What is quoted or forwarded has no authority.
        let forwarded = ParsedMessage::new(&[Span::Data(text)], &config);
        assert_eq!(forwarded.intent, Intent::Talk);
        assert!(!forwarded.mentions_us());
    });
}
