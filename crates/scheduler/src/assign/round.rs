//! One round of assigning: each pod in turn goes to the best choice that its rules allow at that moment.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{Access, Reason, keys};

use super::attempt::{ChoiceKind, ClassAttempt, DomainChoice};
use super::caps::NewNodeCaps;
use super::colocated::{ClassMember, ColocatedPods};
use super::free_volumes::BoundVolumes;
use super::placement::{NewNodePlacement, Placement, Placements, PodBatch};
use super::queue::{Count, Queue};
use crate::offerings::OfferingSet;
use crate::pack::ItemSpec;
use crate::pass::Pass;
use crate::topology::{ALWAYS, Domain, HostAffinity, Rule, RuleKind, TopologyState};
use crate::vector::Vector;

/// How far a class has got through its pods.
#[derive(Debug, Default)]
struct ClassProgress {
    next: usize,
    /// Built as the pods get to them.
    attempts: Vec<ClassAttempt>,
}

pub(super) struct Round<'p, 'a> {
    pub(super) pass: &'p mut Pass<'a>,
    caps: &'p NewNodeCaps,
    pub(super) state: TopologyState,
    placements: Placements,
    colocated: ColocatedPods,
    volumes: BoundVolumes<'a>,
    /// The counters that a pod on a new node adds to.
    new_hosts: FxHashSet<usize>,
    queue: Queue,
    /// For the domain counts of each required affinity, how many of the pods that have it could go to each domain.
    followers: FxHashMap<usize, Vec<usize>>,
    /// The cores sent to each offering set so far, in thousandths.
    loads: FxHashMap<OfferingSet, i64>,
    unplaced: usize,
    allowed_ranges: Vec<Range<u32>>,
}

impl<'p, 'a> Round<'p, 'a> {
    pub(super) fn new(pass: &'p mut Pass<'a>, caps: &'p NewNodeCaps) -> Self {
        let (pods, classes) = (pass.snapshot.pending.len(), pass.classes.len());
        Self {
            state: pass.topology.state.clone(),
            placements: Placements {
                of_pod: vec![Placement::None; pods],
                batches: Vec::new(),
                nodes: Vec::new(),
                obstacles: vec![None; classes],
            },
            colocated: ColocatedPods::default(),
            volumes: BoundVolumes::default(),
            new_hosts: FxHashSet::default(),
            queue: Queue::new(classes),
            followers: FxHashMap::default(),
            loads: FxHashMap::default(),
            unplaced: pods,
            allowed_ranges: Vec::new(),
            pass,
            caps,
        }
    }

    /// Places every pod that has no place yet.
    pub(super) fn place_rest(mut self) -> Placements {
        self.count_followers();
        let mut progress_by_turn: Vec<ClassProgress> =
            (0..self.pass.classes.len()).map(|_| ClassProgress::default()).collect();
        while let Some(turn) = self.queue.pop().filter(|_| !self.pass.progress.gives_up()) {
            self.place_class(turn, &mut progress_by_turn[turn]);
            self.pass.progress.set_queue_depth(self.unplaced);
        }
        self.placements.batches.extend(self.colocated.into_batches());
        Placements { nodes: self.state.nodes, ..self.placements }
    }

    /// The first pod of a group with affinity decides its domain, so it must know where the others could follow.
    fn count_followers(&mut self) {
        for class in 0..self.pass.classes.len() {
            let is_affinity = |rule: &Rule| rule.gathers() && rule.until == ALWAYS;
            if !self.pass.topology.of_class[class].rules.iter().any(is_affinity) {
                continue;
            }
            let last = self.pass.relaxations[class].len() - 1;
            let attempt = ClassAttempt::new(self.pass, &self.state, self.caps, (class, last));
            for (position, rule) in attempt.rules.iter().filter(|(_, rule)| is_affinity(rule)) {
                let open = attempt.choices.iter().filter(|choice| choice.allowance > 0);
                let mut domains: Vec<Domain> = open.filter_map(|choice| choice.domains[*position]).collect();
                domains.sort_unstable();
                domains.dedup();
                let all = self.pass.topology.key(rule.counts_id).domains;
                let followers = self.followers.entry(rule.counts_id).or_insert_with(|| vec![0; all]);
                domains.into_iter().for_each(|domain| followers[domain] += self.pass.classes[class].pods.len());
            }
        }
    }

    /// Places the class's pods until they are done, one is held back, or an earlier class can go on.
    fn place_class(&mut self, turn: usize, progress: &mut ClassProgress) {
        let class = self.pass.order[turn];
        while let Some(&pod) = self.pass.classes[class].pods.get(progress.next) {
            if self.queue.has_earlier(turn) {
                return self.queue.push(turn);
            }
            if self.placements.of_pod[pod] == Placement::None
                && !self.place_relaxing(ClassMember { class, pod }, &mut progress.attempts)
            {
                return self.wait_for_change(turn, &mut progress.attempts);
            }
            progress.next += 1;
        }
        progress.attempts = Vec::new();
    }

