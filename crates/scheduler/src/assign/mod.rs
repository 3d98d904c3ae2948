//! Gives each pod a node that exists, or else a region in which to buy one.
//!
//! Pods are taken one at a time, as kube-scheduler takes them, so every rule over domains holds in at least that order.
//! What comes out for new nodes is a plain packing problem.

mod bundles;
mod caps;
mod promises;
mod queue;
mod sites;

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;
use tenon_model::{Reason, keys};

pub(crate) use caps::Caps;
pub(crate) use sites::Fleet;

use crate::pack::Goods;
use crate::pass::Pass;
use crate::shop::Region;
use crate::topology::{ALWAYS, Demand, Domain, Ground, Host, Rule, Want};
use bundles::{Bundles, Member};
use queue::{Count, Queue};
use sites::{Kind, Site, Stage};

/// Where and how a pod was sent to a new node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ticket {
    class: usize,
    rung: usize,
    region: Region,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seat {
    None,
    Host(usize),
    New(Ticket),
}

/// Like units to be packed. A unit is one pod, or several that must stay together.
#[derive(Debug)]
pub(crate) struct Lot {
    pub(crate) goods: Goods,
    pub(crate) pods: Vec<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Seating {
    /// One for each pending pod.
    pub(crate) seats: Vec<Seat>,
    pub(crate) lots: Vec<Lot>,
    /// For each class, the rule that held its last pod back, if that is what did.
    pub(crate) obstacles: Vec<Option<Reason>>,
}

/// A class's way through its pods.
#[derive(Debug, Default)]
struct Walk {
    next: usize,
    /// Built as the pods get to them.
    stages: Vec<Stage>,
}

struct Round<'p, 'a> {
    pass: &'p mut Pass<'a>,
    caps: &'p Caps,
    ground: Ground,
    seating: Seating,
    bundles: Bundles,
    queue: Queue,
    /// For each tally that pods gather by, how many of them could go to each domain.
    votes: FxHashMap<usize, Vec<usize>>,
    /// The cores sent to each region so far, in thousandths.
    loads: FxHashMap<Region, i64>,
    unseated: usize,
    windows: Vec<Range<u32>>,
}

pub(crate) fn assign(pass: &mut Pass, caps: &Caps) -> Seating {
    let (pods, classes) = (pass.snapshot.pending.len(), pass.classes.len());
    let mut round = Round {
        ground: pass.topology.ground.clone(),
        seating: Seating { seats: vec![Seat::None; pods], lots: Vec::new(), obstacles: vec![None; classes] },
        bundles: Bundles::default(),
        queue: Queue::new(classes),
        votes: FxHashMap::default(),
        loads: FxHashMap::default(),
        unseated: pods,
        windows: Vec::new(),
        pass,
        caps,
    };
    round.keep_promises();
    round.take_votes();
    let mut walks: Vec<Walk> = (0..classes).map(|_| Walk::default()).collect();
    while let Some(turn) = round.queue.pop() {
        round.walk(turn, &mut walks[turn]);
        round.pass.progress.set_queue_depth(round.unseated);
    }
    round.seating.lots.extend(round.bundles.into_lots());
    round.seating
}

impl Round<'_, '_> {
    /// The first pod of a group that gathers decides its domain, so it must know where the others could follow.
    fn take_votes(&mut self) {
        for class in 0..self.pass.classes.len() {
            let is_near = |rule: &Rule| matches!(rule.demand, Demand::Near) && rule.until == ALWAYS;
            if !self.pass.topology.roles[class].rules.iter().any(is_near) {
                continue;
            }
            let last = self.pass.ladders[class].len() - 1;
            let stage = Stage::new(self.pass, &self.ground, self.caps, (class, last));
            for (place, rule) in stage.rules.iter().filter(|(_, rule)| is_near(rule)) {
                let open = stage.sites.iter().filter(|site| site.allowance > 0);
                let mut domains: Vec<Domain> = open.filter_map(|site| site.domains[*place]).collect();
                domains.sort_unstable();
                domains.dedup();
                let all = self.pass.topology.key(rule.tally).domains;
                let votes = self.votes.entry(rule.tally).or_insert_with(|| vec![0; all]);
                domains.into_iter().for_each(|domain| votes[domain] += self.pass.classes[class].pods.len());
            }
        }
    }

