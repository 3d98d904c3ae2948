//! The record on a claim that makes its launch safe to repeat.

use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_cloudprovider::LaunchToken;
use tenon_runtime::Random;

use crate::objects::ObjectExt;

/// Holds `v1/ID/PLACE/SIZE/CLAIM`. The claim's name is there so that a copy of a claim does not share its instance.
pub(crate) const ANNOTATION: &str = LaunchToken::ANNOTATION;
/// A batch waits for the last of its claims to be written, and fails as one.
const MAX_BATCH: usize = 100;
const ID_LENGTH: usize = 24;

/// A claim's part in a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TokenAnnotation<'a> {
    pub(crate) id: &'a str,
    pub(crate) place: usize,
    pub(crate) size: usize,
}

impl<'a> TokenAnnotation<'a> {
    pub(crate) fn of(claim: &'a NodeClaim) -> Option<Self> {
        let ["v1", id, place, size, name] = claim.annotation(ANNOTATION)?.splitn(5, '/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let annotation = Self { id, place: place.parse().ok()?, size: size.parse().ok()? };
        let is_id = id.len() == ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        (is_id && name == claim.name() && annotation.place < annotation.size && annotation.size <= MAX_BATCH)
            .then_some(annotation)
    }

    /// The finalizer goes with it, since from here on there may be an instance.
    pub(crate) fn record(self, claim: &mut NodeClaim) {
        let text = format!("v1/{}/{}/{}/{}", self.id, self.place, self.size, claim.name());
        claim.annotations_mut().insert(ANNOTATION.into(), text);
        claim.add_finalizer();
    }
}

/// Claims that one call can launch.
pub(crate) struct Batch {
    pub(crate) id: String,
    pub(crate) claims: Vec<NodeClaim>,
}

/// Groups like claims, and records a new token on each group.
pub(crate) fn batches(claims: impl IntoIterator<Item = NodeClaim>, random: &Random) -> Vec<Batch> {
    let mut batches = Vec::<Batch>::new();
    for claim in claims {
        let is_like = |first: &NodeClaim| {
            let steering = [tenon_model::keys::PREFERRED_ZONE, tenon_api::rollout::IMAGES];
            steering.iter().all(|key| first.annotation(key) == claim.annotation(key))
                && first.spec.resources == claim.spec.resources
                && are_alike(first, &claim)
        };
        let takes = |batch: &&mut Batch| batch.claims.len() < MAX_BATCH && batch.claims.first().is_some_and(is_like);
        match batches.iter_mut().rev().find(takes) {
            Some(batch) => batch.claims.push(claim),
            None => batches.push(Batch { id: random.letters(ID_LENGTH), claims: vec![claim] }),
        }
    }
    for Batch { id, claims } in &mut batches {
        let size = claims.len();
        claims.iter_mut().enumerate().for_each(|(place, claim)| TokenAnnotation { id, place, size }.record(claim));
    }
    batches
}

fn are_alike(a: &NodeClaim, b: &NodeClaim) -> bool {
    a.labels() == b.labels() && a.spec == b.spec
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(index: usize, team: &str) -> NodeClaim {
        let mut claim = NodeClaim::new(&format!("claim-{index}"), Default::default());
        claim.labels_mut().insert("team".into(), team.into());
        claim
    }

    #[test]
    fn only_like_claims_share_a_token_and_each_has_a_place_of_its_own() {
        let claims = (0..150).map(|index| claim(index, if index == 7 { "b" } else { "a" }));
        let batches = batches(claims, &Random::new(1));
        assert_eq!(batches.iter().map(|batch| batch.claims.len()).collect::<Vec<_>>(), [MAX_BATCH, 1, 49]);
        for Batch { id, claims } in &batches {
            for (place, claim) in claims.iter().enumerate() {
                assert_eq!(TokenAnnotation::of(claim), Some(TokenAnnotation { id, place, size: claims.len() }));
                assert!(claim.has_finalizer());
            }
        }
    }

    #[test]
    fn claims_that_prefer_different_zones_are_launched_apart() {
        let preferring = |(index, zone): (usize, &str)| {
            let mut claim = claim(index, "a");
            claim.annotations_mut().insert(tenon_model::keys::PREFERRED_ZONE.into(), zone.into());
            claim
        };
        let batches = batches(["a", "b", "a"].into_iter().enumerate().map(preferring), &Random::new(1));
        assert_eq!(batches.iter().map(|batch| batch.claims.len()).collect::<Vec<_>>(), [2, 1]);
    }

    #[test]
    fn a_copied_or_damaged_token_is_no_token() {
        let mut copy = batches([claim(0, "a")], &Random::new(1)).remove(0).claims.remove(0);
        copy.metadata.name = Some("copy".into());
        assert_eq!(TokenAnnotation::of(&copy), None);
        let id = "b".repeat(ID_LENGTH);
        for text in ["", "v1/x/0/1/copy", &format!("v1/{id}/1/1/copy"), &format!("v1/{id}/0/9999/copy")] {
            copy.annotations_mut().insert(ANNOTATION.into(), text.into());
            assert_eq!(TokenAnnotation::of(&copy), None, "{text}");
        }
    }
}
