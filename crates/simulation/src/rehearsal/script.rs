//! Events, once it is known what each names, and what each does to the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;
use tenon_api::NodeClassRef;
use tenon_api::names::annotation::DRAIN_NOW;
use tenon_manifests::{Action, Error, Event, Events, Interrupted, PodBehavior, SIMULATED_PODS};
use tenon_model::{CapacityType, Text, keys};

use super::apply::{Applier, PLAIN_KINDS};
use super::input::Applied;
use crate::engine::cloud::{names, offering_in};
use crate::engine::object::{Object, key, owner_key, text};
use crate::engine::store::Kind;
use crate::engine::workload::{Owner, Startup};
use crate::engine::world::World;

/// From the warning of an interruption to the instance's end.
const WARNING: Duration = Duration::from_mins(2);
/// The most workloads that one message lists.
const MOST_NAMED: usize = 50;

/// What an event may name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    /// By its key.
    Workload(String),
    Object(Kind, String),
}

/// What an event leaves to be done later.
enum Sequel {
    EndInstance(String),
    Restock(Text),
}

pub(super) struct Script<'a> {
    /// Each with what it names, and the files that it applies.
    events: Vec<(&'a Event, Option<Subject>, Option<&'a Applied>)>,
    /// The replicas of the workloads that are scaled, when the first round starts.
    first_replicas: BTreeMap<String, usize>,
    /// By the simulation's age.
    sequels: BTreeMap<Duration, Vec<Sequel>>,
    next: usize,
    runs: u64,
}

/// Everything that can be named, by name. Each has its kind in lower case, and its namespace.
#[derive(Default)]
struct Directory(BTreeMap<String, BTreeSet<(String, String, Subject)>>);

impl Directory {
    fn add(&mut self, [kind, namespace, name]: [&str; 3], subject: Subject) {
        self.0.entry(name.into()).or_default().insert((kind.to_lowercase(), namespace.into(), subject));
    }

    fn add_files(&mut self, applied: &Applied) {
        for it in &applied.objects.workloads {
            self.add(
                [it.kind, &it.namespace, &it.name],
                Subject::Workload(owner_key(it.kind, &it.namespace, &it.name)),
            );
        }
        for object in applied.objects.stored.iter().map(|it| &it.object) {
            let mut kinds = PLAIN_KINDS.into_iter().chain([("Node", Kind::Node), ("Pod", Kind::Pod)]);
            if let Some((name, kind)) = kinds.find(|(name, _)| object["kind"] == *name) {
                self.add(
                    [name, object.namespace(), object.name()],
                    Subject::Object(kind, key(object.namespace(), object.name())),
                );
            }
        }
    }

    /// `kinds` are those that the event can act on. None means any.
    fn find(&self, event: &Event, written: &str, kinds: &[&str]) -> Result<Subject, Error> {
        let mut parts: Vec<_> = written.split('/').collect();
        let name = parts.pop().unwrap_or_default();
        let is_named = |(kind, namespace, _): &&(String, String, Subject)| match parts[..] {
            [] => true,
            [one] => is_kind(one, kind) || one == namespace,
            [first, second] => is_kind(first, kind) && second == namespace,
            _ => false,
        };
        let named: Vec<_> = self.0.get(name).into_iter().flatten().filter(is_named).collect();
        let suits = |(kind, _, subject): &&&(String, String, Subject)| {
            let is_operators = matches!(subject, Subject::Workload(_)) && !BUILT_IN.contains(&&**kind);
            kinds.is_empty() || kinds.contains(&&**kind) || (is_operators && kinds.contains(&"replicaset"))
        };
        match (&named.iter().filter(suits).collect::<Vec<_>>()[..], named.first()) {
            ([(.., subject)], _) => Ok(subject.clone()),
            ([], Some((kind, ..))) => {
                Err(event
                    .error(format_args!("{written:?} is a {kind}, and this event is for a {}", kinds.join(" or a "))))
            }
            ([], None) => {
                let what = if kinds.is_empty() { "object" } else { "workload" };
                Err(event.unknown(
                    format_args!("the input has no {what} {written:?}"),
                    name,
                    self.0.keys().map(|it| &**it),
                ))
            }
            (several, _) => {
                let full: Vec<_> = several
                    .iter()
                    .take(3)
                    .map(|(kind, namespace, _)| format!("{kind}/{namespace}/{name}").replace("//", "/"))
                    .collect();
                Err(event.error(format_args!("{written:?} could be {}", full.join(" or "))))
            }
        }
    }
}

