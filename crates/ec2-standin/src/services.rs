//! The services that speak JSON: SSM, Pricing, Savings Plans, SQS, EKS and zonal shift.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::wire::{Answer, page, refusal, require};
use crate::world::partition;
use crate::{CLUSTER, QUEUE, REGION, World};

/// Shorter than any that is asked for, so that tests need not wait.
const VISIBILITY_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) fn answer(world: &mut World, action: &str, body: &Value) -> Answer {
    let text = |key: &str| body[key].as_str().unwrap_or_default();
    match action {
        "GetParameter" => parameter(world, text("Name")),
        "GetProducts" => Ok(products(world, body)),
        "DescribeSavingsPlans" => world.purchases.describe_savings_plans(body, world.page_size),
        "DescribeSavingsPlanRates" => world.purchases.describe_rates(body, world.page_size),
        "DescribeCluster" => cluster(text("path")),
        "GetManagedResource" => Ok(shifts(world)),
        "GetQueueUrl" => {
            require(text("QueueName") == QUEUE, "QueueDoesNotExist", "The specified queue does not exist")?;
            Ok(json!({"QueueUrl": format!("http://127.0.0.1/000000000000/{QUEUE}")}))
        }
        "ReceiveMessage" => Ok(receive(world)),
        "DeleteMessage" => {
            world.messages.remove(text("ReceiptHandle"));
            Ok(json!({}))
        }
        _ => Err(refusal("AccessDeniedException", format!("no policy allows {action}"))),
    }
}

fn parameter(world: &World, name: &str) -> Answer {
    let is_named = |pattern: &str| match pattern.split_once('*') {
        Some((before, after)) => name.starts_with(before) && name.ends_with(after),
        None => name == pattern,
    };
    let found = world.parameters.iter().find(|(pattern, _)| is_named(pattern));
    found.map(|(_, value)| json!({"Parameter": {"Value": value}})).ok_or_else(|| refusal("ParameterNotFound", name))
}

fn products(world: &World, body: &Value) -> Value {
    let filters = body["Filters"].as_array().map(Vec::as_slice).unwrap_or_default();
    let asks = |field: &str, value: &str| filters.iter().any(|it| it["Field"] == field && it["Value"] == value);
    let is_wanted = |name: &str| {
        let family = if name.contains("metal") { "Compute Instance (bare metal)" } else { "Compute Instance" };
        asks("regionCode", &world.region) && asks("productFamily", family)
    };
    let currency = match partition(&world.region) {
        "cn-" => "CNY",
        "eusc-" => "EUR",
        _ => "USD",
    };
    let items = world.prices.iter().filter(|(name, _)| is_wanted(name)).map(|(name, dollars)| {
        let dimensions = json!({"A.B.C": {"pricePerUnit": {currency: format!("{dollars:.10}")}}});
        let terms = json!({"OnDemand": {"A.B": {"priceDimensions": dimensions}}});
        Value::from(json!({"product": {"attributes": {"instanceType": name}}, "terms": terms}).to_string())
    });
    let (items, next) = page(items.collect(), body["NextToken"].as_str().unwrap_or_default(), world.page_size.min(100));
    json!({"PriceList": items, "NextToken": next})
}

fn cluster(path: &str) -> Answer {
    require(path == format!("/clusters/{CLUSTER}"), "ResourceNotFoundException", "No cluster found")?;
    Ok(json!({"cluster": {
        "arn": format!("arn:aws:eks:{REGION}:000000000000:cluster/{CLUSTER}"),
        "version": "1.34",
        "endpoint": "https://cluster.invalid",
        "certificateAuthority": {"data": "Y2VydGlmaWNhdGU="},
        "kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.100.0.0/16"},
    }}))
}

fn shifts(world: &World) -> Value {
    let now = jiff::Timestamp::now().as_second();
    let shift = |zone| {
        json!({"appliedStatus": "APPLIED", "zonalShiftId": "1", "resourceIdentifier": CLUSTER, "awayFrom": zone,
               "startTime": now, "expiryTime": now + 3600, "comment": ""})
    };
    json!({"appliedWeights": {}, "zonalShifts": world.shifted_zone.iter().map(shift).collect::<Vec<_>>()})
}

fn receive(world: &mut World) -> Value {
    let now = Instant::now();
    let visible = world.messages.iter_mut().filter(|(_, (_, visible))| *visible <= now);
    let messages = visible.take(10).map(|(receipt, (body, visible))| {
        *visible = now + VISIBILITY_TIMEOUT;
        json!({"MessageId": receipt, "ReceiptHandle": receipt, "Body": body})
    });
    json!({"Messages": messages.collect::<Vec<_>>()})
}
