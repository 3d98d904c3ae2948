//! A week of scaling up and down, with the scheduler, the planner and a replay of kube-scheduler on a simulated clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tenon_api::ParsedBudget;
use tenon_check::check_moves;
use tenon_disruption::{Scope, Settings, decide};
use tenon_model::disruption::{
    Candidate, DisruptionInput, DisruptionReason, Pdb, PodUnderPdb, PoolDisruption, Strategy,
};
use tenon_model::{Node, NodeStage, PlannedClaim, Pod, Price, Snapshot, Text};
use tenon_replay::{Replay, Schedulability};
use tenon_scheduler::{Progress, Scheduler};
use tenon_testkit::{NodeExt, pool, snapshot, spread, workload};

use crate::world::{candidate, types};

const STEP_MINUTES: u32 = 10;
const DAY: u32 = 24 * 60;
const MOST_REPLICAS: usize = 30;
/// Its pods have `do-not-disrupt`.
const PROTECTED: &str = "job";
/// Its PodDisruptionBudget allows nothing in every third hour.
const UNDER_PDB: &str = "db";

struct Service {
    all: Vec<Pod>,
    replicas: usize,
}

struct Week {
    /// Since Monday at midnight.
    minute: u32,
    random: SmallRng,
    cluster: Snapshot,
    scheduler: Scheduler,
    services: Vec<Service>,
    tainted: BTreeSet<Text>,
    /// The nodes that are going, and the minute at which each is gone.
    going: BTreeMap<Text, u32>,
    /// When those of them that take turns begin to use the budget.
    turns: BTreeMap<Text, u32>,
    launched: usize,
    removed: usize,
}

fn is_of(pod: &Pod, app: &str) -> bool {
    pod.profile.labels.get("app").is_some_and(|value| &**value == app)
}