/// As kubectl takes it, in full or short.
fn is_kind(written: &str, kind: &str) -> bool {
    let short = [
        ("deploy", "deployment"),
        ("sts", "statefulset"),
        ("rs", "replicaset"),
        ("ds", "daemonset"),
        ("cj", "cronjob"),
    ];
    written.eq_ignore_ascii_case(kind) || short.contains(&(written, kind))
}

const BUILT_IN: [&str; 6] = ["deployment", "statefulset", "replicaset", "daemonset", "job", "cronjob"];

impl<'a> Script<'a> {
    /// Checks every event, and sets the replicas that a history begins with. `applies` has the files of each event that
    /// applies some, in order.
    pub(super) fn new(
        world: &mut World,
        input: &Applied,
        events: &'a Events,
        applies: &'a [Applied],
    ) -> Result<Self, Error> {
        let (mut directory, mut applies) = (Directory::default(), applies.iter());
        directory.add_files(input);
        let own = || world.workloads.iter().filter(|it| it.parent.is_none());
        own().for_each(|it| directory.add([it.kind(), it.namespace(), &it.name], Subject::Workload(it.key())));
        check_history(world, &directory, &events.before)?;
        let mut replicas: BTreeMap<_, _> =
            own().filter(|it| it.owner != Owner::DaemonSet).map(|it| (it.key(), it.replicas as u64)).collect();
        let (mut pods, mut resolved) = (replicas.values().sum::<u64>(), Vec::new());
        // The pods of the Jobs that are running, by when they end.
        let mut jobs = BTreeMap::<Duration, u64>::new();
        for event in events.before.iter().chain(&events.during) {
            let applied = matches!(event.action, Action::Apply(_)).then(|| applies.next()).flatten();
            applied.into_iter().for_each(|applied| directory.add_files(applied));
            let subject = subject(world, &directory, event)?;
            let running = jobs.split_off(&event.at);
            pods -= std::mem::replace(&mut jobs, running).values().sum::<u64>();
            match (&event.action, &subject) {
                (Action::Scale(_, count), Some(Subject::Workload(key))) => {
                    pods = pods + count - replicas.insert(key.clone(), *count).unwrap_or(0);
                }
                (Action::Job { pods: Some(count), run_time, .. }, Some(Subject::Workload(key))) => {
                    let run_time = run_time.or_else(|| world.workloads.get(key)?.times.run);
                    *jobs.entry(event.at + run_time.unwrap_or_default()).or_default() += count;
                    pods += count;
                }
                _ => {}
            }
            if pods > SIMULATED_PODS {
                let cause = format_args!("brings the cluster to {pods} pods, past the limit of {SIMULATED_PODS}");
                return Err(event.error(cause));
            }
            resolved.push((event, subject, applied));
        }
        let during = resolved.split_off(events.before.len());
        for (event, subject, _) in resolved {
            if let (Action::Scale(_, count), Some(Subject::Workload(key))) = (&event.action, subject) {
                scale(world, &key, *count as usize);
            }
        }
        let scaled = during.iter().filter_map(|(event, subject, _)| match (&event.action, subject) {
            (Action::Scale(..), Some(Subject::Workload(key))) => {
                Some((key.clone(), world.workloads.get(key)?.replicas))
            }
            _ => None,
        });
        Ok(Self { first_replicas: scaled.collect(), events: during, sequels: BTreeMap::new(), next: 0, runs: 0 })
    }

    pub(super) fn start_round(&mut self, world: &mut World) {
        self.first_replicas.iter().for_each(|(key, replicas)| scale(world, key, *replicas));
        self.next = 0;
    }

    /// Whether anything happens at this time of the round.
    pub(super) fn has_due(&self, world: &World, time: Duration) -> bool {
        self.events.get(self.next).is_some_and(|(event, ..)| event.at <= time)
            || self.sequels.first_key_value().is_some_and(|(age, _)| *age <= world.age())
    }

