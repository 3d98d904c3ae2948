//! The fake provider keeps the rules of every provider.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use tenon_api::NodeClassRef;
use tenon_cloudprovider::CloudProvider;
use tenon_conformance::TestCloud;
use tenon_e2e::{Cluster, Crds};
use tenon_provider_fake::{FakeProvider, FakeSettings, built_in_catalog};

struct FakeCloud<'a>(&'a Cluster);

#[async_trait(?Send)]
impl TestCloud for FakeCloud<'_> {
    fn node_class(&self) -> NodeClassRef {
        NodeClassRef { group: "fake.tenon.sh".into(), kind: "FakeNodeClass".into(), name: "default".into() }
    }

    async fn restart_provider(&mut self) -> Arc<dyn CloudProvider> {
        // No rule needs a Node.
        let settings = FakeSettings { catalog: built_in_catalog(), boot_time: Duration::from_secs(3600) };
        Arc::new(FakeProvider::start(self.0.config(), settings).await.unwrap())
    }

    fn instance_count(&self) -> usize {
        self.0
            .kubectl("get configmaps --namespace kube-system --selector fake.tenon.sh/instance -o name")
            .lines()
            .count()
    }

    fn publish_image(&mut self) {
        self.0.set_faults("image=next");
    }

    fn sell_out(&mut self, zone: &str) {
        self.0.set_faults(&format!("sold-out=*/{zone}/*"));
    }

    fn break_listing(&mut self) {
        let labels = json!({"fake.tenon.sh/instance": "true"});
        let metadata = json!({"name": "fake-0000000000000001", "namespace": "kube-system", "labels": labels});
        self.0.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"v1.json": "["}}));
    }
}

#[test]
fn the_fake_provider_keeps_every_rule() {
    let cluster = Cluster::start_with(Crds::None);
    assert_eq!(cluster.runtime().block_on(tenon_conformance::check(&mut FakeCloud(&cluster))), []);
}
