//! A home in a temporary folder.

use std::{fs, path::Path};

use rusqlite::Connection;
use tempfile::TempDir;

use super::{
    chat::{Chat, Platform},
    feishu,
    fleet::{Layout, TRIO},
    say::{LEAD, MEMBER, Person},
};

pub const MODEL_KEY: &str = "sk-test-5f2c9e71d04b48a6b3";

/// The gateway's home folder, which is deleted when this is dropped.
pub struct Home(TempDir);

impl Home {
    /// Each bot gets a model of its own name, so that a script can tell who is asking.
    pub fn new(layout: &Layout, chat: &Chat, model_url: &str) -> Self {
        let home = Self(TempDir::new().unwrap());
        home.write("fleet.toml", &fleet_toml(layout, chat, model_url));

        home.write(".env", &format!("MODEL_KEY={MODEL_KEY}\n"));

        for bot in layout.bots {
            let mut profile = format!("model = {bot:?}\n");
            if !TRIO.contains(bot) {
                profile += &format!("description = \"The team's {bot}\"\n");
                home.write(
                    &format!("profiles/{bot}/SOUL.md"),
                    &format!("You are the {bot}.\n"),
                );
            }
            home.write(&format!("profiles/{bot}/profile.toml"), &profile);
        }
        home
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path().join(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Replaces every `from` in `fleet.toml`.
    #[track_caller]
    pub fn replace(&self, from: &str, to: &str) {
        let text = self.read("fleet.toml");
        assert!(text.contains(from), "{from:?} is not in:\n{text}");
        self.write("fleet.toml", &text.replace(from, to));
    }

    /// Adds a line to every table of `fleet.toml` that has this header.
    #[track_caller]
    pub fn set(&self, header: &str, line: &str) {
        self.replace(header, &format!("{header}\n{line}"));
    }

    /// Adds `count` new people to `members`, and returns them.
    pub fn add_members(&self, platform: Platform, count: u64) -> Vec<Person> {
        let members: Vec<_> = (2000..2000 + count)
            .map(|id| Person { id, ..MEMBER })
            .collect();
        let names: String = members
            .iter()
            .map(|person| format!("{:?}, ", platform.person(*person)))
            .collect();
        self.replace("members = [", &format!("members = [{names}"));
        members
    }

    pub fn use_redis(&self, url: &str) {
        self.replace("[access]", &format!("[store]\nurl = {url:?}\n\n[access]"));
    }

    /// Holds SQLite's write lock until the result is dropped, so that the gateway cannot commit.
    pub fn lock_database(&self) -> Connection {
        let mut files = fs::read_dir(self.path().join("data"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let database = files.find_map(|path| Some(path.to_str()?.strip_suffix("-wal")?.to_owned()));
        let connection = Connection::open(database.expect("a database in WAL mode")).unwrap();
        connection.execute_batch("BEGIN IMMEDIATE").unwrap();
        connection
    }

    /// Stands in for the passing of time. The gateway must be down, and on SQLite.
    pub fn make_timers_due(&self, queue: &str) {
        let database = Connection::open(self.path().join("data/fleet.db")).unwrap();
        let statement = "UPDATE timers SET due = 0 WHERE queue LIKE ?1 || '%'";
        let changed_rows = database.execute(statement, [queue]).unwrap();
        assert!(changed_rows > 0);
    }

    /// Has the next start do the daily sweep at once. The gateway must be down, and on SQLite.
    pub fn make_retention_due(&self) {
        let database = Connection::open(self.path().join("data/fleet.db")).unwrap();
        database
            .execute(
                "INSERT INTO timers VALUES ('retention', 0, 'retention', '', '1 null')",
                [],
            )
            .unwrap();
    }

    /// Adds text to the end of `fleet.toml`.
    pub fn append(&self, tables: &str) {
        self.write(
            "fleet.toml",
            &format!("{}\n{tables}\n", self.read("fleet.toml")),
        );
    }
}

fn fleet_toml(layout: &Layout, chat: &Chat, model_url: &str) -> String {
    let platform = chat.platform;
    let mut text = format!(
        "language = \"en\"\n\n[server]\nlisten = \"127.0.0.1:0\"\n\n[access]\nleads = \
         [{:?}]\nmembers = [{:?}]\n\n",
        platform.person(LEAD),
        platform.person(MEMBER),
    );
    let sandbox = std::env::var("BOTFLEET_TEST_SANDBOX").unwrap_or("off".into());
    text += &format!("[harness]\nsandbox = {sandbox:?}\n\n[auditor]\nautomatic = false\n\n");
    for name in ["default"].iter().chain(layout.bots) {
        text += &format!(
            "[models.{name}]\napi = \"openai\"\nbase_url = {model_url:?}\nmodel = {name:?}\n"
        );
        text += "api_key = \"${MODEL_KEY}\"\n\n";
    }
    for (account, name) in layout.accounts().iter().enumerate() {
        let (key, secret) = platform.secret(account);
        text += &format!(
            "[[{}]]\n{key} = {secret:?}\npace = false\nbase_url = {:?}\n",
            platform.name(),
            chat.url()
        );
        if platform == Platform::Feishu {
            text += &format!("app_id = {:?}\n", feishu::app_id(account));
        }
        if !layout.shared_account {
            text += &format!("profile = {name:?}\n");
        }
    }
    text += &format!(
        "\n[rooms.dev]\nchat = \"{}:{}\"\nbots = {:?}\n",
        platform.name(),
        chat.group(),
        layout.bots
    );
    text
}
