//! The owners whose pods the operator allows to be steered.

use std::str::FromStr;

use tenon_cluster::Workload;

/// A kind of object that makes pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HoldOwner {
    /// Stands for the pods that have no owner.
    None,
    /// An owner of any version.
    Kind {
        /// Such as `Workflow`.
        kind: String,
        /// Such as `argoproj.io`, or empty for the core group.
        group: String,
    },
}

impl HoldOwner {
    pub(crate) fn matches(&self, owner: Option<&Workload>) -> bool {
        match (self, owner) {
            (Self::Kind { kind, group }, Some(owner)) => {
                **kind == *owner.kind && group == owner.api_version.split_once('/').map_or("", |(group, _)| group)
            }
            (wanted, owner) => *wanted == Self::None && owner.is_none(),
        }
    }
}

impl FromStr for HoldOwner {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, group) = text.split_once('.').unwrap_or((text, ""));
        let is_kind = kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.chars().all(char::is_alphanumeric);
        let is_group = group.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c));
        match text {
            "none" => Ok(Self::None),
            _ if is_kind && is_group => Ok(Self::Kind { kind: kind.into(), group: group.into() }),
            _ => Err("write a kind and its group, such as Workflow.argoproj.io, a core kind such as Pod, or none"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_is_named_by_its_kind_and_group() {
        let owner = |(api_version, kind): (&str, &str)| {
            let [api_version, kind, namespace, name] = [api_version, kind, "shop", "job"].map(Into::into);
            Workload { api_version, kind, namespace, name, uid: "1".into() }
        };
        let owners = [Some(("argoproj.io/v1alpha1", "Workflow")), Some(("v1", "Pod")), None].map(|it| it.map(owner));
        for (text, expected) in [
            ("Workflow.argoproj.io", [true, false, false]),
            ("Workflow", [false; 3]),
            ("Pod", [false, true, false]),
            ("none", [false, false, true]),
        ] {
            let wanted: HoldOwner = text.parse().unwrap();
            assert_eq!(owners.each_ref().map(|owner| wanted.matches(owner.as_ref())), expected, "{text}");
        }
        for text in ["", "workflows.argoproj.io", "argoproj.io/Workflow", "Workflow.argoproj.io/v1"] {
            assert!(text.parse::<HoldOwner>().is_err(), "{text}");
        }
    }
}
