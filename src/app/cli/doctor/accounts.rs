//! Each account, and each room that it should be in.

use futures_util::future::join_all;

use super::finding::{About, Finding, Status};
use crate::app::cli::screen::tr;
use crate::base::http::Clients;
use crate::chat::inspection::{Fact, Topic, inspect};
use crate::config::{Account, BotId, Config, Language, Platform};
use crate::team::room::{Group, Hearing};

/// The accounts that speak for `bots` on a platform.
pub fn voices<'a>(config: &'a Config, platform: Platform, bots: &[BotId]) -> Vec<&'a Account> {
    let all: Vec<_> = config
        .accounts
        .iter()
        .filter(|account| account.id.0 == platform)
        .collect();
    let has_own = |bot| {
        all.iter()
            .any(|account| account.profile.as_ref() == Some(bot))
    };
    let speaks = |account: &&Account| match &account.profile {
        Some(bot) => bots.contains(bot),
        None => !bots.iter().all(has_own),
    };
    let speaking: Vec<_> = all.iter().copied().filter(speaks).collect();
    if speaking.is_empty() { all } else { speaking }
}

pub(super) async fn check(clients: &Clients, config: &Config, groups: &[Group]) -> Vec<Finding> {
    let inspections = config.accounts.iter().map(async |account| {
        let is_in =
            |group: &&Group| voices(config, group.chat.0, &group.room.bots).contains(&account);
        let chats: Vec<_> = groups
            .iter()
            .filter(is_in)
            .map(|group| group.chat.clone())
            .collect();
        (account, inspect(clients, account, &chats).await)
    });
    let inspected = join_all(inspections).await;
    let shared = || {
        inspected
            .iter()
            .filter(|(account, _)| account.profile.is_none())
            .flat_map(|(_, facts)| facts)
    };
    let mut findings = Vec::new();
    for (account, facts) in &inspected {
        // One account that speaks for all is enough in a room.
        let is_spare = |fact: &&Fact| {
            account.profile.is_none()
                && matches!(fact, Fact::Absent(chat) if shared().any(|other| *other == Fact::Member(chat.clone())))
        };
        findings.extend(
            facts
                .iter()
                .filter(|fact| !is_spare(fact))
                .map(|fact| explain(account, fact, config.language)),
        );
    }
    let on_a_platform = |group: &&Group| {
        config
            .accounts
            .iter()
            .any(|account| account.id.0 == group.chat.0)
    };
    findings.extend(
        groups
            .iter()
            .filter(on_a_platform)
            .map(|group| hearing(group, config.language)),
    );
    findings
}

pub fn explain(account: &Account, fact: &Fact, language: Language) -> Finding {
    let (id, table) = (account.id.to_string(), &account.table);
    let about = |check| About(check, &id);
    let is_feishu = account.id.0 == Platform::Feishu;
    match fact {
        Fact::SignedIn(name) => about("credentials").ok(tr!(language, "accepted {name}", "有效 {name}").trim().into()),
        Fact::BadCredentials(reason) => about("credentials").failed(
            reason.clone(),
            match is_feishu {
                true => tr!(
                    language,
                    "Copy the App ID and App Secret of {table} again. A Lark app needs base_url = \"https://open.larksuite.com\".",
                    "请重新复制 {table} 的 App ID 和 App Secret。Lark 应用需要 base_url = \"https://open.larksuite.com\"。"
                ),
                false => tr!(language, "Copy the token of {table} again from @BotFather.", "请从 @BotFather 重新复制 {table} 的 token。"),
            },
        ),
        Fact::Unreachable(reason) => about("connection").failed(
            reason.clone(),
            tr!(language, "Check the network, and `base_url` and `proxy` of {table}.", "请检查网络以及 {table} 的 `base_url` 和 `proxy`。"),
        ),
        Fact::Barred(reason) => about("connection").failed(
            reason.clone(),
            tr!(
                language,
                "Check the app's IP allow-list (安全设置), and the tenant's monthly API quota.",
                "请检查应用的 IP 白名单（安全设置）和企业本月的 API 调用额度。"
            ),
        ),
        Fact::Published => about("publication").ok(tr!(language, "the bot is enabled", "机器人已启用")),
        Fact::Unpublished(reason) => about("publication").failed(
            tr!(language, "the bot is not enabled ({reason})", "机器人未启用（{reason}）"),
            tr!(
                language,
                "Add the Bot capability, publish a version (版本管理与发布), and have an admin approve it.",
                "请添加“机器人”能力，在“版本管理与发布”中发布版本，并请管理员审批。"
            ),
        ),
        Fact::Scopes { lacks_needed, lacks_useful } => scopes(about("scopes"), lacks_needed, lacks_useful, language),
        Fact::Member(chat) => about("membership").ok(tr!(language, "in {chat}", "已在群 {chat} 中")),
        Fact::Absent(chat) => about("membership").failed(
            tr!(language, "not in {chat}", "不在群 {chat} 中"),
            tr!(language, "Add the bot to that group, or correct the room's `chat`.", "请把机器人加入该群，或改正房间的 `chat`。"),
        ),
        Fact::PrivacyOff => about("privacy").ok(tr!(
            language,
            "privacy mode is off, for groups that the bot has joined since",
            "隐私模式已关闭，对此后加入的群生效"
        )),
        Fact::AdminEverywhere => about("privacy").ok(tr!(
            language,
            "privacy mode is on, but as an admin the bot hears its rooms",
            "隐私模式已开启，但机器人是管理员，能收到房间的消息"
        )),
        Fact::PrivacyOn => about("privacy").failed(
            tr!(
                language,
                "privacy mode is on, so mentions and stop words in a group do not arrive",
                "隐私模式已开启，收不到群里的 @ 和停止词"
            ),
            tr!(
                language,
                "Send @BotFather /setprivacy and choose Disable. Then remove the bot from the group and add it again.",
                "请向 @BotFather 发送 /setprivacy 并选择 Disable，再把机器人移出群后重新加入。"
            ),
        ),
        Fact::Webhook => about("webhook").warning(
            tr!(language, "a webhook is set, so long polling gets nothing", "已设置 webhook，长轮询收不到消息"),
            tr!(
                language,
                "Call deleteWebhook, or use a new bot.",
                "请调用 deleteWebhook，或换一个新机器人。"
            ),
        ),
        Fact::Unknown(Topic::Scopes, reason) => about("scopes").unchecked(reason.clone(), None),
        Fact::Unknown(Topic::Webhook, reason) => about("webhook").unchecked(reason.clone(), None),
        Fact::Unknown(Topic::Membership(chat), reason) => about("membership").unchecked(format!("{chat}: {reason}"), None),
    }
}

