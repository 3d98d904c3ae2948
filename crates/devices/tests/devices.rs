//! Selectors and allocation. An end-to-end test compares both with kube-scheduler.
#![cfg(test)]

use std::sync::Arc;

use tenon_devices::{AllocationError, Alternative, Count, DeviceRequests, Selector, SelectorError};
use tenon_model::{Attribute, Device};

fn card(model: &str, root: i64) -> Arc<Device> {
    let attributes = [
        ("model", Attribute::String(model.into())),
        ("bus.example/root", Attribute::Int(root)),
        ("fast", Attribute::Bool(true)),
        ("cuda", Attribute::Version("8.6.0".into())),
        ("firmware", Attribute::Unknown),
    ];
    Arc::new(Device {
        driver: "gpu.example".into(),
        attributes: attributes.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        capacity: [("memory".into(), "15Gi".parse().unwrap())].into(),
        is_divided: false,
    })
}

fn selector(text: &str) -> Selector {
    let text = text.replace("$a", "device.attributes['gpu.example']").replace("$c", "device.capacity['gpu.example']");
    Selector::new(text.into())
}

fn verdict(text: &str) -> Result<bool, SelectorError> {
    selector(text).matches(&card("Tesla T4", 1))
}

#[test]
fn a_selector_has_kubernetes_types_and_functions() {
    for text in [
        "device.driver == 'gpu.example' && $a.fast && device.attributes['bus.example'].root == 1",
        "$c.memory.compareTo(quantity('15360Mi')) == 0 && $c.memory == quantity('15Gi')",
        "$c.memory.isGreaterThan(quantity('16G')) && $c.memory.sub(1).isLessThan($c.memory)",
        "$c.memory.add(quantity('1Gi')).asInteger() == 17179869184 && isQuantity('1k') && !isQuantity('1K')",
        "$a.cuda.isGreaterThan(semver('8.6.0-rc.1')) && $a.cuda.minor() == 6 && $a.cuda == semver('v8.06', true)",
        "cel.bind(a, $a, a.model.lowerAscii().matches('^tesla t[0-9]$') && a.model.split(' ')[1] in ['T4'])",
        "!has(device.attributes['other.example'].model) && !('other.example' in device.attributes)",
        "$a.?absent.orValue(3) == 3 && device.attributes[?'gpu.example'].?fast.orValue(false)",
        "$a.exists(name, $a[name] == 'Tesla T4') && $c.all(name, amount, amount.sign() == 1)",
        "sets.contains(['a', 'b'], ['a']) && [2, 1].sort()[0] == 1 && isIP('::1') && [1].map(x, x + 1) == [2]",
        "$a.absent == 1 || $a.model.contains('T4')",
    ] {
        assert_eq!((verdict(text), verdict(&format!("!({text})"))), (Ok(true), Ok(false)), "{text}");
    }
}

#[test]
fn a_missing_value_a_wrong_type_or_a_bad_text_is_an_error_and_no_mismatch() {
    for (text, words) in [
        ("$a.absent == 1", "no value for absent"),
        ("$a.firmware == 'x'", "no value for firmware"),
        ("$a.model", "not a bool"),
        ("$c.memory.compareTo(5) > 0", "compareTo"),
        ("quantity('lots') == $c.memory", "lots"),
        ("nonsense(1)", "does not know the name nonsense"),
        ("device.driver ==", "cannot be parsed"),
        ("", "cannot be parsed"),
        ("Message{}", "message"),
    ] {
        let error = verdict(text).unwrap_err().to_string();
        assert!(error.contains(words), "{text}: {error}");
    }
}

