//! Whatever a person or a bot may write.

use super::reading::Reading;
use crate::api::commands::Parsed;
use crate::base::fuzz;
use crate::base::time::Timestamp;
use crate::chat::Span;
use crate::config::{Schedule, tests::load};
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
        let typed = Reading::of(&[Span::Text(text.clone())], &config);
        typed.address(config.rooms.values().next().unwrap(), false, None);
        assert!(
            Mentions::in_prose(&text, &config.profiles)
                .bots
                .iter()
                .all(|bot| config.profiles.get(bot).is_some())
        );
        let _ = Schedule::parse_at(&text, Timestamp::now(), &config.timezone);
        // What is quoted or forwarded has no authority.
        let borrowed = Reading::of(&[Span::Data(text)], &config);
        assert!(matches!(borrowed.command, Parsed::Talk) && !borrowed.mentions_us());
    });
}