    pub(super) fn play_due(&mut self, world: &mut World, applier: &mut Applier, time: Duration) {
        self.play_sequels(world, world.age());
        while let Some((event, subject, applied)) =
            self.events.get(self.next).filter(|(event, ..)| event.at <= time).cloned()
        {
            self.next += 1;
            applied.into_iter().for_each(|applied| _ = applier.apply(world, applied));
            self.play(world, &event.action, subject);
        }
    }

    /// Those that are due by this age.
    pub(super) fn play_sequels(&mut self, world: &mut World, age: Duration) {
        while let Some(due) = self.sequels.first_entry().filter(|entry| *entry.key() <= age) {
            for sequel in due.remove() {
                match sequel {
                    Sequel::EndInstance(id) => world.cloud.shut_down(&id, Duration::ZERO),
                    Sequel::Restock(entry) => {
                        let place = world.cloud.sold_out.iter().position(|it| *it == entry);
                        place.into_iter().for_each(|place| _ = world.cloud.sold_out.remove(place));
                    }
                }
            }
        }
    }

    /// A workload that has been deleted meanwhile is passed over.
    fn play(&mut self, world: &mut World, action: &Action, subject: Option<Subject>) {
        match (action, subject) {
            (Action::Scale(_, replicas), Some(Subject::Workload(key))) => scale(world, &key, *replicas as usize),
            (Action::Restart(_), Some(Subject::Workload(key))) => {
                world.workloads.edit(&key).into_iter().for_each(|it| it.restart())
            }
            (Action::Job { pods, run_time, .. }, Some(Subject::Workload(key))) => {
                self.runs += 1;
                let Some(mut job) = world.workloads.get(&key).map(|it| it.run(self.runs)) else { return };
                (job.replicas, job.completions) =
                    pods.map_or((job.replicas.max(1), job.completions), |pods| (pods as usize, None));
                job.times.run = run_time.or(job.times.run);
                world.workloads.push(job);
            }
            (Action::Pods(_, behavior), Some(Subject::Workload(key))) => set_behavior(world, &key, *behavior),
            (Action::Delete(_), Some(Subject::Workload(key))) => world.workloads.remove(&key),
            (Action::Delete(_), Some(Subject::Object(kind, key))) => _ = world.store.delete(kind, &key, None),
            (Action::NewImage(flaw), _) => world.cloud.publish_image(*flaw),
            (Action::Interrupt(how_many), _) => {
                let ends = interrupt(world, *how_many).into_iter().map(Sequel::EndInstance);
                self.sequels.entry(world.age() + WARNING).or_default().extend(ends);
            }
            (Action::SoldOut(entry, time) | Action::LoseZone(entry, time), _) => {
                if matches!(action, Action::LoseZone(..)) {
                    let there = world
                        .cloud
                        .machines
                        .iter()
                        .filter(|(_, it)| it.instance.labels.get(keys::ZONE).is_some_and(|zone| **zone == **entry));
                    there
                        .map(|(id, _)| id.clone())
                        .collect::<Vec<_>>()
                        .iter()
                        .for_each(|id| world.cloud.shut_down(id, Duration::ZERO));
                }
                world.cloud.sold_out.push(entry.as_str().into());
                self.sequels.entry(world.age() + *time).or_default().push(Sequel::Restock(entry.as_str().into()));
            }
            _ => {}
        }
    }
}

/// A day's history may have many workloads that have gone since, and one message names them all.
fn check_history(world: &World, directory: &Directory, first_counts: &[Event]) -> Result<(), Error> {
    let unknown = first_counts.iter().filter_map(|event| match &event.action {
        Action::Scale(name, _) if subject(world, directory, event).is_err() => Some((event, name)),
        _ => None,
    });
    match &unknown.collect::<Vec<_>>()[..] {
        all @ [(first, _), _, ..] => {
            let names: Vec<_> = all.iter().take(MOST_NAMED).map(|(_, name)| format!("{name:?}")).collect();
            let (count, names) = (all.len(), names.join(", "));
            Err(first.error(format_args!("the input lacks {count} of the history's workloads, such as {names}")))
        }
        _ => Ok(()),
    }
}

