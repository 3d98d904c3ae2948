//! Finds out whether a launch would be accepted, without making one.

use std::sync::Arc;

use aws_sdk_ec2::operation::run_instances::builders::RunInstancesFluentBuilder;
use aws_sdk_ec2::types::{
    InstanceMetadataOptionsRequest, InstanceNetworkInterfaceSpecification, LaunchTemplateSpecification,
    RequestLaunchTemplateData, ResourceType,
};
use kube::ResourceExt;
use tenon_api::{NodeClaim, NodePool};
use tenon_ec2::EC2NodeClass;
use tenon_ec2::names::{label, reason};
use tenon_model::{CapacityType, Catalog, InstanceType, Labels, Offering, Requirements};
use tenon_runtime::conditions::ConditionStatus;

use crate::catalogs::{CatalogInputs, Catalogs, PlacementGroup};
use crate::clients::{Action, AwsError, Clients, except};
use crate::cluster::ClusterCache;
use crate::launch::{
    FleetOptions, FleetRequest, Override, RequestBuilder, Templates, TypeInZone, is_special, tag_specifications,
};
use crate::metrics::Metrics;
use crate::objects::Objects;

const WOULD_PASS: [&str; 1] = ["DryRunOperation"];
const USUAL_TYPES: [&str; 2] = ["m5.large", "m6g.large"];

pub(crate) struct Validator<'a> {
    pub(crate) clients: &'a Clients,
    pub(crate) catalogs: &'a Catalogs,
    pub(crate) cluster: &'a ClusterCache,
    pub(crate) request_builder: &'a RequestBuilder,
    pub(crate) metrics: &'a Metrics,
    pub(crate) objects: &'a Objects,
    pub(crate) templates: &'a Templates,
    /// Whether EC2 is asked too.
    pub(crate) asks_ec2: bool,
}

impl Validator<'_> {
    /// An error means that there is no verdict yet, as when a new instance profile has not reached EC2.
    pub(super) async fn run(
        &self,
        class: Arc<EC2NodeClass>,
        group: Option<PlacementGroup>,
        pools: &[Requirements],
    ) -> Result<ConditionStatus, AwsError> {
        let tenancies = self.objects.lock().tenancies(&class.name_any());
        let inputs = CatalogInputs { class, group, tenancies };
        let catalog = match self.catalogs.trial(&inputs) {
            Ok(catalog) => catalog,
            Err(unusable) => return Ok(ConditionStatus::no(unusable.reason, unusable.to_string())),
        };
        let pools: Vec<_> = pools.iter().map(|requirements| catalog.decided(requirements)).collect();
        // A policy may allow only one tenancy, and the pools that use that one must still launch.
        let mut verdict =
            ConditionStatus::no(reason::SPEC_NOT_USABLE, "no instance type in the subnets' zones suits the class");
        for options in trials(&catalog, &pools) {
            verdict = self.judge(&inputs, options).await?;
            if verdict == ConditionStatus::True {
                break;
            }
        }
        Ok(verdict)
    }

    async fn judge(&self, inputs: &CatalogInputs, options: FleetOptions) -> Result<ConditionStatus, AwsError> {
        // Writing the request finds what is wrong with the user data, without a call.
        let request = match self.request_builder.build(inputs, &NodeClaim::default(), options, &Default::default()) {
            Ok(request) => request,
            Err(error) => {
                let cause = self
                    .cluster
                    .get()
                    .eks_error
                    .clone()
                    .filter(|_| error.reason() == reason::CLUSTER_CIDR_RESOLUTION_FAILED);
                return Ok(ConditionStatus::no(
                    error.reason(),
                    cause.map_or(error.to_string(), |cause| format!("{error}: {cause}")),
                ));
            }
        };
        self.metrics.user_data_bytes.with_label_values(&[inputs.class.name_any()]).set(request.user_data_bytes as f64);
        if !self.asks_ec2 {
            return Ok(ConditionStatus::True);
        }
        // A lack of rights is a verdict, and so is the lack of a profile that the user has named. All else may pass.
        match self.dry_run(&request).await {
            Ok(()) => Ok(ConditionStatus::True),
            Err((reason, error)) if error.is_unauthorized() => Ok(ConditionStatus::no(reason, error.to_string())),
            Err((_, error)) if error.is_about_profile() && inputs.class.spec.instance_profile.is_some() => {
                Ok(ConditionStatus::no(reason::INSTANCE_PROFILE_NOT_FOUND, format!("spec.instanceProfile: {error}")))
            }
            Err((_, error)) => {
                self.templates.invalidate(&request, &error);
                Err(error)
            }
        }
    }

    /// What each pool of the class requires of a node, by its requirements and by its labels.
    pub(super) fn pool_requirements(&self, class: &str) -> Vec<Requirements> {
        let of = |pool: &Arc<NodePool>| {
            let template = &pool.spec.template;
            let labels: Labels = template.metadata.labels.iter().map(|(key, value)| (&**key, &**value)).collect();
            Some(
                tenon_api::requirements(&template.spec.requirements)
                    .ok()?
                    .intersect(&Requirements::from_labels(&labels)),
            )
        };
        self.objects.lock().pools_of(class).filter_map(of).collect()
    }

    /// A failure comes with the reason that it would give the condition.
    async fn dry_run(&self, request: &FleetRequest) -> Result<(), (&'static str, AwsError)> {
        let (ec2, limiter) = (&self.clients.ec2, &self.clients.limiter);
        let created = self.templates.ensure(request).await;
        created.map_err(|error| (reason::CREATE_LAUNCH_TEMPLATE_AUTH_CHECK_FAILED, error))?;
        let fleet = request.fleet(ec2, 1, None).dry_run(true);
        let answer = limiter.call(Action::CREATE_FLEET, || fleet.clone().send()).await;
        except(&WOULD_PASS, answer).map_err(|error| (reason::CREATE_FLEET_AUTH_CHECK_FAILED, error))?;

        // A fleet runs instances with the caller's rights, which its own dry run does not look at.
        let mut outcome = Ok(());
        for (entry, data) in request.overrides.iter().filter_map(|it| Some((it, request.templates.get(&it.template)?)))
        {
            let kinds = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface];
            let run =
                run_instances(ec2, entry, data).set_tag_specifications(Some(tag_specifications(&kinds, &request.tags)));
            outcome = except(&WOULD_PASS, limiter.call(Action::RUN_INSTANCES, || run.clone().send()).await).map(drop);
            if outcome.as_ref().err().is_none_or(AwsError::may_pass) {
                break;
            }
        }
        outcome.map_err(|error| (reason::RUN_INSTANCES_AUTH_CHECK_FAILED, error))
    }
}

