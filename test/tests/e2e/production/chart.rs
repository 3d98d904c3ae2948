//! The chart, rendered and installed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::Value;
use tenon_e2e::{Cluster, Crds, RELEASE, chart, deployment, names, pool, program, repository, tenon_binary};

use super::outcome;

fn render(template: &str, values: &str) -> Result<Value, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values).unwrap();
    let mut helm = program("helm");
    helm.args(["template", "--show-only", &format!("templates/{template}.yaml"), "--values"]).arg(file.path());
    match outcome(helm.arg(chart())) {
        (0, text) => Ok(serde_saphyr::from_str(&text).unwrap()),
        (_, error) => Err(error),
    }
}

fn variables(values: &str) -> BTreeMap<String, String> {
    let deployment = render("deployment", values).unwrap();
    let env = deployment.pointer("/spec/template/spec/containers/0/env").unwrap().as_array().unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let variables: BTreeMap<_, _> = env.iter().map(|it| (text(&it["name"]), text(&it["value"]))).collect();
    assert_eq!(variables.len(), env.len());
    variables
}

#[test]
fn karpenters_values_give_karpenters_variables() {
    let found = variables(
        "logLevel: debug
controller: {env: [{name: BATCH_MAX_DURATION, value: 3s}], metrics: {port: 9000}}
settings:
  clusterName: '0123'
  clusterEndpoint: ''
  isolatedVPC: true
  reservedENIs: '1'
  vmMemoryOverheadPercent: 0.08
  batchMaxDuration: 20s
  kubeClientQPS: 10000000
  featureGates: {spotToSpotConsolidation: true, reservedCapacity: false}",
    );
    let expected = [
        ("LOG_LEVEL", "debug"),
        ("METRICS_PORT", "9000"),
        ("CLUSTER_NAME", "0123"),
        ("ISOLATED_VPC", "true"),
        ("RESERVED_ENIS", "1"),
        ("VM_MEMORY_OVERHEAD_PERCENT", "0.08"),
        ("BATCH_MAX_DURATION", "3s"),
        ("KUBE_CLIENT_QPS", "10000000"),
        ("FEATURE_GATES", "ReservedCapacity=false,SpotToSpotConsolidation=true"),
    ];
    expected.iter().for_each(|(name, value)| assert_eq!(found[*name], *value, "{name}"));
    assert!(!found.contains_key("CLUSTER_ENDPOINT"));
}

#[test]
fn gates_get_the_names_that_the_controller_knows_and_dra_gates_imply_their_flag() {
    let names = ["FEATURE_GATES", "AWS_FEATURE_GATES", "IGNORE_DRA_REQUESTS", "LEGACY_NODE_REPAIR"];
    for (settings, expected) in [
        (
            "ignoreDRARequests: null, legacyNodeRepair: true, awsFeatureGates: {nodeClassCEL: true, draEFA: null}",
            ["ReservedCapacity=true", "NodeClassCEL=true", "", "true"],
        ),
        ("enableDRA: true", ["ReservedCapacity=true", "DRAEFA=true,DRANVIDIAGPU=true", "false", ""]),
        (
            "ignoreDRARequests: true, awsFeatureGates: {draNVIDIAGPU: true, rebootForRepair: 'false'}",
            ["ReservedCapacity=true", "DRANVIDIAGPU=true,RebootForRepair=false", "false", ""],
        ),
        ("featureGates: {terminateFirstDrift: true}", ["ReservedCapacity=true,TerminateFirstDrift=true", "", "", ""]),
    ] {
        let found = variables(&format!("settings: {{clusterName: c, {settings}}}"));
        assert_eq!(names.map(|name| found.get(name).map_or("", String::as_str)), expected, "{settings}");
    }
}

#[test]
fn ignoring_requests_sets_the_flag_and_takes_the_rights_on_them_away() {
    for is_set in [false, true] {
        let set = format!("settings.clusterName=c,settings.ignoreProvisioningRequests={is_set}");
        let (code, text) = outcome(program("helm").args(["template", "--set", &set]).arg(chart()));
        assert_eq!((code, text.contains("provisioningrequests")), (0, !is_set));
        let found = variables(&format!("settings: {{clusterName: c, ignoreProvisioningRequests: {is_set}}}"));
        assert_eq!(found["IGNORE_PROVISIONING_REQUESTS"], is_set.to_string());
    }
}

