//! An agent's loop with backturn inside: every turn and tool call is recorded, and `/rewind N`
//! takes back the files and the conversation. A toy stands in for the model.
//!
//! ```sh
//! printf 'a.txt one\nb.txt two\n/rewind 2\n' | cargo run -p backturn-core --example agent_loop DIR
//! ```

use std::error::Error;

use backturn_core::{
    Cut, Environment, Files, Message, StepFinish, StepStart, TurnFinish, TurnStart, UndoOptions,
    Workspace,
};

/// Takes a prompt of the form `FILE TEXT` for a call of its one tool.
fn model<'a>(_earlier: &[Message], prompt: &'a str) -> Option<(&'a str, &'a str)> {
    prompt.split_once(' ')
}

fn main() -> Result<(), Box<dyn Error>> {
    let dir = std::env::args().nth(1).ok_or("name the folder to work in")?;
    let env = Environment::from_process()?;
    let mut session = format!("loop-{}", std::process::id());
    for line in std::io::stdin().lines() {
        let (line, workspace) = (line?, Workspace::open(&env, &dir)?.with_session(&session)?);
        match line.strip_prefix("/rewind ") {
            Some(turn) => session = rewind(&workspace, turn)?,
            None => answer(&workspace, &session, &line)?,
        }
    }
    Ok(())
}

fn answer(workspace: &Workspace, session: &str, prompt: &str) -> Result<(), Box<dyn Error>> {
    let mut start = TurnStart::new(prompt);
    start.stepwise = true;
    workspace.begin_turn(&start)?;

    let messages = workspace.messages(session)?;
    let mut reply = format!("Message {} is noted.", messages.len());
    if let Some((file, text)) = model(&messages, prompt) {
        let path = workspace.root().join(workspace.locate(file)?);
        let mut step = StepStart::new("write");
        step.paths = Some(vec![path.clone()]);
        workspace.begin_step(&step)?;
        std::fs::write(path, format!("{text}\n"))?;
        workspace.end_step(&StepFinish::default())?;
        reply = format!("Wrote {file}.");
    }
    println!("{reply}");

    let mut finish = TurnFinish::default();
    finish.reply = Some(reply);
    workspace.end_turn(&finish)?;
    Ok(())
}

/// Returns the session to go on in.
fn rewind(workspace: &Workspace, turn: &str) -> Result<String, Box<dyn Error>> {
    let point = workspace.rewind_point(turn)?;
    let mut plan = workspace.plan_rewind(&point, Files::Undo(UndoOptions::default()))?;
    // To summarize, give `messages_around` to your model, and pass `Cut::SummaryAfter`.
    workspace.continue_in(&mut plan, &point, &Cut::Before, None)?;
    workspace.apply(&plan, false)?;
    println!("Did the {}; {} files went back.", plan.summary, plan.changes.len());
    Ok(plan.continues_in().ok_or("the plan begins a session")?.to_owned())
}
