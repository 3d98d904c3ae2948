//! The fake provider's flags, and its start.

use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tenon_cloudprovider::CloudProvider;
use tenon_provider_fake::{FakeProvider, FakeSettings, built_in_catalog};
use tenon_runtime::Recorder;

use crate::factory::{Environment, LeaderMetrics, ProviderError, ProviderFactory};
use crate::flags::duration;

const BOOT_TIME: Duration = Duration::from_secs(10);

/// The fake provider's flags.
#[derive(Debug, clap::Args)]
pub struct FakeFlags {
    /// The fake provider's instance types [default: a built-in set]
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// How long the fake provider's nodes take to boot [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    fake_boot_time: Option<Duration>,
}

/// A simulated cloud, whose instances are objects in the API server.
pub struct Fake {
    provider: Arc<FakeProvider>,
    events: Arc<Recorder>,
    /// The simulated kubelets write to the cluster, so a shadow takes only the catalog.
    is_shadow: bool,
}

#[async_trait(?Send)]
impl ProviderFactory for Fake {
    const NAME: &'static str = "fake";
    const ABOUT: &'static str = "A simulated cloud, for a cluster that has no real nodes";
    type Flags = FakeFlags;

    fn check_unused(flags: &FakeFlags) -> Result<(), ProviderError> {
        match flags {
            FakeFlags { catalog: None, fake_boot_time: None } => Ok(()),
            _ => Err("--catalog and --fake-boot-time need --cloud-provider fake".into()),
        }
    }

    async fn start(flags: &FakeFlags, environment: &Environment) -> Result<Self, ProviderError> {
        let catalog = flags.catalog.as_deref().map(tenon_manifests::read_catalog).transpose()?;
        let settings = FakeSettings {
            catalog: catalog.unwrap_or_else(built_in_catalog),
            boot_time: flags.fake_boot_time.unwrap_or(BOOT_TIME),
        };
        let (config, is_shadow) = (environment.config.clone(), environment.is_shadow);
        let provider =
            if is_shadow { FakeProvider::idle(config, settings) } else { FakeProvider::start(config, settings).await };
        Ok(Self { provider: Arc::new(provider?), events: environment.events.clone(), is_shadow })
    }

    fn cloud(&self) -> Arc<dyn CloudProvider> {
        self.provider.clone()
    }

    async fn follow(&self) -> ProviderError {
        if self.is_shadow { pending().await } else { self.provider.run().await.into() }
    }

    async fn lead(&self, metrics: LeaderMetrics) {
        self.provider.lead(&self.events, metrics.disrupted_claims).await;
    }
}
