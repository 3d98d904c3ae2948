//! The account's active Savings Plans, with their rates in the region.

use std::collections::BTreeMap;

use aws_sdk_savingsplans::types::{
    SavingsPlan, SavingsPlanRate, SavingsPlanRateFilter, SavingsPlanRateFilterName, SavingsPlanRatePropertyKey,
    SavingsPlanState, SavingsPlanType,
};
use tenon_api::CommitmentSpec;

use super::suggestion::{Suggestions, decimal};
use crate::clients::{Action, AwsError, Clients};

const SERVICE: &str = "savingsplans";
const PAGE_SIZE: i32 = 1_000;

pub(super) async fn read(clients: &Clients, all: &mut Suggestions) {
    let request = clients.savings_plans.describe_savings_plans().states(SavingsPlanState::Active);
    let (send, mut plans) = (|token| request.clone().max_results(PAGE_SIZE).set_next_token(token).send(), Vec::new());
    let listing = clients.limiter.pages(Action::SAVINGS_PLANS, send, |page| {
        plans.extend(page.savings_plans.unwrap_or_default());
        page.next_token
    });
    if let Err(error) = listing.await {
        return all.fail("the Savings Plans", SERVICE, &error);
    }
    for plan in &plans {
        let id = plan.savings_plan_id().unwrap_or_default();
        let source = format!("Savings Plan {id}");
        let spec = match without_rates(plan, &clients.region) {
            Err(why) => Err(why),
            Ok(spec) => match rates(clients, id).await {
                Ok(rates) if rates.is_empty() => Err(format!("it has no rate for Linux in {}", clients.region)),
                Ok(rates) => Ok(CommitmentSpec { rates, ..spec }),
                Err(error) => {
                    all.fail(&format!("the rates of {source}"), SERVICE, &error);
                    continue;
                }
            },
        };
        all.add(&source, &format!("sp-{id}"), spec);
    }
}

fn without_rates(plan: &SavingsPlan, region: &str) -> Result<CommitmentSpec, String> {
    let (type_, family) = match plan.savings_plan_type() {
        Some(SavingsPlanType::Compute) => ("ComputeSavingsPlan", None),
        Some(SavingsPlanType::Ec2Instance) if plan.region() == Some(region) => {
            ("EC2InstanceSavingsPlan", plan.ec2_instance_family())
        }
        Some(SavingsPlanType::Ec2Instance) => return Err(format!("it is not for {region}")),
        _ => return Err("it does not cover EC2".into()),
    };
    let amount = plan.commitment().and_then(|text| decimal(text.parse().ok()?));
    Ok(CommitmentSpec {
        type_: type_.into(),
        dollars_per_hour: amount.ok_or("AWS gives no amount for it")?,
        family: family.map(Into::into),
        end: plan.end().map(Into::into),
        ..CommitmentSpec::default()
    })
}

/// By instance type, for Linux on shared hardware.
async fn rates(clients: &Clients, id: &str) -> Result<BTreeMap<String, String>, AwsError> {
    let terms = [
        (SavingsPlanRateFilterName::Region, &*clients.region),
        (SavingsPlanRateFilterName::ProductType, "EC2"),
        (SavingsPlanRateFilterName::ProductDescription, "Linux/UNIX"),
        (SavingsPlanRateFilterName::Tenancy, "shared"),
    ];
    let filters = terms.map(|(name, value)| SavingsPlanRateFilter::builder().name(name).values(value).build());
    let request =
        clients.savings_plans.describe_savings_plan_rates().savings_plan_id(id).set_filters(Some(filters.into()));
    let (send, mut rates) =
        (|token| request.clone().max_results(PAGE_SIZE).set_next_token(token).send(), BTreeMap::new());
    let listing = clients.limiter.pages(Action::SAVINGS_PLAN_RATES, send, |page| {
        rates.extend(page.search_results().iter().filter_map(rate_of_instance));
        page.next_token
    });
    listing.await.map(|()| rates)
}

/// A type also has rates for an unused capacity reservation and for software licences.
fn rate_of_instance(rate: &SavingsPlanRate) -> Option<(String, String)> {
    let is_plain = rate.usage_type()?.contains("BoxUsage") && rate.operation() == Some("RunInstances");
    let mut properties = rate.properties().iter().filter(|_| is_plain);
    let instance_type = properties.find(|it| it.name() == Some(&SavingsPlanRatePropertyKey::InstanceType))?.value()?;
    Some((instance_type.into(), decimal(rate.rate()?.parse().ok()?)?))
}
