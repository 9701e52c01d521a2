//! A conversation with a real model server behind it. The model is tiny, so this checks how the
//! gateway talks to it, and not the answers.

use std::time::{Duration, Instant};

use crate::support::{Fleet, Llama, Place, Platform, Post, TRIO, scripts::answer_by_cue};

const SHORT_ANSWERS: &str = "max_tokens = 24";
const ENDLESS_ANSWERS: &str = "max_tokens = 6000";

/// The bots' posts since `message`, once the room is quiet. It asks seldom, to leave the cores to
/// the model.
async fn answers_to(fleet: &Fleet, message: u64) -> Vec<Post> {
    let deadline = Instant::now() + Llama::WAIT_TIMEOUT;
    let mut ticks = tokio::time::interval(Duration::from_secs(3));
    while !fleet.status(Place::Group).await.shows("Nothing is running") {
        assert!(Instant::now() < deadline, "the room does not go quiet");
        ticks.tick().await;
    }
    assert!(!fleet.chat.ever_showed("could not answer"));

    // Each bot's cards have its color.
    let is_by_a_bot = |post: &Post| {
        matches!(
            post.content.color.as_deref(),
            Some("purple" | "blue" | "green")
        )
    };
    fleet
        .chat
        .posts()
        .into_iter()
        .filter(|post| post.number > message && is_by_a_bot(post))
        .collect()
}

#[tokio::test]
#[ignore = "needs llama-server in BOTFLEET_TEST_LLAMA_SERVER and a model in BOTFLEET_TEST_GGUF"]
async fn a_real_model_answers_keeps_to_the_caps_and_is_cut_off_by_a_halt() {
    let llama = Llama::start().await;
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet
        .home
        .replace(&fleet.model.url, &format!("{}/v1", llama.url));
    // With its end token ignored, the model cannot answer with nothing.
    let extra = format!(
        "api = \"openai\"\n\
         extra = {{ {SHORT_ANSWERS}, temperature = 0, ignore_eos = true }}"
    );
    fleet.home.replace("api = \"openai\"", &extra);
    fleet.connect().await;

    let question = fleet.chat.say("<@b_coder> What is a unit test?").await;
    let answer = answers_to(&fleet, question.number).await.remove(0);
    assert_eq!(answer.account, "b_coder");
    assert_eq!(answer.content.color.as_deref(), Some("green"));
    assert_eq!(answer.reply_to, Some(question.number));
    assert_eq!(answer.button("Stop"), None);
    let (_header, body) = answer.content.text.split_once('\n').unwrap();
    assert!(body.trim().len() >= 10, "{answer:?}");
    assert!(!answer.shows("had nothing to add"), "{answer:?}");

    let question = fleet.chat.say("Should we use PostgreSQL or MongoDB?").await;
    let answers = answers_to(&fleet, question.number).await;
    assert!(
        (1..=10).contains(&answers.len()),
        "{} messages",
        answers.len()
    );
    for bot in TRIO {
        let post_count = answers.iter().filter(|post| post.account == bot).count();
        assert!(post_count <= 3, "{bot} spoke too often");
    }

    fleet.home.replace(SHORT_ANSWERS, ENDLESS_ANSWERS);
    fleet.chat.ask("/reload", "Reloaded").await;
    fleet.chat.say("<@b_coder> Tell a very long story.").await;
    let card = fleet.chat.live_card().await;
    llama.until_generating(true).await;
    assert!(!llama.process.stderr.text().contains("cancel task"));

    // The halt must end the work on the model's server too.
    let reply = fleet.chat.ask("/halt", "Halted").await;
    reply.assert_shows(&["b_coder"]);
    llama.process.stderr.line(&["cancel task"]).await;
    llama.until_generating(false).await;
    fleet.chat.ended_as(&card, "Stopped").await;
}
