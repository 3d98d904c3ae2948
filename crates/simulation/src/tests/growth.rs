//! What a controller holds must depend on the cluster as it is, and not on all that it has been.

use std::time::Duration;

use crate::Churn;

/// Ends the controller, and returns the bytes that this frees: all of its tables, wherever they are.
fn weigh(churn: &Churn) -> i64 {
    let heap = allocation_counter::measure(|| {
        churn.trial.simulation.at_present(|| churn.trial.simulation.leader().unwrap().life.cancel());
        churn.trial.pass(Duration::from_secs(1)).unwrap();
    });
    -heap.bytes_current
}

#[test]
fn an_hour_of_churn_leaves_the_heap_and_the_series_flat() {
    let [(bytes, series, launches), (more_bytes, more_series, more_launches)] = [1, 2].map(|hours| {
        let mut churn = Churn::new(0).unwrap();
        (0..hours).for_each(|_| churn.hour().unwrap());
        let (series, launches) = (churn.series(), churn.counters().launches);
        (weigh(&churn), series, launches)
    });
    println!("{bytes} bytes and {} series, and then {more_bytes} and {}", series.len(), more_series.len());
    assert!(more_launches > launches + 15 && bytes > 100_000 && series.len() > 100);
    // A table keeps the room of its busiest moment, and a rare reason gets its series when it first comes up.
    assert!(more_bytes <= bytes + bytes / 50, "{bytes} bytes have become {more_bytes}");
    assert!(more_series.len() <= series.len() + 3, "{series:#?} have become {more_series:#?}");
    assert_eq!(more_series.iter().find(|series| series.contains("pool0") || series.contains("app0")), None);
}
