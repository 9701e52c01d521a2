//! `/task [after #1] [workflow, project, lane or option:] <text>`: starts a task.

use super::Context;
use super::steer::number;
use crate::chat::{Card, Span, Text};
use crate::config::{Config, Room, TaskId};
use crate::jobs::attachments::Attached;
use crate::store::Result;
use crate::team::board::{BoardError, BoardTransaction, TaskOptions, TaskRequest};
use crate::team::room::surroundings;

/// The task's own card is the answer.
pub async fn run(context: &mut Context<'_>, room: &Room) -> Result<Option<Card>> {
    let (choice, text) = read(context.rest(), context.config, room);
    if text.is_empty() {
        let workflows: Vec<_> = context
            .config
            .workflows
            .values()
            .map(|it| (&it.name, &it.description))
            .collect();
        return Ok(Some(Card::info(
            Text::new("task_usage").with("workflows", workflows),
        )));
    }
    if let Some(halted) = context.halt_notice() {
        return Ok(Some(halted));
    }
    let incoming = &context.incoming;
    let mut attached =
        surroundings(&context.services.store, &incoming.place.conversation()).await?;
    let (files, quote) = (
        Span::files(&incoming.spans),
        incoming.quote.clone().map(|quote| quote.sanitized()),
    );
    if !files.is_empty() || quote.is_some() {
        attached.insert(
            0,
            Attached {
                via: incoming.place.via.clone(),
                files,
                quote,
            },
        );
    }
    let request = TaskRequest {
        by: Some(incoming.sender.clone()),
        attached,
        ..TaskRequest::new(text.into(), choice, &incoming.place)
    };
    let mut desk = BoardTransaction::open(&mut context.transaction, context.config).await?;
    match BoardError::split(desk.create(room, request).await)? {
        Ok(_) => desk.close().await.map(|()| None),
        Err(refusal) => Ok(Some(refusal.card())),
    }
}

fn read<'a>(mut text: &'a str, config: &Config, room: &Room) -> (TaskOptions, &'a str) {
    let first_word = |text: &'a str| {
        text.split_once(|c: char| c.is_whitespace() || ",，:：".contains(c))
            .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
    };
    let mut after = Vec::new();
    if let ("after" | "After" | "等", mut rest) = first_word(text) {
        while let Some(id) = Some(first_word(rest).0)
            .filter(|word| word.starts_with(['#', '＃']))
            .and_then(number)
        {
            after.push(TaskId(id));
            (rest, text) = (first_word(rest).1, first_word(rest).1);
        }
    }
    // In "fix: the login", the part before the colon is only text.
    let chosen = text
        .split_once([':', '：'])
        .and_then(|(words, rest)| Some((choose(words, config, room)?, rest.trim())));
    let (choice, text) = chosen.unwrap_or((TaskOptions::default(), text));
    (TaskOptions { after, ..choice }, text)
}

fn choose(words: &str, config: &Config, room: &Room) -> Option<TaskOptions> {
    let mut choice = TaskOptions::default();
    for word in words.split_whitespace().map(str::to_lowercase) {
        let has_option = |chosen: &String| {
            chosen
                .split(' ')
                .next()
                .is_some_and(|name| config.workflows[name].options.contains(&word))
        };
        match &mut choice {
            TaskOptions {
                workflow: Some(chosen),
                ..
            } if has_option(chosen) => *chosen += &format!(" {word}"),
            TaskOptions {
                workflow: workflow @ None,
                ..
            } if config.workflows.contains_key(&word) => *workflow = Some(word),
            TaskOptions {
                lane: lane @ None, ..
            } if config.board.lanes.contains_key(&word) => *lane = Some(word),
            TaskOptions {
                project: project @ None,
                ..
            } if room
                .projects
                .iter()
                .any(|it| it.name.eq_ignore_ascii_case(&word)) =>
            {
                *project = Some(word)
            }
            _ => return None,
        }
    }
    Some(choice)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FLEET_FILE;
    use crate::config::tests::{BASE, load};

    #[test]
    fn what_comes_before_the_request() {
        let fleet = format!(
            "{BASE}project = 'app'\n[projects.app]\npath = 'app'\n[lanes.qa]\nbots = ['hermes']"
        );
        let config = load(&[(FLEET_FILE, &fleet), ("app/a", "")], &[]).unwrap();
        let cases = [
            ("fix: the login", "|||[]|fix: the login"),
            ("after lunch, fix it", "|||[]|after lunch, fix it"),
            ("after #1, #2 重构", "|||[1, 2]|重构"),
            (
                "after #3 Solo review：写报告：上",
                "solo review|||[3]|写报告：上",
            ),
            ("qa app trio: go", "trio|app|qa|[]|go"),
            ("solo flight: a story", "|||[]|solo flight: a story"),
        ];
        for (typed, expected) in cases {
            let (
                TaskOptions {
                    workflow,
                    project,
                    lane,
                    after,
                    ..
                },
                text,
            ) = read(typed, &config, config.rooms.values().next().unwrap());
            assert_eq!(
                format!(
                    "{}|{after:?}|{text}",
                    [workflow, project, lane]
                        .map(Option::unwrap_or_default)
                        .join("|")
                ),
                expected
            );
        }
    }
}
