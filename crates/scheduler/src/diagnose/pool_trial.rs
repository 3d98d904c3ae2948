//! Narrows one pool's nodes by one class's constraints in turn, and names the constraint that leaves none.

use std::cmp::Reverse;

use tenon_model::{LabelSource, Quantity, Refusal, Requirement, Requirements, ReservationMode, Text, keys};

use crate::node_match::{SoftTaints, first_untolerated};
use crate::offerings::{OfferingSet, Shortfall, TemplateOfferings, contradiction};
use crate::pass::Pass;
use crate::quotas::Remaining;
use crate::topology::ALWAYS;
use crate::vector::{COMMON, Dimension, UNIT, Vector};

const MEBIBYTE: i64 = UNIT << 20;

pub(super) enum PoolVerdict {
    Refused(Refusal),
    /// The pool could launch a node for the pod alone, though perhaps not in its domain or beside its partners. The
    /// refusal names what the pool has least of.
    CouldLaunch(Refusal),
    /// The anti-affinity of running pods closes every domain of this key.
    Repelled(Text),
}

impl From<Refusal> for PoolVerdict {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// One pool, tried for one class.
pub(super) struct PoolTrial<'t, 'a> {
    pub(super) pass: &'t mut Pass<'a>,
    pub(super) class: usize,
    /// The pool's nodes that have passed so far.
    pub(super) offerings: OfferingSet,
    pub(super) passed: usize,
}

type Check = fn(&mut PoolTrial, usize) -> Result<(), PoolVerdict>;

impl PoolTrial<'_, '_> {
    pub(super) fn run(&mut self, pool: usize, quota_left: &Remaining) -> PoolVerdict {
        let checks: [Check; 8] = [
            |trial, pool| trial.pool_offerings(pool),
            |trial, _| trial.labels(),
            |trial, _| trial.daemons(),
            |trial, _| trial.devices(),
            |trial, pool| trial.taints(pool),
            |trial, _| trial.volumes(),
            |trial, _| trial.topology(),
            |trial, _| trial.size(),
        ];
        for check in checks {
            if let Err(verdict) = check(self, pool) {
                return verdict;
            }
            self.passed += 1;
        }
        self.availability(pool, quota_left)
    }

    /// Narrows the offerings, unless none would be left.
    fn keep(&mut self, offerings: OfferingSet) -> bool {
        let narrowed = self.pass.launchable.sets.and(self.offerings, offerings);
        self.offerings = if narrowed.is_empty() { self.offerings } else { narrowed };
        !narrowed.is_empty()
    }

    fn pool_offerings(&mut self, index: usize) -> Result<(), PoolVerdict> {
        let pool = &self.pass.snapshot.pools[index];
        self.offerings = self.pass.launchable.of_templates(|template, _| template.pool == index);
        if !self.offerings.is_empty() {
            return Ok(());
        }
        let key = self.pass.launchable.allowed_by(pool).err().flatten().or_else(|| contradiction(pool).cloned());
        Err(Refusal::Empty { key: key.unwrap_or_else(|| keys::INSTANCE_TYPE.into()) }.into())
    }

    /// Narrows to the nodes that meet one of the terms. If none does, gives what the term that gets furthest fails on.
    fn meet_any(&mut self, terms: &[Requirements]) -> Result<(), (Text, Requirement)> {
        let meeting = self.pass.launchable.meeting_any(terms);
        if self.keep(meeting) {
            return Ok(());
        }
        let failures = terms.iter().filter_map(|term| {
            let mut offerings = self.offerings;
            term.iter().enumerate().find(|(_, (key, wanted))| {
                let meeting =
                    self.pass.launchable.meeting(&[((*key).clone(), (*wanted).clone())].into_iter().collect());
                offerings = self.pass.launchable.sets.and(offerings, meeting);
                offerings.is_empty()
            })
        });
        let furthest = failures.min_by_key(|(met, _)| Reverse(*met));
        furthest.map_or(Ok(()), |(_, (key, wanted))| Err((key.clone(), wanted.clone())))
    }

    fn labels(&mut self) -> Result<(), PoolVerdict> {
        let shape = self.pass.classes[self.class].shape();
        let met =
            self.meet_any(std::slice::from_ref(&shape.node_selector)).and_then(|()| self.meet_any(&shape.node_terms));
        met.map_err(|(key, requirement)| Refusal::Label { key, requirement: Box::new(requirement) }.into())
    }

