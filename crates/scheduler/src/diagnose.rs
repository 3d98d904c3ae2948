//! Why no pool launches a node for a pod. Each pool's nodes are narrowed rule by rule, and the pool that lasts longest
//! gives the reason.

use std::cmp::Reverse;

use tenon_model::{
    LabelSource, PoolRefusal, Quantity, Reason, Refusal, Requirement, Requirements, ReservationMode, Text, keys,
};

use crate::budget::Funds;
use crate::cargo::Loaded;
use crate::pass::Pass;
use crate::shop::{Part, Region, Shortfall, SoftTaints, barring, contradiction};
use crate::topology::ALWAYS;
use crate::vector::{COMMON, Lane, UNIT};

const MEBIBYTE: i64 = UNIT << 20;

/// `funds` are what the plan leaves.
pub(crate) fn reason(pass: &mut Pass, class: usize, funds: &Funds) -> Reason {
    let (pod, shape) = (pass.classes[class].sample, pass.classes[class].shape());
    if let Some(lane) = pass.shop.lanes.crowded_out(pod) {
        return Reason::TooManyResources { resource: lane.name(), limit: pass.shop.lanes.all().len() };
    }
    let named = |requirements: &Requirements| {
        let mut names =
            requirements.iter().filter(|(key, _)| [keys::HOSTNAME, keys::NODE_NAME_FIELD].contains(&&***key));
        let (key, requirement) = names.find(|(_, requirement)| requirement.listed().is_some())?;
        Some(Reason::NamedHost { key: key.clone(), requirement: requirement.clone() })
    };
    let in_every_term = shape.node_terms.iter().map(named).collect::<Option<Vec<_>>>();
    if let Some(reason) = named(&shape.node_selector).or_else(|| in_every_term?.into_iter().next()) {
        return reason;
    }
    let pools = &pass.snapshot.pools;
    match verdicts(pass, class, funds).into_iter().next() {
        None => Reason::NoPools,
        Some((pool, Verdict::Refused(refusal) | Verdict::Able(refusal))) => {
            Reason::Refused { nearest: PoolRefusal { pool, refusal }, others: pools.len() - 1 }
        }
        Some((_, Verdict::Repelled(key))) => Reason::AntiAffinity { key },
    }
}

/// Each pool and its refusal, the nearest first.
pub(crate) fn refusals(pass: &mut Pass, pod: usize, funds: &Funds) -> Vec<(Text, Option<Refusal>)> {
    let Some(class) = pass.classes.iter().position(|class| class.pods.contains(&pod)) else { return Vec::new() };
    let own = |verdict| if let Verdict::Refused(refusal) = verdict { Some(refusal) } else { None };
    verdicts(pass, class, funds).into_iter().map(|(pool, verdict)| (pool, own(verdict))).collect()
}

fn verdicts(pass: &mut Pass, class: usize, funds: &Funds) -> Vec<(Text, Verdict)> {
    let verdicts = pass.snapshot.pools.iter().enumerate().map(|(index, pool)| {
        let mut trial = Trial { pass, class, region: Region::EMPTY, passed: 0 };
        let verdict = trial.run(index, funds);
        (trial.passed, pool, verdict)
    });
    let mut verdicts: Vec<_> = verdicts.collect();
    verdicts.sort_by_key(|(passed, pool, _)| (Reverse(*passed), Reverse(pool.weight)));
    verdicts.into_iter().map(|(_, pool, verdict)| (pool.name.clone(), verdict)).collect()
}

