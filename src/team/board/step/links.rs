//! Reads the issues, pull requests and logs that a task's request or a person's comment links, so
//! that each stage gets them in its brief.

use super::outcome::{StepOutcome, StepResult};
use super::worker::StepWorker;
use crate::base::secret::redact;
use crate::base::text::truncate_middle;
use crate::host::forge::Link;
use crate::jobs::forge_pages;
use crate::team::workflow::{BlockReason, Event, LinkedPage, Step};

const MAX_PAGES: usize = 10;
const MAX_PAGE_CHARS: usize = 20_000;

impl StepWorker<'_> {
    /// If there were any, the step begins again with them.
    pub async fn read_new_links(&self) -> StepResult<Option<StepOutcome>> {
        let run = &self.task.run;
        let is_due = matches!(run.step(), Step::Prepare | Step::BotStage(_));
        // The pull request under review is read when it is looked up.
        if !is_due || run.reviews.is_some() {
            return Ok(None);
        }
        let mut pages: Vec<LinkedPage> = Vec::new();
        for link in self.links() {
            let known: Vec<_> = run.forge.linked.iter().chain(&pages).collect();
            if known.len() < MAX_PAGES && !known.iter().any(|page| page.address == link.address) {
                pages.push(Box::pin(self.read_link(&link)).await?);
            }
        }
        if pages.is_empty() {
            return Ok(None);
        }
        self.store_event(Event::LinksRead(pages)).await?;
        Ok(Some(StepOutcome::Unfinished))
    }

    fn links(&self) -> Vec<Link> {
        let comments = self.task.amending_comments().map(|comment| &comment.text);
        let texts = [&self.task.details.request].into_iter().chain(comments);
        let forges = &self.config.forges;
        texts
            .flat_map(|text| Link::find_all(forges, text))
            .collect()
    }

    /// A task that has nothing but the link cannot do without the page. Any other is told why not.
    async fn read_link(&self, link: &Link) -> StepResult<LinkedPage> {
        let problem = match self.try_to_read(link).await? {
            Ok(page) => return Ok(page),
            Err(problem) => problem,
        };
        let mut words = self.task.details.request.split_whitespace();
        if words.next().is_some_and(|word| word.starts_with("http"))
            && words.next().is_none()
            && self.task.run.forge.linked.is_empty()
        {
            let detail = format!(
                "The request's link {} cannot be read: {problem}",
                link.address
            );
            return Err(BlockReason::Forge.because(detail).into());
        }
        Ok(LinkedPage {
            address: link.address.clone(),
            title: None,
            has_failed: true,
            text: format!("It cannot be read: {problem}. Call task_block if you need it."),
        })
    }

    async fn try_to_read(&self, link: &Link) -> StepResult<Result<LinkedPage, String>> {
        // The token may reach repositories that are none of this task's business.
        let mut own = Vec::new();
        if let Ok(project) = self.open_project().await {
            own = project.repository.hosted_on(&self.config.forges).await?;
        }
        if !own.contains(&link.repository) {
            return Ok(Err(
                "it is not in the repository of the task's project".into()
            ));
        }
        let typed = self.task.details.member_links.join(" ");
        let mut members_links = Link::find_all(&self.config.forges, &typed);
        members_links.retain(|typed| typed.is_same_page(link));
        Box::pin(self.read_page(link, &members_links)).await
    }

    pub(super) async fn read_page(
        &self,
        link: &Link,
        members_links: &[Link],
    ) -> StepResult<Result<LinkedPage, String>> {
        let forge = self.open_forge(link.repository.clone())?;
        let read = || forge_pages::read(&*forge.api, link, members_links, MAX_PAGE_CHARS / 2);
        Ok(match forge.attempt(read).await {
            Ok(Some(page)) => Ok(LinkedPage {
                address: link.address.clone(),
                title: page.title,
                has_failed: false,
                text: truncate_middle(&redact(&page.text), MAX_PAGE_CHARS),
            }),
            Ok(None) => Err("no member has posted its link".into()),
            Err(error) => Err(error.to_string()),
        })
    }
}