    /// Places the class's pods until they are done, one is held back, or an earlier class can go on.
    fn walk(&mut self, turn: usize, walk: &mut Walk) {
        let class = self.pass.order[turn];
        while let Some(&pod) = self.pass.classes[class].pods.get(walk.next) {
            if self.queue.has_earlier(turn) {
                return self.queue.push(turn);
            }
            if self.seating.seats[pod] == Seat::None && !self.climb_down(Member { class, pod }, &mut walk.stages) {
                return self.hold_back(turn, &mut walk.stages);
            }
            walk.next += 1;
        }
        walk.stages = Vec::new();
    }

    fn climb_down(&mut self, member: Member, stages: &mut Vec<Stage>) -> bool {
        (0..self.pass.ladders[member.class].len()).any(|rung| {
            if rung == stages.len() {
                stages.push(Stage::new(self.pass, &self.ground, self.caps, (member.class, rung)));
            }
            self.place(member, rung, &mut stages[rung])
        })
    }

    fn hold_back(&mut self, turn: usize, stages: &mut [Stage]) {
        let class = self.pass.order[turn];
        let Some(last) = stages.last() else { return };
        self.seating.obstacles[class] = self.obstacle(last);
        let rules = last.rules.iter().filter(|(_, rule)| rule.needs_a_domain());
        let counts = rules.map(|(_, rule)| Count::Tally(rule.tally));
        counts.chain(last.wants.iter().map(|want| Count::Counter(want.counter))).for_each(|count| {
            self.queue.wait(turn, count);
        });
    }

    /// `None` where the pools have the better answer.
    fn obstacle(&self, stage: &Stage) -> Option<Reason> {
        let new = || stage.sites.iter().filter(|site| site.kind != Kind::Hosts);
        if stage.is_capped || new().next().is_none() {
            return None;
        }
        let mut open: Vec<&Site> = new().collect();
        for (place, rule) in &stage.rules {
            let (window, counts) = (self.window(stage, rule), &self.ground.tallies[rule.tally].counts);
            open.retain(|site| site.domains[*place].is_none_or(|domain| window.contains(&counts[domain])));
            if open.is_empty() {
                return Some(rule.reason(self.pass.topology.key(rule.tally)));
            }
        }
        (!stage.wants.is_empty()).then(|| Reason::Affinity { key: keys::HOSTNAME.into() })
    }

    /// Whether the pod is its own partner under the terms that end at `until`, and no other partner is anywhere.
    fn is_first(&self, stage: &Stage, until: usize) -> bool {
        let mut near =
            stage.rules.iter().filter(|(_, rule)| matches!(rule.demand, Demand::Near) && rule.until == until);
        let mut wants = stage.wants.iter().filter(|want| want.until == until);
        near.all(|(_, rule)| rule.is_own && self.ground.tallies[rule.tally].total == 0)
            && wants.all(|want| want.is_own && self.ground.totals[want.counter] == 0)
    }

    fn window(&self, stage: &Stage, rule: &Rule) -> Range<u32> {
        let is_first = matches!(rule.demand, Demand::Near) && self.is_first(stage, rule.until);
        rule.window(&self.ground.tallies[rule.tally], is_first)
    }

    fn has_room(&self, stage: &Stage, class: usize, host: &Host) -> bool {
        self.pass.sizes[class].fits(&host.free) && host.occupancy.room_for(&stage.touches) > 0
    }

    fn takes(&self, stage: &Stage, class: usize, host: &Host) -> bool {
        let has_partner = |want: &Want| host.occupancy.count(want.counter) > 0;
        self.has_room(stage, class, host)
            && stage.wants.iter().all(|want| has_partner(want) || self.is_first(stage, want.until))
    }

    fn place(&mut self, member: Member, rung: usize, stage: &mut Stage) -> bool {
        let mut windows = std::mem::take(&mut self.windows);
        windows.clear();
        windows.extend(stage.rules.iter().map(|(_, rule)| self.window(stage, rule)));
        let mut refused = Vec::new();
        let is_placed = loop {
            let open = stage
                .sites
                .iter()
                .enumerate()
                .filter(|(index, site)| self.is_open(stage, site, &windows) && !refused.contains(index));
            let Some((best, _)) = open.min_by_key(|(_, site)| self.rank(stage, site)) else { break false };
            if self.enter(member, rung, stage, best) {
                break true;
            }
            refused.push(best);
        };
        self.windows = windows;
        is_placed
    }

    fn is_open(&self, stage: &Stage, site: &Site, windows: &[Range<u32>]) -> bool {
        let is_within = |((place, rule), window): (&(usize, Rule), &Range<u32>)| {
            site.domains[*place].is_none_or(|domain| window.contains(&self.ground.tallies[rule.tally].counts[domain]))
        };
        let has_room = match site.kind {
            Kind::Hosts => !site.hosts.is_empty(),
            Kind::Found if !stage.wants.iter().all(|want| self.is_first(stage, want.until)) => false,
            Kind::Join | Kind::New | Kind::Found => stage.allowance > 0 && site.allowance > 0,
        };
        has_room && stage.rules.iter().zip(windows).all(is_within)
    }