/// The limit that keeps a new node too small for a pod which must join a partner on it, if that is what happened.
pub(crate) fn partner_at_limit(pass: &mut Pass, class: usize, loaded: &[Loaded], funds: &Funds) -> Option<Reason> {
    let (snapshot, shape) = (pass.snapshot, pass.classes[class].shape());
    let term = shape.affinities.iter().find(|term| &*term.topology_key == keys::HOSTNAME)?;
    loaded.iter().filter(|node| !node.bought.draws.is_empty()).find_map(|node| {
        let pods = || node.pods.iter().map(|&pod| &snapshot.pending[pod]);
        let partner = pods().find(|pod| {
            term.selector.matches(&pod.profile.labels)
                && term.namespaces.contains(&pod.profile.namespace, &snapshot.namespaces)
        })?;
        let size = pods().fold(pass.sizes[class], |size, pod| size.plus(&pass.shop.lanes.size(pod)));
        let (part, mut funds) = (node.bought.part, funds.clone());
        funds.refund(&node.bought.draws);
        let choices = pass.shop.choices(part);
        let short = choices.iter().filter(|choice| size.fits(&choice.room)).map(|choice| {
            let mut draws = pass.budget.draws(&pass.shop, part.template, choice).into_iter();
            draws.find(|&draw| !funds.afford(&[draw])).map(|(account, _)| pass.budget.refusal(account))
        });
        let refusal = short.collect::<Option<Vec<_>>>()?.into_iter().next()?;
        let refusal = PoolRefusal { pool: pass.shop.pool(part.template).name.clone(), refusal };
        Some(Reason::PartnerAtLimit { partner: partner.to_string().into(), refusal })
    })
}

enum Verdict {
    Refused(Refusal),
    /// The pool could launch a node for the pod alone, though perhaps not in the domain or the company that it needs.
    /// This is what it has least of.
    Able(Refusal),
    Repelled(Text),
}

impl From<Refusal> for Verdict {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// One pool, tried for one class.
struct Trial<'t, 'a> {
    pass: &'t mut Pass<'a>,
    class: usize,
    /// The pool's nodes that have passed so far.
    region: Region,
    passed: usize,
}

type Step = fn(&mut Trial, usize) -> Result<(), Verdict>;

impl Trial<'_, '_> {
    fn run(&mut self, pool: usize, funds: &Funds) -> Verdict {
        let steps: [Step; 8] = [
            |trial, pool| trial.open(pool),
            |trial, _| trial.labels(),
            |trial, _| trial.daemons(),
            |trial, _| trial.devices(),
            |trial, pool| trial.taints(pool),
            |trial, _| trial.volumes(),
            |trial, _| trial.neighbours(),
            |trial, _| trial.size(),
        ];
        for step in steps {
            if let Err(verdict) = step(self, pool) {
                return verdict;
            }
            self.passed += 1;
        }
        self.supply(pool, funds)
    }

    /// Narrows the region, unless nothing would be left.
    fn keep(&mut self, region: Region) -> bool {
        let narrowed = self.pass.shop.regions.and(self.region, region);
        self.region = if narrowed.is_empty() { self.region } else { narrowed };
        !narrowed.is_empty()
    }

    fn open(&mut self, index: usize) -> Result<(), Verdict> {
        let pool = &self.pass.snapshot.pools[index];
        self.region = self.pass.shop.of_templates(|template, _| template.pool == index);
        if !self.region.is_empty() {
            return Ok(());
        }
        let key = self.pass.shop.allowed_by(pool).err().flatten().or_else(|| contradiction(pool).cloned());
        Err(Refusal::Empty { key: key.unwrap_or_else(|| keys::INSTANCE_TYPE.into()) }.into())
    }

    /// Narrows to the nodes that meet one of the terms. If none does, gives what the most hopeful term fails on.
    fn meet_any(&mut self, terms: &[Requirements]) -> Result<(), (Text, Requirement)> {
        let meeting = self.pass.shop.meeting_any(terms);
        if self.keep(meeting) {
            return Ok(());
        }
        let failures = terms.iter().filter_map(|term| {
            let mut region = self.region;
            term.iter().enumerate().find(|(_, (key, wanted))| {
                let meeting = self.pass.shop.meeting(&[((*key).clone(), (*wanted).clone())].into_iter().collect());
                region = self.pass.shop.regions.and(region, meeting);
                region.is_empty()
            })
        });
        let furthest = failures.min_by_key(|(met, _)| Reverse(*met));
        furthest.map_or(Ok(()), |(_, (key, wanted))| Err((key.clone(), wanted.clone())))
    }

    fn labels(&mut self) -> Result<(), Verdict> {
        let shape = self.pass.classes[self.class].shape();
        let met =
            self.meet_any(std::slice::from_ref(&shape.node_selector)).and_then(|()| self.meet_any(&shape.node_terms));
        met.map_err(|(key, requirement)| Refusal::Label { key, requirement: Box::new(requirement) }.into())
    }

