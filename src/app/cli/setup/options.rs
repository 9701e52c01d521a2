//! The flags of `botfleet setup`. None takes a secret itself, since `ps` and a shell's history
//! would show it.

use std::path::PathBuf;

use crate::config::Platform;

pub(super) const FORGE_CHOICES: [&str; 4] = ["gitea", "github", "gitlab", "none"];

#[derive(clap::Args)]
pub struct Options {
    /// Ask nothing: take the flags, and the usual answer for the rest
    #[arg(long, short)]
    pub yes: bool,
    /// The language of the questions and of the bots [default: the home's, or the locale's]
    #[arg(long, value_parser = ["zh", "en"])]
    pub language: Option<String>,

    /// A provider's name, or `other`
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    pub provider: Option<String>,
    /// The model's name at the provider
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    pub model: Option<String>,
    /// The address of an OpenAI-compatible API, or another one for --provider
    #[arg(long, value_name = "URL", help_heading = "Model")]
    pub model_url: Option<String>,
    /// The variable that holds the key [default: the provider's usual one]
    #[arg(long, value_name = "VARIABLE", help_heading = "Model")]
    pub key_env: Option<String>,

    /// The git repository that the bots work on, or `none`
    #[arg(long, value_name = "DIR", help_heading = "Project")]
    pub repository: Option<String>,
    /// The command that runs its tests, or `none` [default: proposed from its files]
    #[arg(
        long,
        value_name = "COMMAND",
        help_heading = "Project",
        requires = "repository"
    )]
    pub verify: Option<String>,

    /// The command that installs its dependencies, or `none` [default: proposed, unless --verify is
    /// given]
    #[arg(
        long,
        value_name = "COMMAND",
        help_heading = "Project",
        requires = "repository"
    )]
    pub setup: Option<String>,
    /// Save the commands without trying them
    #[arg(long, help_heading = "Project")]
    pub no_verify: bool,

    /// Deliver its work as pull requests on this kind of forge
    #[arg(long, value_parser = FORGE_CHOICES, help_heading = "Pull requests", requires = "repository")]
    pub forge: Option<String>,
    /// The forge's front page [default: from the repository's remote]
    #[arg(
        long,
        value_name = "URL",
        help_heading = "Pull requests",
        requires = "forge"
    )]
    pub forge_url: Option<String>,
    /// The variable that holds its token [default: GITEA_TOKEN, GITHUB_TOKEN or GITLAB_TOKEN]
    #[arg(
        long,
        value_name = "VARIABLE",
        help_heading = "Pull requests",
        requires = "forge"
    )]
    pub forge_token_env: Option<String>,
    /// Further certificates to trust there, in PEM
    #[arg(
        long,
        value_name = "FILE",
        help_heading = "Pull requests",
        requires = "forge"
    )]
    pub forge_ca_file: Option<PathBuf>,

    /// Where to add accounts; `keep` adds none
    #[arg(long, value_parser = platform_choices(true), help_heading = "Accounts")]
    pub platform: Option<String>,
    /// One app for all bots, or one for each
    #[arg(long, value_parser = ["1", "3"], help_heading = "Accounts")]
    pub apps: Option<String>,
    /// An existing Feishu app, instead of a QR scan. Three go in the order hermes, a_architect,
    /// b_coder
    #[arg(
        long,
        value_name = "ID",
        value_delimiter = ',',
        help_heading = "Accounts"
    )]
    pub app_id: Vec<String>,
    /// The variable that holds an app's secret or a Telegram token, in the same order
    #[arg(
        long,
        value_name = "VARIABLE",
        value_delimiter = ',',
        help_heading = "Accounts"
    )]
    pub secret_env: Vec<String>,
    /// Another address for the platform's API
    #[arg(long, value_name = "URL", help_heading = "Accounts")]
    pub base_url: Option<String>,
    /// A proxy for the platform, such as socks5://127.0.0.1:1080
    #[arg(long, value_name = "URL", help_heading = "Accounts")]
    pub proxy: Option<String>,

    /// Leave out the live test in the group
    #[arg(long, help_heading = "Live test")]
    pub no_test: bool,
    /// How long the live test waits
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 600,
        help_heading = "Live test"
    )]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    pub wait: u64,
}

/// The answers to "which platform?". `keep` adds no account.
pub(super) fn platform_choices(can_keep: bool) -> Vec<&'static str> {
    let mut choices = Platform::ALL.map(Platform::typed_names).concat();
    if can_keep {
        choices.push("keep");
    }
    choices
}
