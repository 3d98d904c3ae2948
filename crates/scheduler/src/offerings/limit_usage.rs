//! What each offering counts against the limits that select it.

use tenon_model::{CapacityType, Measure, Requirement, Requirements, Scope, keys};

use super::launchable::{Launchable, TemplateLimit};
use super::options::TypeOption;
use super::sets::{OfferingBits, TemplateOfferings};

impl Launchable {
    /// Gives each template the limits that select some of its offerings, those that bind first.
    pub(super) fn attach_limits(&mut self) {
        let mut limits: Vec<_> = self.limits.clone().into_iter().enumerate().collect();
        limits.sort_by_key(|(_, (_, binds))| !binds);
        for (index, (limit, binds)) in limits {
            let parts: Vec<TemplateOfferings> = match &limit.id.scope {
                Scope::Pool(name) => {
                    let all = self.sets.parts(self.everything).iter();
                    all.filter(|part| self.pool(part.template).name == *name).copied().collect()
                }
                Scope::Quota(_) => {
                    let selected = self.meeting(&limit.selector);
                    self.sets.parts(selected).to_vec()
                }
            };
            for TemplateOfferings { template, bits } in parts {
                let (measure, is_cap) = (limit.id.measure.clone(), limit.id.is_cap());
                self.templates[template].limits.push(TemplateLimit { index, measure, selected: bits, is_cap, binds });
            }
        }
    }

    pub(crate) fn binding_limits(&self, template: usize) -> impl Iterator<Item = &TemplateLimit> {
        self.templates[template].limits.iter().take_while(|limit| limit.binds)
    }

    /// What a node has of the limit's measure, whether or not the limit selects it.
    pub(crate) fn amount(&self, template: usize, limit: &TemplateLimit, offering_id: usize) -> i64 {
        let index = self.catalog_index(template);
        limit.measure.of(&index.instance_type(offering_id).capacity, index.offering(offering_id).list_price()).millis()
    }

    /// What a node counts against a limit.
    pub(crate) fn usage(&self, template: usize, limit: &TemplateLimit, offering_id: usize) -> i64 {
        if self.sets.bitset(limit.selected).contains(offering_id) {
            self.amount(template, limit, offering_id)
        } else {
            0
        }
    }

    /// What a node counts against each limit that binds.
    pub(crate) fn limit_usage(&self, template: usize, offering_id: usize) -> impl Iterator<Item = i64> {
        self.binding_limits(template).map(move |limit| self.usage(template, limit, offering_id))
    }

    /// The most that a type counts against a limit, whichever of its offerings is launched.
    pub(crate) fn largest_usage(&self, template: usize, limit: &TemplateLimit, type_option: &TypeOption) -> i64 {
        let mut usages = type_option.offering_ids.iter().map(|&offering_id| self.usage(template, limit, offering_id));
        // A type has one capacity, but many prices.
        if limit.measure == Measure::Dollars { usages.max() } else { usages.find(|usage| *usage > 0) }.unwrap_or(0)
    }

    /// The pieces of a part whose offerings draw on the same binding caps, and at like prices. None if it is all alike.
    pub(super) fn pieces_by_caps(&mut self, part: TemplateOfferings) -> Vec<OfferingBits> {
        let caps = || self.binding_limits(part.template).filter(|limit| limit.is_cap);
        let (mut cuts, has_dollars): (Vec<_>, _) =
            (caps().map(|cap| cap.selected).collect(), caps().any(|cap| cap.measure == Measure::Dollars));
        if has_dollars {
            cuts.push(self.of_capacity_type(part.template, CapacityType::Spot));
        }
        let pieces = self.sets.partition(part.bits, cuts);
        if pieces.len() > 1 { pieces } else { Vec::new() }
    }

    pub(crate) fn of_capacity_type(&mut self, template: usize, capacity_type: CapacityType) -> OfferingBits {
        let wanted = Requirements::from_iter([(keys::CAPACITY_TYPE, Requirement::one_of([capacity_type.as_str()]))]);
        let offerings = self.meeting(&wanted);
        self.sets.bits_of(offerings, template)
    }
}