    /// Of the daemons on a node, the one that requests most of a resource, and that request.
    fn largest_daemon(&self, (template, offer): (usize, usize), resource: &str) -> Option<(Text, Quantity)> {
        let daemons = self.pass.shop.daemons(template, offer).iter().map(|&index| &self.pass.snapshot.daemons[index]);
        let requests = daemons.map(|daemon| (daemon, daemon.profile.shape.requests.get(resource)));
        let (daemon, taken) = requests.filter(|(_, taken)| *taken > Quantity::ZERO).max_by_key(|(_, taken)| *taken)?;
        Some((format!("{}/{}", daemon.profile.namespace, daemon.name).into(), taken))
    }

    fn allocatable(&self, (template, offer): (usize, usize), resource: &str) -> Quantity {
        self.pass.shop.stock(template).instance_type(offer).allocatable.get(resource)
    }

    /// Names the resource that the daemons alone exceed on the most nodes, if they leave no node any room.
    fn daemons(&mut self) -> Result<(), Verdict> {
        let (shop, offers) = (&self.pass.shop, self.offers());
        if offers.iter().any(|&(template, offer)| shop.room(template, offer).0.iter().any(|room| *room > 0)) {
            return Ok(());
        }
        let exceeded = shop.lanes.all().iter().take(COMMON).filter_map(|lane| {
            let resource = lane.name();
            let is_exceeded = |&&(template, offer): &&(usize, usize)| {
                let request =
                    |&daemon: &usize| self.pass.snapshot.daemons[daemon].profile.shape.requests.get(&resource);
                let sum = shop.daemons(template, offer).iter().map(request).fold(Quantity::ZERO, |sum, one| sum + one);
                sum > self.allocatable((template, offer), &resource)
            };
            let (daemon, taken) = self.largest_daemon(*offers.iter().rfind(is_exceeded)?, &resource)?;
            Some((offers.iter().filter(is_exceeded).count(), Refusal::DaemonsTooLarge { daemon, resource, taken }))
        });
        exceeded.min_by_key(|(nodes, _)| Reverse(*nodes)).map_or(Ok(()), |(_, refusal)| Err(refusal.into()))
    }

    /// A pool that has none of a resource is further off than one whose taint the pod forgot to tolerate.
    fn devices(&mut self) -> Result<(), Verdict> {
        let (shop, size) = (&self.pass.shop, &self.pass.sizes[self.class]);
        for (index, lane) in shop.lanes.all().iter().enumerate().skip(COMMON).filter(|(index, _)| size.0[*index] > 0) {
            let has_some = |(template, offer)| shop.room(template, offer).0[index] > 0;
            if !self.offers().into_iter().any(has_some) {
                let requested = Quantity::from_millis(size.0[index]);
                return Err(Refusal::TooLarge { resource: lane.name(), requested, most: Quantity::ZERO }.into());
            }
        }
        Ok(())
    }

    fn taints(&mut self, pool: usize) -> Result<(), Verdict> {
        let (taints, shape) = (&self.pass.snapshot.pools[pool].taints, self.pass.classes[self.class].shape());
        barring(taints, &shape.tolerations, SoftTaints::Pass)
            .map_or(Ok(()), |taint| Err(Refusal::Taint(taint.clone()).into()))
    }

    fn volumes(&mut self) -> Result<(), Verdict> {
        self.pass.classes[self.class].volumes().try_for_each(|volume| {
            self.meet_any(&volume.terms).map_err(|(key, _)| Refusal::Volume { claim: volume.claim.clone(), key }.into())
        })
    }