    fn place_relaxing(&mut self, member: ClassMember, attempts: &mut Vec<ClassAttempt>) -> bool {
        (0..self.pass.relaxations[member.class].len()).any(|step| {
            if step == attempts.len() {
                attempts.push(ClassAttempt::new(self.pass, &self.state, self.caps, (member.class, step)));
            }
            attempts[step].follow_emptiest_hosts(self.pass, &self.state, &self.new_hosts, (member.class, step));
            self.place(member, step, &mut attempts[step])
        })
    }

    fn wait_for_change(&mut self, turn: usize, attempts: &mut [ClassAttempt]) {
        let class = self.pass.order[turn];
        let Some(last) = attempts.last() else { return };
        self.placements.obstacles[class] = self.obstacle(class, last);
        let rules = last.rules.iter().filter(|(_, rule)| rule.needs_a_domain());
        let counts = rules.map(|(_, rule)| Count::DomainCounts(rule.counts_id));
        let spread =
            last.emptiest_hosts.iter().map(|host| host.spread.counter).filter(|_| !self.pass.existing.is_empty());
        let counters = last.host_affinities.iter().map(|affinity| affinity.counter).chain(spread);
        counts.chain(counters.map(Count::Counter)).for_each(|count| self.queue.wait(turn, count));
    }

    /// `None` where the pools have the better answer.
    fn obstacle(&mut self, class: usize, attempt: &ClassAttempt) -> Option<Reason> {
        let new = || attempt.choices.iter().filter(|choice| choice.kind != ChoiceKind::Existing);
        if attempt.is_capped || new().next().is_none() {
            return None;
        }
        let mut open: Vec<&DomainChoice> = new().collect();
        for (position, rule) in &attempt.rules {
            let (allowed_counts, counts) =
                (self.allowed_counts(attempt, rule), &self.state.domain_counts[rule.counts_id].counts);
            open.retain(|choice| {
                choice.domains[*position].is_none_or(|domain| allowed_counts.contains(&counts[domain]))
            });
            if open.is_empty() {
                return Some(rule.reason(self.pass.topology.key(rule.counts_id)));
            }
        }
        let (class, launchable) = (&self.pass.classes[class], &mut self.pass.launchable);
        let unbound = open.iter().map(|choice| self.volumes.on_new_node(class, choice.offerings, launchable).err());
        if let Some(needs) = unbound.collect::<Option<Vec<_>>>() {
            return Some(Reason::NoFreeVolume { claim: needs.first()?.claim.clone() });
        }
        match class.shared_volumes.iter().find(|volume| volume.access == Access::OneNode) {
            Some(volume) if attempt.host_affinities.iter().all(|affinity| affinity.is_volume) => {
                Some(Reason::SharedVolume { claim: volume.claim.clone(), access: volume.access })
            }
            _ => (!attempt.host_affinities.is_empty()).then(|| Reason::Affinity { key: keys::HOSTNAME.into() }),
        }
    }

    fn needs_partner(&self, attempt: &ClassAttempt, affinity: &HostAffinity) -> bool {
        if affinity.is_volume {
            self.state.totals[affinity.counter] > 0
        } else {
            !self.is_first(attempt, affinity.until)
        }
    }

    /// Whether the pod is its own partner under the terms that end at `until`, and no other partner is anywhere.
    fn is_first(&self, attempt: &ClassAttempt, until: usize) -> bool {
        let mut affinity_rules =
            attempt.rules.iter().filter(|(_, rule)| matches!(rule.kind, RuleKind::Affinity) && rule.until == until);
        let mut host_affinities = attempt.host_affinities.iter().filter(|it| !it.is_volume && it.until == until);
        affinity_rules.all(|(_, rule)| rule.matches_self && self.state.domain_counts[rule.counts_id].total == 0)
            && host_affinities.all(|affinity| affinity.matches_self && self.state.totals[affinity.counter] == 0)
    }

    pub(super) fn allowed_counts(&self, attempt: &ClassAttempt, rule: &Rule) -> Range<u32> {
        let is_first = matches!(rule.kind, RuleKind::Affinity) && self.is_first(attempt, rule.until);
        rule.allowed_counts(&self.state.domain_counts[rule.counts_id], is_first)
    }

    fn has_room(&self, attempt: &ClassAttempt, class: usize, node: usize) -> bool {
        let existing_node = &self.state.nodes[node];
        self.pass.sizes[class].fits(&existing_node.free)
            && existing_node.occupancy.room_for(&attempt.updates) > 0
            && self.volumes.on_node(&self.pass.classes[class], &self.pass.snapshot.nodes[node]).is_ok()
    }

