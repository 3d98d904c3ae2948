//! The rules, each as a short story on a cloud.

use std::collections::BTreeSet;

use tenon_api::rollout;
use tenon_cloudprovider::{CloudError, Instance, LaunchError, PoolOverlays, Termination};
use tenon_model::{Labels, Overlay, Price, PriceChange, Quantity, Requirement, Resources, keys};
use tokio::time::timeout;

use crate::calls::{BATCH_SIZE, Caller, DEADLINE, eventually};
use crate::test_cloud::TestCloud;

const WHOLE_BATCH: [usize; BATCH_SIZE] = [0, 1, 2];
const FOREIGN_ID: &str = "another-cloud:///zone-a/i-0123456789abcdef0";

/// A rule of the `CloudProvider` trait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A repeated token gives each claim the same instance, and launches nothing.
    RepeatedToken,
    /// So it does in a new process.
    RepeatedTokenAfterRestart,
    /// So it does when a claim of the batch has gone and another has its instance's labels, in either process.
    RepeatedTokenWithClaimsGone,
    /// Another provider's ID is `ForeignProviderId`, and never taken for an instance that is gone.
    ForeignId,
    /// A terminated instance ends up gone, and the others stay.
    Termination,
    /// A launch chooses by the prices that the overlays give, and its instances have the overlays' resources.
    Overlays,
    /// A claim that names an earlier image for its variant boots that one, and any other the NodeClass's.
    GoodImage,
    /// A sold-out offering is passed over or refused, and then shows in the catalog as unavailable.
    SoldOut,
    /// A listing has every instance, or is an error.
    PartialListing,
}

/// How a provider has broken a rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{rule:?}: {cause}")]
pub struct Violation {
    /// The rule.
    pub rule: Rule,
    /// What was seen.
    pub cause: String,
}

impl Rule {
    /// In the order that they are checked. Those that leave the cloud damaged come last.
    pub const ALL: [Self; 9] = [
        Self::RepeatedToken,
        Self::RepeatedTokenAfterRestart,
        Self::RepeatedTokenWithClaimsGone,
        Self::ForeignId,
        Self::Termination,
        Self::Overlays,
        Self::GoodImage,
        Self::SoldOut,
        Self::PartialListing,
    ];

    async fn check(self, cloud: &mut dyn TestCloud) -> Result<(), String> {
        match self {
            Self::RepeatedToken => repeat(cloud, "repeat", &WHOLE_BATCH, false).await,
            Self::RepeatedTokenAfterRestart => repeat(cloud, "restart", &WHOLE_BATCH, true).await,
            Self::RepeatedTokenWithClaimsGone => {
                repeat(cloud, "gone", &WHOLE_BATCH[1..], false).await?;
                repeat(cloud, "gone-restart", &WHOLE_BATCH[1..], true).await
            }
            Self::ForeignId => foreign_id(cloud).await,
            Self::Termination => termination(cloud).await,
            Self::Overlays => overlays(cloud).await,
            Self::GoodImage => good_image(cloud).await,
            Self::SoldOut => sold_out(cloud).await,
            Self::PartialListing => partial_listing(cloud).await,
        }
    }
}

/// Checks every rule on a cloud that nothing else uses, and gives those that are broken. It waits on tokio's clock,
/// which may be paused.
pub async fn check(cloud: &mut dyn TestCloud) -> Vec<Violation> {
    let mut violations = Vec::new();
    for rule in Rule::ALL {
        violations.extend(rule.check(cloud).await.err().map(|cause| Violation { rule, cause }));
    }
    violations
}

fn require(holds: bool, cause: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(cause.into()) }
}

fn ids<'a>(instances: impl IntoIterator<Item = &'a Instance>) -> Vec<&'a str> {
    instances.into_iter().map(|instance| &*instance.provider_id).collect()
}

