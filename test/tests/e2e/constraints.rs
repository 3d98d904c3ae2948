//! kube-scheduler binds pods with each kind of constraint to the nodes that were made for them.
//!
//! kube-scheduler is the judge of the hard constraints: on a wrong node, a pod stays pending and the node stays empty.

use std::collections::BTreeSet;

use tenon_e2e::{Cluster, Manifest, Tenon, daemon_set, deployment, label, names, node_name, pool};
use tenon_model::keys::{ARCH, CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, ZONE};

/// A workload with a pool to itself, so that no other case's nodes can serve it.
struct Case {
    name: &'static str,
    pool: Manifest,
    replicas: usize,
    workload: Manifest,
    /// A label, and the values that it must have over the case's nodes.
    expected: Option<(&'static str, &'static [&'static str])>,
}

impl Case {
    fn new(name: &'static str, replicas: usize) -> Self {
        let workload = deployment(name, replicas).template(&format!("nodeSelector: {{{NODE_POOL}: {name}}}"));
        Self { name, pool: pool(name), replicas, workload, expected: None }
    }

    fn pool(self, edit: impl FnOnce(Manifest) -> Manifest) -> Self {
        Self { pool: edit(self.pool), ..self }
    }

    fn workload(self, edit: impl FnOnce(Manifest) -> Manifest) -> Self {
        Self { workload: edit(self.workload), ..self }
    }

    fn pods(self, spec: &str) -> Self {
        self.workload(|workload| workload.template(spec))
    }

    /// `terms` is a list of lists of expressions.
    fn node_affinity(self, terms: &[&str]) -> Self {
        let terms: Vec<_> = terms.iter().map(|expressions| format!("{{matchExpressions: [{expressions}]}}")).collect();
        self.pods(&format!("affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{}]}}}}}}", terms.join(",")))
    }

    fn pod_term(self, kind: &str, key: &str, app: &str) -> Self {
        let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}}}");
        self.pods(&format!("affinity: {{{kind}: {{{REQUIRED}: [{term}]}}}}"))
    }

    /// Without `minDomains`, kube-scheduler would put every pod on the first node that is ready.
    fn spread(self, key: &str, domains: usize) -> Self {
        let rule = format!("maxSkew: 1, minDomains: {domains}, whenUnsatisfiable: DoNotSchedule, topologyKey: {key}");
        let selector = format!("labelSelector: {{matchLabels: {{app: {}}}}}", self.name);
        self.pods(&format!("topologySpreadConstraints: [{{{rule}, {selector}}}]"))
    }

    fn expect(self, key: &'static str, values: &'static [&'static str]) -> Self {
        Self { expected: Some((key, values)), ..self }
    }
}

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const ALL_ZONES: &[&str] = &["fake-1a", "fake-1b", "fake-1c"];

fn run(cluster: &Cluster, cases: &[Case]) -> Tenon {
    cluster.apply(cases.iter().map(|case| format!("{}{}", case.pool, case.workload)).collect::<String>());
    cases.iter().for_each(|case| cluster.wait_for_unschedulable(case.name, case.replicas));
    let tenon = cluster.tenon().start();
    let pods: Vec<_> = cases.iter().map(|case| cluster.wait_for_running(case.name, case.replicas)).collect();
    cluster.wait_for_ready_claims();

    for (case, pods) in cases.iter().zip(pods) {
        let mut nodes = cluster.nodes();
        nodes.retain(|node| label(node, NODE_POOL) == case.name);
        let used: BTreeSet<_> = pods.iter().filter_map(node_name).map(str::to_owned).collect();
        assert_eq!(used, names(&nodes), "{}: every node has a pod", case.name);
        if let Some((key, expected)) = case.expected {
            let values: BTreeSet<_> = nodes.iter().map(|node| label(node, key)).collect();
            assert_eq!(Vec::from_iter(values), expected, "{}: {key}", case.name);
        }
    }
    tenon
}

