//! `tenon commitments`.

use crate::output::{Format, Outcome};

#[derive(Debug, clap::Args)]
#[command(after_help = "The region and the credentials are found as the AWS tools find them. Exits with 0 if all was \
    read, 1 if a service failed and the rest was printed, and 2 if a failure left nothing to print.")]
pub(crate) struct Args {
    /// How to print the objects
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

#[cfg(feature = "aws")]
pub(crate) fn run(args: &Args) -> Outcome {
    use std::process::ExitCode;

    use tenon_provider_aws::{Connection, suggest_commitments};

    use crate::output::{self, Failure};

    const SHARE: &str = "each object has the account's whole amount; cut dollarsPerHour, and any count, to this \
        cluster's share before you apply it";
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let found = runtime.block_on(async {
        Ok::<_, Box<dyn std::error::Error>>(suggest_commitments(Connection::from_environment().await?).await?)
    });
    let found = found.map_err(|error| Failure::Input(error.to_string()))?;
    found.left_out.iter().for_each(output::note);
    if found.commitments.is_empty() && !found.failures.is_empty() {
        return Err(Failure::Input(found.failures.join("\n  ")));
    }
    found.failures.iter().for_each(output::warn);
    output::note(match found.commitments.len() {
        0 => "this account has nothing active for the region; what another account has bought shows only there",
        _ => SHARE,
    });
    match args.output {
        Format::Json => {
            let items: Vec<_> = found.commitments.iter().map(|it| &it.object).collect();
            output::emit(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items}), Format::Json)?;
        }
        Format::Yaml => {
            for it in &found.commitments {
                let text = output::yaml(&it.object)?;
                let heading = format!("# The whole of {}. Cut it to this cluster's share.", it.source);
                output::print(|out| write!(out, "---\n{heading}\n{text}"))?;
            }
        }
    }
    Ok(ExitCode::from(u8::from(!found.failures.is_empty())))
}

#[cfg(not(feature = "aws"))]
pub(crate) fn run(Args { output: _ }: &Args) -> Outcome {
    Err(crate::output::Failure::Input("this build has no AWS provider: build with the feature `aws`".into()))
}
