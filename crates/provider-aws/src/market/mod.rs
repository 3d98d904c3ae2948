//! What the region sells now, and at what price.

mod offerings;
mod prices;
mod shifts;
mod shortages;
mod specs;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use prometheus::Registry;
use tenon_ec2::{EC2NodeClass, EC2NodeClassSpec, EC2NodeClassStatus, ShapeSettings, Subnet, Tenancies};
use tenon_model::{Catalog, Text};
use tokio::time::{Instant, sleep};

pub(crate) use self::offerings::{PlacementGroup, View};
use self::prices::Prices;
use self::shortages::Shortages;
pub(crate) use self::shortages::Supply;
pub(crate) use self::specs::Listed;
use crate::account::{Account, AwsError};
use crate::context::{Context, every};
use crate::metrics::Metrics;
use crate::{Connection, StartError};

const HOUR: Duration = Duration::from_secs(60 * 60);
const HALF_DAY: Duration = Duration::from_secs(12 * 60 * 60);
/// Launches wait this long for the first prices, and then make do with the built-in ones.
const PRICE_PATIENCE: Duration = Duration::from_secs(30);
const PRICE_SOURCES: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct Market {
    pub(crate) types: Arc<BTreeMap<Text, Listed>>,
    prices: Prices,
    shortages: Shortages,
    /// The IDs of the zones that traffic is shifted away from.
    shifted: BTreeSet<String>,
    /// The free slots of each reservation.
    slots: BTreeMap<String, u32>,
    /// The free addresses of each subnet, less those that launches since the last listing are expected to take.
    pub(crate) addresses: BTreeMap<String, i64>,
    /// Grows whenever a catalog may have changed.
    edition: u64,
    /// The sources of prices that have been asked at least once.
    asked: BTreeSet<&'static str>,
    is_impatient: bool,
}

impl Market {
    pub(crate) async fn open(account: &Account) -> Result<Self, AwsError> {
        Ok(Self { types: Arc::new(specs::fetch(account).await?), ..Self::default() })
    }

    pub(crate) fn is_priced(&self) -> bool {
        self.is_impatient || self.asked.len() == PRICE_SOURCES
    }

    pub(crate) fn edition(&mut self) -> u64 {
        self.edition += u64::from(self.shortages.expire(Instant::now()));
        self.edition
    }

    pub(crate) fn is_shifted(&self, zone_id: Option<&str>) -> bool {
        zone_id.is_some_and(|id| self.shifted.contains(id))
    }

    pub(crate) fn note_shortage(&mut self, supply: Supply) {
        self.edition += u64::from(!self.shortages.has(&supply));
        self.shortages.note(supply, Instant::now());
    }

    pub(crate) fn note_success(&mut self, supply: &Supply) {
        self.shortages.relieved(supply);
    }

    pub(crate) fn set_slots(&mut self, reservation: &str, change: impl FnOnce(u32) -> u32) {
        let free = self.slots.entry(reservation.into()).or_default();
        let before = std::mem::replace(free, change(*free));
        self.edition += u64::from(before != *free);
    }

    /// The subnet of a zone that has the most addresses left.
    pub(crate) fn roomiest<'a>(&self, subnets: &'a [Subnet], zone: &str) -> Option<&'a Subnet> {
        let is_open = |subnet: &&Subnet| !self.shortages.has(&Supply::Subnet(subnet.id.as_str().into()));
        let candidates = subnets.iter().rev().filter(|subnet| subnet.zone == zone).filter(is_open);
        candidates.max_by_key(|subnet| self.addresses.get(&subnet.id))
    }

    /// Takes in what a source has answered. After a failure the old figures stand.
    fn update<T>(
        &mut self,
        source: &'static str,
        answer: Result<T, AwsError>,
        add: fn(&mut Prices, T),
    ) -> Result<(), AwsError> {
        self.asked.insert(source);
        add(&mut self.prices, answer?);
        self.edition += 1;
        Ok(())
    }
}

/// Keeps the market current for ever.
pub(crate) async fn follow(context: &Context) {
    let account = &*context.account;
    let has_price_list = prices::has_price_list(&account.region) && !context.settings.isolated_vpc;
    let on_demand = every(HALF_DAY, "read the on-demand prices", async || {
        let answer = if has_price_list { prices::fetch_on_demand(account).await } else { Ok(BTreeMap::new()) };
        context.market().update("on-demand", answer, Prices::add_on_demand)
    });
    let spot = every(HOUR, "read the spot prices", async || {
        let answer = prices::fetch_spot(account, context.clock.now()).await;
        context.market().update("spot", answer, Prices::add_spot)
    });
    let types = async {
        sleep(PRICE_PATIENCE).await;
        context.market().is_impatient = true;
        sleep(HALF_DAY).await;
        every(HALF_DAY, "read the instance types", async || {
            let types = Arc::new(specs::fetch(account).await?);
            let mut market = context.market();
            (market.types, market.edition) = (types, market.edition + 1);
            Ok::<_, AwsError>(())
        })
        .await;
    };
    tokio::join!(on_demand, spot, types, shifts::follow(context));
}

/// What a region sells now, as AL2023 with default settings has it.
pub struct LiveCatalog {
    /// The region.
    pub region: String,
    /// Its types, in all of its zones.
    pub catalog: Catalog,
    /// Whether the on-demand prices are the region's own. Where AWS has no price list, they are the built-in ones.
    pub has_price_list: bool,
}

/// Reads a region's types and prices. It writes nothing.
pub async fn live_catalog(connection: Connection) -> Result<LiveCatalog, StartError> {
    let account = Account::new(connection, None, Arc::new(Metrics::new(&Registry::new())?));
    let has_price_list = prices::has_price_list(&account.region);
    let on_demand =
        async { if has_price_list { prices::fetch_on_demand(&account).await } else { Ok(BTreeMap::new()) } };
    let (mut market, on_demand, spot) =
        futures::try_join!(Market::open(&account), on_demand, prices::fetch_spot(&account, Timestamp::now()))?;
    market.prices.add_on_demand(on_demand);
    market.prices.add_spot(spot);

    let spec = EC2NodeClassSpec::plain();
    let zones: BTreeSet<&Text> = market.types.values().flat_map(|listed| &listed.zones).collect();
    let status = EC2NodeClassStatus {
        subnets: zones.into_iter().map(|zone| Subnet { zone: zone.to_string(), ..Subnet::default() }).collect(),
        amis: spec.alias().map(|alias| alias.expected_images()).unwrap_or_default(),
        ..EC2NodeClassStatus::default()
    };
    let class = Arc::new(EC2NodeClass { status: Some(status), ..EC2NodeClass::new("plain", spec) });
    let view = View { class, group: None, tenancies: Tenancies::Default };
    let catalog = market.catalog(&view, &ShapeSettings::in_region(&account.region), None);
    let catalog = catalog.map_err(|error| StartError::Cluster { what: "catalog", cause: error.to_string() })?;
    Ok(LiveCatalog { region: account.region, catalog, has_price_list })
}
