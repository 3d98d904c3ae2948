//! The launch templates that exist. A name follows from the content, so one that exists is never wrong.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_ec2::types::{RequestLaunchTemplateData, ResourceType};
use futures::future::try_join_all;
use tenon_runtime::lock;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::{Draft, tag_specifications};
use crate::account::{Action, AwsError, except, filter};
use crate::context::Context;
use crate::tags;

const IDLE_LIFE: Duration = Duration::from_secs(10 * 60);
pub(super) const PREFIX: &str = "karpenter.k8s.aws/";
const NOT_FOUND: [&str; 2] = ["InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound"];

struct Entry {
    used: Instant,
    /// Launches that need a template at once share the call that creates it.
    exists: Arc<OnceCell<()>>,
}

impl Default for Entry {
    fn default() -> Self {
        Self { used: Instant::now(), exists: Arc::default() }
    }
}

#[derive(Default)]
pub(crate) struct Templates(Mutex<BTreeMap<String, Entry>>);

impl Templates {
    pub(crate) async fn ensure(&self, context: &Context, draft: &Draft) -> Result<(), AwsError> {
        try_join_all(draft.templates.iter().map(|(name, data)| self.ensure_one(context, draft, name, data)))
            .await
            .map(drop)
    }

    async fn ensure_one(
        &self,
        context: &Context,
        draft: &Draft,
        name: &str,
        data: &RequestLaunchTemplateData,
    ) -> Result<(), AwsError> {
        let exists = {
            let mut entries = lock(&self.0);
            let entry = entries.entry(name.into()).or_default();
            entry.used = Instant::now();
            entry.exists.clone()
        };
        let create = || async {
            let request = (context.account.ec2.create_launch_template().launch_template_name(name))
                .launch_template_data(data.clone())
                .set_tag_specifications(Some(tag_specifications(&[ResourceType::LaunchTemplate], &draft.tags)));
            let answer = context.account.gate.call(Action::CREATE_TEMPLATE, || request.clone().send()).await;
            except(&["InvalidLaunchTemplateName.AlreadyExistsException"], answer).map(drop)
        };
        exists.get_or_try_init(create).await.copied()
    }

    /// If the error says that a template is missing, has the draft's made again, and says so.
    pub(crate) fn distrust(&self, draft: &Draft, error: &AwsError) -> bool {
        let is_missing = NOT_FOUND.contains(&&*error.code);
        if is_missing {
            lock(&self.0).extend(draft.templates.keys().map(|name| (name.clone(), Entry::default())));
        }
        is_missing
    }

    /// Takes over what earlier leaders have left, so that it expires too.
    pub(super) async fn adopt(&self, context: &Context) -> Result<(), AwsError> {
        for name in list(context, None).await? {
            lock(&self.0).entry(name).or_default();
        }
        Ok(())
    }

    /// Deletes the templates that no launch has used for a while.
    pub(super) async fn sweep(&self, context: &Context) -> Result<(), AwsError> {
        let next = || lock(&self.0).extract_if(.., |_, entry| entry.used.elapsed() >= IDLE_LIFE).next();
        while let Some((name, _)) = next() {
            if let Err(error) = delete(context, &name).await {
                lock(&self.0).entry(name).or_default();
                return Err(error);
            }
        }
        Ok(())
    }

    pub(crate) async fn remove_all(&self, context: &Context, class: &str) -> Result<(), AwsError> {
        for name in list(context, Some(class)).await? {
            delete(context, &name).await?;
            lock(&self.0).remove(&name);
        }
        Ok(())
    }
}

/// EKS puts the cluster's name on the templates of its managed node groups too, but no class.
async fn list(context: &Context, class: Option<&str>) -> Result<Vec<String>, AwsError> {
    let request = (context.account.ec2.describe_launch_templates().max_results(200))
        .filters(filter(format!("tag:{}", tags::CLUSTER_NAME), [&context.settings.cluster_name]))
        .filters(class.map_or_else(
            || filter("tag-key", [tags::NODE_CLASS]),
            |it| filter(format!("tag:{}", tags::NODE_CLASS), [it]),
        ));
    let (send, mut names) = (|token| request.clone().set_next_token(token).send(), Vec::new());
    (context.account.gate)
        .pages(Action::TEMPLATES, send, |page| {
            let listed = page.launch_templates.into_iter().flatten().filter_map(|it| it.launch_template_name);
            names.extend(listed.filter(|name| name.starts_with(PREFIX)));
            page.next_token
        })
        .await?;
    Ok(names)
}

async fn delete(context: &Context, name: &str) -> Result<(), AwsError> {
    let request = context.account.ec2.delete_launch_template().launch_template_name(name);
    except(&NOT_FOUND, context.account.gate.call(Action::DELETE_TEMPLATE, || request.clone().send()).await).map(drop)
}
