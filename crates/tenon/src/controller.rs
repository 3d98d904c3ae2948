//! `tenon controller`: wires the reconcilers to a cluster, a cloud, a Lease, two ports and the process's signals.

mod args;
mod connection;
mod error;
mod karpenter;
mod logging;

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::ArgMatches;
use futures::future::{LocalBoxFuture, OptionFuture, join};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use prometheus::Registry;
use tenon_controller::{Controller, Dependencies, Settings, Shadow};
use tenon_runtime::{
    BlockingPool, Clock, Election, Leadership, Priority, Random, Recorder, Reply, TaskError, Tasks, error_chain,
    rate_limited, serve,
};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub(crate) use args::Args;
use connection::Connection;
use error::Error;
use karpenter::KarpenterWatch;

use crate::factory::{self, Environment, LeaderMetrics, Provider};

/// Karpenter's, so that filters on it keep working.
const EVENT_SOURCE: &str = "karpenter";
/// Any step can be the last, so there is no need to wait long for one.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// Runs until a signal, and exits 1 if it cannot. `matches` has the providers' flags.
pub(crate) fn run(args: &Args, providers: &[Provider], matches: &ArgMatches) -> ExitCode {
    if let Err(error) = logging::start(&args.logging) {
        eprintln!("error: {}", error_chain(&error));
        return ExitCode::FAILURE;
    }
    // All that runs here waits for the network, and a second thread would cost more in wake-ups than it gives.
    // Solving has threads of its own.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(start(args, providers, matches));
        runtime.shutdown_background();
        outcome
    });
    outcome.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        tracing::error!(error = error_chain(&error), "the controller has stopped");
        ExitCode::FAILURE
    })
}

async fn start(args: &Args, providers: &[Provider], matches: &ArgMatches) -> Result<(), Error> {
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    args.warn_of_unsupported();
    let provider = factory::choose(providers, matches).map_err(Error::Provider)?;
    // The ports come first, so that a second copy on one host fails before it has touched anything.
    let connection = Connection::find().await?;
    let address = args.bind_address.or((!connection.is_in_pod).then_some(Ipv4Addr::LOCALHOST.into()));
    let metrics = listen(address, "--metrics-port", args.metrics_port).await?;
    let probes = listen(address, "--health-probe-port", args.health_probe_port).await?;

    let (clock, random, registry) = (Clock::SYSTEM, Random::new(entropy()), Registry::new());
    let election = connection.election(&args.election, clock, entropy())?;
    // Both the client and the cloud refuse to write for a replica that does not lead.
    let leadership = match &election {
        _ if args.shadow => Leadership::contested(),
        Some(election) => election.leadership(),
        None => Leadership::uncontested(),
    };
    let clients = rate_limited(connection.client()?, args.rate(), leadership.clone());
    let (events, send_events) = Recorder::new(clients.get(Priority::Report), EVENT_SOURCE, clock);
    let tasks = Tasks::default();
    tasks.spawn_forever("sends Events", send_events);

    // The provider starts before the controller, which has nothing to plan with until it has.
    let settings = Settings { history: Some(connection.history_store(&args.election)), ..args.settings() };
    let (config, events) = (connection.config.clone(), Arc::new(events));
    let (scheduling, is_shadow) = (settings.scheduling.clone(), args.shadow);
    let environment = Environment { clients, config, leadership, events, registry, scheduling, is_shadow };
    let provider = (provider.start)(matches, &environment).await.map_err(Error::Provider)?;
    let Environment { clients, leadership, events, registry, .. } = environment;
    let own_metrics = registry.clone();
    let steering_client =
        rate_limited(connection.client()?, args.steering_rate(), leadership.clone()).get(Priority::Launch);
    let parts = Dependencies {
        clients,
        steering_client,
        provider: provider.cloud(),
        leadership,
        events,
        registry,
        clock,
        random,
        blocking_pool: BlockingPool::Threads,
        settings,
    };
    let controller = Controller::new(parts)?;

    serve_ports(&tasks, &controller, [metrics, probes], !args.disable_cluster_state_observability);

    // A shadow never stands for election, so it can run beside the controller that does lead.
    let stop = CancellationToken::new();
    let work = if args.shadow {
        let (shadow, stop) = (Shadow::new(&controller, &own_metrics)?, &stop);
        async move { stop.run_until_cancelled(shadow.run()).await }.map(|_| Ok(())).boxed_local()
    } else {
        let karpenter_watch = KarpenterWatch::new(&controller, &args.election.karpenter_namespaces, &own_metrics)?;
        let metrics =
            LeaderMetrics { disrupted_claims: controller.disrupted_claims(), loops: controller.loop_metrics() };
        lead(&controller, election, provider.lead(metrics), karpenter_watch, &stop).boxed_local()
    };
    // The first of these to end ends the process. Unlike `select!`, this polls only the part that was woken.
    let mut parts = FuturesUnordered::from_iter([
        work,
        shut_down(&stop).boxed_local(),
        provider.follow().map(|error| Err(Error::Provider(error))).boxed_local(),
        controller.follow().map(|()| Err(TaskError::Ended("watches the cluster").into())).boxed_local(),
        tasks.failure().map(|error| Err(error.into())).boxed_local(),
    ]);
    parts.next().await.unwrap_or(Ok(()))
}