/// Launches a batch, and then again for the claims at `places`.
async fn repeat(cloud: &mut dyn TestCloud, token: &str, places: &[usize], restarts: bool) -> Result<(), String> {
    let (mut caller, before) = (Caller::restart(cloud).await?, cloud.instance_count());
    let mut batch = caller.claims(token, &caller.zones);
    let first = caller.launched(token, &batch, &WHOLE_BATCH).await?;
    require(BTreeSet::from_iter(ids(&first)).len() == BATCH_SIZE, "two claims got one instance")?;
    if places.len() < BATCH_SIZE {
        // The controller has also got as far as labelling the last claim, so the claims are no longer all alike.
        let labels = first[BATCH_SIZE - 1].labels.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        batch[BATCH_SIZE - 1].metadata.labels.get_or_insert_default().extend(labels);
    }
    if restarts {
        caller = Caller::restart(cloud).await?;
    }
    let second = caller.launched(token, &batch, places).await?;
    let (expected, found) = (ids(places.iter().map(|place| &first[*place])), ids(&second));
    require(found == expected, format!("the claims got {expected:?}, and then {found:?}"))?;
    let launched = cloud.instance_count().saturating_sub(before);
    require(launched == BATCH_SIZE, format!("{BATCH_SIZE} claims caused {launched} instances"))
}

async fn foreign_id(cloud: &mut dyn TestCloud) -> Result<(), String> {
    let (provider, refusal) =
        (Caller::restart(cloud).await?.provider, CloudError::ForeignProviderId(FOREIGN_ID.into()));
    let (found, ended) = (provider.instance(FOREIGN_ID).await, provider.terminate(FOREIGN_ID).await);
    require(found == Err(refusal.clone()), format!("looking it up gave {found:?}"))?;
    require(ended == Err(refusal), format!("terminating it gave {ended:?}"))
}

async fn termination(cloud: &mut dyn TestCloud) -> Result<(), String> {
    let caller = Caller::restart(cloud).await?;
    let launched = caller.launched("end", &caller.claims("end", &caller.zones), &WHOLE_BATCH).await?;
    let (provider, before, ids) = (caller.provider, cloud.instance_count(), ids(&launched));
    eventually(async || match provider.terminate(ids[0]).await {
        Ok(Termination::Gone) => Ok(()),
        other => Err(format!("a termination stays at {other:?}")),
    })
    .await?;
    require(cloud.instance_count() + 1 == before, "`Gone` was said, but the cloud has not lost just one instance")?;
    let (ended, other) = (provider.instance(ids[0]).await, provider.instance(ids[1]).await);
    require(ended == Ok(None), format!("the ended instance is found as {ended:?}"))?;
    require(matches!(other, Ok(Some(_))), format!("a running instance is found as {other:?}"))
}

async fn overlays(cloud: &mut dyn TestCloud) -> Result<(), String> {
    let mut caller = Caller::restart(cloud).await?;
    let capacity = Resources::from_iter([("example.com/device", Quantity::from_units(2))]);
    // Each zone is the cheaper once, so one of the launches goes against the cloud's own order.
    for (zone, token) in caller.zones.clone().into_iter().zip(["overlay-a", "overlay-b"]) {
        let overlay = Overlay {
            requirements: [(keys::ZONE, Requirement::none_of([zone.clone()]))].into_iter().collect(),
            price: Price::from_dollars(Price::MAX_DOLLARS).map(PriceChange::Set),
            capacity: capacity.clone(),
            ..Overlay::default()
        };
        caller.overlays = PoolOverlays::new([overlay], &Labels::default());
        let mut batch = caller.claims(token, &caller.zones);
        let requests = tenon_api::ClaimResources { requests: Some(tenon_api::resource_list(&capacity)) };
        batch.iter_mut().for_each(|claim| claim.spec.resources = Some(requests.clone()));
        for instance in caller.launched(token, &batch, &WHOLE_BATCH).await? {
            require(
                instance.labels.get(keys::ZONE) == Some(&zone),
                format!("an instance is not in {zone}, the cheaper"),
            )?;
            let has_device =
                [&instance.capacity, &instance.allocatable].iter().all(|it| capacity.first_beyond(it).is_none());
            require(has_device, "an instance lacks the overlay's resource")?;
        }
    }
    Ok(())
}

