//! An API server that keeps no object, so that it adds little to the process's memory. It makes each page of a listing
//! when asked, and refuses every write.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, OnceLock};

use futures::stream::{self, BoxStream, StreamExt};
use http::{Method, Request, Response, StatusCode};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use serde_json::{Value, json};
use tenon_runtime::lock;
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::index::{PAGE, Padding, claims, nodes, pools};
use crate::scenario::fleet::Fleet;
use crate::scenario::objects::daemon_sets;

type Reply = Response<StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;
/// Objects as JSON.
type Listing = Box<dyn Iterator<Item = Result<String, Error>> + Send>;

#[derive(Clone)]
pub(super) struct Api(Arc<Shared>);

struct Shared {
    /// A listing outlives the request that began it.
    cluster: &'static (Fleet, Padding),
    /// What is left of each listing that is under way, by path.
    listings: Mutex<HashMap<String, Listing>>,
    pending: OnceLock<Vec<String>>,
    /// Ends the watches that began before there were pending pods.
    expiry: CancellationToken,
    has_listed_pending: OnceLock<()>,
}

impl Api {
    pub(super) fn new(fleet: Fleet, padding: Padding) -> Self {
        Self(Arc::new(Shared {
            cluster: Box::leak(Box::new((fleet, padding))),
            listings: Mutex::default(),
            pending: OnceLock::new(),
            expiry: CancellationToken::new(),
            has_listed_pending: OnceLock::new(),
        }))
    }

    pub(super) fn client(&self) -> kube::Client {
        let shared = self.0.clone();
        kube::Client::new(tower::service_fn(move |request| std::future::ready(shared.answer(&request))), "default")
    }

    /// Makes the controller list every kind again, and adds these pods, as JSON, at the end.
    pub(super) fn expire_watches(&self, pending: Vec<String>) {
        self.0.pending.get_or_init(|| pending);
        self.0.expiry.cancel();
    }

    pub(super) fn has_listed_pending(&self) -> bool {
        self.0.has_listed_pending.get().is_some()
    }
}

impl Shared {
    fn answer(&self, request: &Request<Body>) -> Result<Reply, Error> {
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        if query.contains("watch=true") {
            return Ok(self.watch(query.contains("resourceVersion=1")));
        }
        if request.method() != Method::GET || !query.contains("limit=") {
            return Ok(reply(StatusCode::FORBIDDEN, stream::iter([status(StatusCode::FORBIDDEN).to_string()])));
        }
        let is_relist = self.expiry.is_cancelled();
        let begun = lock(&self.listings).remove(path).filter(|_| query.contains("continue="));
        let mut listing = begun.unwrap_or_else(|| self.list(path));
        let (mut page, mut items) = (r#"{"items":["#.to_owned(), 0);
        for item in listing.by_ref().take(PAGE) {
            page.extend([if items == 0 { "" } else { "," }, &item?]);
            items += 1;
        }
        let mut metadata = json!({"resourceVersion": if is_relist { "2" } else { "1" }});
        if items == PAGE {
            metadata["continue"] = json!("more");
            lock(&self.listings).insert(path.to_owned(), listing);
        } else if is_relist && path.ends_with("/pods") {
            self.has_listed_pending.get_or_init(|| ());
        }
        Ok(reply(StatusCode::OK, stream::iter([page + &format!(r#"],"metadata":{metadata}}}"#)])))
    }

    fn watch(&self, expires: bool) -> Reply {
        if !expires {
            return reply(StatusCode::OK, stream::pending());
        }
        let event = format!("{}\n", json!({"type": "ERROR", "object": status(StatusCode::GONE)}));
        reply(StatusCode::OK, stream::once(self.expiry.clone().cancelled_owned()).map(move |()| event.clone()))
    }

    fn list(&self, path: &str) -> Listing {
        let (fleet, padding) = self.cluster;
        match path.rsplit('/').next() {
            Some("nodepools") => listing(pools()),
            Some("daemonsets") => listing(daemon_sets()),
            Some("nodeclaims") => listing(claims(fleet)),
            Some("nodes") => listing(nodes(fleet)),
            Some("pods") => {
                let pending = self.pending.get().cloned().unwrap_or_default();
                Box::new(padding.texts(fleet).chain(pending.into_iter().map(Ok)))
            }
            _ => Box::new(std::iter::empty()),
        }
    }
}

fn listing(objects: impl Iterator<Item = Value> + Send + 'static) -> Listing {
    Box::new(objects.map(|object| Ok(object.to_string())))
}

fn status(code: StatusCode) -> Value {
    json!({"kind": "Status", "status": "Failure", "reason": code.canonical_reason(), "code": code.as_u16()})
}

fn reply(code: StatusCode, parts: impl futures::Stream<Item = String> + Send + 'static) -> Reply {
    let mut reply = Response::new(StreamBody::new(parts.map(|part| Ok(Frame::data(Bytes::from(part)))).boxed()));
    *reply.status_mut() = code;
    reply
}