    fn neighbours(&mut self) -> Result<(), Verdict> {
        let role = self.pass.topology.roles[self.class].clone();
        for rule in role.rules.iter().filter(|rule| rule.until == ALWAYS && rule.needs_a_domain()) {
            let key = self.pass.topology.key(rule.tally).name.clone();
            let labelled = self.pass.topology.key(rule.tally).of_regions.iter().filter(|(domain, _)| domain.is_some());
            let labelled = labelled.fold(Region::EMPTY, |all, (_, region)| self.pass.shop.regions.or(all, *region));
            self.keep(labelled).then_some(()).ok_or(Refusal::TopologyKey { key })?;
        }
        if let Some(&tally) = role.shuns.first() {
            let open = self.pass.topology.unshunned(&role, self.region, &mut self.pass.shop);
            self.keep(open)
                .then_some(())
                .ok_or_else(|| Verdict::Repelled(self.pass.topology.key(tally).name.clone()))?;
        }
        for index in self.pass.topology.allow_for_daemons(&mut role.touches(ALWAYS), self.region, &mut self.pass.shop) {
            let without = self.pass.shop.regions.minus(self.region, self.pass.shop.daemon_regions[index]);
            if !self.keep(without) {
                let (daemon, own) = (&self.pass.snapshot.daemons[index], self.pass.classes[self.class].shape());
                let theirs = &daemon.profile.shape.host_ports;
                let port = own.host_ports.iter().find(|port| theirs.iter().any(|other| port.conflicts_with(other)));
                let daemon: Text = format!("{}/{}", daemon.profile.namespace, daemon.name).into();
                return Err(Verdict::Refused(match port {
                    Some(&port) => Refusal::DaemonPort { daemon, port },
                    None => Refusal::DaemonConflict { daemon },
                }));
            }
        }
        Ok(())
    }

    fn offers(&self) -> Vec<(usize, usize)> {
        let regions = &self.pass.shop.regions;
        let parts = regions.parts(self.region).iter();
        parts.flat_map(|part| regions.bits(part.offers).ones().map(|offer| (part.template, offer))).collect()
    }

    /// Rare resources are tried first, so that a pod with a GPU is measured against the types that have one.
    fn size(&mut self) -> Result<(), Verdict> {
        let (shop, pod, size) = (&self.pass.shop, self.pass.classes[self.class].sample, &self.pass.sizes[self.class]);
        let lanes = shop.lanes.all();
        let unknown = Lane::taken_by(pod).find(|(lane, _)| matches!(lane, Lane::Resource(_)) && !lanes.contains(lane));
        let mut offers = self.offers();
        let refusal = |lane: &Lane, amounts: [i64; 2], offers: &[(usize, usize)]| {
            let (resource, [requested, most]) = (lane.name(), amounts.map(Quantity::from_millis));
            let roomy = offers.iter().find(|&&offer| self.allocatable(offer, &resource) >= requested);
            Err(Verdict::Refused(match roomy.and_then(|&offer| self.largest_daemon(offer, &resource)) {
                Some((daemon, _)) => Refusal::Crowded { daemon, resource, requested, most },
                None => Refusal::TooLarge { resource, requested, most },
            }))
        };
        if let Some((lane, requested)) = unknown {
            return refusal(&lane, [requested, 0], &[]);
        }
        for lane in (COMMON..lanes.len()).chain(0..COMMON) {
            let room = |&(template, offer): &(usize, usize)| shop.room(template, offer).0[lane];
            let most = offers.iter().map(room).max().unwrap_or(0);
            if size.0[lane] > most {
                // Mebibytes read better than the odd bytes that a margin leaves.
                let step = [MEBIBYTE, UNIT].into_iter().find(|&step| lane > 0 && most >= step).unwrap_or(1);
                return refusal(&lanes[lane], [size.0[lane], most / step * step], &offers);
            }
            offers.retain(|offer| room(offer) >= size.0[lane]);
        }
        Ok(())
    }