impl Week {
    fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let service = |name: &str| {
            let template =
                workload(name, &format!("cpu={}m", 250 * random.random_range(1..=8))).labelled(&format!("app={name}"));
            let template = match name {
                "web" => template.spreads(spread("zone", name)),
                UNDER_PDB => template.avoids("host", name),
                _ => template,
            };
            Service {
                all: template.times(if [PROTECTED, UNDER_PDB].contains(&name) { 5 } else { MOST_REPLICAS }),
                replicas: 0,
            }
        };
        let services = ["web", "api", "mail", "cache", UNDER_PDB, PROTECTED].map(service).into();
        Self {
            minute: 0,
            random,
            cluster: snapshot([pool("main", types())], [], []),
            scheduler: Scheduler::new(tenon_model::Settings { effort: 5, ..Default::default() }),
            services,
            tainted: BTreeSet::new(),
            going: BTreeMap::new(),
            turns: BTreeMap::new(),
            launched: 0,
            removed: 0,
        }
    }

    /// Busy by day and quiet by night, with noise.
    fn scale(&mut self) {
        let busy = 1.0 - (f64::from(self.minute % DAY) / f64::from(DAY / 2) - 1.0).abs();
        let index = self.random.random_range(0..self.services.len());
        let Service { all, replicas } = &mut self.services[index];
        let wanted = ((busy + self.random.random_range(-0.1..0.3)).clamp(0.0, 1.0) * all.len() as f64) as usize;
        self.cluster.pending.extend(all.get(*replicas..wanted).unwrap_or_default().iter().cloned());
        let gone = all.get(wanted..*replicas).unwrap_or_default();
        for node in self.cluster.nodes.iter_mut().filter(|node| node.pods.iter().any(|pod| gone.contains(pod))) {
            let kept: Vec<Pod> = node.pods.iter().filter(|pod| !gone.contains(pod)).cloned().collect();
            *node = Arc::new(vacated(node).running(kept));
        }
        *replicas = wanted;
    }

    fn launch(&mut self, claim: &PlannedClaim) {
        self.launched += 1;
        let name = format!("n{}", self.launched);
        self.cluster
            .nodes
            .push(Arc::new(Node { name: name.as_str().into(), ..claim.launched() }.labelled(&format!("host={name}"))));
    }

    /// Plays kube-scheduler, and launches nodes until no pod is pending.
    fn bind(&mut self) {
        for _ in 0..20 {
            let mut replay = Replay::new(&self.cluster);
            for (index, node) in self.cluster.nodes.iter().enumerate() {
                if self.going.contains_key(&node.name) {
                    replay.set_schedulability(index, Schedulability::Draining);
                } else if self.tainted.contains(&node.name) {
                    replay.set_schedulability(index, Schedulability::PreferNoSchedule);
                }
            }
            let pods = std::mem::take(&mut self.cluster.pending);
            let targets = replay.place(&pods, self.random.random());
            for (pod, target) in pods.into_iter().zip(targets) {
                match target.map(|target| &mut self.cluster.nodes[target]) {
                    Some(node) => *node = Arc::new((**node).clone().running([pod])),
                    None => self.cluster.pending.push(pod),
                }
            }
            if self.cluster.pending.is_empty() {
                return;
            }
            self.scheduler.plan(&self.cluster, &Progress::default()).claims.iter().for_each(|claim| self.launch(claim));
        }
        panic!("{} pods stay pending at minute {}", self.cluster.pending.len(), self.minute);
    }

    fn is_pdb_spent(&self) -> bool {
        (self.minute / 60).is_multiple_of(3)
    }

    fn using_budget(&self) -> usize {
        self.going.keys().filter(|node| self.turns.get(*node).is_none_or(|turn| *turn <= self.minute)).count()
    }

    fn input(&self) -> DisruptionInput {
        let office = Some(("0 9 * * mon-fri", Duration::from_hours(8)));
        let budgets = [
            ParsedBudget::new("20%", None, None),
            ParsedBudget::new("0", Some(vec![DisruptionReason::Underutilized]), office),
        ];
        let now = "2026-06-01T00:00Z".parse::<Timestamp>().unwrap() + Duration::from_mins(self.minute.into());
        let allowed_disruptions = tenon_api::allowed_disruptions(
            &budgets.map(Result::unwrap),
            now,
            self.cluster.nodes.len(),
            self.using_budget(),
            0,
        );
        let describe = |node: &Arc<Node>| {
            let named =
                |app| node.pods.iter().filter(move |pod| is_of(pod, app)).map(|pod| Text::from(pod.to_string()));
            Candidate {
                has_last_resort_taint: self.tainted.contains(&node.name),
                protected_pod: named(PROTECTED).next(),
                has_lasting_protection: named(PROTECTED).next().is_some(),
                pods_under_pdb: named(UNDER_PDB).map(|pod| PodUnderPdb { pod, pdbs: vec![0] }).collect(),
                ..candidate(node)
            }
        };
        DisruptionInput {
            still_in: std::time::Duration::ZERO,
            nodes: self.cluster.nodes.iter().map(describe).collect(),
            pdbs: vec![Pdb { name: "default/db".into(), allowed: u32::from(!self.is_pdb_spent()) }],
            pools: [("main".into(), PoolDisruption { allowed_disruptions, ..PoolDisruption::default() })].into(),
        }
    }

    /// The rules are stated here afresh, in hours and nodes.
    fn disrupt(&mut self) {
        let (input, settings) = (self.input(), Settings::default());
        let decision = decide(Scope::Everything, &self.cluster, &input, &settings);
        assert_eq!(check_moves(&self.cluster, &input, &settings, &decision.moves), [], "minute {}", self.minute);
        self.tainted = decision.next.iter().map(|&node| self.cluster.nodes[node].name.clone()).collect();
        let (minute, most) = (self.minute, self.cluster.nodes.len().div_ceil(5));
        let is_office = minute / DAY % 7 < 5 && (9..17).contains(&(minute % DAY / 60));
        for made in &decision.moves {
            assert!(
                !(is_office && made.reason == DisruptionReason::Underutilized),
                "a move in office hours, at minute {minute}"
            );
            assert!(made.saving > Price::ZERO);
            made.launch.iter().for_each(|claim| self.launch(claim));
            let mut turn = minute;
            for &index in &made.remove {
                let node = self.cluster.nodes[index].clone();
                assert!(!node.pods.iter().any(|pod| is_of(pod, PROTECTED)), "a protected pod at minute {minute}");
                assert!(!(self.is_pdb_spent() && node.pods.iter().any(|pod| is_of(pod, UNDER_PDB))), "minute {minute}");
                self.cluster.pending.extend(node.pods.iter().cloned());
                self.cluster.nodes[index] = Arc::new(Node { stage: NodeStage::Leaving, ..vacated(&node) });
                let gone = turn + STEP_MINUTES * self.random.random_range(1..=3);
                self.going.insert(node.name.clone(), gone);
                self.turns.insert(node.name.clone(), turn);
                if made.strategy == Strategy::InTurn {
                    turn = gone;
                }
                self.removed += 1;
                assert!(self.using_budget() <= most, "{} of at most {most} at minute {minute}", self.using_budget());
            }
        }
    }

    fn run(&mut self, days: u32, is_scaling: bool) {
        for _ in 0..days * DAY / STEP_MINUTES {
            self.minute += STEP_MINUTES;
            self.cluster.nodes.retain(|node| self.going.get(&node.name).is_none_or(|gone| *gone > self.minute));
            self.going.retain(|_, gone| *gone > self.minute);
            if is_scaling {
                self.scale();
            }
            self.bind();
            self.disrupt();
            self.bind();
        }
    }
}

fn vacated(node: &Node) -> Node {
    Node { pods: Vec::new(), requested: Default::default(), ..node.clone() }
}

#[test]
fn a_week_keeps_every_budget_and_protection_and_then_comes_to_rest() {
    for seed in 0..2 {
        let mut week = Week::new(seed);
        week.run(7, true);
        assert!(week.removed > 50, "seed {seed}: only {} nodes were removed", week.removed);
        week.run(1, false);
        let at_rest = (week.launched, week.removed);
        week.run(1, false);
        assert_eq!((week.launched, week.removed), at_rest, "seed {seed}");
        assert!(week.tainted.is_empty(), "seed {seed}");
    }
}
