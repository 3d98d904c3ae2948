//! Each message names the file, the line, the field and the cause.

use crate::{CATALOG, POOL, WEB, assert_mentions, edit, error, read, stream};

#[test]
fn a_misspelt_field_of_a_pool_gets_its_line_and_a_suggestion() {
    assert_eq!(
        error(edit(POOL, "operator:", "operater:")),
        "in.yaml:13: NodePool default: spec.template.spec.requirements[0].operater: is not a known field\n  \
         hint: did you mean operator?"
    );
}

#[test]
fn mistakes_in_a_pool_are_placed_and_explained() {
    for (from, to, parts) in [
        ("  limits:", "  maxNodes: 3\n  limits:", &[":6:", "spec.maxNodes", "the fields here are", "weight"][..]),
        ("cpu: 100", "memory: 10GB", &[":7:", "spec.limits", "not a quantity", "10Gi or 10G"]),
        ("operator: Gt", "operator: Above", &[":13:", "requirements[0].operator", "Above"]),
        ("['2']", "[two]", &[":14:", "requirements[0].values", "integer"]),
        ("key: generation", "key: kubernetes.io/hostname", &[":12:", "restricted"]),
        ("kind: Class, ", "", &[":10:", "nodeClassRef", "kind is missing"]),
        ("karpenter.sh/v1", "karpenter.sh/v1beta1", &[":1:", "apiVersion", "use karpenter.sh/v1,"]),
        ("karpenter.sh/v1", "karpenter.sh", &[":1:", "use karpenter.sh/v1"]),
        ("karpenter.sh/v1", "carpenter.sh/v1", &[":1:", "use karpenter.sh/v1"]),
        ("NodePool", "Provisioner", &[":2:", "rewrite it as a NodePool"]),
        ("NodePool", "Nodepool", &[":2:", "did you mean NodePool?"]),
        ("NodePool", "ＮｏｄｅＰｏｏｌ", &[":2:", "is not a kind"]),
        ("kind: NodePool", "kind:\u{a0}NodePool", &["no-break space"]),
        ("apiVersion", "```yaml\napiVersion", &[":1:", "backticks"]),
        ("kind: NodePool", "Kind: NodePool", &["kind: is missing", "in place of Kind"]),
        ("  name: default", "  labels: {}", &[":4:", "metadata.name: is missing"]),
    ] {
        assert_mentions(&error(edit(POOL, from, to)), parts);
    }
}

#[test]
fn mistakes_in_a_workload_are_placed_and_explained() {
    let port = "        ports: [{containerPort: 1, hostPort: 70000}]\n        resources:";
    for (from, to, parts) in [
        ("1Gi", "512MB", &[":18:", "Deployment web", "containers[0].resources.requests.memory", "512Mi or 512M"][..]),
        ("1Gi", "1 gi", &[":18:", "did you mean 1Gi?"]),
        ("500m", "0,5", &[":17:", "without commas"]),
        ("500m", "-1", &[":17:", "negative"]),
        ("resources:", "resource:", &[":15:", "did you mean resources?"]),
        ("replicas: 2", "Replicas: 2", &[":6:", "did you mean replicas?"]),
        ("replicas: 2", "replicas: 2.5", &[":6:", "must be a whole number"]),
        ("replicas: 2", "replicas: -2", &[":6:", "negative"]),
        ("replicas: 2", "replicas: 99999999999", &[":6:", "out of range"]),
        ("replicas: 2", "replicas: {{ .Values.replicas }}", &[":6:", "helm template"]),
        ("  replicas", "\treplicas", &[":6:", "not valid YAML", "spaces"]),
        ("- name: main", "  name: main", &[":14:", "containers: must be a list, not a mapping"]),
        ("apps/v1", "extensions/v1beta1", &[":1:", "use apps/v1"]),
        ("matchLabels: {app: web}", "matchLabels: {app: api}", &[":8:", "spec.selector", "does not match"]),
        ("        resources:", port, &[":15:", "spec.template.spec.containers[0].ports[0]"]),
    ] {
        assert_mentions(&error(edit(WEB, from, to)), parts);
    }
}

#[test]
fn lines_count_from_the_top_of_the_file_in_any_form() {
    let text = stream(&["# é", POOL, &edit(WEB, "1Gi", "1gi")]);
    assert_mentions(&error(text.replace('\n', "\r\n")), &["in.yaml:36:"]);
    let json =
        "{\"a\": 1}\n{\n\"apiVersion\": \"v1\", \"kind\": \"Pod\",\n\"metadata\": {\"name\": \"a\"},\n\"spec\": 7}";
    assert_mentions(&error(json), &["in.yaml:5:", "spec: must be a mapping"]);
    assert_mentions(&error(edit(json, "\"v1\",", "\"v1\"")), &["in.yaml:3:", "not valid JSON"]);
    assert_mentions(&error(edit(json, "\"spec", "// why\n\"spec")), &["in.yaml:5:", "has a comment"]);
}

