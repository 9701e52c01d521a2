//! Checks each chat account: its credentials and permissions, and that it is in its rooms and
//! receives their events.

use futures_util::future::join_all;

use super::finding::{Check, Finding};
use crate::app::cli::terminal::tr;
use crate::base::http::HttpClients;
use crate::chat::inspection::{AccountCheck, AccountFact, inspect};
use crate::chat::observed_delivery::ObservedDelivery;
use crate::config::{Account, BotId, ChatId, Config, Language, Platform};
use crate::team::room::Group;

/// The accounts that speak for `bots` on a platform, or all of the platform's if none does.
pub fn accounts_for_bots<'a>(
    config: &'a Config,
    platform: Platform,
    bots: &[BotId],
) -> Vec<&'a Account> {
    let on_platform: Vec<_> = config
        .accounts
        .iter()
        .filter(|account| account.id.platform() == platform)
        .collect();
    let has_own_account = |bot| {
        on_platform
            .iter()
            .any(|account| account.profile.as_ref() == Some(bot))
    };
    let needs_shared_account = !bots.iter().all(has_own_account);

    let mut speaking = on_platform.clone();
    speaking.retain(|account| match &account.profile {
        Some(bot) => bots.contains(bot),
        None => needs_shared_account,
    });
    if speaking.is_empty() {
        on_platform
    } else {
        speaking
    }
}

pub(super) async fn check_all(
    clients: &HttpClients,
    config: &Config,
    groups: &[Group],
) -> Vec<Finding> {
    let inspections = config.accounts.iter().map(async |account| {
        let chats = expected_chats(config, account, groups);
        let mut facts = inspect(clients, account, &chats).await;
        let is_heard = |group: &Group| chats.contains(&group.chat) && group.observed.unmentioned;
        if groups.iter().any(is_heard) {
            facts
                .iter_mut()
                .for_each(AccountFact::allow_for_heard_group);
        }
        (account, facts)
    });
    let inspected = join_all(inspections).await;

    // A shared account speaks for all bots, so a room needs only one of them.
    let has_shared_account = |chat: &ChatId| {
        let membership = AccountFact::Member(chat.clone());
        inspected
            .iter()
            .any(|(account, facts)| account.profile.is_none() && facts.contains(&membership))
    };
    let mut findings = Vec::new();
    for (account, facts) in &inspected {
        for fact in facts {
            if let AccountFact::Absent(chat) = fact
                && account.profile.is_none()
                && has_shared_account(chat)
            {
                continue;
            }
            findings.push(explain(account, fact, config.language));
        }
    }

    for group in groups {
        let platform = group.chat.platform();
        if config
            .accounts
            .iter()
            .any(|account| account.id.platform() == platform)
        {
            findings.push(check_events(group, config.language));
        }
    }
    findings
}

/// The group chats that `account` should be a member of.
fn expected_chats(config: &Config, account: &Account, groups: &[Group]) -> Vec<ChatId> {
    let mut chats = Vec::new();
    for group in groups {
        if accounts_for_bots(config, group.chat.platform(), &group.room.bots).contains(&account) {
            chats.push(group.chat.clone());
        }
    }
    chats
}

