//! The AWS provider keeps the rules of every provider, through the SDK and over HTTP.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use prometheus::Registry;
use tenon_api::NodeClassRef;
use tenon_cloudprovider::CloudProvider;
use tenon_conformance::TestCloud;
use tenon_ec2::names::{GROUP, KIND};
use tenon_ec2_standin::{CLUSTER, Fault, REGION, Shortage};
use tenon_provider_aws::{AwsProvider, Connection, Dependencies, Settings};
use tenon_runtime::{Clock, Leadership, LoopMetrics, Rate, Recorder, rate_limited};
use tokio::task::{JoinSet, LocalSet};

use super::{Aws, class};

struct Account<'a> {
    aws: &'a Aws,
    /// The loops of the provider that is running.
    loops: JoinSet<()>,
}

fn settings() -> Settings {
    Settings {
        cluster_name: CLUSTER.into(),
        cluster_endpoint: None,
        cluster_ca_bundle: None,
        eks_control_plane: false,
        vm_memory_overhead: 0.075,
        reserved_enis: 0,
        interruption_queue: None,
        isolated_vpc: false,
        dry_run: false,
        zonal_shift: false,
        reserved_capacity: true,
        image_interval: Duration::from_secs(60),
        subnet_interval: Duration::from_secs(60),
        security_group_interval: Duration::from_secs(60),
        gates: Default::default(),
        max_instance_types: 60,
        visibility_window: Duration::from_secs(1),
    }
}

#[async_trait(?Send)]
impl TestCloud for Account<'_> {
    fn node_class(&self) -> NodeClassRef {
        NodeClassRef { group: GROUP.into(), kind: KIND.into(), name: "default".into() }
    }

    async fn restart_provider(&mut self) -> Arc<dyn CloudProvider> {
        self.loops.shutdown().await;
        let (client, registry) = (kube::Client::try_from(self.aws.cluster.config()).unwrap(), Registry::new());
        let (events, send_events) = Recorder::new(client.clone(), "karpenter", Clock::SYSTEM);
        let dependencies = Dependencies {
            connection: Connection::to_endpoint(self.aws.stand_in.url(), REGION, ["test", "test"]),
            api: rate_limited(client, Rate { per_second: 100, burst: 100 }, Leadership::uncontested()),
            certificates: Vec::new(),
            leadership: Some(Leadership::uncontested()),
            events: Arc::new(events),
            registry: registry.clone(),
            clock: Clock::SYSTEM,
            settings: settings(),
        };
        let provider = Arc::new(AwsProvider::start(dependencies).await.unwrap());
        let (running, loop_metrics) = (provider.clone(), LoopMetrics::new(&registry).unwrap());
        self.loops.spawn_local(async move {
            tokio::join!(running.follow(), running.lead(Arc::new(|_, _| {}), loop_metrics), send_events);
        });
        provider
    }

    fn instance_count(&self) -> usize {
        self.aws.world().live().len()
    }

    fn publish_image(&mut self) {
        for (architecture, variant) in [("x86_64", "standard"), ("arm64", "standard"), ("x86_64", "nvidia")] {
            self.aws.world().publish_image(architecture, variant);
        }
    }

    fn sell_out(&mut self, zone: &str) {
        self.aws.world().shortages.push(Shortage { zone: zone.into(), ..Shortage::default() });
    }

    fn break_listing(&mut self) {
        let mut world = self.aws.world();
        world.page_size = 2;
        world.inject("DescribeInstances", [Fault::None, Fault::Refuse("InvalidPaginationToken")]);
    }
}

#[test]
fn the_aws_provider_keeps_every_rule() {
    let aws = Aws::start();
    aws.cluster.apply(class("default"));
    let mut account = Account { aws: &aws, loops: JoinSet::new() };
    assert_eq!(LocalSet::new().block_on(aws.cluster.runtime(), tenon_conformance::check(&mut account)), []);
    aws.assert_within_policy();
}
