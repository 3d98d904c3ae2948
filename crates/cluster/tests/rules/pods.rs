//! Which pods need a node, and what they ask of it.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use tenon_model::{Labels, Requirement, keys};

use crate::{DELETED, World, amounts, bound, named, node, owned_by, pod};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn node_terms(terms: &str) -> String {
    format!("spec: {{affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{terms}]}}}}}}}}")
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().copied().collect()
}

#[test]
fn a_live_pod_is_pending_only_when_a_node_is_all_that_it_lacks() {
    assert_eq!(World::live().add(pod("p", "")).pending(), ["p"]);
    for rest in [
        "status: {conditions: []}",
        "status: {phase: Failed}",
        "spec: {schedulingGates: [{name: gate}]}",
        "spec: {nodeName: node}",
        &format!("metadata: {{{DELETED}}}"),
        &format!("metadata: {{{}}}", owned_by("DaemonSet")),
    ] {
        assert!(!World::live().add(pod("p", rest)).0.has_pending(), "{rest}");
    }
}

#[test]
fn a_pod_in_a_file_is_pending_without_kube_schedulers_word() {
    assert_eq!(World::files().add(pod("p", "status: {conditions: []}")).pending(), ["p"]);
}

#[test]
fn pending_pods_come_oldest_first_and_replicas_share_a_profile() {
    let made = |name, year| pod(name, &format!("metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z'}}"));
    let mut world = World::live();
    world.add(made("a", 2002)).add(made("c", 2001)).add(made("b", 2001)).add(made("c", 2001));
    assert_eq!(world.pending(), ["c", "b", "a"]);
    let pending = world.snapshot().pending;
    assert!(Arc::ptr_eq(&pending[0].profile, &pending[2].profile));
}

#[test]
fn old_label_keys_become_the_stable_ones() {
    let shape = World::live().shape("spec: {nodeSelector: {beta.kubernetes.io/arch: arm64}}");
    assert_eq!(shape.node_selector.get(keys::ARCH), Some(&Requirement::one_of(["arm64"])));
}

#[test]
fn an_empty_node_term_matches_no_node() {
    let zone = "{matchExpressions: [{key: zone, operator: In, values: [a]}]}";
    let is_allowed = |terms: &str| {
        World::live().shape(&node_terms(terms)).node_terms.iter().any(|term| term.allow(&labels(&[("zone", "a")])))
    };
    assert!(is_allowed(&format!("{{}}, {zone}")));
    assert!(!is_allowed("{}"));
    assert_eq!(World::live().shape(&node_terms("{}")).node_terms.len(), 1, "no terms would mean no constraint");
}

#[test]
fn label_keys_narrow_a_selector_by_the_pods_own_values() {
    let term = "topologyKey: zone, labelSelector: {}, matchLabelKeys: [rev, absent], mismatchLabelKeys: [tenant]";
    let shape = World::live().shape(&format!(
        "metadata: {{namespace: shop, labels: {{rev: one, tenant: me}}}},
         spec: {{affinity: {{podAntiAffinity: {{{REQUIRED}: [{{{term}}}]}}}}}}"
    ));
    let term = &shape.anti_affinities[0];
    let matches = |(rev, tenant)| term.selector.matches(&labels(&[("rev", rev), ("tenant", tenant)]));
    assert_eq!([("one", "you"), ("one", "me"), ("two", "you")].map(matches), [true, false, false]);
    assert_eq!(["shop", "other"].map(|name| term.namespaces.contains(name, &Default::default())), [true, false]);
}

#[test]
fn a_spread_honors_node_affinity_but_not_taints_by_default() {
    let spread = "{topologyKey: zone, maxSkew: 2, whenUnsatisfiable: ScheduleAnyway}";
    let shape = World::live().shape(&format!("spec: {{topologySpreadConstraints: [{spread}]}}"));
    let spread = &shape.spreads[0];
    assert_eq!((spread.max_skew, spread.min_domains, spread.required), (2, 1, false));
    assert!(spread.honors_node_affinity && !spread.honors_taints);
    assert!(!spread.selector.matches(&Labels::default()), "no selector counts no pod");
}