    /// Of the daemons on a node, the one that requests most of a resource, and that request.
    fn largest_daemon(&self, (template, offering_id): (usize, usize), resource: &str) -> Option<(Text, Quantity)> {
        let daemons =
            self.pass.launchable.daemons(template, offering_id).iter().map(|&index| &self.pass.snapshot.daemons[index]);
        let requests = daemons.map(|daemon| (daemon, daemon.profile.shape.requests.get(resource)));
        let (daemon, taken) = requests.filter(|(_, taken)| *taken > Quantity::ZERO).max_by_key(|(_, taken)| *taken)?;
        Some((format!("{}/{}", daemon.profile.namespace, daemon.name).into(), taken))
    }

    fn allocatable(&self, (template, offering_id): (usize, usize), resource: &str) -> Quantity {
        self.pass.launchable.catalog_index(template).instance_type(offering_id).allocatable.get(resource)
    }

    /// Names the resource that the daemons alone exceed on the most nodes, if they leave no node any room.
    fn daemons(&mut self) -> Result<(), PoolVerdict> {
        if self.has_node_with(|room| room.0.iter().any(|room| *room > 0)) {
            return Ok(());
        }
        let (launchable, template_offerings) = (&self.pass.launchable, self.template_offerings());

        // For each resource, count the nodes that it rules out, and name the largest daemon on the costliest of them.
        let exceeded = launchable.dimensions.all().iter().take(COMMON).filter_map(|dimension| {
            let resource = dimension.name();
            let is_exceeded = |&&(template, offering_id): &&(usize, usize)| {
                let request =
                    |&daemon: &usize| self.pass.snapshot.daemons[daemon].profile.shape.requests.get(&resource);
                let sum = launchable
                    .daemons(template, offering_id)
                    .iter()
                    .map(request)
                    .fold(Quantity::ZERO, |sum, one| sum + one);
                sum > self.allocatable((template, offering_id), &resource)
            };
            let (daemon, taken) = self.largest_daemon(*template_offerings.iter().rfind(is_exceeded)?, &resource)?;
            Some((
                template_offerings.iter().filter(is_exceeded).count(),
                Refusal::DaemonsTooLarge { daemon, resource, taken },
            ))
        });
        exceeded.min_by_key(|(nodes, _)| Reverse(*nodes)).map_or(Ok(()), |(_, refusal)| Err(refusal.into()))
    }

    /// A pool that has none of a resource is further off than one whose taint the pod forgot to tolerate.
    fn devices(&mut self) -> Result<(), PoolVerdict> {
        let (launchable, size) = (&self.pass.launchable, &self.pass.sizes[self.class]);
        for (index, dimension) in
            launchable.dimensions.all().iter().enumerate().skip(COMMON).filter(|(index, _)| size.0[*index] > 0)
        {
            if !self.has_node_with(|room| room.0[index] > 0) {
                let requested = Quantity::from_millis(size.0[index]);
                return Err(Refusal::TooLarge { resource: dimension.name(), requested, most: Quantity::ZERO }.into());
            }
        }
        Ok(())
    }

    fn taints(&mut self, pool: usize) -> Result<(), PoolVerdict> {
        let (taints, shape) = (&self.pass.snapshot.pools[pool].taints, self.pass.classes[self.class].shape());
        first_untolerated(taints, &shape.tolerations, SoftTaints::Ignore)
            .map_or(Ok(()), |taint| Err(Refusal::Taint(taint.clone()).into()))
    }

    fn volumes(&mut self) -> Result<(), PoolVerdict> {
        self.pass.classes[self.class].volumes().try_for_each(|volume| {
            self.meet_any(&volume.terms).map_err(|(key, _)| Refusal::Volume { claim: volume.claim.clone(), key }.into())
        })
    }

    fn topology(&mut self) -> Result<(), PoolVerdict> {
        let pod_topology = self.pass.topology.of_class[self.class].clone();

        // A required spread or affinity needs nodes that have its topology key.
        for rule in pod_topology.rules.iter().filter(|rule| rule.until == ALWAYS && rule.needs_a_domain()) {
            let key = self.pass.topology.key(rule.counts_id).name.clone();
            let labelled =
                self.pass.topology.key(rule.counts_id).of_offerings.iter().filter(|(domain, _)| domain.is_some());
            let labelled =
                labelled.fold(OfferingSet::EMPTY, |all, (_, offerings)| self.pass.launchable.sets.or(all, *offerings));
            self.keep(labelled).then_some(()).ok_or(Refusal::TopologyKey { key })?;
        }

        // Running pods may close domains with their anti-affinity.
        if let Some(&counts_id) = pod_topology.repelled_by.first() {
            let open = self.pass.topology.without_repelled(&pod_topology, self.offerings, &mut self.pass.launchable);
            self.keep(open)
                .then_some(())
                .ok_or_else(|| PoolVerdict::Repelled(self.pass.topology.key(counts_id).name.clone()))?;
        }

        // A daemon that will be on every remaining node may clash with the pod, by a host port or by anti-affinity.
        for index in self.pass.topology.allow_for_daemons(
            &mut pod_topology.updates(ALWAYS),
            self.offerings,
            &mut self.pass.launchable,
        ) {
            let without = self.pass.launchable.sets.minus(self.offerings, self.pass.launchable.daemon_offerings[index]);
            if !self.keep(without) {
                let (daemon, own) = (&self.pass.snapshot.daemons[index], self.pass.classes[self.class].shape());
                let theirs = &daemon.profile.shape.host_ports;
                let port = own.host_ports.iter().find(|port| theirs.iter().any(|other| port.conflicts_with(other)));
                let daemon: Text = format!("{}/{}", daemon.profile.namespace, daemon.name).into();
                return Err(PoolVerdict::Refused(match port {
                    Some(&port) => Refusal::DaemonPort { daemon, port },
                    None => Refusal::DaemonConflict { daemon },
                }));
            }
        }
        Ok(())
    }

