//! A fleet's request, and the templates that it needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types::{
    DefaultTargetCapacityType, FleetLaunchTemplateConfigRequest, FleetLaunchTemplateOverridesRequest,
    FleetLaunchTemplateSpecificationRequest, FleetOnDemandAllocationStrategy, FleetReservationType, FleetType,
    MarketType, OnDemandOptionsRequest, RequestLaunchTemplateData, ReservedCapacityOptionsRequest, ResourceType,
    SpotAllocationStrategy, SpotOptionsRequest, TagSpecification, TargetCapacitySpecificationRequest,
};
use tenon_api::NodeClaim;
use tenon_api::names::annotation::MIN_VALUES_RELAXED;
use tenon_ec2::{ShapeSettings, Shaper, Unusable, UserDataError, image_for, image_variant};
use tenon_model::{CapacityType, keys};

use super::good_images::GoodImages;
use super::options::{FleetOptions, TypeInZone};
use super::template_spec;
use super::template_spec::{Efa, LaunchTemplateSpec, Variant};
use crate::catalogs::CatalogInputs;
use crate::clients::ec2_tags;
use crate::cluster::ClusterCache;
use crate::fingerprint::fingerprint;
use crate::launch_tag::LaunchTag;
use crate::market::SharedMarket;
use crate::objects::{annotation, label};
use crate::tags;
use crate::tags::Tags;

/// What the names of Tenon's and Karpenter's templates start with.
pub(super) const PREFIX: &str = "karpenter.k8s.aws/";
/// EC2's limit for one fleet.
const MAX_TEMPLATES: usize = 50;

/// One type in one subnet.
pub(crate) struct Override {
    pub(crate) option: TypeInZone,
    pub(crate) subnet: String,
    pub(crate) template: String,
    pub(super) image: String,
    pub(super) max_pods: u32,
}

pub(crate) struct FleetRequest {
    pub(super) options: FleetOptions,
    /// Cheapest first.
    pub(crate) overrides: Vec<Override>,
    /// By name, which follows from the content.
    pub(crate) templates: BTreeMap<String, RequestLaunchTemplateData>,
    pub(crate) tags: Tags,
    pub(crate) user_data_bytes: usize,
    market: Option<MarketType>,
    fleet_context: Option<String>,
}

pub(crate) fn tag_specifications(kinds: &[ResourceType], tags: &Tags) -> Vec<TagSpecification> {
    let one =
        |kind: &ResourceType| TagSpecification::builder().resource_type(kind.clone()).set_tags(Some(ec2_tags(tags)));
    kinds.iter().map(|kind| one(kind).build()).collect()
}

/// Works out the request and the templates for some offerings.
pub(crate) struct RequestBuilder {
    pub(crate) cluster: Arc<ClusterCache>,
    pub(crate) market: Arc<SharedMarket>,
    pub(crate) shape: ShapeSettings,
    pub(crate) reserved_capacity: bool,
}

