//! The conformance suite finds each fault that is planted in the example.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use tenon_api::{NodeClaim, NodeClassRef};
use tenon_cloudprovider::{
    CloudError, CloudProvider, Instance, LaunchError, LaunchToken, NodeClassState, PoolOverlays, Termination,
};
use tenon_conformance::{Rule, TestCloud};

use crate::directory::Directory;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// Each call has a token of its own.
    IgnoresToken,
    /// A token counts only within one process.
    ForgetsToken,
    /// A repeat is answered rightly, but also launches an instance that nobody is told of.
    LeaksOnRepeat,
    /// Claims are told apart by their order in the call, not by their place in the batch.
    IgnoresPlaces,
    ForeignIsNotFound,
    ForeignIsTerminated,
    TerminatesNothing,
    IgnoresOverlays,
    IgnoresGoodImage,
    NeverUpdatesCatalog,
    /// A shortage is reported as something that may pass.
    ShortageIsUnknownOutcome,
    HidesListingError,
    ListsNothing,
}

struct FaultyProvider {
    sound: Arc<dyn CloudProvider>,
    fault: Fault,
    process: usize,
    calls: AtomicUsize,
    first_state: NodeClassState,
}

#[async_trait]
impl CloudProvider for FaultyProvider {
    fn name(&self) -> &'static str {
        "faulty"
    }

    fn serves(&self, class: &NodeClassRef) -> bool {
        self.sound.serves(class)
    }

    fn node_class(&self, class: &NodeClassRef) -> NodeClassState {
        if self.fault == Fault::NeverUpdatesCatalog { self.first_state.clone() } else { self.sound.node_class(class) }
    }

    async fn launch(
        &self,
        token: &LaunchToken,
        claims: &[Arc<NodeClaim>],
        overlays: &PoolOverlays,
    ) -> Vec<Result<Instance, LaunchError>> {
        let (mut token, call) = (token.clone(), self.calls.fetch_add(1, Ordering::Relaxed));
        let overlays = if self.fault == Fault::IgnoresOverlays { &PoolOverlays::default() } else { overlays };
        let plain = |claim: &Arc<NodeClaim>| {
            let mut claim = NodeClaim::clone(claim);
            claim.metadata.annotations.take_if(|_| self.fault == Fault::IgnoresGoodImage);
            Arc::new(claim)
        };
        let claims = &Vec::from_iter(claims.iter().map(plain));
        match self.fault {
            Fault::IgnoresToken => token.id += &format!("-{}-{call}", self.process),
            Fault::ForgetsToken => token.id += &format!("-{}", self.process),
            Fault::IgnoresPlaces => token.places = (0..claims.len()).collect(),
            Fault::LeaksOnRepeat if call > 0 => {
                self.sound
                    .launch(&LaunchToken { id: format!("{}-leak", token.id), ..token.clone() }, claims, overlays)
                    .await;
            }
            _ => {}
        }
        let blur = |error: LaunchError| match self.fault {
            Fault::ShortageIsUnknownOutcome => {
                CloudError::Failed { reason: "Failed".into(), message: error.to_string() }.into()
            }
            _ => error,
        };
        self.sound.launch(&token, claims, overlays).await.into_iter().map(|answer| answer.map_err(blur)).collect()
    }

    fn images(&self, class: &NodeClassRef) -> Vec<String> {
        self.sound.images(class)
    }

    fn image_variant(&self, claim: &NodeClaim) -> Option<String> {
        self.sound.image_variant(claim)
    }

    async fn instance(&self, provider_id: &str) -> Result<Option<Instance>, CloudError> {
        match self.sound.instance(provider_id).await {
            Err(_) if self.fault == Fault::ForeignIsNotFound => Ok(None),
            answer => answer,
        }
    }

    async fn instances(&self) -> Result<Vec<Instance>, CloudError> {
        match (self.fault, self.sound.instances().await) {
            (Fault::HidesListingError, Err(_)) | (Fault::ListsNothing, Ok(_)) => Ok(Vec::new()),
            (_, answer) => answer,
        }
    }

    async fn terminate(&self, provider_id: &str) -> Result<Termination, CloudError> {
        match self.fault {
            Fault::TerminatesNothing => self.sound.instance(provider_id).await.map(|_| Termination::Gone),
            Fault::ForeignIsTerminated => self.sound.terminate(provider_id).await.or(Ok(Termination::Gone)),
            _ => self.sound.terminate(provider_id).await,
        }
    }
}

struct FaultyCloud {
    directory: Directory,
    fault: Fault,
    processes: usize,
}

#[async_trait(?Send)]
impl TestCloud for FaultyCloud {
    fn node_class(&self) -> NodeClassRef {
        self.directory.node_class()
    }

    async fn restart_provider(&mut self) -> Arc<dyn CloudProvider> {
        self.processes += 1;
        let sound = self.directory.restart_provider().await;
        let first_state = sound.node_class(&self.node_class());
        Arc::new(FaultyProvider { sound, fault: self.fault, process: self.processes, calls: 0.into(), first_state })
    }

    fn instance_count(&self) -> usize {
        self.directory.instance_count()
    }

    fn publish_image(&mut self) {
        self.directory.publish_image();
    }

    fn sell_out(&mut self, zone: &str) {
        self.directory.sell_out(zone);
    }

    fn break_listing(&mut self) {
        self.directory.break_listing();
    }
}

#[tokio::test(start_paused = true)]
async fn each_planted_fault_breaks_its_own_rules_and_no_other() {
    use Rule::{
        ForeignId, PartialListing, RepeatedToken, RepeatedTokenAfterRestart, RepeatedTokenWithClaimsGone, SoldOut,
    };
    let planted: [(Fault, &[Rule]); 13] = [
        (Fault::IgnoresToken, &[RepeatedToken, RepeatedTokenAfterRestart, RepeatedTokenWithClaimsGone]),
        (Fault::ForgetsToken, &[RepeatedTokenAfterRestart, RepeatedTokenWithClaimsGone]),
        (Fault::LeaksOnRepeat, &[RepeatedToken, RepeatedTokenWithClaimsGone]),
        (Fault::IgnoresPlaces, &[RepeatedTokenWithClaimsGone]),
        (Fault::ForeignIsNotFound, &[ForeignId]),
        (Fault::ForeignIsTerminated, &[ForeignId]),
        (Fault::TerminatesNothing, &[Rule::Termination]),
        (Fault::IgnoresOverlays, &[Rule::Overlays]),
        (Fault::IgnoresGoodImage, &[Rule::GoodImage]),
        (Fault::NeverUpdatesCatalog, &[SoldOut]),
        (Fault::ShortageIsUnknownOutcome, &[SoldOut]),
        (Fault::HidesListingError, &[PartialListing]),
        (Fault::ListsNothing, &[PartialListing]),
    ];
    assert!(Rule::ALL.iter().all(|rule| planted.iter().any(|(_, broken)| broken.contains(rule))));
    for (fault, expected) in planted {
        let violations =
            tenon_conformance::check(&mut FaultyCloud { directory: Directory::new(), fault, processes: 0 }).await;
        let broken: Vec<Rule> = violations.iter().map(|violation| violation.rule).collect();
        assert_eq!(broken, expected, "{fault:?}: {violations:#?}");
    }
}
