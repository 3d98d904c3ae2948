//! The replay before each batch of evictions, with the nodes that really launched.

use tenon_model::disruption::Target;

use crate::candidates::Candidates;
use crate::evicted::Evicted;
use crate::what_if::{FINAL_ORDERS, Swap, WhatIf};

/// The sources of one move under way, with the pods that they still have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drain {
    /// Indexes into the snapshot's nodes, in the order in which they are drained.
    pub sources: Vec<usize>,
    /// Whether the move would rather be undone than leave a pod pending.
    pub is_strict: bool,
}

struct Drains<'d, 's, 'a> {
    what_if: WhatIf<'s, 'a>,
    sources: &'d [Vec<usize>],
    /// The drains that go on, those that are not strict first.
    admitted: Vec<usize>,
    /// How many of those are not strict.
    lenient: usize,
    /// For each order of arrival, how many of their pods have no place even without the strict drains.
    stranded_anyway: Vec<usize>,
    targets: Vec<Vec<Target>>,
}

pub(crate) fn replay(candidates: &Candidates, drains: &[Drain]) -> Vec<Vec<Target>> {
    let known = |drain: &Drain| drain.sources.iter().copied().filter(|&node| node < candidates.nodes.len()).collect();
    let sources: Vec<Vec<usize>> = drains.iter().map(known).collect();
    let mut what_if = WhatIf::with_pending(candidates, &sources.concat());
    what_if.open_only(|_| true);
    let (strict, lenient): (Vec<usize>, Vec<usize>) = (0..drains.len()).partition(|&drain| drains[drain].is_strict);
    let mut run = Drains {
        what_if,
        sources: &sources,
        admitted: lenient.clone(),
        lenient: lenient.len(),
        stranded_anyway: Vec::new(),
        targets: vec![Vec::new(); drains.len()],
    };
    // A strict drain answers only for the pods that it strands beyond those that have no place without it.
    if !strict.is_empty() {
        let swaps = run.swaps(&lenient);
        run.stranded_anyway =
            (0..FINAL_ORDERS).map(|order| stranded(&run.what_if.try_out(&swaps, order)).count()).collect();
        run.admit(&strict);
    }
    // The drains that cannot be undone have their pick of the room.
    let strict = run.admitted.split_off(run.lenient);
    for group in [lenient, strict] {
        let evicted = run.what_if.play(&run.swaps(&group), 0);
        evicted.iter().for_each(|it| run.targets[group[it.of]].extend(it.to_target(candidates, &(0..0))));
    }
    run.targets
}

fn stranded(evicted: &[Evicted]) -> impl Iterator<Item = &Evicted> {
    evicted.iter().filter(|it| it.target.is_none())
}

impl<'d> Drains<'d, '_, '_> {
    fn swaps(&self, drains: &[usize]) -> Vec<Swap<'d>> {
        drains.iter().map(|&drain| (&self.sources[drain][..], &[][..])).collect()
    }

    /// Admits each of the strict drains that holds beside those before it. Most do, so they are tried together, and
    /// halved on a failure.
    fn admit(&mut self, strict: &[usize]) {
        let swaps = self.swaps(&[&self.admitted, strict].concat());
        let lenient = self.lenient;
        let fails = |evicted: &[Evicted], anyway: usize| {
            stranded(evicted).count() > anyway || stranded(evicted).any(|it| it.of >= lenient)
        };
        let mut failure = (0..).zip(&self.stranded_anyway).find_map(|(order, &anyway)| {
            Some(self.what_if.try_out(&swaps, order)).filter(|evicted| fails(evicted, anyway))
        });
        // A drain that has begun may wait for Ready pods or for a budget, and the others then overtake it.
        if failure.is_none() && lenient > 0 {
            let evicted = self.what_if.try_out_overtaking(&swaps, lenient);
            failure = fails(&evicted, self.stranded_anyway[0]).then_some(evicted);
        }
        match (failure, strict) {
            (None, _) => self.admitted.extend(strict),
            (Some(evicted), &[only]) => self.refuse(only, &evicted),
            (Some(_), _) => {
                let (first, second) = strict.split_at(strict.len() / 2);
                self.admit(first);
                self.admit(second);
            }
        }
    }

    /// `evicted` is from the order in which the drain, played last, has failed.
    fn refuse(&mut self, drain: usize, evicted: &[Evicted]) {
        let own = evicted.iter().filter(|it| it.of == self.admitted.len());
        let mut targets: Vec<Target> = own.filter_map(|it| it.to_target(self.what_if.candidates, &(0..0))).collect();
        // It has taken the room of another drain's pod, which the caller must be able to tell too.
        if targets.iter().all(|target| target.to.is_some()) {
            targets.iter_mut().take(1).for_each(|first| first.to = None);
        }
        self.targets[drain] = targets;
    }
}
