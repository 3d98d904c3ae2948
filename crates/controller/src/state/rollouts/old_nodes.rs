//! The nodes that a rollout is to replace, and the images that they run.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_api::names::annotation::NODE_POOL_HASH;
use tenon_api::names::condition::{DRIFTED, INITIALIZED};
use tenon_api::rollout::{Images, Rollout, Target};
use tenon_api::{NodeClaim, NodePool};
use tenon_cloudprovider::DriftKind;
use tenon_cluster::PLANNED_PODS;
use tenon_runtime::conditions;

use crate::cloud::Cloud;
use crate::hashes;
use crate::objects::{ClaimExt, ObjectExt};
use crate::state::cluster_state::State;

pub(super) type Claims = Vec<Arc<NodeClaim>>;

/// A pool's claims: the old ones, and the others. The `Drifted` condition comes a moment after its cause, and a launch
/// in that moment must already count as part of the rollout. So the hash and the image are compared here too.
pub(super) fn partition(state: &State, cloud: &Cloud, pool: &NodePool, target: &Target) -> (Claims, Claims) {
    let hash = pool.template_hash();
    let is_old = |claim: &Arc<NodeClaim>| {
        let drift = conditions::find(claim.conditions(), DRIFTED).map(|it| cloud.drift_kind(&it.reason));
        let stamped = claim.annotation(NODE_POOL_HASH).filter(|_| hashes::is_ours(&**claim) && hashes::is_ours(pool));
        let is_edited = drift == Some(DriftKind::Edit) || stamped.is_some_and(|stamped| stamped != hash);
        let has_old_image =
            !target.images.is_empty() && claim.image_id().is_some_and(|id| target.images.iter().all(|it| it != id));
        let is_replaceable = state.rollouts.replaces_inherited || claim.annotation(PLANNED_PODS).is_some();
        is_edited || (is_replaceable && (drift.is_some() || has_old_image))
    };
    state.claims.iter().filter(|claim| claim.pool() == pool.name()).cloned().partition(is_old)
}

/// For a rollout that begins, and takes the place of `earlier`: for each variant, the image that most old nodes run.
pub(super) fn good_images(cloud: &Cloud, old: &Claims, target: &Target, earlier: Option<&Rollout>) -> Images {
    let earlier = earlier.filter(|it| it.target.node_class == target.node_class);
    let is_doubted = |earlier: &&Rollout| earlier.pause.is_some() || earlier.awaits_canary();
    let doubted = earlier.filter(is_doubted).map_or(&[][..], |it| &it.target.images);
    let mut counts = BTreeMap::<_, usize>::new();
    for claim in old.iter().filter(|it| it.is(INITIALIZED) && it.spec.node_class_ref.name == target.node_class) {
        let image = claim.image_id().filter(|id| doubted.iter().all(|it| it != id));
        cloud.image_variant(claim).zip(image).into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| *count);
    let mut images: Images = counts.into_iter().map(|((variant, image), _)| (variant, image.to_owned())).collect();

    // What was good stays so if its successor was never proven, or if the target goes back to it.
    for earlier in earlier.iter() {
        let kept = earlier.good_images.iter().filter(|(_, image)| is_doubted(earlier) || target.images.contains(image));
        images.extend(kept.map(|(variant, image)| (variant.clone(), image.clone())));
    }
    images
}
