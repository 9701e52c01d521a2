//! `/task [after #1] [workflow, project, lane, option or on <branch>:] <text>` starts a task.

use super::MessageContext;
use super::parse::parse_number;
use crate::chat::{Card, Incoming, Quote, Span, Text};
use crate::config::{Config, Room, TaskId};
use crate::host::forge::Link;
use crate::jobs::attachments::Attachments;
use crate::store::Result;
use crate::team::board::message_tasks::{self, TaskEffect};
use crate::team::board::{BoardError, BoardTransaction, TaskOptions, TaskRequest};
use crate::team::room::Discussion;

/// There is no reply if the task starts, because it posts its own card.
pub async fn run(context: &mut MessageContext<'_>, room: &Room) -> Result<Option<Card>> {
    let (options, text) = parse_arguments(context.argument_text(), context.config, room);
    if text.is_empty() {
        return Ok(Some(usage(context.config)));
    }
    start(context, room, options, text).await
}

/// Starts a task for the message's sender.
pub async fn start(
    context: &mut MessageContext<'_>,
    room: &Room,
    mut options: TaskOptions,
    text: &str,
) -> Result<Option<Card>> {
    if let Some(notice) = context.halt_notice() {
        return Ok(Some(notice));
    }

    // A request that replies to an ended task's card follows that task.
    if let Some((id, _)) = context.task_replied_to().await?
        && options.after.is_empty()
        && let Ok(task) = context.visible_task(id).await?
        && task.run.ending().is_some()
    {
        options.after.push(id);
    }
    let place = &context.incoming.place;
    let discussion = Discussion::read(&context.services.store, place, None, &options.after).await?;
    let mut attached = discussion.attached;
    attached.splice(..0, own_attachments(&context.incoming));
    let place = place.for_new_task(&context.services.store).await?;
    let origin = context.origin_of(&context.incoming.key);
    let request = TaskRequest {
        requester: Some(context.incoming.sender.clone()),
        attached,
        discussion: discussion.text,
        member_links: Link::find_all(&context.config.forges, text),
        ..TaskRequest::new(text.into(), options, &place)
    };
    let mut board = BoardTransaction::open(&mut context.transaction, context.config).await?;
    match BoardError::split(board.create(room, request).await)? {
        Ok(id) => message_tasks::add(board.transaction, &origin, id, TaskEffect::Started).await?,
        Err(refusal) => return Ok(Some(refusal.card())),
    }
    board.close().await?;
    Ok(None)
}

fn usage(config: &Config) -> Card {
    let workflows: Vec<_> = config
        .workflows
        .values()
        .map(|workflow| (&workflow.name, &workflow.description))
        .collect();
    Card::warning(Text::new("task_usage").with("workflows", workflows))
}

fn own_attachments(incoming: &Incoming) -> Option<Attachments> {
    let files = Span::attachments(&incoming.spans);
    let quote = incoming.quote.clone().map(Quote::sanitized);
    if files.is_empty() && quote.is_none() {
        return None;
    }
    let via = incoming.place.via.clone();
    Some(Attachments { via, files, quote })
}

/// Returns the options, and the request that follows them.
fn parse_arguments<'a>(text: &'a str, config: &Config, room: &Room) -> (TaskOptions, &'a str) {
    let (after, mut text) = parse_dependencies(text);
    let mut options = TaskOptions::default();
    // In "fix: the login", the part before the colon names no option, so it is part of the request.
    if let Some((words, rest)) = text.split_once([':', '：'])
        && let Some(parsed) = parse_options(words, config, room)
    {
        options = parsed;
        text = rest.trim();
    }
    // Without its colon, only a name such as `fix/login` is surely a branch.
    if let Some((branch, rest)) = text.strip_prefix("on ").map(take_word)
        && options.branch.is_none()
        && branch.find('/').is_some_and(|slash| slash > 0)
    {
        options.branch = Some(branch.into());
        text = rest;
    }
    options.after = after;
    (options, text)
}