#[test]
fn objects_that_run_together_are_refused() {
    assert_mentions(&error(format!("{POOL}{WEB}")), &[":16:", "--- missing"]);
}

#[test]
fn a_misspelt_list_is_refused() {
    for (kind, meant) in [("LIST", "List"), ("Lists", "List"), ("Podlist", "PodList")] {
        assert_mentions(
            &error(format!("{{apiVersion: v1, kind: {kind}, items: []}}")),
            &[&format!("did you mean {meant}?")],
        );
    }
}

#[test]
fn input_without_objects_is_refused() {
    for text in ["", "# nothing\n---\n", "hello", CATALOG] {
        assert_mentions(&error(text), &["in.yaml: has no Kubernetes object"]);
    }
    assert_mentions(&error(format!("{WEB}\0{POOL}")), &[":19:", "NUL"]);
}

#[test]
fn what_is_passed_over_or_doubtful_gets_a_warning() {
    let stray = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {nodeName: gone, containers: [{name: a}]}}";
    for (text, parts) in [
        (edit(WEB, "  replicas", "  nodeSelector: {a: b}\n  replicas"), [":6:", "spec.nodeSelector: is not a known"]),
        (edit(WEB, "  replicas", "  replicas: 9\n  replicas"), [":7:", "spec.replicas: is given more than once"]),
        (edit(WEB, "1Gi", "512m"), [":18:", "did you mean 512Mi?"]),
        (stream(&[WEB, WEB]), [":21:", "Deployment web: is given more than once"]),
        (stream(&[CATALOG, WEB]), [":1:", "--catalog"]),
        (stray.into(), [":1:", "Pod a: spec.nodeName: Node \"gone\" is missing"]),
        (edit(POOL, "cpu: 100", "cpus: 100"), ["spec.limits.cpus: is no resource", "did you mean cpu?"]),
        (edit(POOL, "cpu: 100", "requests.cpu: 100"), ["requests.cpu: is no resource", "did you mean cpu?"]),
    ] {
        let warnings: Vec<String> = read(text).warnings.iter().map(ToString::to_string).collect();
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert_mentions(&warnings[0], &parts);
    }
    let warnings = read(stream(&[WEB; 26])).warnings;
    assert_eq!((warnings.iter().count(), warnings.left_out()), (20, 5));
}

#[test]
fn a_cap_in_dollars_that_is_misspelt_or_on_the_template_gets_a_warning() {
    const KEY: &str = "tenon.sh/max-dollars-per-hour";
    let warnings = |text: String| Vec::from_iter(read(text).warnings.iter().map(ToString::to_string));
    let on_pool = |key: &str| edit(POOL, "metadata:", &format!("metadata:\n  annotations: {{{key}: '5'}}"));
    assert!(warnings(on_pool(KEY)).is_empty());
    for key in ["tenon.sh/max-dollar-per-hour", "karpenter.sh/max-dollars-per-hour", "max-dollars-per-hour"] {
        assert_mentions(&warnings(on_pool(key)).concat(), &[key, "caps nothing", KEY]);
    }
    let on_template = edit(POOL, "template:", &format!("template:\n    metadata: {{annotations: {{{KEY}: '5'}}}}"));
    assert_mentions(&warnings(on_template).concat(), &["caps nothing here", "move it to metadata.annotations"]);
}

#[test]
fn control_characters_in_a_message_are_escaped() {
    let text = edit(&edit(POOL, "  name: default", r#"  name: "a\e[2J""#), "limits:", r#""x\e\u202e\n":"#);
    assert_mentions(&error(text), &[r"NodePool a\u{1b}[2J", r"spec.x\u{1b}\u{202e}\n"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let levels = (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let bomb = format!("a0: &a0 x\n{}", levels.collect::<String>());
    let chain: String = (1..200).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    let half = edit(WEB, "replicas: 2", "replicas: 999999");
    for (text, part) in [
        (edit(WEB, "replicas: 2", "replicas: 2000000000"), "spec.replicas: brings the input to 2000000000 pods"),
        (stream(&[&edit(WEB, "name: web", "name: api"), &half]), "past the limit of 1000000"),
        (bomb, "limit of 5000000 values"),
        (format!("a0: &a0 x\n{chain}"), "limit of 100 levels"),
        (format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)), "limit of 100 levels"),
        ("- ".repeat(200), "limit of 100 levels"),
        ("a: &a [*a]".into(), "inside the value"),
    ] {
        assert_mentions(&error(text), &[part]);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((1 << 30) + 1).unwrap();
    assert_mentions(&tenon_manifests::read_catalog(file.path()).unwrap_err().to_string(), &["limit of 1 GiB"]);
}
