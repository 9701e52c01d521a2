//! Creates a Feishu app by QR code: draws the code in the terminal, and waits until it is scanned.

use std::io::IsTerminal;

use anyhow::{Result, bail};
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};

use super::Wizard;
use crate::app::cli::terminal::{self, show, tr};
use crate::chat::{NewApp, Registration};
use crate::config::Endpoint;

impl Wizard<'_> {
    /// Returns `None` if the person will enter an app by hand.
    pub(super) async fn scan(&mut self, endpoint: &Endpoint, name: &str) -> Result<Option<NewApp>> {
        let language = self.language;
        let client = self.clients.get(&endpoint.proxy)?;
        let scanning = async {
            let registration = Registration::begin(client, &endpoint.base_url, name).await?;
            let link = registration.link.to_string();
            terminal::write(&draw_qr_code(&link));
            show(&tr!(
                language,
                "To create the app \"{name}\", scan this with Feishu or Lark, or open the \
                 link:\n{link}",
                "请用飞书或 Lark 扫码，或打开链接，以创建应用“{name}”：\n{link}"
            ));
            if self.dialog.has_keyboard() {
                show(&tr!(
                    language,
                    "Waiting. Press Enter to type an existing app instead.",
                    "等待中。按回车可改为手动填入已有应用。"
                ));
            }
            tokio::select! {
                app = registration.finish() => app.map(Some),
                () = self.dialog.wait_for_enter() => Ok(None),
            }
        };
        let error = match scanning.await {
            Ok(app) => return Ok(app),
            Err(error) => error,
        };

        let problem = tr!(
            language,
            "The scan made no app: {error:#}.",
            "扫码未能创建应用：{error:#}。"
        );
        if !self.dialog.is_interactive() {
            bail!(tr!(
                language,
                "{problem} Make one in the developer console, and pass --app-id and --secret-env",
                "{problem}请在开发者后台创建，再传入 --app-id 和 --secret-env"
            ));
        }
        show(&tr!(
            language,
            "{problem} Make one in the developer console (docs/guide/feishu.md), and enter it here.",
            "{problem}请在开发者后台创建（见 docs/guide/feishu.zh-CN.md），再在此填入。"
        ));
        Ok(None)
    }
}

/// Returns an empty string if the link is too long for a code.
fn draw_qr_code(link: &str) -> String {
    let Ok(code) = QrCode::with_error_correction_level(link, EcLevel::L) else {
        return String::new();
    };
    // Black on white whatever the terminal's theme is, since not every camera reads a negative.
    let (set_colors, reset_colors) = if std::io::stdout().is_terminal() {
        ("\x1b[30;107m", "\x1b[0m")
    } else {
        ("", "")
    };
    code.render::<Dense1x2>()
        .build()
        .lines()
        .map(|row| format!("{set_colors}{row}{reset_colors}\n"))
        .collect()
}
