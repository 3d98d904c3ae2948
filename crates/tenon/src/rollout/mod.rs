//! `tenon rollout`.

mod request;
mod status;

use tenon_api::rollout::Request;

use crate::output::Outcome;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Print how far the replacement of drifted nodes has got, and why it is paused
    Status {
        /// Only this NodePool [default: all]
        #[arg(value_name = "nodepool/NAME", value_parser = pool_name)]
        pool: Option<String>,
        #[command(flatten)]
        args: Box<status::Args>,
    },
    /// Go on with a paused rollout, one node first
    Resume(Subject),
    /// Replace no more of a NodePool's drifted nodes, and launch its last good image
    Pause(Subject),
}

#[derive(Debug, clap::Args)]
struct Subject {
    /// The NodePool
    #[arg(value_name = "nodepool/NAME", value_parser = pool_name)]
    pool: String,
    #[command(flatten)]
    cluster: crate::live::ClusterArgs,
}

fn pool_name(text: &str) -> Result<String, String> {
    match text.split_once('/') {
        Some(("nodepool" | "nodepools" | "nodepool.karpenter.sh", name)) => {
            tenon_api::check_object_name(name).map(|()| name.into())
        }
        _ => Err("must be nodepool/NAME".into()),
    }
}

pub(crate) fn run(args: &Args) -> Outcome {
    match &args.command {
        Command::Status { pool, args } => status::run(args, pool.as_deref()),
        Command::Resume(Subject { pool, cluster }) => request::run(cluster, pool, Request::Resume),
        Command::Pause(Subject { pool, cluster }) => request::run(cluster, pool, Request::Pause),
    }
}