/// Takes `after #1, #2` off the front of `text`.
fn parse_dependencies(text: &str) -> (Vec<TaskId>, &str) {
    let (keyword, mut rest) = take_word(text);
    if !matches!(keyword, "after" | "After" | "等") {
        return (Vec::new(), text);
    }

    let mut ids = Vec::new();
    while let (word, following) = take_word(rest)
        && word.starts_with(['#', '＃'])
        && let Some(number) = parse_number(word)
    {
        ids.push(TaskId(number));
        rest = following;
    }
    // In "after lunch, fix it", the word is part of the request.
    if ids.is_empty() {
        (ids, text)
    } else {
        (ids, rest)
    }
}

fn take_word(text: &str) -> (&str, &str) {
    match text.split_once(|c: char| c.is_whitespace() || ",，:：".contains(c)) {
        Some((word, rest)) => (word, rest.trim_start()),
        None => (text, ""),
    }
}

/// `None` unless every word names a workflow, one of its options, a lane, a project or a branch.
fn parse_options(words: &str, config: &Config, room: &Room) -> Option<TaskOptions> {
    let mut options = TaskOptions::default();
    let mut words = words.split_whitespace();
    while let Some(word) = words.next().map(str::to_lowercase) {
        if options.branch.is_none() && (word == "on" || word == "基于") {
            options.branch = Some(words.next()?.into());
        } else if let Some(workflow) = &mut options.workflow
            && has_option(config, workflow, &word)
        {
            *workflow += &format!(" {word}");
        } else if options.workflow.is_none() && config.workflows.contains_key(&word) {
            options.workflow = Some(word);
        } else if options.lane.is_none() && config.board.lanes.contains_key(&word) {
            options.lane = Some(word);
        } else if options.project.is_none() && has_project(room, &word) {
            options.project = Some(word);
        } else {
            return None;
        }
    }
    Some(options)
}

/// `workflow` is a workflow's name, perhaps followed by options.
fn has_option(config: &Config, workflow: &str, option: &String) -> bool {
    let (name, _) = workflow.split_once(' ').unwrap_or((workflow, ""));
    config.workflows[name].options.contains(option)
}

fn has_project(room: &Room, name: &str) -> bool {
    let mut projects = room.projects.iter();
    projects.any(|project| project.name.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FLEET_FILE;
    use crate::config::tests::{BASE, load};

    #[test]
    fn options_are_told_from_the_request() {
        let fleet = format!(
            "{BASE}project = 'app'\n[projects.app]\npath = 'app'\n[lanes.qa]\nbots = ['hermes']"
        );
        let config = load(&[(FLEET_FILE, &fleet), ("app/a", "")], &[]).unwrap();
        let cases = [
            ("fix: the login", "||||[]|fix: the login"),
            ("after lunch, fix it", "||||[]|after lunch, fix it"),
            ("after #1, #2 重构", "||||[1, 2]|重构"),
            (
                "after #3 Solo review：写报告：上",
                "solo review||||[3]|写报告：上",
            ),
            ("qa app trio: go", "trio|app|qa||[]|go"),
            ("on Fix/Login app: go", "|app||Fix/Login|[]|go"),
            ("on fix/a go on", "|||fix/a|[]|go on"),
            ("on the login page: go", "||||[]|on the login page: go"),
            ("solo flight: a story", "||||[]|solo flight: a story"),
        ];
        let room = config.rooms.values().next().unwrap();
        for (typed, expected) in cases {
            let (options, text) = parse_arguments(typed, &config, room);
            let names = [
                options.workflow,
                options.project,
                options.lane,
                options.branch,
            ];
            let names = names.map(Option::unwrap_or_default).join("|");
            let after = options.after;
            assert_eq!(format!("{names}|{after:?}|{text}"), expected);
        }
    }
}
