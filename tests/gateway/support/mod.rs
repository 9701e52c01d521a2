//! The test harness. It runs the real gateway between fake chat platforms and fake models, which
//! refuse what the real services refuse. Most tests start from `Fleet`.

mod body;
mod browser;
mod certificates;
mod chat;
pub mod debaters;
pub mod feishu;
mod fleet;
pub mod forge;
mod gateway;
mod home;
mod llama;
mod markup;
mod model;
mod peer;
mod platform_state;
mod process;
pub mod provider;
mod proxy;
mod redis;
mod reply;
mod repository;
mod say;
pub mod scratch;
pub mod scripts;
mod server;
mod site;
pub mod telegram;
mod watched;

pub use browser::browse;
pub use certificates::create_certificates;
pub use chat::{Chat, Platform};
pub use fleet::{Fleet, Layout, TRIO};
pub use gateway::Gateway;
pub use home::MODEL_KEY;
pub use llama::Llama;
pub use model::{Ending, Model, Request, Script};
pub use peer::Peer;
pub use platform_state::{ApiCall, ContentForm, Fault, PlatformState, Post};
pub use process::{Process, is_in_namespaces, is_in_namespaces_as, is_running, required_env};
pub use proxy::Proxy;
pub use redis::Redis;
pub use reply::{Gate, Reply};
pub use repository::repository;
pub use say::{Form, LEAD, MEMBER, Person, Place, STRANGER, Say, say};
pub use server::client;
pub use site::Site;
pub use watched::{WAIT_TIMEOUT, eventually, poll_until, within};

/// Runs the `async fn(Platform)` of this name once on each platform.
macro_rules! on_both {
    ($(#[$more:meta])* $test:ident) => {
        mod $test {
            use crate::support::Platform;

            #[tokio::test]
            $(#[$more])*
            async fn feishu() {
                super::$test(Platform::Feishu).await;
            }

            #[tokio::test]
            $(#[$more])*
            async fn telegram() {
                super::$test(Platform::Telegram).await;
            }
        }
    };
}
pub(crate) use on_both;

#[track_caller]
pub fn assert_has(text: &str, needles: &[&str]) {
    for needle in needles {
        assert!(
            text.contains(needle),
            "{needle:?} is missing from:\n{text:.3000}"
        );
    }
}
