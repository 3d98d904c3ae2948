//! The HTTP side: one port for every service, and the faults.

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::wire::{Answer, Refusal, refusal, xml};
use crate::world::partition;
use crate::{Call, Fault, Params, World, ec2, iam, services, tls};

/// Stands for a long poll, but ends soon so that a new message is not kept waiting.
const EMPTY_POLL: Duration = Duration::from_millis(200);

/// A running stand-in, which stops when it is dropped.
pub struct StandIn {
    url: String,
    world: Arc<Mutex<World>>,
    _server: JoinSet<()>,
}

impl StandIn {
    /// Serves a small EKS cluster on a free loopback port.
    pub async fn start() -> io::Result<Self> {
        Self::listen(None).await
    }

    /// The same over TLS. Also gives the certificate, in PEM, of the private authority that vouches for it.
    pub async fn start_with_tls() -> io::Result<(Self, String)> {
        let (acceptor, authority) = tls::acceptor().map_err(io::Error::other)?;
        Ok((Self::listen(Some(acceptor)).await?, authority))
    }

    async fn listen(tls: Option<TlsAcceptor>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        let (world, mut server) = (Arc::new(Mutex::new(World::with_cluster())), JoinSet::new());
        server.spawn(accept(listener, tls, world.clone()));
        Ok(Self { url, world, _server: server })
    }

    /// The endpoint of every service.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The variables that make a process use this stand-in, and nothing else, as AWS.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        environment(&self.url, &self.world().region)
    }

    /// The state. No request is served while it is held.
    pub fn world(&self) -> MutexGuard<'_, World> {
        lock(&self.world)
    }
}

pub(crate) fn environment(url: &str, region: &str) -> Vec<(&'static str, String)> {
    let variables = [
        ("AWS_ENDPOINT_URL", url),
        ("AWS_REGION", region),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("NO_PROXY", "127.0.0.1"),
    ];
    variables.map(|(name, value)| (name, value.to_owned())).into()
}

fn lock(world: &Mutex<World>) -> MutexGuard<'_, World> {
    world.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, world: Arc<Mutex<World>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (world, tls) = (world.clone(), tls.clone());
        connections.spawn(async move {
            match tls {
                Some(tls) => converse(tls.accept(stream).await?, world).await,
                None => converse(stream, world).await,
            }
        });
        // A connection that fails is a fault that a test has asked for, but a panic is the stand-in's own.
        while let Some(joined) = connections.try_join_next() {
            if let Some(panic) = joined.err().and_then(|error| error.try_into_panic().ok()) {
                std::panic::resume_unwind(panic);
            }
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, world: Arc<Mutex<World>>) -> io::Result<()> {
    let service = service_fn(move |request| serve(world.clone(), request));
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}

#[derive(Clone, Copy)]
enum Protocol {
    Ec2,
    Iam,
    Json,
}

struct Parsed {
    /// The region that it is signed for.
    region: String,
    protocol: Protocol,
    action: String,
    params: Params,
    body: Value,
}

async fn read(request: Request<Incoming>) -> io::Result<Parsed> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    // A signature's scope reads KEY/DATE/REGION/SERVICE/aws4_request.
    let scope = |index| header("authorization").split('/').nth(index);
    let region = || scope(2).unwrap_or_default().to_owned();
    let query = |protocol| {
        let params = Params::parse(&body);
        Parsed { region: region(), protocol, action: params.get("Action").into(), params, body: Value::Null }
    };
    let json = |action: &str, body| Parsed {
        region: region(),
        protocol: Protocol::Json,
        action: action.into(),
        params: Params::default(),
        body,
    };
    Ok(match scope(3) {
        Some("ec2") => query(Protocol::Ec2),
        Some("iam") => query(Protocol::Iam),
        Some("eks") => json("DescribeCluster", json!({"path": head.uri.path()})),
        Some("savingsplans") => {
            json(head.uri.path().trim_start_matches('/'), serde_json::from_slice(&body).unwrap_or_default())
        }
        Some("arc-zonal-shift") => json("GetManagedResource", Value::Null),
        _ => json(
            header("x-amz-target").rsplit('.').next().unwrap_or_default(),
            serde_json::from_slice(&body).unwrap_or_default(),
        ),
    })
}

async fn serve(world: Arc<Mutex<World>>, request: Request<Incoming>) -> io::Result<Response<Full<Bytes>>> {
    let request = read(request).await?;
    let (fault, answer) = carry_out(&mut lock(&world), &request);
    if answer.as_ref().is_ok_and(|answer| answer["Messages"] == json!([])) {
        tokio::time::sleep(EMPTY_POLL).await;
    }
    let answer = match fault {
        Fault::None | Fault::Refuse(_) => answer,
        Fault::FailAfterwards => Err(refusal("InternalError", "An internal error has occurred")),
        Fault::LoseReply => return Err(io::ErrorKind::ConnectionReset.into()),
        Fault::Hang => std::future::pending().await,
    };
    let status = answer.as_ref().map_or_else(|refusal| refusal.status, |_| 200);
    Response::builder().status(status).body(write(&request, answer).into()).map_err(io::Error::other)
}

fn carry_out(world: &mut World, request: &Parsed) -> (Fault, Answer) {
    let Parsed { region, protocol, action, params, body } = request;
    let fault = world.faults.get_mut(action).and_then(|faults| faults.pop_front()).unwrap_or(Fault::None);
    let answer = match (fault, protocol) {
        (Fault::Refuse(code), _) => Err(refusal(code, "The test says so")),
        _ if partition(region) != partition(&world.region) => {
            Err(refusal("UnrecognizedClientException", "The security token included in the request is invalid"))
        }
        (_, Protocol::Ec2) => ec2::answer(world, action, params),
        (_, Protocol::Iam) => iam::answer(world, action, params),
        (_, Protocol::Json) => services::answer(world, action, body),
    };
    let refused = answer.as_ref().err().filter(|_| !matches!(fault, Fault::Refuse(_)));
    let refused = refused.map(|refusal| refusal.code.clone());
    world.calls.push(Call { action: action.clone(), params: params.clone(), refused, time: Instant::now() });
    (fault, answer)
}

fn write(request: &Parsed, answer: Answer) -> String {
    let root = format!("{}Response", request.action);
    match (request.protocol, answer) {
        (Protocol::Ec2, Ok(value)) => xml(&root, &value, "item"),
        (Protocol::Iam, Ok(value)) => xml(&root, &json!({format!("{}Result", request.action): value}), "member"),
        (Protocol::Json, Ok(value)) => value.to_string(),
        (protocol, Err(Refusal { code, message, .. })) => {
            let error = json!({"Error": {"Code": code, "Message": message}});
            match protocol {
                Protocol::Ec2 => xml("Response", &json!({"Errors": error}), ""),
                Protocol::Iam => xml("ErrorResponse", &error, ""),
                Protocol::Json => json!({"__type": code, "message": message}).to_string(),
            }
        }
    }
}
