//! What the kernel says about a process and the machine.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::time::ClockId;
use nix::unistd::Pid;

use crate::report::{Figure, Quantity};
use crate::statistics::median;

/// A process that has been idle for so long has done with its start.
pub(crate) const SETTLING: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub(crate) struct Process(pub(crate) u32);

impl Process {
    /// User and system time, also of threads that have ended. `/proc` has that only in steps of 10 ms.
    fn cpu(self) -> Result<Duration> {
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(self.0.cast_signed()));
        Ok(clock.and_then(ClockId::now).context("cannot read the CPU time of a process")?.into())
    }

    /// The part of it that the thread called `name` has used.
    pub(crate) fn cpu_of_thread(self, name: &str) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0))?.flatten().map(|thread| thread.path());
        let mut named = threads
            .filter(|thread| fs::read_to_string(thread.join("comm")).is_ok_and(|it| it.trim() == name));
        let thread = named.next().with_context(|| format!("no thread is called {name}"))?;
        let times = fs::read_to_string(thread.join("schedstat")).context("the kernel keeps no schedstat")?;
        Ok(Duration::from_nanos(times.split(' ').next().unwrap_or_default().parse()?))
    }

    /// The most resident memory that it has ever had.
    pub(crate) fn peak_mib(self) -> Result<f64> {
        mebibytes(&format!("/proc/{}/status", self.0), "VmHWM")
    }

    /// Heap and stacks. The rest is the program's own file, which the kernel pages in and out at will.
    pub(crate) fn anonymous_mib(self) -> Result<f64> {
        mebibytes(&format!("/proc/{}/status", self.0), "RssAnon")
    }

    /// Sockets and open files.
    pub(crate) fn descriptors(self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.0))?.count())
    }

    /// Waits until it has done all that it can, and uses next to no CPU.
    pub(crate) async fn until_idle(self) -> Result<()> {
        self.until_idle_for(Duration::from_secs(1)).await
    }

    pub(crate) async fn until_idle_for(self, watch: Duration) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let before = self.cpu()?;
            tokio::time::sleep(watch).await;
            if self.cpu()? - before < watch / 20 {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "canal is still busy after five minutes");
        }
    }

    pub(crate) fn stopwatch(self) -> Result<Stopwatch> {
        Ok(Stopwatch { process: self, cpu: self.cpu()?, started: Instant::now() })
    }

    /// What `work` costs this process.
    pub(crate) async fn during(self, work: impl Future<Output = Result<()>>) -> Result<Cost> {
        let stopwatch = self.stopwatch()?;
        work.await?;
        stopwatch.cost()
    }
}

pub(crate) struct Stopwatch {
    process: Process,
    cpu: Duration,
    started: Instant,
}

impl Stopwatch {
    pub(crate) fn cost(&self) -> Result<Cost> {
        let Self { process, cpu, started } = *self;
        Ok(Cost { time: started.elapsed(), cpu: process.cpu()? - cpu, peak_mib: process.peak_mib()? })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) time: Duration,
    pub(crate) cpu: Duration,
    pub(crate) peak_mib: f64,
}

impl Cost {
    /// Each of its figures is the median of the runs.
    pub(crate) fn median(runs: &[Self]) -> Self {
        Self {
            time: median(runs.iter().map(|run| run.time)),
            cpu: median(runs.iter().map(|run| run.cpu)),
            peak_mib: median(runs.iter().map(|run| run.peak_mib)),
        }
    }

    pub(crate) fn rate(self, rows: u64) -> f64 {
        rows as f64 / self.time.as_secs_f64()
    }

    pub(crate) fn rate_by_cpu(self, rows: u64) -> f64 {
        rows as f64 / self.cpu.as_secs_f64()
    }

    /// What two builds are compared by, when `subject` has handled `rows` rows.
    pub(crate) fn figures(self, subject: &str, rows: u64) -> Vec<Figure> {
        vec![
            Figure::new(format!("{subject}: rate"), Quantity::rate(rows, self.time)),
            Figure::new(format!("{subject}: rate by CPU time"), Quantity::rate(rows, self.cpu)),
            Figure::new(format!("{subject}: peak memory"), Quantity::mebibytes(self.peak_mib)),
        ]
    }
}

pub(crate) fn cpu_of_this_thread() -> Result<Duration> {
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}

pub(crate) fn machine() -> Result<String> {
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.to_owned());
    let (cores, memory) = (std::thread::available_parallelism()?, mebibytes("/proc/meminfo", "MemTotal")?);
    Ok(format!("{cores} cores of {model} and {:.0} GiB", memory / 1024.0))
}

/// The value in the line `name: value`.
fn field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let line = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name);
    Ok(line.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}

fn mebibytes(path: &str, name: &str) -> Result<f64> {
    Ok(field(path, name)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}