    /// Lower is better.
    fn rank(&self, stage: &Stage, site: &Site) -> impl Ord + use<> {
        let (mut votes, mut crowding) = (0, 0);
        for (&tally, domain) in stage.tallies.iter().zip(&site.domains) {
            if let (Some(domain), 0, Some(cast)) = (domain, self.ground.tallies[tally].total, self.votes.get(&tally)) {
                votes += cast[*domain];
            }
        }
        for (place, rule) in stage.rules.iter().filter(|(_, rule)| matches!(rule.demand, Demand::Spread { .. })) {
            crowding += site.domains[*place].map_or(0, |domain| self.ground.tallies[rule.tally].counts[domain]);
        }
        // A region that is in use already may need no node of its own. Of those, the least loaded keeps zones even.
        let load = self.loads.get(&site.region).copied().unwrap_or(i64::MAX);
        (Reverse(votes), site.kind, site.quote, crowding, load)
    }

    fn enter(&mut self, member: Member, rung: usize, stage: &mut Stage, index: usize) -> bool {
        let Site { kind, region, .. } = stage.sites[index];
        match kind {
            Kind::Hosts => return self.enter_host(member, stage, index),
            Kind::Join => match self.bundles.join(self.pass, stage, &stage.sites[index], member) {
                None => return false,
                turn => stage.sites[index].cursor = turn,
            },
            Kind::New if !self.pass.topology.roles[member.class].is_wanted => self.add_to_lot(member, stage, index),
            Kind::New | Kind::Found => self.bundles.start(self.pass, stage, &stage.sites[index], member),
        }
        stage.allowance -= 1;
        stage.sites[index].allowance -= 1;
        let load = self.loads.entry(region).or_default();
        *load = load.saturating_add(self.pass.sizes[member.class].0[0]);
        self.seating.seats[member.pod] = Seat::New(Ticket { class: member.class, rung, region });
        self.record(stage, |place, _| stage.sites[index].domains[place]);
        true
    }

    fn enter_host(&mut self, member: Member, stage: &mut Stage, index: usize) -> bool {
        let mut hosts = std::mem::take(&mut stage.sites[index].hosts);
        // Room never comes back, but a partner may yet arrive.
        while hosts.pop_if(|node| !self.has_room(stage, member.class, &self.ground.hosts[*node])).is_some() {}
        let found = hosts.iter().rev().copied().find(|&node| self.takes(stage, member.class, &self.ground.hosts[node]));
        stage.sites[index].hosts = hosts;
        found.inspect(|&node| self.seat(stage, member, node)).is_some()
    }

    fn seat(&mut self, stage: &Stage, Member { class, pod }: Member, node: usize) {
        let host = &mut self.ground.hosts[node];
        host.free = host.free.minus(&self.pass.sizes[class]);
        host.occupancy.add(&stage.touches, 1);
        self.seating.seats[pod] = Seat::Host(node);
        self.record(stage, |place, pass| pass.topology.domain_of_node(stage.tallies[place], node));
    }

    fn add_to_lot(&mut self, Member { class, pod }: Member, stage: &mut Stage, index: usize) {
        let (site, lots) = (&mut stage.sites[index], &mut self.seating.lots);
        let lot = *site.cursor.get_or_insert_with(|| {
            let goods = Goods {
                region: site.region,
                size: self.pass.sizes[class],
                touches: stage.touches_when_new.clone(),
                priority: self.pass.classes[class].shape().priority,
                is_counted_on: self.pass.topology.roles[class].is_counted_on(),
                pods_each: 1,
            };
            lots.push(Lot { goods, pods: Vec::new() });
            lots.len() - 1
        });
        lots[lot].pods.push(pod);
    }

    /// Counts a pod that has been placed, given its domain at each place of the stage's tallies.
    fn record(&mut self, stage: &Stage, domain: impl Fn(usize, &Pass) -> Option<Domain>) {
        for &place in &stage.feeds {
            if let Some(domain) = domain(place, self.pass) {
                self.ground.tallies[stage.tallies[place]].add(domain);
                self.queue.changed(Count::Tally(stage.tallies[place]));
            }
        }
        self.ground.count(&stage.touches);
        stage.touches.iter().for_each(|touch| self.queue.changed(Count::Counter(touch.counter)));
        self.unseated -= 1;
    }
}