    fn has_node_with(&self, is_enough: impl Fn(&Vector) -> bool) -> bool {
        let launchable = &self.pass.launchable;
        launchable.sets.parts(self.offerings).iter().any(|part| {
            launchable.sets.bitset(part.bits).ones().any(|id| is_enough(&launchable.room(part.template, id)))
        })
    }

    fn template_offerings(&self) -> Vec<(usize, usize)> {
        let sets = &self.pass.launchable.sets;
        let parts = sets.parts(self.offerings).iter();
        parts.flat_map(|part| sets.bitset(part.bits).ones().map(|offering_id| (part.template, offering_id))).collect()
    }

    /// Rare resources are tried first, so that a pod with a GPU is measured against the types that have one.
    fn size(&mut self) -> Result<(), PoolVerdict> {
        let (launchable, pod) = (&self.pass.launchable, self.pass.classes[self.class].sample);
        let size = &launchable.dimensions.size(pod, &[]);
        if self.has_node_with(|room| size.fits(room)) {
            return Ok(());
        }
        let dimensions = launchable.dimensions.all();
        let unknown = Dimension::taken_by(pod)
            .find(|(dimension, _)| matches!(dimension, Dimension::Resource(_)) && !dimensions.contains(dimension));
        let mut template_offerings = self.template_offerings();

        // If some type would be large enough without its daemons, the refusal names the largest daemon.
        let refusal = |dimension: &Dimension, amounts: [i64; 2], template_offerings: &[(usize, usize)]| {
            let (resource, [requested, most]) = (dimension.name(), amounts.map(Quantity::from_millis));
            let large_enough =
                template_offerings.iter().find(|&&offering| self.allocatable(offering, &resource) >= requested);
            Err(PoolVerdict::Refused(
                match large_enough.and_then(|&offering| self.largest_daemon(offering, &resource)) {
                    Some((daemon, _)) => Refusal::Crowded { daemon, resource, requested, most },
                    None => Refusal::TooLarge { resource, requested, most },
                },
            ))
        };

        // No node has any of a resource that has no dimension.
        if let Some((dimension, requested)) = unknown {
            return refusal(&dimension, [requested, 0], &[]);
        }

        // Each dimension keeps only the offerings that passed, so `most` is the most that this pod could really get.
        for dimension in (COMMON..dimensions.len()).chain(0..COMMON) {
            let room = |&(template, offering_id): &(usize, usize)| launchable.room(template, offering_id).0[dimension];
            let most = template_offerings.iter().map(room).max().unwrap_or(0);
            if size.0[dimension] > most {
                // Mebibytes read better than the odd bytes that a margin leaves.
                let unit = [MEBIBYTE, UNIT].into_iter().find(|&unit| dimension > 0 && most >= unit).unwrap_or(1);
                return refusal(&dimensions[dimension], [size.0[dimension], most / unit * unit], &template_offerings);
            }
            template_offerings.retain(|offering| room(offering) >= size.0[dimension]);
        }
        Ok(())
    }

