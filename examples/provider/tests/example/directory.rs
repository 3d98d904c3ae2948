//! The example's cloud, as the conformance suite steers it.

use std::fs;
use std::sync::Arc;

use async_trait::async_trait;
use tempfile::TempDir;
use tenon_api::NodeClassRef;
use tenon_cloudprovider::CloudProvider;
use tenon_conformance::TestCloud;
use tenon_example_provider::DirectoryCloud;

pub(crate) struct Directory(TempDir);

impl Directory {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }
}

#[async_trait(?Send)]
impl TestCloud for Directory {
    fn node_class(&self) -> NodeClassRef {
        NodeClassRef { group: "example.tenon.sh".into(), kind: "ExampleNodeClass".into(), name: "default".into() }
    }

    async fn restart_provider(&mut self) -> Arc<dyn CloudProvider> {
        Arc::new(DirectoryCloud::open(self.0.path().into()).unwrap())
    }

    fn instance_count(&self) -> usize {
        let paths = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "json")).count()
    }

    fn publish_image(&mut self) {
        fs::write(self.0.path().join("image"), "next").unwrap();
    }

    fn sell_out(&mut self, zone: &str) {
        fs::write(self.0.path().join(format!("sold-out-{zone}")), "").unwrap();
    }

    fn break_listing(&mut self) {
        fs::write(self.0.path().join("damaged.json"), "[").unwrap();
    }
}
