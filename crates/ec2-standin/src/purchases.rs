//! Reserved Instances and Savings Plans. The stock policy allows none of their calls.

use serde_json::{Value, json};

use crate::wire::{Answer, Params, Refusal, Tags, page, refusal, require};

/// What an account has bought, in the fields of AWS's answers.
#[derive(Debug, Default)]
pub struct Purchases {
    /// The actions that the caller may use, such as `DescribeSavingsPlans`.
    pub allowed: Vec<&'static str>,
    /// In any state.
    pub reserved_instances: Vec<Value>,
    /// In any state, each with its rates.
    pub savings_plans: Vec<(Value, Vec<Value>)>,
}

impl Purchases {
    fn authorize(&self, action: &str, code: &str) -> Result<(), Refusal> {
        require(self.allowed.contains(&action), code, &format!("no policy allows {action}"))
    }

    pub(crate) fn describe_reserved_instances(&self, params: &Params) -> Answer {
        self.authorize("DescribeReservedInstances", "UnauthorizedOperation")?;
        let filters = params.filters(&["state"])?;
        let passes = |it: &&Value| filters.pass(&[("state", it["state"].as_str().unwrap_or_default())], &Tags::new());
        Ok(json!({"reservedInstancesSet": self.reserved_instances.iter().filter(passes).collect::<Vec<_>>()}))
    }

    pub(crate) fn describe_savings_plans(&self, body: &Value, page_size: usize) -> Answer {
        self.authorize("DescribeSavingsPlans", "AccessDeniedException")?;
        let plans = self.savings_plans.iter().map(|(plan, _)| plan);
        let plans = plans.filter(|plan| body["states"].as_array().is_none_or(|states| states.contains(&plan["state"])));
        Ok(paged("savingsPlans", plans, body, page_size))
    }

    pub(crate) fn describe_rates(&self, body: &Value, page_size: usize) -> Answer {
        self.authorize("DescribeSavingsPlanRates", "AccessDeniedException")?;
        let found = self.savings_plans.iter().find(|(plan, _)| plan["savingsPlanId"] == body["savingsPlanId"]);
        let (_, rates) = found.ok_or_else(|| refusal("ResourceNotFoundException", "no such plan"))?;
        // A filter names a field of a rate, or one of its properties.
        let passes = |rate: &Value, filter: &Value| {
            let property = items(&rate["properties"]).iter().find(|it| it["name"] == filter["name"]);
            let value = property.map_or(&rate[filter["name"].as_str().unwrap_or_default()], |it| &it["value"]);
            items(&filter["values"]).contains(value)
        };
        let rates = rates.iter().filter(|rate| items(&body["filters"]).iter().all(|filter| passes(rate, filter)));
        Ok(paged("searchResults", rates, body, page_size))
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn paged<'a>(key: &str, all: impl Iterator<Item = &'a Value>, body: &Value, size: usize) -> Value {
    let (items, next) = page(all.cloned().collect(), body["nextToken"].as_str().unwrap_or_default(), size);
    json!({key: items, "nextToken": next})
}
