//! The object that `explain` or `history` is asked about, written as kubectl takes it.

use tenon_manifests::Printable;

use crate::output::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Pod,
    /// A Node or a NodeClaim.
    Node,
    NodePool,
    /// With the name of its kind.
    Workload(&'static str),
}

/// Each kind with its API group, and the words for it. The first is the singular, to which an `s` may be added.
const KINDS: [(Kind, &str, &[&str]); 7] = [
    (Kind::Pod, "", &["pod", "po"]),
    (Kind::Node, "", &["node", "no"]),
    (Kind::Node, "karpenter.sh", &["nodeclaim"]),
    (Kind::NodePool, "karpenter.sh", &["nodepool"]),
    (Kind::Workload("Deployment"), "apps", &["deployment", "deploy"]),
    (Kind::Workload("StatefulSet"), "apps", &["statefulset", "sts"]),
    (Kind::Workload("Job"), "batch", &["job"]),
];

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Subject {
    pub(crate) kind: Kind,
    /// If the name has it.
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl Kind {
    /// Also as in `Deployments.apps` or `deployments.v1.apps`.
    fn named(word: &str) -> Option<Self> {
        let word = word.to_ascii_lowercase();
        let (name, group) = word.split_once('.').unwrap_or((&word, ""));
        let is_meant = |(_, own_group, names): &&(Self, &str, &[&str])| {
            (names.contains(&name) || name.strip_suffix('s') == Some(names[0]))
                && (group.is_empty() || group.trim_start_matches("v1.") == *own_group)
        };
        KINDS.iter().find(is_meant).map(|(kind, ..)| *kind)
    }
}

impl Subject {
    /// From `KIND/NAME`, `KIND/NAMESPACE/NAME` or `KIND NAME`.
    pub(crate) fn parse(words: &[String]) -> Result<Self, Failure> {
        let text = words.join("/");
        let parts: Vec<_> = text.split('/').collect();
        let is_whole = parts.iter().all(|part| !part.is_empty()) && (words.len() == 1 || !words[0].contains('/'));
        match (parts.first().and_then(|word| Kind::named(word)).filter(|_| is_whole), &parts[..]) {
            (Some(kind), [_, name]) => Ok(Self { kind, namespace: None, name: (*name).into() }),
            (Some(kind @ (Kind::Pod | Kind::Workload(_))), [_, namespace, name]) => {
                Ok(Self { kind, namespace: Some((*namespace).into()), name: (*name).into() })
            }
            _ => Err(Failure::Input(format!(
                "{} must be KIND/NAME, where KIND is pod, node, nodeclaim, nodepool, deployment, statefulset or job",
                Printable(&words.join(" "))
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<(Kind, Option<String>, String)> {
        let subject = Subject::parse(&line.split(' ').map(String::from).collect::<Vec<_>>()).ok()?;
        Some((subject.kind, subject.namespace, subject.name))
    }

    #[test]
    fn a_subject_is_written_in_any_of_kubectls_ways() {
        for line in ["deploy web", "deployment/web", "Deployments.apps/web", "deployments.v1.apps web"] {
            assert_eq!(parse(line), Some((Kind::Workload("Deployment"), None, "web".into())), "{line}");
        }
        assert_eq!(parse("sts/shop/db"), Some((Kind::Workload("StatefulSet"), Some("shop".into()), "db".into())));
        assert_eq!(parse("nodeclaim.karpenter.sh/a.b"), Some((Kind::Node, None, "a.b".into())));
        for line in ["web", "node/", "node/a/b", "job.apps/a", "service/web", "pod/a pod/b", "pod/a b", ""] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
