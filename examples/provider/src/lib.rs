//! A cloud whose instances are files in a directory. Nothing boots. A file `sold-out-ZONE` there empties that zone,
//! and a file `image` names the image.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, io, time::Duration};

use async_trait::async_trait;
use tenon::{Environment, ProviderError, ProviderFactory};
use tenon_api::{NodeClaim, NodeClassRef, rollout};
use tenon_cloudprovider::{
    CloudError, CloudProvider, Instance, LaunchError, LaunchToken, NodeClassState, PoolOverlays, Termination,
};
use tenon_model::{CapacityType, Catalog, InstanceType, Offering, Price, Quantity, Resources, Text, keys};
use tenon_runtime::lock;

const SCHEME: &str = "example://";
/// There is only one type, so one image serves all nodes.
const IMAGE_VARIANT: &str = "any";

/// The flags that it adds to `tenon controller`.
#[derive(clap::Args)]
pub struct Flags {
    /// Where the example keeps its instances
    #[arg(long, value_name = "DIRECTORY", default_value = "example-instances")]
    example_directory: PathBuf,
}

/// Makes the provider a part of the binary.
pub struct Example(Arc<DirectoryCloud>);

#[async_trait(?Send)]
impl ProviderFactory for Example {
    const NAME: &'static str = "example";
    const ABOUT: &'static str = "Instances that are files";
    type Flags = Flags;

    async fn start(flags: &Flags, _: &Environment) -> Result<Self, ProviderError> {
        Ok(Self(Arc::new(DirectoryCloud::open(flags.example_directory.clone())?)))
    }

    fn cloud(&self) -> Arc<dyn CloudProvider> {
        self.0.clone()
    }

    async fn follow(&self) -> ProviderError {
        // What was sold out is worth another try after a while.
        loop {
            tokio::time::sleep(Duration::from_secs(60)).await;
            self.0.update_catalog(BTreeSet::clear);
        }
    }
}

/// The provider. All that must outlive the process is in the directory.
pub struct DirectoryCloud {
    directory: PathBuf,
    /// What the NodeClass selects.
    image: String,
    /// The zones that a launch has found sold out, and the catalog that shows them so.
    market: Mutex<(BTreeSet<Text>, Arc<Catalog>)>,
}

fn instance_type(sold_out: &BTreeSet<Text>) -> InstanceType {
    let size = [(keys::CPU, 4), (keys::MEMORY, 16 << 30), (keys::PODS, 110)];
    let capacity = Resources::from_iter(size.map(|(name, amount)| (name, Quantity::from_units(amount))));
    let offering = |zone: &str| Offering {
        zone: zone.into(),
        capacity_type: CapacityType::OnDemand,
        price: Price::from_nanos(200_000_000),
        adjustments: Default::default(),
        available: !sold_out.contains(zone),
        reservation: None,
        labels: Default::default(),
    };
    InstanceType {
        name: "medium".into(),
        labels: [(keys::ARCH, "amd64"), (keys::OS, "linux")].into_iter().collect(),
        allocatable: capacity.clone(),
        capacity,
        volume_limits: Default::default(),
        devices: Vec::new(),
        memory_is_estimated: false,
        is_accelerated: false,
        is_metal: false,
        overlaid: Default::default(),
        offerings: vec![offering("east"), offering("west")],
    }
}

fn failed(error: impl ToString) -> CloudError {
    CloudError::Failed { reason: "DirectoryFailed".into(), message: error.to_string() }
}

impl DirectoryCloud {
    /// The cloud in this directory, which is made if need be.
    pub fn open(directory: PathBuf) -> io::Result<Self> {
        let catalog = Arc::new(Catalog::new([instance_type(&BTreeSet::new())]));
        let image = fs::read_to_string(directory.join("image")).unwrap_or_else(|_| "example".into());
        fs::create_dir_all(&directory).map(|()| Self {
            directory,
            image,
            market: Mutex::new((BTreeSet::new(), catalog)),
        })
    }

    fn update_catalog(&self, change: impl FnOnce(&mut BTreeSet<Text>)) {
        let (sold_out, catalog) = &mut *lock(&self.market);
        change(sold_out);
        // The scheduler indexes each allocation once, so an equal catalog keeps the old one.
        let fresh = Some(Catalog::new([instance_type(sold_out)])).filter(|fresh| *fresh != **catalog);
        *catalog = fresh.map_or_else(|| catalog.clone(), Arc::new);
    }

    fn path(&self, provider_id: &str) -> Result<PathBuf, CloudError> {
        let name = provider_id.strip_prefix(SCHEME).filter(|name| tenon_api::check_label_value(name).is_ok());
        let name = name.ok_or_else(|| CloudError::ForeignProviderId(provider_id.into()))?;
        Ok(self.directory.join(format!("{name}.json")))
    }

