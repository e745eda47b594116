//! Running a program so that it can be ended together with all that it starts.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process_group};

pub struct ProcessGroup {
    pub leader: Child,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        Ok(Self { leader: command.process_group(0).spawn()? })
    }

    /// Asks the group to end in order.
    pub fn ask_to_end(&self) {
        self.signal(Signal::TERM);
    }

    /// Kills the group, and waits for its leader.
    pub fn kill(&mut self) -> io::Result<()> {
        self.signal(Signal::KILL);
        self.leader.wait().map(drop)
    }

    fn signal(&self, signal: Signal) {
        // This fails if the whole group has just ended by itself.
        let _ = kill_process_group(Pid::from_child(&self.leader), signal);
    }
}
