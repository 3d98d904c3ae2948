//! Keeps each instance in a ConfigMap, since no CRD of ours can be counted on.

use futures::Stream;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use serde_json::json;
use tenon_runtime::status_code;

use crate::FakeError;
use crate::api_client::{ApiClient, watch};
use crate::instance::{InstanceId, Record};

const NAMESPACE: &str = "kube-system";
const INSTANCE_LABEL: &str = "fake.tenon.sh/instance";
/// The key carries the format's version.
const RECORD_KEY: &str = "v1.json";
const ENDS_AT: &str = "fake.tenon.sh/ends-at";
const FAULTS_SELECTOR: &str = "metadata.name=tenon-fake-faults";
const FAULTS_KEY: &str = "faults";

pub(crate) struct Store {
    client: ApiClient,
    api: Api<ConfigMap>,
}

impl Store {
    pub(crate) fn new(client: ApiClient) -> Self {
        Self { api: client.within(NAMESPACE), client }
    }

    /// Stores the instance unless it is there already, and says whether it is new.
    pub(crate) async fn create(&self, id: InstanceId, record: &Record) -> Result<bool, FakeError> {
        let failed = FakeError::api("store an instance");
        let created = async { self.api.create(&PostParams::default(), &encode(id, record)?).await };
        match self.client.call(created).await {
            Ok(_) => Ok(true),
            Err(error) if status_code(&error) == Some(409) => Ok(false),
            Err(error) => Err(failed(error)),
        }
    }

    pub(crate) async fn get(&self, id: InstanceId) -> Result<Option<Record>, FakeError> {
        let stored =
            self.client.call(self.api.get_opt(&id.to_string())).await.map_err(FakeError::api("read an instance"))?;
        stored.map(|stored| decode(&stored).map(|(_, record)| record)).transpose()
    }

    pub(crate) async fn list(&self) -> Result<Vec<(InstanceId, Record)>, FakeError> {
        let stored = self.client.list(&self.api, ListParams::default().labels(INSTANCE_LABEL)).await;
        stored.map_err(FakeError::api("list its instances"))?.iter().map(decode).collect()
    }

    pub(crate) async fn delete(&self, id: InstanceId) -> Result<(), FakeError> {
        match self.client.call(self.api.delete(&id.to_string(), &DeleteParams::default())).await {
            Err(error) if status_code(&error) != Some(404) => Err(FakeError::api("delete an instance")(error)),
            _ => Ok(()),
        }
    }

    /// An instance that has gone is no failure.
    pub(crate) async fn set_end(&self, id: InstanceId, ends_at: Timestamp) -> Result<(), FakeError> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {ENDS_AT: ends_at}}}));
        match self.client.call(self.api.patch(&id.to_string(), &PatchParams::default(), &patch)).await {
            Err(error) if status_code(&error) != Some(404) => Err(FakeError::api("set an instance's end")(error)),
            _ => Ok(()),
        }
    }

    pub(crate) fn watch_instances(&self) -> impl Stream<Item = watcher::Event<ConfigMap>> + Unpin + use<> {
        watch(self.api.clone(), watcher::Config::default().labels(INSTANCE_LABEL))
    }

    /// The text of the faults that are set in the cluster, if any are.
    pub(crate) async fn faults(&self) -> Result<Option<String>, FakeError> {
        let stored = self.client.list(&self.api, ListParams::default().fields(FAULTS_SELECTOR)).await;
        Ok(stored.map_err(FakeError::api("read its faults"))?.pop().map(faults_text))
    }

    pub(crate) fn watch_faults(&self) -> impl Stream<Item = watcher::Event<ConfigMap>> + Unpin + use<> {
        watch(self.api.clone(), watcher::Config::default().fields(FAULTS_SELECTOR))
    }
}

pub(crate) fn faults_text(stored: ConfigMap) -> String {
    stored.data.and_then(|mut data| data.remove(FAULTS_KEY)).unwrap_or_default()
}

fn encode(id: InstanceId, record: &Record) -> kube::Result<ConfigMap> {
    let labels = Some([(INSTANCE_LABEL.to_owned(), "true".to_owned())].into());
    Ok(ConfigMap {
        metadata: ObjectMeta { name: Some(id.to_string()), labels, ..ObjectMeta::default() },
        data: Some([(RECORD_KEY.to_owned(), serde_json::to_string(record).map_err(kube::Error::SerdeError)?)].into()),
        immutable: Some(true),
        ..ConfigMap::default()
    })
}

pub(crate) fn decode(stored: &ConfigMap) -> Result<(InstanceId, Record), FakeError> {
    let name = stored.name_any();
    let unreadable = |cause: String| FakeError::UnreadableInstance { name: name.clone(), cause };
    let id = InstanceId::from_name(&name).ok_or_else(|| unreadable("its name is not an instance's".into()))?;
    let text = stored.data.as_ref().and_then(|data| data.get(RECORD_KEY));
    let text = text.ok_or_else(|| unreadable(format!("it has no key {RECORD_KEY}")))?;
    let record = serde_json::from_str(text).map_err(|error| unreadable(format!("{RECORD_KEY}: {error}")))?;
    let ends_at = stored.annotations().get(ENDS_AT).map(|text| text.parse()).transpose();
    let ends_at = ends_at.map_err(|error| unreadable(format!("{ENDS_AT}: {error}")))?;
    Ok((id, Record { ends_at, ..record }))
}