/// The dry run of one override. Its interfaces replace the template's, which have no subnet, and a policy sees only the
/// metadata options in the request itself. So both are repeated from the template.
fn run_instances(
    ec2: &aws_sdk_ec2::Client,
    entry: &Override,
    data: &RequestLaunchTemplateData,
) -> RunInstancesFluentBuilder {
    let interfaces = data.network_interfaces().iter().map(|stated| {
        InstanceNetworkInterfaceSpecification::builder()
            .subnet_id(&entry.subnet)
            .set_network_card_index(stated.network_card_index)
            .set_device_index(stated.device_index)
            .set_interface_type(stated.interface_type.clone())
            .set_groups(stated.groups.clone())
            .set_associate_public_ip_address(stated.associate_public_ip_address)
            .build()
    });
    let metadata = data.metadata_options().map(|stated| {
        InstanceMetadataOptionsRequest::builder()
            .set_http_endpoint(stated.http_endpoint().map(|it| it.as_str().into()))
            .set_http_protocol_ipv6(stated.http_protocol_ipv6().map(|it| it.as_str().into()))
            .set_http_put_response_hop_limit(stated.http_put_response_hop_limit)
            .set_http_tokens(stated.http_tokens().map(|it| it.as_str().into()))
            .set_instance_metadata_tags(stated.instance_metadata_tags().map(|it| it.as_str().into()))
            .build()
    });
    let template = LaunchTemplateSpecification::builder().launch_template_name(&entry.template).version("$Latest");
    (ec2.run_instances().dry_run(true).min_count(1).max_count(1))
        .launch_template(template.build())
        .instance_type((*entry.option.instance_type.name).into())
        .set_network_interfaces(Some(interfaces.collect()))
        .set_metadata_options(metadata)
}

/// A launch for each tenancy that the pools use, or else one on shared hardware.
fn trials(catalog: &Catalog, pools: &[Requirements]) -> Vec<FleetOptions> {
    let allows = |known: &InstanceType, offering: &Offering| pools.iter().any(|pool| pool.allow(&(offering, known)));
    let of_pools: Vec<_> = [false, true].into_iter().filter_map(|tenancy| trial(catalog, tenancy, allows)).collect();
    if of_pools.is_empty() { trial(catalog, false, |_, _| true).into_iter().collect() } else { of_pools }
}

/// A policy may allow only some types, so the trial is of one that has an offering that `allows` picks.
fn trial(
    catalog: &Catalog,
    is_dedicated: bool,
    allows: impl Fn(&InstanceType, &Offering) -> bool,
) -> Option<FleetOptions> {
    let has_tenancy = |offering: &&Offering| offering.labels.get(label::TENANCY).is_some() == is_dedicated;
    let is_on_demand = |offering: &&Offering| offering.capacity_type == CapacityType::OnDemand;
    let suits = |known: &&Arc<InstanceType>| {
        let offerings = || known.offerings.iter().filter(has_tenancy);
        offerings().any(|offering| is_on_demand(&offering)) && offerings().any(|offering| allows(known, offering))
    };
    let rank = |known: &&Arc<InstanceType>| (is_special(known), !USUAL_TYPES.contains(&&*known.name));
    let instance_type = catalog.instance_types().iter().filter(suits).min_by_key(rank)?;
    let option =
        |it: &Offering| TypeInZone { instance_type: instance_type.clone(), zone: it.zone.clone(), price: it.price };
    let mut types_in_zones: Vec<_> = instance_type.offerings.iter().filter(is_on_demand).map(option).collect();
    types_in_zones.dedup_by(|a, b| a.zone == b.zone);
    let capacity_type = CapacityType::OnDemand;
    Some(FleetOptions {
        capacity_type,
        reservation: None,
        is_dedicated,
        partition: None,
        is_ranked: false,
        preferred_zone: None,
        types_in_zones,
    })
}
