//! Running a program so that it can be ended together with all that it starts.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process_group};

/// Starts `command` as the leader of a new process group.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    command.process_group(0).spawn()
}

/// Asks the group of a child that [`spawn`] started to end in order.
pub fn ask_to_end(leader: &Child) {
    // This fails if the whole group has just ended by itself.
    let _ = kill_process_group(Pid::from_child(leader), Signal::TERM);
}

/// Kills the group of a child that [`spawn`] started, and waits for the child.
pub fn kill(leader: &mut Child) -> io::Result<()> {
    // This fails if the whole group has just ended by itself.
    let _ = kill_process_group(Pid::from_child(leader), Signal::KILL);
    leader.wait()?;
    Ok(())
}
