//! A pull request's description: the order, the design's reasons, the findings and the proof.

use super::Words;
use super::template::{self, Section, Topic};
use crate::base::text::{bullet_list, truncate_end};
use crate::config::HostedRepository;
use crate::host::forge::{Link, Target, posted};
use crate::team::board::markdown::{self, short_commit};
use crate::team::board::task::Task;
use crate::team::workflow::Push;

/// GitHub takes 65,536 characters in all.
const MAX_SECTION_CHARS: usize = 10_000;

pub struct Description {
    /// The line that closes the issue from which the task was started.
    closing: String,
    sections: Vec<Section>,
}

impl Description {
    /// `completed` is the task whose request is fulfilled once this is merged, if there is one.
    pub fn new(
        task: &Task,
        completed: Option<&Task>,
        push: &Push,
        hosted: &HostedRepository,
        words: Words<'_>,
    ) -> Self {
        let run = &task.run;
        let order = match &run.plan.order {
            Some(order) => format!("{}\n\n{}", order.goal, bullet_list(&order.acceptance)),
            None => task.details.request.clone(),
        };
        let design = markdown::optional(&run.plan.design, |design| design.summary.clone());
        let findings = run.work.findings.iter();
        let findings = bullet_list(findings.map(|finding| words.finding_heading(finding)));
        let texts = [
            (Topic::Order, order),
            (Topic::Design, design),
            (Topic::Findings, findings),
            (Topic::Proof, words.proof(task, &push.checks)),
        ];

        let sections = texts.map(|(topic, text)| Section {
            topic,
            heading: words.say(topic.name()),
            text: posted::markdown(truncate_end(&text, MAX_SECTION_CHARS).trim()),
        });
        Self {
            closing: completed
                .and_then(|it| closing_line(it, hosted))
                .unwrap_or_default(),
            sections: sections.into(),
        }
    }

    /// For a new pull request, in the repository's template if it has one.
    pub fn in_template(&self, template: Option<&str>) -> String {
        let template = truncate_end(template.unwrap_or_default(), MAX_SECTION_CHARS);
        format!(
            "{}{}",
            self.closing,
            template::fill(&template, &self.sections)
        )
    }

    /// `body` with the gateway's parts brought up to date. What people have edited around them stays.
    pub fn in_place_of(&self, body: &str) -> String {
        template::update(body, &self.sections)
    }
}

/// Only if the request's first line links one issue. Any other link may be mere background.
fn closing_line(task: &Task, hosted: &HostedRepository) -> Option<String> {
    let first_line = task.details.request.lines().next()?;
    let links = Link::find_all(std::slice::from_ref(&hosted.forge), first_line);
    let [link] = &links[..] else { return None };
    let mut pages = task.run.forge.linked.iter();
    let was_read = pages.any(|page| page.address == link.address && page.title.is_some());
    match link.target {
        Target::Issue(number) if was_read && link.repository == *hosted => {
            Some(format!("Closes #{number}\n\n"))
        }
        _ => None,
    }
}

/// It is within the 140 characters that GitHub takes.
pub fn status_description(push: &Push) -> String {
    let commit = short_commit(&push.head);
    format!("The gateway ran the project's checks on {commit}, and they passed.")
}