#[test]
fn host_ports_are_those_of_containers_that_keep_running() {
    let containers = "containers: [{name: a, ports: [{containerPort: 1}, {containerPort: 2, hostPort: 2}]}],
        initContainers: [{name: b, ports: [{containerPort: 3, hostPort: 3}]},
            {name: c, restartPolicy: Always, ports: [{containerPort: 4, hostPort: 4, protocol: UDP}]}]";
    let ports = |network| {
        let shape = World::live().shape(&format!("spec: {{hostNetwork: {network}, {containers}}}"));
        shape.host_ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([ports(false), ports(true)], ["2/TCP 4/UDP", "1/TCP 2/TCP 4/UDP"]);
}

#[test]
fn tolerating_a_hold_does_not_set_a_pod_apart() {
    let steered = World::live().shape("spec: {tolerations: [{key: tenon.sh/hold, value: uid}]}");
    assert_eq!(steered, World::live().shape(""));
}

#[test]
fn a_malformed_pod_is_reported_by_field_and_holds_nobody_up() {
    for (rest, field) in [
        ("spec: {overhead: {cpu: lots}}", "spec.overhead"),
        ("spec: {containers: [{name: c, resources: {limits: {cpu: '-1'}}}]}", "spec.containers[0].resources.limits"),
        ("spec: {tolerations: [{key: k, effect: Never}]}", "spec.tolerations[0].effect"),
        (&node_terms("{matchExpressions: [{key: k, operator: Gt, values: [many]}]}"), "matchExpressions[0].values"),
    ] {
        let mut world = World::live();
        assert!(world.0.apply(&pod("bad", rest)).unwrap_err().to_string().contains(field), "{field}");
        assert!(world.only_reason().contains(field), "{}", world.only_reason());
        assert_eq!(world.add(pod("good", "")).pending(), ["good"]);
    }
}

#[test]
fn a_pod_with_a_resource_claim_or_one_that_shuns_pools_is_ignored() {
    let shunning = node_terms("{matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]}");
    for (rest, reason) in [("spec: {resourceClaims: [{name: gpu}]}", "resource claim gpu"), (&shunning, "without")] {
        assert!(World::live().add(pod("p", rest)).only_reason().contains(reason), "{reason}");
    }
}

#[test]
fn a_pod_that_cannot_be_read_keeps_its_room_if_it_is_bound_and_is_reported_if_not() {
    let mut world = World::live();
    world.add(node("")).add(bound("running", ""));
    for name in ["running", "new"] {
        world.0.unreadable::<Pod>(&pod(name, "").metadata, "a field has the wrong type");
    }
    assert_eq!(world.only_node().requested, amounts("cpu=1 pods=1"));
    assert!(world.only_reason().contains("a field has the wrong type"));
}

#[test]
fn a_daemon_is_sized_by_a_pod_of_its_present_template_if_there_is_one() {
    let cores = |generation: u32| {
        let set = format!(
            "metadata: {{annotations: {{deprecated.daemonset.template.generation: '{generation}'}}}},
             spec: {{selector: {{}}, template: {{spec: {{containers: [{{name: agent}}]}}}}}}"
        );
        let sample = format!("metadata: {{labels: {{pod-template-generation: '1'}}, {}}}", owned_by("DaemonSet"));
        let snapshot = World::live().add(named::<DaemonSet>("owner", &set)).add(bound("p", &sample)).snapshot();
        snapshot.daemons[0].profile.shape.requests.get(keys::CPU).units()
    };
    assert_eq!([cores(1), cores(2)], [1, 0]);
}

#[test]
fn only_the_default_schedulers_pods_of_plain_workloads_may_be_steered() {
    let replica = owned_by("ReplicaSet");
    for (rest, expected) in [
        (format!("metadata: {{{replica}}}, spec: {{schedulerName: default-scheduler}}"), true),
        (format!("metadata: {{{}}}", owned_by("StatefulSet")), true),
        (format!("metadata: {{{}}}", owned_by("Job").replace("apps", "batch")), true),
        (format!("metadata: {{{}}}", owned_by("Workflow")), false),
        (format!("metadata: {{{}}}", owned_by("ReplicationController").replace("apps/", "")), true),
        ("spec: {tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]}".into(), true),
        ("spec: {tolerations: [{key: own, operator: Exists}]}".into(), false),
        (format!("metadata: {{{replica}}}, spec: {{schedulerName: volcano}}"), false),
        (format!("metadata: {{{replica}, annotations: {{kueue.x-k8s.io/workload: w}}}}"), false),
    ] {
        let steering = World::live().add(pod("p", &rest)).0.pod("default", "p").unwrap().steering;
        assert_eq!(steering.is_allowed && steering.has_safe_owner, expected, "{rest}");
    }
}

#[test]
fn a_daemon_tolerates_what_its_template_does_whatever_admission_adds() {
    let set = "metadata: {annotations: {deprecated.daemonset.template.generation: '1'}},
        spec: {selector: {}, template: {spec: {containers: [{name: agent}]}}}";
    let owner = owned_by("DaemonSet");
    let sample = format!(
        "metadata: {{labels: {{pod-template-generation: '1'}}, {owner}}}, spec: {{tolerations: [{{key: gpu}}]}}"
    );
    let snapshot = World::live().add(named::<DaemonSet>("owner", set)).add(bound("p", &sample)).snapshot();
    assert!(snapshot.daemons[0].profile.shape.tolerations.iter().all(|it| it.key.as_deref() != Some("gpu")));
}

#[test]
fn a_toleration_may_compare_numbers() {
    let tolerates = |operator: &str, value: &str| {
        let shape =
            World::live().shape(&format!("spec: {{tolerations: [{{key: sla, operator: {operator}, value: '900'}}]}}"));
        let taint =
            tenon_model::Taint { key: "sla".into(), value: value.into(), effect: tenon_model::Effect::NoSchedule };
        taint.is_tolerated_by(&shape.tolerations)
    };
    assert_eq!(
        ["950", "900", "80", "0950", "high"].map(|value| tolerates("Gt", value)),
        [true, false, false, false, false]
    );
    assert_eq!(["950", "900", "80"].map(|value| tolerates("Lt", value)), [false, false, true]);
}

#[test]
fn a_pod_without_a_spread_gets_the_default_one_over_what_its_services_and_its_owner_select() {
    let constraint = crate::object(&["maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule"]);
    let mut world = World::live();
    world.0.set_default_spreads(vec![tenon_cluster::default_spread(&constraint).unwrap()]);
    let selected = |world: &mut World| {
        let spreads = world.snapshot().pending[0].profile.shape.spreads.clone();
        let keys = spreads.iter().flat_map(|it| it.selector.needs().unwrap()).map(|(key, _)| key.to_string());
        keys.collect::<Vec<_>>().join(" ")
    };
    let labels = "labels: {app: web, hash: h, tier: front}";
    assert_eq!(selected(world.add(pod("p", &format!("metadata: {{{labels}}}")))), "");
    for (name, selector) in [("own", "app: web"), ("other", "app: db, role: x")] {
        world.add(named::<k8s_openapi::api::core::v1::Service>(name, &format!("spec: {{selector: {{{selector}}}}}")));
    }
    assert_eq!(selected(&mut world), "app");
    let set = "spec: {selector: {matchLabels: {hash: h}}, template: {spec: {containers: []}}}";
    world.add(pod("p", &format!("metadata: {{{labels}, {}}}", owned_by("ReplicaSet"))));
    assert_eq!(selected(world.add(named::<k8s_openapi::api::apps::v1::ReplicaSet>("owner", set))), "app hash");

    let own =
        "maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {tier: a}}";
    assert_eq!(
        selected(
            world.add(pod("p", &format!("metadata: {{{labels}}}, spec: {{topologySpreadConstraints: [{{{own}}}]}}")))
        ),
        "tier"
    );
}
