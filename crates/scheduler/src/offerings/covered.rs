//! The offerings that commitments cover, and the nodes worth packing among them.

use std::sync::Arc;

use tenon_model::{CapacityType, Instance, MinValuesPolicy, Price};
use tenon_pricing::bill::Stocks;

use super::launchable::Launchable;
use super::options::{Coverage, CoveredOption, NodeOption, Pricing};
use super::sets::{OfferingBits, TemplateOfferings};

impl Launchable {
    /// What a launch of the offering gives.
    pub(crate) fn instance(&self, template: usize, offering_id: usize) -> Instance {
        let catalog_index = self.catalog_index(template);
        Instance::of_offering(catalog_index.instance_type(offering_id), catalog_index.offering(offering_id))
    }

    fn coverage(&mut self, template: usize, stocks: &Stocks) -> Arc<Coverage> {
        let (key, catalog_index) = (self.templates[template].catalog_index, self.catalog_index(template).clone());
        if let Some(known) = self.cache.coverage.get(&key) {
            return known.clone();
        }
        let on_demand =
            catalog_index.offerings_where(|id| catalog_index.offering(id).capacity_type == CapacityType::OnDemand);
        let mut extras = vec![Price::ZERO; on_demand.len()];
        let mut draws = vec![vec![0.0; on_demand.len()]; stocks.all().len()];
        for offering_id in on_demand.ones() {
            let instance = self.instance(template, offering_id);
            extras[offering_id] = instance.extras;
            stocks.all().for_each(|stock| draws[stock][offering_id] = stocks.draw(stock, &instance).unwrap_or(0.0));
        }
        let covered = |draws: &Vec<f64>| self.sets.intern(catalog_index.offerings_where(|id| draws[id] > 0.0));
        let coverage = Arc::new(Coverage { bits: draws.iter().map(covered).collect(), draws, extras });
        self.cache.coverage.insert(key, coverage.clone());
        coverage
    }

    /// The part's nodes that the stock covers, cheapest first, less those that another beats in every way.
    pub(crate) fn covered_options(
        &mut self,
        part: TemplateOfferings,
        stocks: &Stocks,
        stock: usize,
    ) -> Arc<[CoveredOption]> {
        let key = (self.templates[part.template].group, part.bits, stock);
        if let Some(known) = self.cache.covered_options.get(&key) {
            return known.clone();
        }
        let coverage = self.coverage(part.template, stocks);
        let (bits, catalog_index) =
            (self.sets.both(part.bits, coverage.bits[stock]), self.catalog_index(part.template));
        let mut kept: Vec<CoveredOption> = Vec::new();
        for id in self.sets.bitset(bits).ones().filter(|&id| catalog_index.offering(id).available) {
            let (option, draw, extras) =
                (self.node_option(part.template, id), coverage.draws[stock][id], coverage.extras[id]);
            let beats_it = |it: &CoveredOption| it.draw <= draw && it.extras <= extras && it.option.dominates(&option);
            if !kept.iter().rev().any(beats_it) {
                kept.push(CoveredOption { option, draw, extras });
            }
        }

        // Under `minValues`, a node is an option only if its claim can list enough others beside it.
        if self.has_min_values(part.template) && self.pricing == Pricing::WithMargins {
            kept.retain_mut(|covered| {
                let listed = self.with_enough_choice(part, covered.option.offering_id, coverage.bits[stock]);
                covered.option.meets_min_values = false;
                listed.into_iter().for_each(|(option, _)| covered.option = option);
                covered.option.meets_min_values || self.settings.min_values == MinValuesPolicy::BestEffort
            });
        }
        let options: Arc<[CoveredOption]> = kept.into();
        self.cache.covered_options.insert(key, options.clone());
        options
    }

    /// The offerings that a claim may allow if it is launched to draw on the stock. The cloud knows nothing of
    /// commitments, and would take spot or a cheaper type if it could.
    pub(crate) fn allowed_under(
        &mut self,
        part: TemplateOfferings,
        option: &NodeOption,
        stocks: &Stocks,
        stock: usize,
    ) -> OfferingBits {
        let covered = self.coverage(part.template, stocks).bits[stock];
        let has_min_values = self.has_min_values(part.template) && option.meets_min_values;
        match has_min_values.then(|| self.with_enough_choice(part, option.offering_id, covered)).flatten() {
            Some((_, bits)) => bits,
            // With exact rates, a type with a lower price may take more of the plan.
            None if stocks.has_exact_rates(stock) => self.no_cheaper(part.template, option.offering_id, covered),
            None => covered,
        }
    }

    /// A claim whose first choice is this offering, and that meets `minValues`: with covered types if those are enough,
    /// and else with dearer ones that are not covered.
    fn with_enough_choice(
        &mut self,
        part: TemplateOfferings,
        offering_id: usize,
        covered: OfferingBits,
    ) -> Option<(NodeOption, OfferingBits)> {
        let (template, covered) = (part.template, self.sets.both(part.bits, covered));
        let beside = self.spanned_by(template, &self.sets.bitset(covered).ones().collect::<Vec<_>>());
        let beside = self.sets.intern(beside);
        [covered, self.sets.both(part.bits, beside)].into_iter().find_map(|bits| {
            let bits = self.no_cheaper(template, offering_id, bits);
            let type_options = self.type_options(TemplateOfferings { template, bits });
            let option = self.covered(template, &type_options, &self.room(template, offering_id))?;
            (option.offering_id == offering_id).then_some((option, bits))
        })
    }

    /// Those of `bits` that have the offering's type, or a higher price.
    fn no_cheaper(&mut self, template: usize, offering_id: usize, bits: OfferingBits) -> OfferingBits {
        let catalog_index = self.catalog_index(template);
        let (own_type, price) = (catalog_index.type_index(offering_id), catalog_index.offering(offering_id).price);
        let mut kept = self.sets.bitset(bits).clone();
        let cheaper = self.sets.bitset(bits).ones().take_while(|&id| catalog_index.offering(id).price <= price);
        cheaper.filter(|&id| catalog_index.type_index(id) != own_type).for_each(|id| kept.remove(id));
        self.sets.intern(kept)
    }
}
