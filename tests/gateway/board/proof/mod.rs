//! Done means proven: the probes, the counting of tests, a review's cases, and checks that no other
//! commit can poison.

mod cases;
mod isolation;
mod languages;
mod probes;

use super::*;

impl Team {
    /// A team whose project passes its test, and can also negate.
    async fn on_green_base() -> Self {
        let team = Team::new().await;
        team.edit("negate.sh", "echo $((-$1))\n");
        team.commit("add.sh", FIXED);
        team
    }

    fn set_verify(&self, command: &str) {
        self.home.replace(
            "verify = 'sh tests/add.sh'",
            &format!("verify = {command:?}"),
        );
    }

    /// The coder runs `command` and submits, and submits again whenever the work comes back. The
    /// reviewer only confirms that the file `changed` is there.
    fn script_agreeable_bots(&self, command: &str, changed: &str) {
        self.script("design", [design().with("files", json!(["**"]))]);
        self.script("work", [run(command), submit()]);
        let commands = [&format!("test -s {changed}"), "ls"];
        self.script("review", [pass().with("falsification", cases(&commands))]);
    }

    /// Starts another task, and waits until it ends, blocks or asks a lead.
    async fn run_next_task(&self) -> Post {
        let earlier = self.chat.posts().last().map_or(0, |post| post.number);
        self.chat.say("/task another").await;
        self.next_stop_after(earlier).await
    }
}
