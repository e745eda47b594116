use backturn_core::{ErrorKind, Loss};
use serde_json::json;

use crate::{
    context::Context,
    failure::{Failure, Result},
    render::{self, count, json},
    ui::{Out, style},
};

/// Verify the store: its packs, refs, history and every file of every checkpoint
///
/// The exit status is 1 if damage is found and not repaired.
#[derive(clap::Args)]
pub struct Check {
    /// Rebuild the caches, heal what still exists anywhere, and name what is lost
    #[arg(long)]
    repair: bool,
}

impl Check {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let checked = if self.repair { workspace.repair()? } else { workspace.check()? };
        context.print_notices(workspace);
        let mut out = context.ui.out();
        render::list(&mut out, &checked.damage, 40, |out, text| out.put(style::BAD, text).end());
        if !checked.losses.is_empty() {
            out.put(style::BAD, if self.repair { "Lost:" } else { "Incomplete:" }).end();
            for loss in &checked.losses {
                describe(&mut out, loss);
            }
        }
        let loss =
            |loss: &Loss| json!({"point": loss.point, "moment": loss.words, "paths": loss.paths});
        let fields = json!({
            "sound": checked.is_sound(),
            "repaired": self.repair,
            "checkpoints": checked.checkpoints,
            "damage": checked.damage,
            "lost": json::list(&checked.losses, loss),
        });
        let all = count(checked.checkpoints, "checkpoint");
        let verdict = match (checked.is_sound(), self.repair) {
            (true, _) => format!("The store is sound: {all}."),
            (false, true) if checked.losses.is_empty() => {
                format!("Repaired, with nothing lost: {all}.")
            }
            (false, true) => {
                "Repaired. Everything that is not named above can be restored.".to_owned()
            }
            (false, false) => {
                let hint = Some("Run `backturn check --repair`.");
                return Err(Failure::of_kind(ErrorKind::Damaged, "the store is damaged", hint)
                    .with_json_fields(fields));
            }
        };
        out.text(verdict).end();
        context.ui.json(&fields);
        Ok(())
    }
}

fn describe(out: &mut Out<'_>, loss: &Loss) {
    out.put(style::PLACE, format!("  {}", loss.point)).text(format!("  {}", loss.words));
    out.text(if loss.paths.is_empty() { ": all of it" } else { "" }).end();
    render::list(out, &loss.paths, 10, |out, path| out.text(format!("    {path}")).end());
}