    /// What stands in the way of a pool that has the right types.
    fn supply(&mut self, pool: usize, funds: &Funds) -> Verdict {
        let size = self.pass.sizes[self.class];
        let (mut shortfall, mut is_able) = (None, false);
        // For each node that would do, the account that it strains most, and by how much.
        let mut strains: Vec<(f64, usize)> = Vec::new();
        for part in self.pass.shop.regions.parts(self.region).to_vec() {
            let (choices, tailored) = (self.pass.shop.choices(part), self.pass.shop.tailored(part, &size));
            for choice in tailored.iter().chain(&*choices).filter(|choice| size.fits(&choice.room)) {
                let draws = self.pass.budget.draws(&self.pass.shop, part.template, choice);
                is_able |= funds.afford(&draws);
                let each = draws
                    .into_iter()
                    .map(|(account, amount)| (amount as f64 / (funds.0[account] as f64 + 0.5), account));
                strains.extend(each.max_by(|a, b| a.0.total_cmp(&b.0)));
            }
            shortfall = shortfall.or_else(|| self.shortfall(part));
        }
        let shortfall = shortfall.or_else(|| self.shortfall_in_a_domain());
        let refusals = || strains.iter().map(|&(strain, account)| (strain, self.pass.budget.refusal(account)));
        let limit =
            refusals().filter(|(_, refusal)| *refusal != Refusal::ReservationsFull).min_by(|a, b| a.0.total_cmp(&b.0));
        let shortfall = shortfall.map(|Shortfall { key, wanted, found }| Refusal::MinValues { key, wanted, found });
        let refusal = limit.or_else(|| refusals().next()).map(|(_, refusal)| refusal).or(shortfall);
        self.passed += usize::from(refusal.is_some()) + usize::from(!strains.is_empty());
        match refusal.unwrap_or(Refusal::Unavailable) {
            refusal if is_able => Verdict::Able(refusal),
            refusal => Verdict::Refused(self.through_min_values(pool, funds, &refusal).unwrap_or(refusal)),
        }
    }

    /// Blames `minValues` too for a limit within which some node would hold the pod.
    fn through_min_values(&self, pool: usize, funds: &Funds, refusal: &Refusal) -> Option<Refusal> {
        let Refusal::Limit { resource, limit } = refusal else { return None };
        let (shop, accounts) = (&self.pass.shop, self.pass.budget.resource_accounts(pool));
        let floor = self.pass.snapshot.pools[pool].min_values.iter().max_by_key(|floor| floor.count)?;
        let would_do = |(template, offer)| {
            shop.stock(template).offering(offer).available
                && self.pass.sizes[self.class].fits(&shop.room(template, offer))
                && accounts.iter().copied().zip(shop.charge(template, offer)).all(|draw| funds.afford(&[draw]))
        };
        (&**resource != keys::NODES && self.offers().into_iter().any(would_do)).then(|| Refusal::LimitByMinValues {
            key: floor.key.clone(),
            wanted: floor.count,
            resource: resource.clone(),
            limit: *limit,
        })
    }

    /// A pod that counts in a topology is held to one domain, which may leave too little choice.
    fn shortfall_in_a_domain(&mut self) -> Option<Shortfall> {
        let role = &self.pass.topology.roles[self.class];
        let required = role.rules.iter().filter(|rule| rule.until == ALWAYS).map(|rule| rule.tally);
        let mut parts = Vec::new();
        for tally in required.chain(role.feeds.iter().copied()) {
            for (_, piece) in self.pass.topology.split(tally, self.region, &mut self.pass.shop) {
                parts.extend(self.pass.shop.regions.parts(piece).iter().copied());
            }
        }
        parts.retain(|part| self.pass.shop.has_floors(part.template));
        parts.into_iter().find_map(|part| self.shortfall(part))
    }

    fn shortfall(&mut self, part: Part) -> Option<Shortfall> {
        let size = self.pass.sizes[self.class];
        let of_paid = self.pass.shop.menu(part).cover(|dish| size.fits(&dish.room)).err().flatten();
        of_paid.or_else(|| {
            // A reservation that suits is no choice only where its claim could not list enough types.
            let (shop, pool) = (&self.pass.shop, self.pass.shop.pool(part.template));
            let is_usable = |&offer: &usize| {
                let offering = shop.stock(part.template).offering(offer);
                offering.available && offering.reservation.is_some() && size.fits(&shop.room(part.template, offer))
            };
            let offer = shop.regions.bits(part.offers).ones().find(is_usable)?;
            let floor = pool
                .min_values
                .iter()
                .find(|floor| shop.stock(part.template).offering(offer).label(&floor.key).is_none())?;
            (self.pass.settings.reservations != ReservationMode::Off && shop.padding(part.template, offer).is_none())
                .then(|| Shortfall { key: floor.key.clone(), wanted: floor.count, found: 1 })
        })
    }
}