/// Each port has a task of its own, so that it is answered however busy the reconcilers are.
fn serve_ports(tasks: &Tasks, controller: &Controller, [metrics, probes]: [TcpListener; 2], with_objects: bool) {
    let (scraped, probed) = (controller.clone(), controller.clone());
    let scrape = move |path: &str| (path == "/metrics").then(|| scraped.metrics(with_objects));
    let probe = move |path: &str| match path {
        // It is answered by the thread that reconciles, so it also fails when that is stuck.
        "/healthz" => Some(Reply::probe(probed.health())),
        "/readyz" => Some(Reply::probe(probed.readiness())),
        _ => None,
    };
    tasks.spawn_forever("serves metrics", serve(metrics, scrape));
    tasks.spawn_forever("serves probes", serve(probes, probe));
}

/// Waits for the Lease, reconciles until `stop` or until Karpenter starts, and hands the Lease on.
async fn lead(
    controller: &Controller,
    mut election: Option<Election>,
    provider: LocalBoxFuture<'_, ()>,
    karpenter_watch: KarpenterWatch<'_>,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let (term, mut karpenter) = (stop.child_token(), None);
    if stop.run_until_cancelled(karpenter_watch.until_leading(election.as_mut())).await.is_some() {
        let renew = OptionFuture::from(election.as_mut().map(Election::keep));
        let give_way = async {
            karpenter = Some(karpenter_watch.until_karpenter().await);
            term.cancel();
            tokio::time::sleep(SHUTDOWN_GRACE).await;
        };
        tokio::select! {
            Some(()) = renew => return Err(Error::Deposed),
            _ = join(controller.lead(&term), term.run_until_cancelled(provider)) => {}
            () = give_way => {}
        }
    }
    if let Some(election) = election {
        election.resign().await;
    }
    karpenter.map_or(Ok(()), |pod| Err(Error::KarpenterStarted(pod)))
}

/// The first signal asks for a stop. A second one, or the end of the grace, ends the process as it is.
async fn shut_down(stop: &CancellationToken) -> Result<(), Error> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut next_signal = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    next_signal().await;
    tracing::info!("shutting down");
    stop.cancel();
    if tokio::time::timeout(SHUTDOWN_GRACE, next_signal()).await.is_err() {
        tracing::warn!("some steps have not finished; the next leader will repeat them");
    }
    Ok(())
}

/// With no address, listens on all of them: IPv6 and IPv4 together where the host has both.
async fn listen(address: Option<IpAddr>, flag: &'static str, port: u16) -> Result<TcpListener, Error> {
    let any: [IpAddr; 2] = [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
    let addresses = any.map(|any| (address.unwrap_or(any), port).into());
    let listener = TcpListener::bind(&addresses[..]).await.map_err(|source| Error::Listen { flag, port, source })?;
    tracing::info!(flag, address = %listener.local_addr()?, "listening");
    Ok(listener)
}

/// The standard library keys its hashers from the operating system.
fn entropy() -> u64 {
    RandomState::new().hash_one(())
}
