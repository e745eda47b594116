//! Timing whole processes, and the rows of the table.

use std::{
    fmt,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};

/// The milliseconds of each round.
#[derive(Default)]
pub struct Times(Vec<f64>);

impl Times {
    /// Times `commands`, one after the other, as one round.
    pub fn add(&mut self, commands: impl IntoIterator<Item = Command>) -> Result<()> {
        let commands: Vec<Command> = commands.into_iter().collect();
        let began = Instant::now();
        for mut command in commands {
            let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
            ensure!(status.success(), "{command:?} failed");
        }
        self.0.push(began.elapsed().as_secs_f64() * 1000.0);
        Ok(())
    }

    pub fn once(commands: impl IntoIterator<Item = Command>) -> Result<Self> {
        let mut times = Self::default();
        times.add(commands)?;
        Ok(times)
    }

    pub fn from_rounds(milliseconds: Vec<f64>) -> Self {
        Self(milliseconds)
    }

    /// Adds all of `parts` as one round.
    pub fn add_sum(&mut self, parts: &Self) {
        self.0.push(parts.0.iter().sum());
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |time: f64| match time {
            ..20.0 => format!("{time:.1} ms"),
            ..2000.0 => format!("{time:.0} ms"),
            _ => format!("{:.1} s", time / 1000.0),
        };
        f.write_str(&show(self.percentile(50)))?;
        if self.0.len() > 5 { write!(f, " (p99 {})", show(self.percentile(99))) } else { Ok(()) }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    Faster(f64),
    Within(f64),
    None,
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

/// A row that compares medians.
pub fn compare(work: &str, ours: &Times, (peer, theirs): (&str, &Times), target: Target) {
    let ratio = ours.percentile(50) / theirs.percentile(50);
    let target = match target {
        Target::Faster(factor) => format!("{factor}x faster: {}", verdict(1.0 / ratio >= factor)),
        Target::Within(factor) => format!("within {factor}x: {}", verdict(ratio <= factor)),
        Target::None => String::new(),
    };
    let ratio = if ratio < 1.0 {
        format!("{:.2}x faster", 1.0 / ratio)
    } else {
        format!("{ratio:.2}x the time")
    };
    println!("| {work} | {ours} | {peer}: {theirs} | {ratio} | {target} |");
}

/// A row for an amount that has a limit.
pub fn amount(work: &str, ours: f64, unit: &str, (limit, why): (f64, &str)) {
    println!(
        "| {work} | {ours:.0} {unit} | {why} | | at most {limit:.0} {unit}: {} |",
        verdict(ours <= limit)
    );
}

/// The most memory that `command` takes, in MB, by GNU time.
pub fn peak_memory(command: &Command) -> Result<f64> {
    let mut time = Command::new("/usr/bin/time");
    time.args(["-f", "%M"]).arg(command.get_program()).args(command.get_args()).env_clear();
    time.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = time
        .stdout(Stdio::null())
        .current_dir(command.get_current_dir().context("no folder")?)
        .output()
        .context("GNU time is needed")?;
    let text = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {text}");
    Ok(text.lines().next_back().unwrap_or_default().parse::<f64>()? * 1024.0 / 1e6)
}