fn scopes(about: About, needed: &[&str], useful: &[&str], language: Language) -> Finding {
    let lacking = [needed, useful].concat().join(", ");
    if lacking.is_empty() {
        return about.ok(tr!(language, "all are granted", "均已开通"));
    }
    let fix = tr!(
        language,
        "Add them under Permissions (权限管理), then publish a new version. An admin may have to \
         approve.",
        "请在“权限管理”中开通，再发布新版本。可能需要管理员审批。"
    );
    let status = if needed.is_empty() {
        Status::Warning
    } else {
        Status::Failed
    };
    Finding {
        status,
        ..about.failed(
            tr!(language, "not granted: {lacking}", "未开通：{lacking}"),
            fix,
        )
    }
}

/// Only what has arrived can show that events and callbacks are subscribed to.
fn hearing(group: &Group, language: Language) -> Finding {
    let about = About("events", &group.room.name);
    if group.hearing == Hearing::WHOLE {
        return about.ok(tr!(
            language,
            "an unmentioned message and a button press have arrived before",
            "曾收到过不带 @ 的消息和按钮点击"
        ));
    }
    let detail = match group.hearing.unmentioned {
        false => tr!(
            language,
            "no unmentioned message has arrived yet",
            "还没有收到过不带 @ 的消息"
        ),
        true => tr!(
            language,
            "no button press has arrived yet",
            "还没有收到过按钮点击"
        ),
    };
    let causes = likely_causes(group.chat.0, group.hearing, language);
    let fix = tr!(
        language,
        "With the gateway running, send /status in the group and do as it says. If that fails: \
         {causes}",
        "请在网关运行时到群里发送 /status 并按提示操作。如果不成功：{causes}"
    );
    about.unchecked(detail, Some(fix))
}

/// Why the first thing that `hearing` lacks might not arrive.
pub fn likely_causes(platform: Platform, hearing: Hearing, language: Language) -> String {
    match (platform == Platform::Feishu, hearing.unmentioned) {
        (true, false) => tr!(
            language,
            "the app needs the scope im:message.group_msg, the event im.message.receive_v1 \
             (事件配置) and then a newly published version.",
            "应用需要开通 im:message.group_msg 权限，在“事件配置”中添加 \
             im.message.receive_v1，然后发布新版本。"
        ),
        (true, true) => tr!(
            language,
            "each app needs card.action.trigger under Callbacks (回调配置) and then a newly \
             published version.",
            "每个应用都需要在“回调配置”中添加 card.action.trigger，然后发布新版本。"
        ),
        (false, false) => tr!(
            language,
            "turn privacy mode off with @BotFather's /setprivacy, then remove the bot from the \
             group and add it again.",
            "请用 @BotFather 的 /setprivacy 关闭隐私模式，再把机器人移出群后重新加入。"
        ),
        (false, true) => tr!(
            language,
            "each bot must be in the group, and no other program may use its token.",
            "每个机器人都必须在群里，且不能有其他程序使用它的 token。"
        ),
    }
}