/// Turns a fact that the platform reported about an account into a finding.
pub fn explain(account: &Account, fact: &AccountFact, language: Language) -> Finding {
    let id = account.id.to_string();
    let table = &account.table;
    let check = |name| Check::new(name, &id);
    match fact {
        AccountFact::SignedIn(name) => {
            let detail = tr!(language, "accepted {name}", "有效 {name}");
            check("credentials").ok(detail.trim().into())
        }
        AccountFact::BadCredentials(reason) => {
            let fix = match account.id.platform() {
                Platform::Feishu => tr!(
                    language,
                    "Copy the App ID and App Secret of {table} again. A Lark app needs \
                     base_url = \"https://open.larksuite.com\".",
                    "请重新复制 {table} 的 App ID 和 App Secret。Lark 应用需要 \
                     base_url = \"https://open.larksuite.com\"。"
                ),
                Platform::Telegram | Platform::Console => tr!(
                    language,
                    "Copy the token of {table} again from @BotFather.",
                    "请从 @BotFather 重新复制 {table} 的 token。"
                ),
            };
            check("credentials").failed(reason.clone(), fix)
        }
        AccountFact::Unreachable(reason) => check("connection").failed(
            reason.clone(),
            tr!(
                language,
                "Check the network, and `base_url` and `proxy` of {table}.",
                "请检查网络以及 {table} 的 `base_url` 和 `proxy`。"
            ),
        ),
        AccountFact::Barred(reason) => check("connection").failed(
            reason.clone(),
            tr!(
                language,
                "Check the app's IP allow-list (安全设置), and the tenant's monthly API quota.",
                "请检查应用的 IP 白名单（安全设置）和企业本月的 API 调用额度。"
            ),
        ),
        AccountFact::Published => {
            check("publication").ok(tr!(language, "the bot is enabled", "机器人已启用"))
        }
        AccountFact::Unpublished(reason) => check("publication").failed(
            tr!(
                language,
                "the bot is not enabled ({reason})",
                "机器人未启用（{reason}）"
            ),
            tr!(
                language,
                "Add the Bot capability, publish a version (版本管理与发布), and have an admin \
                 approve it.",
                "请添加“机器人”能力，在“版本管理与发布”中发布版本，并请管理员审批。"
            ),
        ),
        AccountFact::Scopes {
            lacks_needed,
            lacks_useful,
            lacks_for_documents,
        } => {
            let missing = [lacks_needed, lacks_useful, lacks_for_documents];
            check_scopes(check("scopes"), missing.map(Vec::as_slice), language)
        }
        AccountFact::Member(chat) => {
            check("membership").ok(tr!(language, "in {chat}", "已在群 {chat} 中"))
        }
        AccountFact::Absent(chat) => check("membership").failed(
            tr!(language, "not in {chat}", "不在群 {chat} 中"),
            tr!(
                language,
                "Add the bot to that group, or correct the room's `chat`.",
                "请把机器人加入该群，或改正房间的 `chat`。"
            ),
        ),
        AccountFact::PrivacyOff => check("privacy").ok(tr!(
            language,
            "privacy mode is off, for groups that the bot has joined since",
            "隐私模式已关闭，对此后加入的群生效"
        )),
        AccountFact::AdminEverywhere => check("privacy").ok(tr!(
            language,
            "privacy mode is on, but as an admin the bot hears its rooms",
            "隐私模式已开启，但机器人是管理员，能收到房间的消息"
        )),
        AccountFact::PrivacyOn => check("privacy").failed(
            tr!(
                language,
                "privacy mode is on, so mentions and stop words in a group do not arrive",
                "隐私模式已开启，收不到群里的 @ 和停止词"
            ),
            tr!(
                language,
                "Send @BotFather /setprivacy and choose Disable. Then remove the bot from the \
                 group and add it again.",
                "请向 @BotFather 发送 /setprivacy 并选择 Disable，\
                 再把机器人移出群后重新加入。"
            ),
        ),
        AccountFact::Webhook => check("webhook").warning(
            tr!(
                language,
                "a webhook is set, so long polling gets nothing",
                "已设置 webhook，长轮询收不到消息"
            ),
            tr!(
                language,
                "Call deleteWebhook, or use a new bot.",
                "请调用 deleteWebhook，或换一个新机器人。"
            ),
        ),
        AccountFact::Unknown(AccountCheck::Scopes, reason) => {
            check("scopes").unchecked(reason.clone(), None)
        }
        AccountFact::Unknown(AccountCheck::Webhook, reason) => {
            check("webhook").unchecked(reason.clone(), None)
        }
        AccountFact::Unknown(AccountCheck::Membership(chat), reason) => {
            check("membership").unchecked(format!("{chat}: {reason}"), None)
        }
    }
}