    fn read(&self, provider_id: &str) -> Result<Option<Instance>, CloudError> {
        let (claim, token, zone, image_id, launched_at): (_, _, Text, _, _) = match fs::read(self.path(provider_id)?) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes.map_err(failed)?).map_err(failed)?,
        };
        let sold = instance_type(&BTreeSet::new());
        let offering = sold.offerings.iter().find(|it| it.zone == zone).ok_or_else(|| failed("no such zone"))?;
        Ok(Some(Instance {
            provider_id: provider_id.into(),
            claim,
            token,
            image_id,
            labels: sold.node_labels(offering),
            annotations: Default::default(),
            capacity: sold.capacity,
            allocatable: sold.allocatable,
            launched_at,
            terminating: false,
        }))
    }

    fn launch_one(
        &self,
        token: &str,
        place: usize,
        claim: &NodeClaim,
        sold: &InstanceType,
    ) -> Result<Instance, LaunchError> {
        // The ID follows from the token and the claim's place in its batch, so a repeat finds the first instance.
        let id = format!("{SCHEME}{token}-{place}");
        if let Some(earlier) = self.read(&id)? {
            return Ok(earlier);
        }
        let requirements = tenon_api::requirements(&claim.spec.requirements).map_err(failed)?;
        let mut offerings = sold.offerings.clone();
        offerings.sort_by_key(|offering| offering.price);
        let zones = offerings.into_iter().map(|offering| offering.zone);
        for zone in zones.filter(|zone| requirements.get(keys::ZONE).is_none_or(|wanted| wanted.allows(Some(zone)))) {
            if self.directory.join(format!("sold-out-{zone}")).try_exists().map_err(failed)? {
                self.update_catalog(|sold_out| sold_out.extend([zone]));
                continue;
            }
            // Written whole or not at all, since the process may end at any moment.
            let (path, draft) = (self.path(&id)?, self.directory.join("draft"));
            // While a new image is in doubt, the claim names the last good one.
            let image = rollout::images_of(claim).remove(IMAGE_VARIANT).unwrap_or_else(|| self.image.clone());
            let record = serde_json::json!([claim.metadata.name, token, zone, image, jiff::Timestamp::now()]);
            fs::write(&draft, record.to_string()).and_then(|()| fs::rename(draft, path)).map_err(failed)?;
            return Ok(self.read(&id)?.ok_or_else(|| failed("the instance ended at once"))?);
        }
        Err(LaunchError::InsufficientCapacity("every zone that the claim allows is sold out".into()))
    }
}

#[async_trait]
impl CloudProvider for DirectoryCloud {
    fn name(&self) -> &'static str {
        Example::NAME
    }

    fn serves(&self, class: &NodeClassRef) -> bool {
        class.group == "example.tenon.sh"
    }

    fn node_class(&self, _: &NodeClassRef) -> NodeClassState {
        NodeClassState::Ready { catalog: lock(&self.market).1.clone(), generation: None }
    }

    async fn launch(
        &self,
        token: &LaunchToken,
        claims: &[Arc<NodeClaim>],
        overlays: &PoolOverlays,
    ) -> Vec<Result<Instance, LaunchError>> {
        // The overlays decide which offering is the cheapest, and may add resources.
        let sold = overlays.apply_to_type(&Arc::new(instance_type(&BTreeSet::new())));
        let launch = |(place, claim): (&usize, &Arc<NodeClaim>)| {
            let instance = self.launch_one(&token.id, *place, claim, &sold)?;
            Ok(Instance { capacity: sold.capacity.clone(), allocatable: sold.allocatable.clone(), ..instance })
        };
        token.places.iter().zip(claims).map(launch).collect()
    }

    fn images(&self, _: &NodeClassRef) -> Vec<String> {
        vec![self.image.clone()]
    }

    fn image_variant(&self, _: &NodeClaim) -> Option<String> {
        Some(IMAGE_VARIANT.into())
    }

    async fn instance(&self, provider_id: &str) -> Result<Option<Instance>, CloudError> {
        self.read(provider_id)
    }

    async fn instances(&self) -> Result<Vec<Instance>, CloudError> {
        // One file that cannot be read fails the listing, or the controller would take its instance for gone.
        let entries: Vec<_> = fs::read_dir(&self.directory).and_then(Iterator::collect).map_err(failed)?;
        let id = |entry: &fs::DirEntry| Some(format!("{SCHEME}{}", entry.file_name().to_str()?.strip_suffix(".json")?));
        entries.iter().filter_map(id).filter_map(|id| self.read(&id).transpose()).collect()
    }

    async fn terminate(&self, provider_id: &str) -> Result<Termination, CloudError> {
        match fs::remove_file(self.path(provider_id)?) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed(error)),
            _ => Ok(Termination::Gone),
        }
    }
}