#[test]
fn a_selector_that_would_take_long_or_much_memory_is_stopped() {
    let nested = |wrap: fn(String) -> String, inner: &str, times| (0..times).fold(inner.into(), |text, _| wrap(text));
    for text in [
        nested(|it| format!("[0,1,2,3,4,5,6,7,8,9].all(x, {it})"), "true", 12),
        format!("cel.bind(s, 'ab', {})", nested(|it| format!("cel.bind(s, s + s + s + s, {it})"), "s != ''", 20)),
        format!("cel.bind(s, 'ab', {})", nested(|it| format!("cel.bind(s, [s, s, s, s], {it})"), "s != 1", 20)),
        format!(
            "cel.bind(s, 'abcd', {}) || true",
            nested(|it| format!("cel.bind(s, s.replace('', s), {it})"), "s != ''", 9)
        ),
        "lists.range(1000).all(x, lists.range(1000).distinct().size() > 0)".into(),
    ] {
        assert_eq!(verdict(&text), Err(SelectorError::TooCostly), "{text}");
    }
    let deep = [nested(|it| format!("({it})"), "true", 5000), "1+".repeat(5000) + "1 > 0", "a.".repeat(5000) + "b"];
    for text in deep.into_iter().chain([" ".repeat(20_000) + "true"]) {
        assert!(matches!(selector(&text).defect(), Some(SelectorError::Invalid(_))), "{text:.20}");
    }
}

#[test]
fn a_verdict_is_not_reused_for_a_device_that_differs_in_what_the_selector_reads() {
    for text in ["$a.model == 'b'", "$a['mo' + 'del'] == 'b'", "$a.exists(name, value, value == 'b')"] {
        let selector = selector(text);
        assert_eq!(["a", "b"].map(|model| selector.matches(&card(model, 0))), [Ok(false), Ok(true)], "{text}");
    }
}

/// Each alternative is its request's number, a selector and a count. All devices must agree in `attribute`, if any.
fn allocate(
    alternatives: &[(usize, &str, Count)],
    attribute: Option<&str>,
    devices: &[Arc<Device>],
    taken: &[usize],
) -> Result<Option<Vec<usize>>, AllocationError> {
    let alternatives = alternatives.iter().map(|&(request, text, count)| Alternative {
        claim: 0,
        request,
        selectors: vec![Arc::new(selector(text))],
        count,
        constraints: attribute.map(|_| 0).into_iter().collect(),
    });
    let matched_attributes = attribute.map(Into::into).into_iter().collect();
    let taken: Vec<_> = (0..devices.len()).map(|device| taken.contains(&device)).collect();
    let picks =
        DeviceRequests { alternatives: alternatives.collect(), matched_attributes }.allocate(devices, &taken)?;
    Ok(picks.map(|picks| picks.iter().map(|pick| pick.device).collect()))
}

#[test]
fn the_search_backtracks_over_devices_alternatives_and_constraints() {
    use Count::{All, Exactly};
    let (devices, root) = ([card("a", 0), card("b", 1), card("b", 0), card("b", 1)], Some("bus.example/root"));
    let (any, a, b) = ("true", "$a.model == 'a'", "$a.model == 'b'");
    for (alternatives, attribute, taken, expected) in [
        (&[(0, any, Exactly(1)), (1, a, Exactly(1))][..], None, &[][..], Some(vec![1, 0])),
        (&[(0, a, Exactly(2)), (0, b, Exactly(2))], None, &[], Some(vec![1, 2])),
        (&[(0, a, Exactly(1)), (0, b, Exactly(1)), (1, a, Exactly(1))], None, &[], Some(vec![1, 0])),
        (&[(0, b, Exactly(2))], root, &[], Some(vec![1, 3])),
        (&[(0, any, Exactly(2))], root, &[0, 1], None),
        (&[(0, any, Exactly(1))], Some("gpu.example/absent"), &[], None),
        (&[(0, any, Exactly(4))], Some("gpu.example/firmware"), &[], Some(vec![0, 1, 2, 3])),
        (&[(0, b, All)], None, &[0], Some(vec![1, 2, 3])),
        (&[(0, b, All)], None, &[2], None),
        (&[(0, "false", All)], None, &[], None),
    ] {
        assert_eq!(allocate(alternatives, attribute, &devices, taken), Ok(expected), "{alternatives:?}");
    }
}

#[test]
fn a_hopeless_claim_on_many_devices_is_refused_quickly() {
    let devices: Vec<_> = (0..128).map(|index| card(["a", "b"][index % 2], 0)).collect();
    let requests = [(0, "true", Count::Exactly(30)), (1, "$a.model == 'a'", Count::Exactly(1))];
    let hopeless = [&requests[..], &[(2, "false", Count::Exactly(1))]].concat();
    assert_eq!(allocate(&hopeless, None, &devices, &[]), Ok(None));
    assert_eq!(allocate(&[(0, "true", Count::Exactly(33))], None, &devices, &[]), Ok(None));
}