impl RequestBuilder {
    /// Nothing in it is particular to one claim of a batch.
    pub(crate) fn build(
        &self,
        inputs: &CatalogInputs,
        claim: &NodeClaim,
        options: FleetOptions,
        good_images: &GoodImages,
    ) -> Result<FleetRequest, UserDataError> {
        let (info, region, reserved_capacity) = (self.cluster.get(), &*self.shape.region, self.reserved_capacity);
        let cluster = &info.cluster;
        let pool = label(claim, keys::NODE_POOL).unwrap_or_default();
        let tags = tags::of_class(&cluster.name, &inputs.class, (tags::NODE_POOL, pool));
        let template_spec =
            LaunchTemplateSpec { cluster, region, reserved_capacity, inputs, claim, options: &options, tags: &tags };
        let invalid = |unusable: Unusable| UserDataError::from(unusable.invalid);
        let (status, types) = (inputs.status(), self.market.lock().types.clone());
        let shaper = Shaper::new(&inputs.class.spec, &self.shape).map_err(invalid)?;
        let (mut names, mut templates) = (Vec::<(Variant<'_>, String)>::new(), BTreeMap::new());
        let (mut overrides, mut user_data_bytes) = (Vec::new(), 0);
        // A type whose variant has no good image is launched only if no other type has one.
        let good_image = |it: &TypeInZone| good_images.get(&image_variant(&inputs.class.spec, &it.instance_type));
        let has_good_image = options.types_in_zones.iter().any(|option| good_image(option).is_some());
        for option in &options.types_in_zones {
            let subnet = self.market.lock().subnet_with_most_addresses(&status.subnets, &option.zone);
            let Some((subnet, image)) = subnet.zip(image_for(&status.amis, &option.instance_type)) else { continue };
            let image = good_image(option).unwrap_or(image);
            if has_good_image && good_image(option).is_none() {
                continue;
            }
            let Some(listed) = types.get(&option.instance_type.name) else { continue };
            let (max_pods, reserved) = shaper.kubelet_limits(&listed.spec).map_err(invalid)?;
            let efa = Efa::wanted(inputs, claim, &listed.spec, &option.instance_type.capacity);
            let variant = Variant { image, max_pods, reserved, efa };
            // Types that agree on these share a template. Past the limit, a type that needs a new one is left out.
            if names.len() < MAX_TEMPLATES && names.iter().all(|(known, _)| *known != variant) {
                let (data, bytes) = template_spec.data(&variant)?;
                // The SDK leaves the user data out of what it prints.
                let name = format!("{PREFIX}{}", fingerprint(&(format!("{data:?}"), data.user_data())));
                user_data_bytes = bytes.max(user_data_bytes);
                templates.insert(name.clone(), data);
                names.push((variant.clone(), name));
            }
            overrides.extend(names.iter().find(|(known, _)| *known == variant).map(|(_, name)| Override {
                option: option.clone(),
                subnet: subnet.id.clone(),
                template: name.clone(),
                image: image.id.clone(),
                max_pods,
            }));
        }
        let fleet_context =
            inputs.class.spec.context.clone().filter(|_| annotation(claim, MIN_VALUES_RELAXED) != Some("true"));
        let market = template_spec::market(inputs, &options);
        Ok(FleetRequest { options, overrides, templates, tags, user_data_bytes, market, fleet_context })
    }
}

impl FleetRequest {
    /// The override that an answer's type and zone stand for.
    pub(super) fn override_for(&self, instance_type: &str, zone: &str) -> Option<&Override> {
        self.overrides
            .iter()
            .find(|entry| *entry.option.instance_type.name == *instance_type && *entry.option.zone == *zone)
    }

    pub(crate) fn fleet(
        &self,
        ec2: &aws_sdk_ec2::Client,
        count: usize,
        launch_tag: Option<&LaunchTag>,
    ) -> CreateFleetFluentBuilder {
        // Only the instances get the launch's tag, by which they can be found again.
        let mut instance_tags = self.tags.clone();
        instance_tags.extend(launch_tag.map(|launch_tag| (tags::LAUNCH.into(), launch_tag.to_string())));
        let tags = [
            tag_specifications(&[ResourceType::Instance], &instance_tags),
            tag_specifications(&[ResourceType::Volume, ResourceType::Fleet], &self.tags),
        ];
        let fleet = (ec2.create_fleet().r#type(FleetType::Instant))
            .set_client_token(launch_tag.map(LaunchTag::client_token))
            .set_context(self.fleet_context.clone())
            .set_launch_template_configs(Some(self.configs()))
            .set_tag_specifications(Some(tags.concat()));
        // Each way to buy has its own options.
        let (fleet, kind) = match (&self.market, self.options.capacity_type) {
            (Some(MarketType::CapacityBlock), _) => (fleet, DefaultTargetCapacityType::CapacityBlock),
            (Some(_), _) => {
                let kinds = ReservedCapacityOptionsRequest::builder()
                    .reservation_types(FleetReservationType::InterruptibleCapacityReservation);
                (fleet.reserved_capacity_options(kinds.build()), DefaultTargetCapacityType::ReservedCapacity)
            }
            (None, CapacityType::Spot) => {
                let strategy = SpotOptionsRequest::builder().allocation_strategy(match self.options.is_ranked {
                    true => SpotAllocationStrategy::CapacityOptimizedPrioritized,
                    false => SpotAllocationStrategy::PriceCapacityOptimized,
                });
                (fleet.spot_options(strategy.build()), DefaultTargetCapacityType::Spot)
            }
            (None, _) => {
                let strategy = OnDemandOptionsRequest::builder().allocation_strategy(match self.options.is_ranked {
                    true => FleetOnDemandAllocationStrategy::Prioritized,
                    false => FleetOnDemandAllocationStrategy::LowestPrice,
                });
                (fleet.on_demand_options(strategy.build()), DefaultTargetCapacityType::OnDemand)
            }
        };
        let target = TargetCapacitySpecificationRequest::builder().default_target_capacity_type(kind);
        fleet.target_capacity_specification(target.total_target_capacity(count.try_into().unwrap_or(0)).build())
    }

    /// The template of the cheapest override comes first.
    fn configs(&self) -> Vec<FleetLaunchTemplateConfigRequest> {
        let mut names: Vec<&String> = self.templates.keys().collect();
        names.sort_by_key(|name| self.overrides.iter().position(|entry| entry.template == **name));
        let config = |name: &String| {
            let own = self.overrides.iter().filter(|entry| entry.template == *name).map(|entry| {
                FleetLaunchTemplateOverridesRequest::builder()
                    .instance_type((*entry.option.instance_type.name).into())
                    .subnet_id(&entry.subnet)
                    .availability_zone(&*entry.option.zone)
                    .image_id(&entry.image)
                    .set_priority(self.options.is_ranked.then(|| self.options.priority(&entry.option) as f64))
                    .build()
            });
            let template =
                FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(name).version("$Latest");
            let config = FleetLaunchTemplateConfigRequest::builder().launch_template_specification(template.build());
            config.set_overrides(Some(own.collect())).build()
        };
        names.into_iter().map(config).collect()
    }
}