/// A missing scope is a failure if it is needed, and a warning if it is useful. Those for documents
/// are only named.
fn check_scopes(check: Check, missing: [&[&str]; 3], language: Language) -> Finding {
    let [missing_needed, missing_useful, missing_for_documents] = missing;
    let mut missing = [missing_needed, missing_useful].concat().join(", ");
    let optional = missing_for_documents.join(", ");
    let optional = tr!(
        language,
        "to read linked documents, also add {optional}",
        "如需读取链接的文档，还要开通 {optional}"
    );
    match (missing.is_empty(), missing_for_documents.is_empty()) {
        (true, true) => return check.ok(tr!(language, "all are granted", "均已开通")),
        (true, false) => {
            return check.ok(tr!(
                language,
                "all that are needed are granted; {optional}",
                "必需的均已开通；{optional}"
            ));
        }
        (false, false) => missing += &format!("; {optional}"),
        (false, true) => {}
    }
    let detail = tr!(language, "not granted: {missing}", "未开通：{missing}");
    let fix = tr!(
        language,
        "Add them under Permissions (权限管理), then publish a new version. An admin may have to \
         approve.",
        "请在“权限管理”中开通，再发布新版本。可能需要管理员审批。"
    );
    if missing_needed.is_empty() {
        check.warning(detail, fix)
    } else {
        check.failed(detail, fix)
    }
}

/// Checks that events and callbacks are subscribed to. The only evidence is that one has arrived.
fn check_events(group: &Group, language: Language) -> Finding {
    let check = Check::new("events", &group.room.name);
    if group.observed == ObservedDelivery::COMPLETE {
        return check.ok(tr!(
            language,
            "an unmentioned message and a button press have arrived before",
            "曾收到过不带 @ 的消息和按钮点击"
        ));
    }
    let detail = if group.observed.unmentioned {
        tr!(
            language,
            "no button press has arrived yet",
            "还没有收到过按钮点击"
        )
    } else {
        tr!(
            language,
            "no unmentioned message has arrived yet",
            "还没有收到过不带 @ 的消息"
        )
    };
    let causes = likely_causes(group.chat.platform(), group.observed, language);
    let fix = tr!(
        language,
        "With the gateway running, send /status in the group and do as it says. If that fails: \
         {causes}",
        "请在网关运行时到群里发送 /status 并按提示操作。如果不成功：{causes}"
    );
    check.unchecked(detail, Some(fix))
}

/// Says why unmentioned messages might not arrive or, if one has arrived, why button presses might
/// not.
pub fn likely_causes(platform: Platform, observed: ObservedDelivery, language: Language) -> String {
    match (platform, observed.unmentioned) {
        (Platform::Feishu, false) => tr!(
            language,
            "the app needs the scope im:message.group_msg, the event im.message.receive_v1 \
             (事件配置) and then a newly published version.",
            "应用需要开通 im:message.group_msg 权限，在“事件配置”中添加 \
             im.message.receive_v1，然后发布新版本。"
        ),
        (Platform::Feishu, true) => tr!(
            language,
            "each app needs card.action.trigger under Callbacks (回调配置) and then a newly \
             published version.",
            "每个应用都需要在“回调配置”中添加 card.action.trigger，然后发布新版本。"
        ),
        (Platform::Telegram | Platform::Console, false) => tr!(
            language,
            "turn privacy mode off with @BotFather's /setprivacy, then remove the bot from the \
             group and add it again.",
            "请用 @BotFather 的 /setprivacy 关闭隐私模式，再把机器人移出群后重新加入。"
        ),
        (Platform::Telegram | Platform::Console, true) => tr!(
            language,
            "each bot must be in the group, and no other program may use its token.",
            "每个机器人都必须在群里，且不能有其他程序使用它的 token。"
        ),
    }
}
