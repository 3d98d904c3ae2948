//! Why a step failed. It is logged and tried again.

use tenon_cloudprovider::CloudError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot {action} {kind} {name}")]
    Api { action: &'static str, kind: String, name: String, source: Box<kube::Error> },
    #[error("a call to the cloud failed")]
    Cloud(#[from] CloudError),
    #[error("cannot encode a patch")]
    Encode(#[from] serde_json::Error),
}

impl Error {
    pub(crate) fn api<K: kube::Resource<DynamicType = ()>>(
        action: &'static str,
        name: &str,
        source: kube::Error,
    ) -> Self {
        Self::Api { action, kind: K::kind(&()).into_owned(), name: name.into(), source: Box::new(source) }
    }
}

/// Any of the errors among `outcomes`. All of the work has been tried by then, so one bad object holds up no other.
pub(crate) fn all<T>(outcomes: Vec<Result<T, Error>>) -> Result<(), Error> {
    outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
}
