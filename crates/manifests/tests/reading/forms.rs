//! The same objects, however they are written, give the same snapshot.

use std::fs;

use serde_json::{Value, json};
use tenon_manifests::{Manifests, Source};

use crate::{POOL, WEB, edit, pending, read, snapshot, snapshot_of, stream};

fn clean() -> String {
    stream(&[POOL, WEB])
}

fn objects() -> [Value; 2] {
    let class = json!({"group": "example.com", "kind": "Class", "name": "default"});
    let requirements = json!([{"key": "generation", "operator": "Gt", "values": ["2"]}]);
    let container = json!({"name": "main", "resources": {"requests": {"cpu": 0.5, "memory": 1_073_741_824}}});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
    [
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec":
            {"limits": {"cpu": "100"}, "template": {"spec": {"nodeClassRef": class, "requirements": requirements}}}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec":
            {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}}),
    ]
}

#[track_caller]
fn assert_reads_as_clean(content: impl Into<Vec<u8>>) {
    let manifests = read(content);
    assert_eq!(manifests.warnings.iter().next(), None);
    let (found, expected) = (snapshot_of(manifests), snapshot(clean()));
    assert_eq!((expected.pools.len(), expected.pending.len()), (1, 2));
    assert_eq!((found.pools, found.pending), (expected.pools, expected.pending));
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    for text in [clean(), json!(objects()).to_string()] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for text in [&text, &marked] {
            assert_reads_as_clean(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
            assert_reads_as_clean(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
        }
        assert_reads_as_clean(marked);
        assert_reads_as_clean(text.replace('\n', "\r"));
    }
    assert_reads_as_clean([b"# caf\xe9\n", clean().as_bytes()].concat());
    assert_reads_as_clean(format!("\u{feff}{POOL}\u{feff}---\n{WEB}"));
}

#[test]
fn lists_and_streams_hold_objects() {
    let [pool, web] = objects();
    assert_reads_as_clean(format!("{pool}{web:#}\n"));
    assert_reads_as_clean(format!("{pool}\n---\n{web}"));
    assert_reads_as_clean(json!({"apiVersion": "v1", "items": [pool, web], "kind": "List"}).to_string());
    assert_reads_as_clean(format!("apiVersion: v1\nitems:\n- {pool}\n- {web}\nkind: List\nmetadata: {{}}"));
    let bare = json!({"metadata": web["metadata"], "spec": web["spec"]});
    let typed = json!({"apiVersion": "apps/v1", "items": [bare], "kind": "DeploymentList"});
    assert_reads_as_clean(json!({"apiVersion": "v1", "items": [pool, typed], "kind": "List"}).to_string());
}

#[test]
fn empty_documents_and_other_kinds_are_passed_over() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: 1, a: 2}}";
    let foreign = "{apiVersion: storage.example.com/v1, kind: Node, metadata: {name: a}, spec: 7}";
    let empty = "{apiVersion: v1, kind: List, items: null}";
    assert_reads_as_clean(stream(&["", "# Source: chart/empty.yaml", POOL, secret, "null", foreign, empty, WEB, ""]));
}

#[test]
fn a_mistake_that_cannot_change_a_plan_does_not_stop_it() {
    let sloppy = "securityContext: {runAsUsr: 1}\n        env: {A: b}\n        resources:";
    assert_reads_as_clean(edit(&clean(), "resources:", sloppy));
}

#[test]
fn anchors_and_merges_are_resolved() {
    let web = edit(WEB, "matchLabels: {", "matchLabels: &labels {");
    let web = edit(&web, "labels: {app: web}", "labels: *labels");
    let web = edit(&web, "memory: 1Gi", "<<: [*small, {memory: 9Gi}]");
    assert_reads_as_clean(stream(&[POOL, &format!("x-small: &small {{cpu: 9, memory: 1Gi}}\n{web}")]));
}

#[test]
fn the_field_decides_what_a_scalar_is() {
    for (from, to) in [
        ("500m", "0.5"),
        ("500m", "5e-1"),
        ("1Gi", "1_073_741_824"),
        ("1Gi", "0x40000000"),
        ("replicas: 2", "replicas: '2'"),
        ("replicas: 2", "replicas: 2.0"),
        ("['2']", "[2]"),
        ("cpu: 100", "cpu: 1e2"),
        ("      containers:", "      nodeSelector:\n      affinity: null\n      hostNetwork: no\n      containers:"),
    ] {
        assert_reads_as_clean(edit(&clean(), from, to));
    }
    let labelled = snapshot(edit(WEB, "labels: {app: web}", "labels: {app: web, v: 1.10, ok: yes, none: }"));
    let label = |key| labelled.pending[0].profile.labels.get(key).map(|value| &**value);
    assert_eq!(["v", "ok", "none"].map(label), [Some("1.10"), Some("yes"), Some("")]);
}

#[test]
fn a_leading_zero_is_octal_as_it_is_for_kubectl() {
    assert_eq!(pending(edit(WEB, "replicas: 2", "replicas: 010")).len(), 8);
}

#[test]
fn a_directory_stands_for_the_manifests_below_it() {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in [("a/pool.YML", POOL), ("web.yaml", WEB), ("README.md", "{"), (".git/x.yaml", "{")] {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(root.path(), root.path().join("a/loop")).unwrap();
    let manifests = Manifests::read(&[Source::Path(root.path().into())]).unwrap();
    assert_eq!(manifests.warnings.iter().next(), None);
    let found = snapshot_of(manifests);
    assert_eq!((found.pools.len(), found.pending.len()), (1, 2));
}