    /// What stands in the way of a pool that has the right types.
    fn availability(&mut self, pool: usize, quota_left: &Remaining) -> PoolVerdict {
        let size = self.pass.sizes[self.class];
        let (mut shortfall, mut could_launch) = (None, false);
        // For each node that would do, the quota of which it takes the largest share, and that share.
        let mut shares: Vec<(f64, usize)> = Vec::new();
        for part in self.pass.launchable.sets.parts(self.offerings).to_vec() {
            let (node_options, sized_option) =
                (self.pass.launchable.node_options(part), self.pass.launchable.sized_option(part, &size));
            for option in sized_option.iter().chain(&*node_options).filter(|option| size.fits(&option.room)) {
                let charges = self.pass.quotas.charges(&self.pass.launchable, part.template, option);
                could_launch |= quota_left.allows(&charges);
                let each = charges
                    .into_iter()
                    .map(|(quota, amount)| (amount as f64 / (quota_left.0[quota] as f64 + 0.5), quota));
                shares.extend(each.max_by(|a, b| a.0.total_cmp(&b.0)));
            }
            shortfall = shortfall.or_else(|| self.shortfall(part));
        }
        let shortfall = shortfall.or_else(|| self.shortfall_in_a_domain());

        // Name the limit that is nearest to sufficing. Failing that, name a full reservation, and then `minValues`.
        let refusals = || shares.iter().map(|&(share, quota)| (share, self.pass.quotas.refusal(quota)));
        let limit =
            refusals().filter(|(_, refusal)| *refusal != Refusal::ReservationsFull).min_by(|a, b| a.0.total_cmp(&b.0));
        let shortfall = shortfall.map(|Shortfall { key, wanted, found }| Refusal::MinValues { key, wanted, found });
        let refusal = limit.or_else(|| refusals().next()).map(|(_, refusal)| refusal).or(shortfall);

        // A pool that only lacks quota is nearer than one that has nothing available.
        self.passed += usize::from(refusal.is_some()) + usize::from(!shares.is_empty());
        match refusal.unwrap_or(Refusal::Unavailable) {
            refusal if could_launch => PoolVerdict::CouldLaunch(refusal),
            refusal => PoolVerdict::Refused(self.through_min_values(pool, quota_left, &refusal).unwrap_or(refusal)),
        }
    }

    /// Blames `minValues` too for a limit within which some node would hold the pod.
    fn through_min_values(&self, pool: usize, quota_left: &Remaining, refusal: &Refusal) -> Option<Refusal> {
        let Refusal::Limit(limit) = refusal else { return None };
        let launchable = &self.pass.launchable;
        let minimum = self.pass.snapshot.pools[pool].min_values.iter().max_by_key(|minimum| minimum.count)?;
        let would_do = |(template, offering_id)| {
            let mut charges =
                self.pass.quotas.limit_quotas(launchable, template).zip(launchable.limit_usage(template, offering_id));
            launchable.catalog_index(template).offering(offering_id).available
                && self.pass.sizes[self.class].fits(&launchable.room(template, offering_id))
                && charges.all(|charge| quota_left.allows(&[charge]))
        };
        (limit.fault.is_none() && self.template_offerings().into_iter().any(would_do)).then(|| {
            Refusal::LimitByMinValues { key: minimum.key.clone(), wanted: minimum.count, limit: limit.clone() }
        })
    }

    /// A pod that counts in a topology is held to one domain, which may leave too little choice.
    fn shortfall_in_a_domain(&mut self) -> Option<Shortfall> {
        let pod_topology = &self.pass.topology.of_class[self.class];
        let required = pod_topology.rules.iter().filter(|rule| rule.until == ALWAYS).map(|rule| rule.counts_id);
        let mut parts = Vec::new();
        for counts_id in required.chain(pod_topology.counted_in.iter().copied()) {
            for (_, piece) in self.pass.topology.split(counts_id, self.offerings, &mut self.pass.launchable) {
                parts.extend(self.pass.launchable.sets.parts(piece).iter().copied());
            }
        }
        parts.retain(|part| self.pass.launchable.has_min_values(part.template));
        parts.into_iter().find_map(|part| self.shortfall(part))
    }

    fn shortfall(&mut self, part: TemplateOfferings) -> Option<Shortfall> {
        let size = Some(self.pass.sizes[self.class]).filter(|_| self.pass.launchable.has_min_values(part.template))?;
        let of_paid =
            self.pass.launchable.type_options(part).cover(|type_option| size.fits(&type_option.room)).err().flatten();
        of_paid.or_else(|| {
            // A reservation that suits is no choice only where its claim could not list enough types.
            let (launchable, pool) = (&self.pass.launchable, self.pass.launchable.pool(part.template));
            let is_usable = |&offering_id: &usize| {
                let offering = launchable.catalog_index(part.template).offering(offering_id);
                offering.available
                    && offering.reservation.is_some()
                    && size.fits(&launchable.room(part.template, offering_id))
            };
            let offering_id = launchable.sets.bitset(part.bits).ones().find(is_usable)?;
            let minimum = pool.min_values.iter().find(|minimum| {
                launchable.catalog_index(part.template).offering(offering_id).label(&minimum.key).is_none()
            })?;
            (self.pass.settings.reservations != ReservationMode::Off
                && launchable.padding(part.template, offering_id).is_none())
            .then(|| Shortfall { key: minimum.key.clone(), wanted: minimum.count, found: 1 })
        })
    }
}
