//! Getting back the user's variables from an agent that keeps them from the programs it starts.
//!
//! Without them, a hook would record in another store than the one that the user's commands read.

use std::process::Command;

use backturn_sys::{child::replace_this_process, program::initial_variables};

/// The variables that choose backturn's folders and the agent's.
const FOLDERS: [&str; 3] = ["XDG_DATA_HOME", "XDG_CONFIG_HOME", "GEMINI_CLI_HOME"];

/// Starts this command again with those of backturn's variables that only the process `agent` has.
/// It returns if there are none. Call it before stdin is read.
pub fn inherit_variables(agent: u32) {
    let mut missing = initial_variables(agent);
    missing.retain(|(name, _)| {
        (name.starts_with("BACKTURN_") || FOLDERS.contains(&name.as_str()))
            && std::env::var_os(name).is_none()
    });
    if !missing.is_empty()
        && let Ok(program) = std::env::current_exe()
    {
        let mut command = Command::new(program);
        let _ = replace_this_process(command.args(std::env::args_os().skip(1)).envs(missing));
    }
}