async fn good_image(cloud: &mut dyn TestCloud) -> Result<(), String> {
    let (caller, class) = (Caller::restart(cloud).await?, cloud.node_class());
    if caller.provider.images(&class).is_empty() {
        return Ok(());
    }
    let mut batch = caller.claims("old", &caller.zones);
    let old = caller.launched("old", &batch, &WHOLE_BATCH).await?.remove(0);
    let is_selected = |caller: &Caller| caller.provider.images(&class).contains(&old.image_id);
    require(is_selected(&caller), format!("an instance has {}, which the NodeClass does not name", old.image_id))?;
    cloud.publish_image();
    let caller = Caller::restart(cloud).await?;
    let has_changed = || !is_selected(&caller) && !caller.provider.images(&class).is_empty();
    eventually(async || require(has_changed(), "the NodeClass goes on naming the old image")).await?;

    // The claim is as the controller leaves it after a launch.
    let mut claim = batch.remove(0);
    let labels = old.labels.iter().map(|(key, value)| (key.to_string(), value.to_string()));
    claim.metadata.labels.get_or_insert_default().extend(labels);
    claim.metadata.annotations = Some(old.annotations.clone());
    claim.status.get_or_insert_default().image_id = Some(old.image_id.clone());
    let variant = caller.provider.image_variant(&claim).ok_or("a claim with the old image has no variant")?;
    for (token, named, gets_old) in [("good", &*variant, true), ("other", "another-variant", false)] {
        let (mut batch, images) = (caller.claims(token, &caller.zones), serde_json::json!({named: old.image_id}));
        let annotations = [(rollout::IMAGES.to_owned(), images.to_string())];
        batch.iter_mut().for_each(|claim| claim.metadata.annotations = Some(annotations.clone().into()));
        for Instance { image_id, .. } in caller.launched(token, &batch, &WHOLE_BATCH).await? {
            require((image_id == old.image_id) == gets_old, format!("a claim that names {images} got {image_id}"))?;
        }
    }
    Ok(())
}

async fn sold_out(cloud: &mut dyn TestCloud) -> Result<(), String> {
    let [empty, stocked] = Caller::restart(cloud).await?.zones;
    cloud.sell_out(&empty);

    // A claim with a choice falls back within the one call.
    let caller = Caller::restart(cloud).await?;
    let launched = caller.launched("either", &caller.claims("either", &caller.zones), &WHOLE_BATCH).await?;
    let is_stocked = |instance: &Instance| instance.labels.get(keys::ZONE) == Some(&stocked);
    require(launched.iter().all(is_stocked), format!("an instance is not labelled as in {stocked}"))?;

    // One without a choice is refused for good, so that the controller plans again.
    let before = cloud.instance_count();
    let answers = caller.launch("only", &caller.claims("only", std::slice::from_ref(&empty)), &WHOLE_BATCH).await?;
    let is_refused = answers.iter().all(|answer| matches!(answer, Err(LaunchError::InsufficientCapacity(_))));
    require(is_refused && cloud.instance_count() == before, format!("claims for {empty} got {answers:?}"))?;

    // That plan must not choose it again. Nor may it vanish from the catalog, or the nodes that have it would drift.
    let shown = [caller.is_available(&empty)?, caller.is_available(&stocked)?];
    require(
        shown == [Some(false), Some(true)],
        format!("the catalog has {empty} and {stocked} as available: {shown:?}"),
    )
}

async fn partial_listing(cloud: &mut dyn TestCloud) -> Result<(), String> {
    let caller = Caller::restart(cloud).await?;
    let launched = caller.launched("list", &caller.claims("list", &caller.zones), &WHOLE_BATCH).await?;
    eventually(async || {
        let listed = caller.provider.instances().await.map_err(|error| format!("a listing fails: {error}"))?;
        require(ids(&launched).iter().all(|id| ids(&listed).contains(id)), "an instance is never listed")
    })
    .await?;
    cloud.break_listing();
    // A call that hangs is dropped by the controller, which is as good as an error.
    match timeout(DEADLINE, caller.provider.instances()).await {
        Ok(Ok(listed)) => Err(format!("a listing that could not be finished gave {} instances", listed.len())),
        Ok(Err(_)) | Err(_) => Ok(()),
    }
}
