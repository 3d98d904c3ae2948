//! A fleet's request, and the templates that it needs.

use std::collections::BTreeMap;

use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types::{
    DefaultTargetCapacityType, FleetLaunchTemplateConfigRequest, FleetLaunchTemplateOverridesRequest,
    FleetLaunchTemplateSpecificationRequest, FleetOnDemandAllocationStrategy, FleetReservationType, FleetType,
    MarketType, OnDemandOptionsRequest, RequestLaunchTemplateData, ReservedCapacityOptionsRequest, ResourceType,
    SpotAllocationStrategy, SpotOptionsRequest, TagSpecification, TargetCapacitySpecificationRequest,
};
use tenon_api::NodeClaim;
use tenon_api::names::annotation::MIN_VALUES_RELAXED;
use tenon_ec2::{UserDataError, image_for};
use tenon_model::{CapacityType, keys};

use super::recipe::{self, Recipe, Variant};
use super::templates::PREFIX;
use super::{Choice, Pick, Stamp};
use crate::account::ec2_tags;
use crate::classes::fingerprint;
use crate::context::Context;
use crate::market::View;
use crate::objects::{annotation, label};
use crate::tags::{self, Tags};

/// EC2's limit for one fleet.
const MAX_TEMPLATES: usize = 50;

/// One override.
pub(crate) struct Line {
    pub(crate) pick: Pick,
    pub(crate) subnet: String,
    pub(crate) template: String,
    pub(super) image: String,
    pub(super) max_pods: u32,
}

pub(crate) struct Draft {
    pub(super) choice: Choice,
    /// Cheapest first.
    pub(crate) lines: Vec<Line>,
    /// By name, which follows from the content.
    pub(super) templates: BTreeMap<String, RequestLaunchTemplateData>,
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

impl Draft {
    /// Nothing in it is particular to one claim of a batch.
    pub(crate) fn new(
        context: &Context,
        view: &View,
        claim: &NodeClaim,
        choice: Choice,
    ) -> Result<Self, UserDataError> {
        let pool = label(claim, keys::NODE_POOL).unwrap_or_default();
        let tags = tags::of_class(&context.settings.cluster_name, &view.class, (tags::NODE_POOL, pool));
        let (recipe, status) = (Recipe { context, view, claim, choice: &choice, tags: &tags }, view.status());
        let (mut names, mut templates) = (Vec::<(Variant<'_>, String)>::new(), BTreeMap::new());
        let (mut lines, mut user_data_bytes) = (Vec::new(), 0);
        for pick in &choice.picks {
            let subnet = context.market().roomiest(&status.subnets, &pick.zone);
            let Some((subnet, image)) = subnet.zip(image_for(&status.amis, &pick.instance_type)) else { continue };
            let capacity = &pick.instance_type.capacity;
            let max_pods = capacity.get(keys::PODS).units().try_into().unwrap_or(u32::MAX);
            let variant = Variant { image, max_pods, efa_interfaces: recipe::efa_interfaces(view, claim, capacity) };
            if names.len() < MAX_TEMPLATES && names.iter().all(|(known, _)| *known != variant) {
                let (data, bytes) = recipe.data(variant)?;
                // The SDK leaves the user data out of what it prints.
                let name = format!("{PREFIX}{}", fingerprint(&(format!("{data:?}"), data.user_data())));
                user_data_bytes = bytes.max(user_data_bytes);
                templates.insert(name.clone(), data);
                names.push((variant, name));
            }
            lines.extend(names.iter().find(|(known, _)| *known == variant).map(|(_, name)| Line {
                pick: pick.clone(),
                subnet: subnet.id.clone(),
                template: name.clone(),
                image: image.id.clone(),
                max_pods,
            }));
        }
        let fleet_context =
            view.class.spec.context.clone().filter(|_| annotation(claim, MIN_VALUES_RELAXED) != Some("true"));
        let market = recipe::market(view, &choice);
        Ok(Self { choice, lines, templates, tags, user_data_bytes, market, fleet_context })
    }

    /// The line that an answer's type and zone stand for.
    pub(super) fn line(&self, instance_type: &str, zone: &str) -> Option<&Line> {
        self.lines.iter().find(|line| *line.pick.instance_type.name == *instance_type && *line.pick.zone == *zone)
    }

    pub(crate) fn fleet(
        &self,
        ec2: &aws_sdk_ec2::Client,
        count: usize,
        stamp: Option<&Stamp>,
    ) -> CreateFleetFluentBuilder {
        let mut instance_tags = self.tags.clone();
        instance_tags.extend(stamp.map(|stamp| (tags::LAUNCH.into(), stamp.to_string())));
        let tags = [
            tag_specifications(&[ResourceType::Instance], &instance_tags),
            tag_specifications(&[ResourceType::Volume, ResourceType::Fleet], &self.tags),
        ];
        let request = (ec2.create_fleet().r#type(FleetType::Instant))
            .set_client_token(stamp.map(Stamp::client_token))
            .set_context(self.fleet_context.clone())
            .set_launch_template_configs(Some(self.configs()))
            .set_tag_specifications(Some(tags.concat()));
        let (request, kind) = match (&self.market, self.choice.capacity_type) {
            (Some(MarketType::CapacityBlock), _) => (request, DefaultTargetCapacityType::CapacityBlock),
            (Some(_), _) => {
                let kinds = ReservedCapacityOptionsRequest::builder()
                    .reservation_types(FleetReservationType::InterruptibleCapacityReservation);
                (request.reserved_capacity_options(kinds.build()), DefaultTargetCapacityType::ReservedCapacity)
            }
            (None, CapacityType::Spot) => {
                let options =
                    SpotOptionsRequest::builder().allocation_strategy(SpotAllocationStrategy::PriceCapacityOptimized);
                (request.spot_options(options.build()), DefaultTargetCapacityType::Spot)
            }
            (None, _) => {
                let options =
                    OnDemandOptionsRequest::builder().allocation_strategy(FleetOnDemandAllocationStrategy::LowestPrice);
                (request.on_demand_options(options.build()), DefaultTargetCapacityType::OnDemand)
            }
        };
        let target = TargetCapacitySpecificationRequest::builder().default_target_capacity_type(kind);
        request.target_capacity_specification(target.total_target_capacity(count.try_into().unwrap_or(0)).build())
    }

    /// The template of the cheapest line comes first.
    fn configs(&self) -> Vec<FleetLaunchTemplateConfigRequest> {
        let mut names: Vec<&String> = self.templates.keys().collect();
        names.sort_by_key(|name| self.lines.iter().position(|line| line.template == **name));
        let config = |name: &String| {
            let overrides = self.lines.iter().filter(|line| line.template == *name).map(|line| {
                FleetLaunchTemplateOverridesRequest::builder()
                    .instance_type((*line.pick.instance_type.name).into())
                    .subnet_id(&line.subnet)
                    .availability_zone(&*line.pick.zone)
                    .image_id(&line.image)
                    .build()
            });
            let template =
                FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(name).version("$Latest");
            let config = FleetLaunchTemplateConfigRequest::builder().launch_template_specification(template.build());
            config.set_overrides(Some(overrides.collect())).build()
        };
        names.into_iter().map(config).collect()
    }
}
