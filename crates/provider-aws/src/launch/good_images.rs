//! The images that a claim asks for in place of its class's, while a rollout is in doubt.

use std::collections::BTreeMap;

use tenon_api::{NodeClaim, rollout};
use tenon_ec2::Ami;
use tenon_runtime::EventType;

use crate::clients::{Action, AwsError, Clients, filter};
use crate::objects::Objects;

/// By variant.
pub(crate) type GoodImages = BTreeMap<String, Ami>;

/// Those that EC2 still has. An Event tells of any that has been deregistered or disabled.
pub(super) async fn find(clients: &Clients, objects: &Objects, claim: &NodeClaim) -> Result<GoodImages, AwsError> {
    let wanted = rollout::images_of(claim);
    if wanted.is_empty() {
        return Ok(GoodImages::new());
    }
    // A filter passes over an ID that is gone, where a list of IDs would fail the call.
    let request = (clients.ec2.describe_images().include_deprecated(true))
        .filters(filter("image-id", wanted.values().map(String::as_str)))
        .filters(filter("state", ["available"]));
    let answer = clients.limiter.call(Action::IMAGES, || request.clone().send()).await?;
    let mut found = GoodImages::new();
    for (variant, id) in wanted {
        if let Some(image) = answer.images().iter().find(|image| image.image_id() == Some(&id)) {
            found.insert(variant, Ami { id, name: image.name.clone(), ..Ami::default() });
        } else {
            let message =
                format!("EC2 no longer has {id}, the last good image for {variant}, so the class's own is used");
            objects.publish(claim, EventType::Warning, "GoodImageUnavailable", message);
        }
    }
    Ok(found)
}
