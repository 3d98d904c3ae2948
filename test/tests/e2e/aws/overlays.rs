//! A NodeOverlay, from its CRD to the fleet that EC2 is asked for.

use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_api::names::annotation::{DISKS_COUNTED, PRICE_OVERLAY_APPLIED};
use tenon_api::{NodeOverlay, OptionalKind};
use tenon_e2e::{condition, deployment, label};
use tenon_model::keys::INSTANCE_TYPE;

use super::Aws;

const TEMPLATE: &str = "requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m6a, m6i]}]";

fn overlay(name: &str, mut spec: Value) -> Value {
    if spec["requirements"].is_null() {
        spec["requirements"] =
            json!([{"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": ["m6a"]}]);
    }
    json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name}, "spec": spec})
}

impl Aws {
    /// Makes a pod that needs a node of its own, and gives the type that EC2 launches and the fleet's strategy.
    fn launch_for_a_pod(&self, name: &str, market: &str) -> (String, String) {
        let known: Vec<_> = self.cluster.claims().iter().map(ResourceExt::name_any).collect();
        let selector = format!("nodeSelector: {{karpenter.sh/capacity-type: {market}}}");
        self.cluster.apply(deployment(name, 1).requests("cpu: 1500m").template(&selector));
        let is_new = |claim: &tenon_api::NodeClaim| !known.contains(&claim.name_any());
        let planned = self.cluster.wait_for("a claim is planned", || self.cluster.claims().into_iter().find(is_new));
        let (claim, instance) = self.instance_of(&planned.name_any());
        // The claim allows both families, so the choice was EC2's.
        let fleet = self.fleets_of("default").pop().unwrap().params;
        let overrides = fleet.list("LaunchTemplateConfigs").into_iter().flat_map(|config| config.list("Overrides"));
        let asked: Vec<_> = overrides.map(|it| it.get("InstanceType").to_owned()).collect();
        assert!(["m6a.large", "m6i.large"].iter().all(|name| asked.iter().any(|it| it == name)), "{asked:?}");
        let strategy =
            ["OnDemandOptions", "SpotOptions"].map(|it| fleet.get(&format!("{it}.AllocationStrategy"))).concat();
        let marks = [PRICE_OVERLAY_APPLIED, DISKS_COUNTED].map(|key| claim.annotations().contains_key(key));
        assert_eq!((marks, label(&claim, INSTANCE_TYPE)), ([name != "before", true], &*instance.instance_type));
        (instance.instance_type, strategy)
    }

    fn wait_for_overlay(&self, name: &str, reason: &str) {
        self.cluster.wait_until(&format!("overlay {name} has the reason {reason}"), || {
            let verdict = self.cluster.get::<NodeOverlay>(name).and_then(|it| condition(&it, "ValidationSucceeded"));
            verdict.is_some_and(|verdict| verdict.reason == reason)
        });
    }

    /// The API server and the reader of files refuse the same specs.
    fn check_admission(&self) {
        let requirement = |operator: &str| json!({"requirements": [{"key": "a", "operator": operator, "values": []}]});
        let adjustments = [("-100%", true), ("+.5", true), ("-99.9%", true), ("-101%", false), ("10%", false)];
        let others = [
            (json!({"price": "0.25", "weight": 10_000, "capacity": {"hugepages-2Mi": "1Gi"}}), true),
            (json!({"requirements": [{"key": "karpenter.sh/nodepool", "operator": "Exists"}]}), true),
            (json!({"price": "-1"}), false),
            (json!({"price": "1", "priceAdjustment": "+1"}), false),
            (json!({"weight": 10_001}), false),
            (json!({"capacity": {"memory": "1Gi"}}), false),
            (requirement("In"), false),
            (requirement("NotIn"), false),
            (requirement("Gt"), false),
        ];
        let adjustments = adjustments.map(|(text, is_valid)| (json!({"priceAdjustment": text}), is_valid));
        self.cluster.runtime().block_on(async {
            let api = kube::Api::<NodeOverlay>::all(kube::Client::try_from(self.cluster.config()).unwrap());
            let dry_run = kube::api::PostParams { dry_run: true, field_manager: None };
            for (spec, is_valid) in adjustments.into_iter().chain(others) {
                let object: NodeOverlay = serde_json::from_value(overlay("tried", spec.clone())).unwrap();
                let verdicts = [api.create(&dry_run, &object).await.is_ok(), object.validate().is_ok()];
                assert_eq!(verdicts, [is_valid; 2], "{spec}");
            }
        });
    }
}

#[test]
fn an_overlay_moves_launches_to_another_family() {
    let aws = Aws::start();
    aws.world().offer(|name| ["m6a.large", "m6i.large"].contains(&name));
    let _tenon = aws.tenon().flag("feature-gates", "NodeOverlay=true").start();
    assert_eq!(aws.validate("default", "{}", TEMPLATE).status, "True");
    aws.check_admission();
    assert_eq!(aws.launch_for_a_pod("before", "spot"), ("m6a.large".into(), "price-capacity-optimized".into()));

    aws.cluster.apply(overlay("licence", json!({"priceAdjustment": "+50%"})));
    aws.cluster.apply(overlay("earlier", json!({"price": "0.001"})));
    aws.wait_for_overlay("licence", "ValidationSucceeded");
    aws.wait_for_overlay("earlier", "Conflict");
    assert_eq!(aws.launch_for_a_pod("listed", "on-demand"), ("m6i.large".into(), "prioritized".into()));
    assert_eq!(aws.launch_for_a_pod("spare", "spot"), ("m6i.large".into(), "capacity-optimized-prioritized".into()));
    aws.assert_within_policy();
}
