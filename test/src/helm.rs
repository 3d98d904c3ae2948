//! Installs the chart, and runs the controller as its Deployment would.

use std::path::PathBuf;

use k8s_openapi::api::apps::v1::Deployment;

use crate::programs::run;
use crate::{Cluster, TenonCommand, repository};

/// The name of the release, and so of its namespace, its Deployment and its ServiceAccount.
pub const RELEASE: &str = "tenon";

/// The chart's directory.
pub fn chart() -> PathBuf {
    repository().join("charts/tenon")
}

impl Cluster {
    /// Runs Helm with these space-separated arguments, and returns what it prints.
    #[track_caller]
    pub fn helm(&self, arguments: &str) -> String {
        run(self.command("helm").args(arguments.split_whitespace()))
    }

    /// Installs or upgrades the release with these values, in a namespace that admits only restricted pods.
    #[track_caller]
    pub fn deploy(&self, values: &str) {
        let labels = "{pod-security.kubernetes.io/enforce: restricted}";
        self.apply(format!(
            "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {RELEASE}, labels: {labels}}}}}"
        ));
        let verb = if self.get::<Deployment>(RELEASE).is_some() { "upgrade" } else { "install" };
        let mut helm = self.command("helm");
        helm.args([verb, RELEASE, "--namespace", RELEASE]).arg(chart());
        run(helm.arg("--values").arg(self.file("values.yaml", values)));
    }

    /// A controller with the Deployment's arguments, variables and ServiceAccount. Only its two ports differ.
    #[track_caller]
    pub fn tenon_as_deployed(&self) -> TenonCommand<'_> {
        let pod =
            self.get::<Deployment>(RELEASE).and_then(|it| it.spec?.template.spec).expect("the chart is installed");
        let container = &pod.containers[0];
        assert_eq!((&container.command, &container.args), (&None, &Some(vec!["controller".into()])));
        let usual =
            ["cloud-provider", "fake-boot-time", "consolidation-patience", "disable-leader-election", "log-level"];
        let tenon = usual.into_iter().fold(self.tenon(), TenonCommand::without);
        let tenon = tenon.env("KUBECONFIG", self.kubeconfig_of(RELEASE, pod.service_account_name.as_ref().unwrap()));
        container.env.iter().flatten().fold(tenon, |tenon, it| tenon.env(&it.name, it.value.as_ref().unwrap()))
    }
}
