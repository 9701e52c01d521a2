//! Checks which sandbox works here, and says what keeps a better one from working.

use super::finding::{Check, Finding};
use crate::app::cli::terminal::tr;
use crate::config::{Language, SandboxChoice, SandboxSettings};
use crate::host::sandbox::{Sandbox, SandboxKind};

/// Ubuntu sets it to 1 from 24.04 on.
const APPARMOR_SYSCTL: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const LOAD_PROFILE_COMMAND: &str = "botfleet sandbox --apparmor-profile | sudo tee \
                                    /etc/apparmor.d/botfleet-bwrap && sudo apparmor_parser \
                                    --replace /etc/apparmor.d/botfleet-bwrap";

/// Why bubblewrap does not work.
#[derive(Clone, Copy)]
enum Obstacle {
    NotInstalled,
    AppArmor,
    Other,
}

pub(super) async fn check_sandbox(
    sandbox: &Sandbox,
    settings: SandboxSettings,
    language: Language,
) -> Finding {
    let obstacle = if sandbox.locate_program("bwrap").is_err() {
        Obstacle::NotInstalled
    } else if std::fs::read_to_string(APPARMOR_SYSCTL).is_ok_and(|switch| switch.trim() == "1") {
        Obstacle::AppArmor
    } else {
        Obstacle::Other
    };
    let kind = sandbox.kind(settings).await;
    explain(kind, settings.choice, obstacle, language)
}

fn explain(
    kind: SandboxKind,
    choice: SandboxChoice,
    obstacle: Obstacle,
    language: Language,
) -> Finding {
    let check = Check::new("sandbox", "");
    match kind {
        SandboxKind::Bubblewrap => check.ok("bubblewrap".into()),
        SandboxKind::Landlock if choice == SandboxChoice::Landlock => check.ok("landlock".into()),
        SandboxKind::Landlock => check.warning(
            tr!(
                language,
                "landlock, which closes only ports and gives commands no network of their own",
                "landlock，只能按端口限制网络，命令没有独立的网络"
            ),
            fix_for(obstacle, language),
        ),
        SandboxKind::Off => check.warning(
            tr!(
                language,
                "it is off, so commands run unconfined",
                "已关闭，命令不受限制"
            ),
            tr!(
                language,
                "Remove `sandbox` from [harness].",
                "请删除 [harness] 中的 `sandbox`。"
            ),
        ),
        SandboxKind::None => check.failed(
            tr!(
                language,
                "none works here, so commands need approval and tasks cannot start",
                "不可用，命令需要审批，任务无法开始"
            ),
            fix_for(obstacle, language),
        ),
    }
}

fn fix_for(obstacle: Obstacle, language: Language) -> String {
    match obstacle {
        Obstacle::NotInstalled => tr!(
            language,
            "Install bubblewrap, on Linux.",
            "请在 Linux 上安装 bubblewrap。"
        ),
        Obstacle::AppArmor => tr!(
            language,
            "AppArmor forbids bubblewrap its namespaces. Load the profile \
             botfleet-bwrap:\n{LOAD_PROFILE_COMMAND}",
            "AppArmor 禁止 bubblewrap 创建命名空间。请加载配置 botfleet-bwrap：\n\
             {LOAD_PROFILE_COMMAND}"
        ),
        Obstacle::Other => tr!(
            language,
            "`botfleet sandbox --kind bubblewrap -- true` says why bubblewrap does not work.",
            "`botfleet sandbox --kind bubblewrap -- true` 会说明 bubblewrap 为何不可用。"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::app::cli::doctor::finding::Status;

    #[test]
    fn a_weaker_sandbox_than_the_one_chosen_comes_with_advice_on_bubblewrap() {
        let cases = [
            (
                SandboxKind::Bubblewrap,
                SandboxChoice::Auto,
                Obstacle::AppArmor,
                Status::Ok,
                "",
            ),
            (
                SandboxKind::Landlock,
                SandboxChoice::Landlock,
                Obstacle::AppArmor,
                Status::Ok,
                "",
            ),
            (
                SandboxKind::Landlock,
                SandboxChoice::Auto,
                Obstacle::AppArmor,
                Status::Warning,
                "--apparmor-profile",
            ),
            (
                SandboxKind::Landlock,
                SandboxChoice::Auto,
                Obstacle::NotInstalled,
                Status::Warning,
                "Install bubblewrap",
            ),
            (
                SandboxKind::None,
                SandboxChoice::Bubblewrap,
                Obstacle::AppArmor,
                Status::Failed,
                "--apparmor-profile",
            ),
            (
                SandboxKind::None,
                SandboxChoice::Auto,
                Obstacle::Other,
                Status::Failed,
                "--kind bubblewrap",
            ),
        ];
        for (kind, choice, obstacle, status, fix) in cases {
            let finding = explain(kind, choice, obstacle, Language::English);
            assert_eq!(finding.status, status);
            assert!(finding.fix.unwrap_or_default().contains(fix));
        }
    }
}