fn subject(world: &World, directory: &Directory, event: &Event) -> Result<Option<Subject>, Error> {
    let offerings = || {
        let types = world.cloud.classes.values().flat_map(|class| class.listed.instance_types());
        types.flat_map(|kind| kind.offerings.iter().map(move |offering| (kind, offering)))
    };
    let (written, kinds): (&str, &[&str]) = match &event.action {
        Action::Scale(name, _) => (name, &["deployment", "statefulset", "replicaset"]),
        Action::Restart(name) => (name, &["deployment", "statefulset", "daemonset"]),
        Action::Job { workload, .. } => (workload, &["job", "cronjob"]),
        Action::Pods(name, _) => (name, &BUILT_IN),
        Action::Delete(name) => (name, &[]),
        Action::SoldOut(entry, _) if !offerings().any(|(kind, offering)| names(entry, kind, offering)) => {
            let form = "an instance type, a zone, a capacity type, or TYPE/ZONE/CAPACITY-TYPE, as in */*/spot";
            return Err(event.error(format_args!("{entry:?} names no offering of the catalog; give {form}")));
        }
        Action::Interrupt(_) if !offerings().any(|(_, it)| it.capacity_type == CapacityType::Spot) => {
            return Err(event.error("the catalog has no spot offering, so nothing can be interrupted; give --catalog"));
        }
        Action::LoseZone(zone, _) if !offerings().any(|(_, offering)| *offering.zone == **zone) => {
            let zones: BTreeSet<_> = offerings().map(|(_, offering)| &*offering.zone).collect();
            return Err(event
                .error(format_args!("the catalog has no zone {zone:?}, only {}", Vec::from_iter(zones).join(", "))));
        }
        _ => return Ok(None),
    };
    directory.find(event, written, kinds).map(Some)
}

fn scale(world: &mut World, key: &str, replicas: usize) {
    if world.workloads.get(key).is_some_and(|workload| workload.replicas != replicas) {
        world.workloads.edit(key).into_iter().for_each(|workload| workload.replicas = replicas);
    }
}

fn set_behavior(world: &mut World, key: &str, behavior: PodBehavior) {
    let children = world.workloads.get(key).map(|workload| workload.status.children.clone()).unwrap_or_default();
    for key in children.iter().map(String::as_str).chain([key]) {
        let Some(workload) = world.workloads.edit(key) else { continue };
        workload.times.start = behavior.start_time.unwrap_or(workload.times.start);
        workload.times.stop = behavior.stop_time.or(workload.times.stop);
        let startup = behavior.becomes_ready.map(|ready| if ready { Startup::Ready } else { Startup::NeverReady });
        workload.startup = startup.unwrap_or(workload.startup);
    }
}

/// Does what a provider does on the warning, and returns the instances that are to end.
fn interrupt(world: &mut World, how_many: Interrupted) -> Vec<String> {
    let is_spot =
        |claim: &&serde_json::Value| claim.label(keys::CAPACITY_TYPE) == "spot" && !claim.provider_id().is_empty();
    let mut claims: Vec<_> =
        world.store.all(Kind::Claim).filter(is_spot).filter(|it| !it.is_deleting()).cloned().collect();
    let count = match how_many {
        Interrupted::Count(count) => count,
        Interrupted::Percent(percent) => (claims.len() * percent).div_ceil(100),
    };
    claims.sort_by_cached_key(|_| world.rng.seed());
    claims.truncate(count);
    for claim in &claims {
        let class = NodeClassRef::deserialize(&claim["spec"]["nodeClassRef"]).unwrap_or_default();
        let listed = world.cloud.listed_for(&class).clone();
        offering_in(&listed, claim)
            .into_iter()
            .for_each(|(kind, offering)| world.cloud.mark_unavailable(kind, offering));
        world
            .store
            .update(Kind::Claim, claim.name(), |claim| claim["metadata"]["annotations"][DRAIN_NOW] = "true".into());
        world.store.delete(Kind::Claim, claim.name(), None);
    }
    claims.iter().map(|claim| text(&claim["status"]["providerID"]).into()).collect()
}