/// What Karpenter's values file has that Tenon's has not.
const KARPENTERS_DEFAULTS: &str = "
controller:
  image:
    repository: public.ecr.aws/karpenter/controller
    tag: 1.14.1
    digest: sha256:723130949e4cab989461ff07d1be4cd781d63515432494641b33c235f300ae23
  securityContext: {appArmorProfile: {}, seLinuxOptions: {}, seccompProfile: {}}
podSecurityContext: {appArmorProfile: {}}";

#[test]
fn karpenters_values_file_renders_as_it_is_with_tenons_image_and_the_api_server_takes_it() {
    let cluster = Cluster::start_with(Crds::None);
    let upstream = repository().join("../shared/data/upstream/next-values.yaml");
    let files = [cluster.file("defaults.yaml", KARPENTERS_DEFAULTS), upstream];
    let version = env!("CARGO_PKG_VERSION");
    for file in files.iter().filter(|file| file.exists()) {
        for (set, image) in [
            ("replicas=2", format!("tenon:{version}")),
            ("settings.clusterName=c", format!("tenon:{version}")),
            ("settings.clusterName=c,controller.image.repository=own/tenon", format!("own/tenon:{version}")),
            (
                "settings.clusterName=c,controller.image.repository=own/tenon,controller.image.tag=v7",
                "own/tenon:v7".into(),
            ),
        ] {
            let (code, text) =
                outcome(program("helm").args(["template", "--set", set, "--values"]).arg(file).arg(chart()));
            assert_eq!(code, 0, "{set}: {text}");
            assert!(text.contains(&format!("image: \"{image}\"")), "{set}: {text}");
            cluster.kubectl(&format!("apply --dry-run=server -f {}", cluster.file("rendered.yaml", text).display()));
        }
    }
}

#[test]
fn every_setting_is_a_variable_that_the_controller_reads() {
    let schema: Value = serde_json::from_str(&fs::read_to_string(chart().join("values.schema.json")).unwrap()).unwrap();
    let mut settings = schema.pointer("/properties/settings/properties").unwrap().as_object().unwrap().clone();
    // The variable of these two is accepted with no effect, and so is not in the help.
    settings.retain(|name, rule| !["ignoreDRARequests", "enableDRA"].contains(&&**name) && !rule["type"].is_array());
    for rule in settings.values_mut() {
        *rule = match rule["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
            Some("switch") => true.into(),
            Some("duration") => "1m".into(),
            _ => rule["enum"].get(0).cloned().unwrap_or("1".into()),
        };
    }
    let found = variables(&serde_json::json!({"settings": settings}).to_string());
    assert!(found.len() > settings.len());
    let (_, help) = outcome(program(tenon_binary()).args(["controller", "--help"]));
    let words: BTreeSet<&str> = help.split([' ', '\n', '=', ']']).collect();
    found.keys().for_each(|name| assert!(words.contains(&**name), "{name}"));
}

#[test]
fn a_bad_value_is_refused_by_name() {
    let cases = [
        ("{}", "clusterName"),
        ("settings: {clusterName: c, batchMaxDuraton: 1s}", "batchMaxDuraton"),
        ("settings: {clusterName: c, batchMaxDuration: 10}", "batchMaxDuration"),
        ("settings: {clusterName: c, hold: 'on'}", "hold"),
        ("settings: {clusterName: c, awsFeatureGates: {rebootForRepair: true}}", "rebootForRepair"),
        ("settings: {clusterName: c, enableDRA: true, ignoreDRARequests: false}", "ignoreDRARequests"),
        ("settings: {clusterName: c, enableDRA: true, awsFeatureGates: {draEFA: false}}", "draEFA"),
        (
            "settings: {clusterName: c, legacyNodeRepair: true, featureGates: {terminateFirstRepair: true}}",
            "legacyNodeRepair",
        ),
        ("{settings: {clusterName: c}, serviceAccount: {create: false}}", "serviceAccount.name"),
    ];
    for (values, name) in cases {
        let error = render("deployment", values).expect_err(values);
        assert!(error.contains(name), "{values}: {error}");
    }
}