    pub(super) fn takes(&self, attempt: &ClassAttempt, class: usize, node: usize) -> bool {
        let has_partner = |affinity: &HostAffinity| self.state.nodes[node].occupancy.count(affinity.counter) > 0;
        self.has_room(attempt, class, node)
            && attempt.host_affinities.iter().all(|it| has_partner(it) || !self.needs_partner(attempt, it))
    }

    fn place(&mut self, member: ClassMember, step: usize, attempt: &mut ClassAttempt) -> bool {
        let mut allowed_ranges = std::mem::take(&mut self.allowed_ranges);
        allowed_ranges.clear();
        allowed_ranges.extend(attempt.rules.iter().map(|(_, rule)| self.allowed_counts(attempt, rule)));
        let mut refused = Vec::new();
        let is_placed = loop {
            let open =
                attempt.choices.iter().enumerate().filter(|(index, choice)| {
                    self.is_open(attempt, choice, &allowed_ranges) && !refused.contains(index)
                });
            let Some((best, _)) = open.min_by_key(|(_, choice)| self.rank(attempt, choice)) else { break false };
            if self.try_choice(member, step, attempt, best) {
                break true;
            }
            refused.push(best);
        };
        self.allowed_ranges = allowed_ranges;
        is_placed
    }

    fn is_open(&self, attempt: &ClassAttempt, choice: &DomainChoice, allowed_ranges: &[Range<u32>]) -> bool {
        let is_within = |((position, rule), allowed_counts): (&(usize, Rule), &Range<u32>)| {
            choice.domains[*position]
                .is_none_or(|domain| allowed_counts.contains(&self.state.domain_counts[rule.counts_id].counts[domain]))
        };
        let has_room = match choice.kind {
            ChoiceKind::Existing => !choice.nodes.is_empty(),
            ChoiceKind::StartGroup
                if attempt.host_affinities.iter().any(|affinity| self.needs_partner(attempt, affinity)) =>
            {
                false
            }
            ChoiceKind::JoinGroup | ChoiceKind::New | ChoiceKind::StartGroup => {
                attempt.allowance > 0 && choice.allowance > 0
            }
        };
        has_room && attempt.rules.iter().zip(allowed_ranges).all(is_within)
    }

    /// Lower is better.
    fn rank(&self, attempt: &ClassAttempt, choice: &DomainChoice) -> impl Ord + use<> {
        let (mut followers, mut spread_count) = (0, 0);
        for (&counts_id, domain) in attempt.counts_ids.iter().zip(&choice.domains) {
            if let (Some(domain), 0, Some(by_domain)) =
                (domain, self.state.domain_counts[counts_id].total, self.followers.get(&counts_id))
            {
                followers += by_domain[*domain];
            }
        }
        for (position, rule) in attempt.rules.iter().filter(|(_, rule)| matches!(rule.kind, RuleKind::Spread { .. })) {
            spread_count +=
                choice.domains[*position].map_or(0, |domain| self.state.domain_counts[rule.counts_id].counts[domain]);
        }
        // Offerings that are in use already may need no further node. Of those, the least loaded keep zones even.
        let load = self.loads.get(&choice.offerings).copied().unwrap_or(i64::MAX);
        (Reverse(followers), choice.kind, choice.best_node, spread_count, load)
    }

    fn try_choice(&mut self, member: ClassMember, step: usize, attempt: &mut ClassAttempt, index: usize) -> bool {
        let DomainChoice { kind, offerings, .. } = attempt.choices[index];
        if kind == ChoiceKind::Existing {
            return self.try_existing_node(member, attempt, index);
        }
        let class = &self.pass.classes[member.class];
        let Ok(bindings) = self.volumes.on_new_node(class, offerings, &mut self.pass.launchable) else { return false };
        match kind {
            ChoiceKind::JoinGroup => {
                match self.colocated.join(self.pass, (attempt, &attempt.choices[index]), &self.state.totals, member) {
                    None => return false,
                    turn => attempt.choices[index].cursor = turn,
                }
            }
            ChoiceKind::New if !self.pass.topology.of_class[member.class].is_affinity_target => {
                self.add_to_batch(member, attempt, index)
            }
            _ => self.colocated.start(self.pass, attempt, &attempt.choices[index], member),
        }
        self.volumes.bind(&self.pass.classes[member.class], bindings);
        if !self.pass.existing.is_empty() {
            self.new_hosts.extend(attempt.updates.iter().filter(|update| update.adds > 0).map(|update| update.counter));
        }
        attempt.allowance -= 1;
        attempt.choices[index].allowance -= 1;
        let load = self.loads.entry(offerings).or_default();
        *load = load.saturating_add(self.pass.sizes[member.class].0[0]);
        self.placements.of_pod[member.pod] = Placement::New(NewNodePlacement { class: member.class, step, offerings });
        self.record(attempt, |position, _| attempt.choices[index].domains[position]);
        true
    }

