//! What is read from files, and what is said of those that cannot be read.
#![cfg(test)]

mod catalogs;
mod errors;
mod forms;
mod mutations;
mod snapshots;
mod workloads;

use std::sync::Arc;

use tenon_manifests::Manifests;
use tenon_model::{Catalog, Snapshot};

const POOL: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
spec:
  limits:
    cpu: 100
  template:
    spec:
      nodeClassRef: {group: example.com, kind: Class, name: default}
      requirements:
      - key: generation
        operator: Gt
        values: ['2']
";

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: main
        resources:
          requests:
            cpu: 500m
            memory: 1Gi
";

const CATALOG: &str = "\
instanceTypes:
- name: small
  labels: {kubernetes.io/arch: amd64}
  capacity: {cpu: 2}
  allocatable: {cpu: 1930m, memory: 7Gi, pods: 29}
  volumeLimits: {disk.example.com: 25}
  offerings:
  - {zone: a, capacityType: on-demand, price: 0.0864, labels: {zone-id: z1}}
  - {zone: a, capacityType: spot, price: 0.031, available: false}
  - {zone: b, capacityType: reserved, price: 0, reservationID: cr-1, reservationCapacity: 4}
";

fn stream(documents: &[&str]) -> String {
    documents.join("\n---\n")
}

/// Replaces text that must be there.
#[track_caller]
fn edit(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "{from:?} is not in the text");
    text.replacen(from, to, 1)
}

fn snapshot_of(mut manifests: Manifests) -> Snapshot {
    manifests.cluster.snapshot(Default::default(), |_| Some(Arc::new(Catalog::default())))
}

#[track_caller]
fn read(content: impl Into<Vec<u8>>) -> Manifests {
    Manifests::parse("in.yaml", content).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn snapshot(content: impl Into<Vec<u8>>) -> Snapshot {
    snapshot_of(read(content))
}

#[track_caller]
fn pending(content: impl Into<Vec<u8>>) -> Vec<String> {
    let mut names: Vec<String> = snapshot(content).pending.iter().map(ToString::to_string).collect();
    names.sort();
    names
}

#[track_caller]
fn error(content: impl Into<Vec<u8>>) -> String {
    Manifests::parse("in.yaml", content).err().expect("the input is refused").to_string()
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}