/// The fake cloud needs more rights than the chart gives, so they are lent for the run. Afterwards the API server is asked
/// whether the chart alone allows each of the controller's own requests.
fn run_and_review(cluster: &Cluster, work: impl FnOnce()) -> BTreeSet<String> {
    cluster.kubectl("create clusterrolebinding lent --clusterrole cluster-admin --serviceaccount tenon:tenon");
    let earlier = cluster.requests().len();
    let tenon = cluster.tenon_as_deployed().flag("fake-boot-time", "2s").start();
    work();
    tenon.signal("TERM");
    assert!(tenon.wait_for_exit().success());
    cluster.kubectl("delete clusterrolebinding lent");

    let account = format!("system:serviceaccount:{RELEASE}:{RELEASE}");
    let may = |question: &str| cluster.try_kubectl(&format!("auth can-i {question} --as {account}")).is_ok();
    cluster.wait_until("the lent rights are gone", || !may("get secrets"));
    let requests = cluster.requests().into_iter().skip(earlier).filter(|it| it.agent == "tenon" && it.user == account);
    let questions = requests.map(|request| {
        assert_ne!(request.code, 403, "{request:?}");
        let (resource, part) = request.resource.split_once('/').unwrap_or((&request.resource, ""));
        match resource {
            "leases" | "configmaps" => format!("{} {resource}/{} --namespace {RELEASE}", request.verb, request.name),
            "customresourcedefinitions" => format!("{} {resource}/{}", request.verb, request.name),
            _ => format!("{} {resource} --subresource={part} --all-namespaces", request.verb),
        }
    });
    let questions: BTreeSet<String> = questions.collect();
    questions.iter().for_each(|question| assert!(may(question), "the chart does not allow {question}"));
    questions
}

#[test]
fn the_chart_installs_upgrades_and_uninstalls_and_allows_all_that_the_controller_does() {
    let cluster = Cluster::start_with(Crds::None);
    let gates = "featureGates: {capacityBuffer: true}";
    for (hold, replicas) in [("off", 2), ("auto", 3)] {
        cluster.deploy(&format!("settings: {{clusterName: test, cloudProvider: fake, hold: '{hold}', {gates}}}"));
        let asked = run_and_review(&cluster, || {
            cluster.apply(pool("default").spec("disruption: {consolidateAfter: 0s, consolidationPolicy: WhenEmpty}"));
            cluster.apply(deployment("web", replicas + 1).one_per_node());
            cluster.wait_for_running("web", replicas + 1);
            crate::demand::use_every_right(&cluster);
            cluster.apply(deployment("web", replicas).one_per_node());
            cluster.wait_until("the empty node is gone", || cluster.claims().len() == replicas);
            let drained = names(&cluster.claims()).pop_first().unwrap();
            cluster.delete(&format!("nodeclaim/{drained}"));
            cluster.wait_until("the drained node is gone", || !names(&cluster.claims()).contains(&drained));
            cluster.wait_for_running("web", replicas);
        });
        assert!(asked.iter().any(|it| it.contains("eviction")), "{asked:?}");
        assert_eq!(asked.iter().any(|it| it.starts_with("patch pods")), hold == "auto", "{asked:?}");
        assert_eq!(cluster.kubectl("get validatingadmissionpolicies --output name").contains(RELEASE), hold == "auto");
        let (code, report) =
            outcome(cluster.command(tenon_binary()).args(["doctor", "--namespace", RELEASE, "--hold"]));
        assert_eq!(
            (code, report.contains("may not patch pods\n")),
            if hold == "auto" { (0, false) } else { (1, true) }
        );
    }
    let own = cluster.select::<k8s_openapi::api::core::v1::Pod>("tenon.sh/controller");
    assert!(!own.is_empty() && own.iter().all(|pod| tenon_e2e::node_name(pod).is_none()), "they keep off pools' nodes");

    let fleet = || (names(&cluster.nodes()), names(&cluster.claims()), cluster.instances());
    let before = fleet();
    cluster.helm(&format!("uninstall {RELEASE} --namespace {RELEASE}"));
    cluster.holds_for(3, "every node is there", || fleet() == before);
    assert!(cluster.wait_for_ready_claims().len() >= 3);
    let left = cluster.kubectl("get clusterroles,roles,validatingadmissionpolicies --all-namespaces --output name");
    assert!(!left.contains(RELEASE), "{left}");
}