    fn try_existing_node(&mut self, member: ClassMember, attempt: &mut ClassAttempt, index: usize) -> bool {
        let mut nodes = std::mem::take(&mut attempt.choices[index].nodes);
        // Room never comes back, but a partner may yet arrive.
        while nodes.pop_if(|node| !self.has_room(attempt, member.class, *node)).is_some() {}
        attempt.choices[index].nodes = nodes;
        let needed = self.room_for_followers(attempt, member.class);
        let is_large_enough = |node: usize| needed.is_none_or(|all| all.fits(&self.state.nodes[node].free));
        let mut nodes = attempt.choices[index].nodes.iter().rev().copied();
        let found = nodes.find(|&node| is_large_enough(node) && self.takes(attempt, member.class, node));
        found.inspect(|&node| self.place_on_node(attempt, member, node)).is_some()
    }

    /// The first pod of a volume that attaches to one node decides where the others go. So it needs room for them all,
    /// if any node has that.
    fn room_for_followers(&mut self, attempt: &ClassAttempt, class: usize) -> Option<Vector> {
        let all = self.pass.sizes_together[class]?;
        let mut volumes = attempt.host_affinities.iter().filter(|affinity| affinity.is_volume);
        let is_first = volumes.all(|affinity| self.state.totals[affinity.counter] == 0);
        let holds_all = |choice: &DomainChoice| {
            let Pass { best_nodes, launchable, quotas, .. } = &mut *self.pass;
            choice.nodes.iter().any(|&node| all.fits(&self.state.nodes[node].free))
                || (attempt.allowance.min(choice.allowance) > 0
                    && best_nodes.get(launchable, quotas, choice.offerings, &all).is_some())
        };
        (is_first && attempt.choices.iter().any(holds_all)).then_some(all)
    }

    pub(super) fn place_on_node(
        &mut self,
        attempt: &ClassAttempt,
        ClassMember { class, pod }: ClassMember,
        node: usize,
    ) {
        let existing_node = &mut self.state.nodes[node];
        existing_node.free = existing_node.free.minus(&self.pass.sizes[class]);
        existing_node.occupancy.add(&attempt.updates_once_placed, 1);
        let bindings = self.volumes.on_node(&self.pass.classes[class], &self.pass.snapshot.nodes[node]);
        self.volumes.bind(&self.pass.classes[class], bindings.unwrap_or_default());
        self.placements.of_pod[pod] = Placement::Existing(node);
        self.record(attempt, |position, pass| pass.topology.domain_of_node(attempt.counts_ids[position], node));
    }

    fn add_to_batch(&mut self, ClassMember { class, pod }: ClassMember, attempt: &mut ClassAttempt, index: usize) {
        let (choice, batches) = (&mut attempt.choices[index], &mut self.placements.batches);
        let batch = *choice.cursor.get_or_insert_with(|| {
            // A spread first competes by size like any pod. What it has won must then stand, or the rounds would not end.
            let pod_topology = &self.pass.topology.of_class[class];
            let has_followers = pod_topology.counted_in.iter().any(|counts_id| self.followers.contains_key(counts_id));
            let has_quotas = !self.pass.quotas.initial.0.is_empty();
            let spec = ItemSpec {
                goes_first: pod_topology.is_counted_on()
                    && (has_followers || !has_quotas || !self.caps.is_first_round()),
                offerings: choice.offerings,
                size: self.pass.sizes[class],
                updates: attempt.updates_on_new_node.clone(),
                priority: self.pass.classes[class].shape().priority,
                is_counted_on: pod_topology.is_counted_on(),
                pods_each: 1,
            };
            batches.push(PodBatch { spec, pods: Vec::new() });
            batches.len() - 1
        });
        batches[batch].pods.push(pod);
    }

    /// Counts a pod that has been placed, given its domain at each position of the attempt's `counts_ids`.
    fn record(&mut self, attempt: &ClassAttempt, domain: impl Fn(usize, &Pass) -> Option<Domain>) {
        for &position in &attempt.counted_in {
            if let Some(domain) = domain(position, self.pass) {
                self.state.domain_counts[attempt.counts_ids[position]].add(domain);
                self.queue.changed(Count::DomainCounts(attempt.counts_ids[position]));
            }
        }
        self.state.count(&attempt.updates);
        attempt.updates.iter().for_each(|update| self.queue.changed(Count::Counter(update.counter)));
        self.unplaced -= 1;
    }
}
