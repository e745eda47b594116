use backturn_core::{
    ErrorKind, PruneOptions, Pruned, Workspace, format_size, internal::WorkspaceExt,
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::{Failure, Result},
    render::{self, count, json},
    ui::{Out, style},
};

/// Drop the checkpoints that are past the retention limits, and give their space back
///
/// This also runs by itself, once a day. `retention.max_age` and `retention.max_size` set the
/// limits. Labelled checkpoints, the newest one and those of live sessions stay.
#[derive(clap::Args)]
pub struct Prune {
    /// Prune and list every workspace's store, those of deleted projects too
    #[arg(long)]
    all: bool,
    /// Say what would go, and stop
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Accepted as by the other commands; this one never asks
    #[arg(short, long, hide = true)]
    yes: bool,
}

impl Prune {
    pub fn run(self, context: &Context<'_>) -> Result {
        let mut options = PruneOptions::default();
        options.all = self.all;
        options.dry_run = self.dry_run;
        // The context's own workspace would start the daily prune, even after a dry run.
        let workspace = match Workspace::open(&context.env, context.dir()) {
            Err(cause) if self.all && cause.kind() == ErrorKind::NewerFormat => {
                Workspace::open_without_store(&context.env, context.dir())?
            }
            opened => opened?,
        };
        for warning in workspace.settings().warnings() {
            context.ui.warn(warning);
        }
        let stores = workspace.prune(options)?;
        context.print_notices(&workspace);

        let mut out = context.ui.out();
        for store in &stores {
            describe(&mut out, store);
        }
        let freed: u64 = stores.iter().map(|store| store.freed).sum();
        let size = format_size(freed);
        if self.dry_run {
            out.text(format!("Would free {size}, and whatever compression gains.")).end();
        } else {
            out.text(format!("Freed {size}.")).end();
        }
        drop(out);

        let fields = json!({
            "dry_run": self.dry_run,
            "freed": freed,
            "stores": json::list(&stores, to_json),
        });
        let mut attempted = stores.into_iter().filter(|store| !(self.all && is_newer(store)));
        match attempted.find_map(|store| store.failure) {
            Some(cause) => return Err(Failure::from(cause).with_json_fields(fields)),
            None => context.ui.json(&fields),
        }
        Ok(())
    }
}

/// A store of a newer format is for a newer backturn to prune, so `--all` passes it over.
fn is_newer(store: &Pruned) -> bool {
    store.failure.as_ref().is_some_and(|cause| cause.kind() == ErrorKind::NewerFormat)
}

fn describe(out: &mut Out<'_>, store: &Pruned) {
    let name = store.workspace.as_ref().unwrap_or(&store.store).display();
    out.put(style::STRONG, name);
    if !is_newer(store) {
        out.put(style::FAINT, format!("  {}", format_size(store.size)));
    }
    out.put(style::NOTE, if store.orphaned { "  (the folder is gone)" } else { "" }).end();
    match &store.failure {
        Some(cause) if is_newer(store) => out.put(style::NOTE, format!("  Left alone: {cause}.")),
        Some(cause) => out.put(style::BAD, format!("  {cause}")),
        None if store.removed => out.text("  The whole store has expired."),
        None if store.checkpoints == 0 && store.saved.is_empty() => {
            out.text("  Nothing has expired.")
        }
        None => out.text(format!("  Expired: {}", count(store.checkpoints, "checkpoint"))),
    }
    .end();
    if !store.saved.is_empty() {
        out.put(style::NOTE, "  The last copy of what these commands deleted:").end();
        render::saved(out, &store.saved, 10);
    }
    render::list(out, &store.sessions, 10, |out, id| {
        out.text(format!("  All of session {id}")).end()
    });
}

fn to_json(store: &Pruned) -> Value {
    json!({
        "store": store.store.to_string_lossy(),
        "workspace": store.workspace.as_ref().map(|path| path.to_string_lossy()),
        "orphaned": store.orphaned,
        "removed": store.removed,
        "skipped": is_newer(store),
        "checkpoints": store.checkpoints,
        "sessions": store.sessions,
        "saved": json::list(&store.saved, json::saved),
        "size": store.size,
        "freed": store.freed,
        "failure": store.failure.as_ref().map(ToString::to_string),
    })
}