#[test]
fn pods_get_nodes_with_the_labels_and_taints_that_they_need() {
    let cores = |operator, value| format!("{{key: fake.tenon.sh/cpu, operator: {operator}, values: ['{value}']}}");
    let in_zone = |zone| format!("{{key: {ZONE}, operator: In, values: [{zone}]}}");
    let prefer = |zone| {
        let term = format!("{{weight: 1, preference: {{matchExpressions: [{}]}}}}", in_zone(zone));
        format!("affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
    };
    let cases = [
        Case::new("selector", 2).pods("nodeSelector: {kubernetes.io/arch: amd64}").expect(ARCH, &["amd64"]),
        Case::new("alias", 1)
            .pods("nodeSelector: {failure-domain.beta.kubernetes.io/zone: fake-1b}")
            .expect(ZONE, &["fake-1b"]),
        Case::new("not-in", 1)
            .node_affinity(&["{key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}"])
            .expect(CAPACITY_TYPE, &["on-demand"]),
        Case::new("bounds", 1)
            .node_affinity(&[&format!("{}, {}", cores("Gt", 4), cores("Lt", 16))])
            .expect("fake.tenon.sh/cpu", &["8"]),
        Case::new("second-term", 1).node_affinity(&[&in_zone("mars"), &in_zone("fake-1c")]).expect(ZONE, &["fake-1c"]),
        Case::new("preferred", 1).pods(&prefer("fake-1b")).expect(ZONE, &["fake-1b"]),
        Case::new("relaxed", 1).pods(&prefer("mars")),
        Case::new("pool-label", 1)
            .pool(|pool| pool.template_metadata("labels: {team: blue}"))
            .node_affinity(&["{key: team, operator: Exists}, {key: other, operator: DoesNotExist}"]),
        Case::new("pool-choice", 1)
            .pool(|pool| pool.template("requirements: [{key: tier, operator: In, values: [gold, silver]}]"))
            .pods("nodeSelector: {tier: silver}"),
        Case::new("tainted", 1)
            .pool(|pool| pool.template("taints: [{key: dedicated, value: db, effect: NoSchedule}]"))
            .pods("tolerations: [{key: dedicated, value: db}]"),
        Case::new("soft-taint", 1).pool(|pool| pool.template("taints: [{key: spare, effect: PreferNoSchedule}]")),
    ];
    let cluster = Cluster::start();
    let _tenon = run(&cluster, &cases);
}

#[test]
fn pods_get_nodes_with_room_for_all_that_they_and_the_daemons_ask_for() {
    let cluster = Cluster::start();
    let agent = daemon_set("agent").requests("cpu: 1500m").template("nodeSelector: {karpenter.sh/nodepool: daemon}");
    cluster.apply(agent);
    let init =
        |more| format!("initContainers: [{{name: init, image: x, resources: {{requests: {{cpu: 1600m}}}}, {more}}}]");
    let cases = [
        Case::new("memory", 1).workload(|workload| workload.requests("memory: 100Gi")),
        Case::new("gpu", 1)
            .workload(|workload| workload.container("resources: {limits: {nvidia.com/gpu: 1}}"))
            .expect(INSTANCE_TYPE, &["gpu-8"]),
        Case::new("init", 1).pods(&init("")).expect("fake.tenon.sh/cpu", &["2"]),
        Case::new("sidecar", 1).pods(&init("restartPolicy: Always")).expect("fake.tenon.sh/cpu", &["4"]),
        Case::new("pod-level", 1).pods("resources: {requests: {cpu: '3'}}").expect("fake.tenon.sh/cpu", &["4"]),
        Case::new("host-port", 3).workload(|workload| workload.container("ports: [{containerPort: 80, hostPort: 80}]")),
        Case::new("daemon", 1).expect("fake.tenon.sh/cpu", &["4"]),
    ];
    let _tenon = run(&cluster, &cases);
    cluster.wait_for_running("agent", 1);
}

#[test]
fn pods_get_nodes_in_the_places_that_spread_and_affinity_allow() {
    let cases = [
        Case::new("zone-spread", 6).spread(ZONE, 3).expect(ZONE, ALL_ZONES),
        Case::new("price-spread", 2).spread(CAPACITY_TYPE, 2).expect(CAPACITY_TYPE, &["on-demand", "spot"]),
        Case::new("host-spread", 3).spread("kubernetes.io/hostname", 3),
        Case::new("host-apart", 3).workload(Manifest::one_per_node),
        Case::new("zone-apart", 3).pod_term("podAntiAffinity", ZONE, "zone-apart").expect(ZONE, ALL_ZONES),
        Case::new("together", 5).pod_term("podAffinity", "kubernetes.io/hostname", "together"),
        Case::new("anchor", 1).pods("nodeSelector: {topology.kubernetes.io/zone: fake-1b}"),
        Case::new("follower", 2).pod_term("podAffinity", ZONE, "anchor").expect(ZONE, &["fake-1b"]),
    ];
    let cluster = Cluster::start();
    let _tenon = run(&cluster, &cases);
}
