//! Disks: the test's handle. The test's warden keeps track of what is unsynced.

mod cut;
mod faults;
mod log;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use harness_base::evidence::Report;
use harness_base::{Caller, Error, Result, caller, debug, lock, runtime};
use harness_core::literal;
use harness_core::process::command::{Command, OnDisk, Process};
use harness_core::scenario::{Scenario, Slot};

use log::DiskLog;

pub use cut::{Losses, PowerCut};

/// A folder that can lose power, fill up or fail, as `Scenario::disk` makes it. Clones are the same disk.
///
/// [Disks](../manual/disks/index.html) is the guide.
///
/// Its *programs* are the commands that are [`on_disk`](Command::on_disk), with their descendants,
/// their daemons and their restarts. They are observed as under `Effects`, with the same side effects.
/// What they have not synced stays unsynced when they exit or are killed, as it does in a real cache.
///
/// What the folder has at the start is on the disk. So is what the test, or any other command, changes
/// there while none of the disk's programs runs, along with the names that lead to it.
///
/// # The verdict
///
/// A disk judges nothing that its programs do. Its report is `Unproven` in these cases:
///
/// | Reason | When |
/// |---|---|
/// | `nothing-observed` | No command ran on it. |
/// | `changed-nothing` | Its programs never tried to change the folder, as when its path is mistyped. A disk with faults and no power cut may be only read. |
/// | `unfired-fault` | A fault, or a capacity of 0, met too few calls before the teardown. |
/// | `blind-spot` | One of the blind spots of `Effects` occurred, or one of those below. |
/// | `too-large` | It passed one of the limits below. |
///
/// It cannot undo a change to an extended attribute, or one that a program makes where a symbolic
/// link leads out of the folder. Nor can it tell what is left of a change that another process makes
/// while its programs run. It notices such a change by the names, modes, lengths and times of the
/// files, so it misses one that is undone again, or that is made to a file which a program has mapped.
///
/// A cut is a blind spot too in these cases:
///
/// - A running command that is not on the disk has a file of the folder open or mapped for writing.
/// - The folder has changed since the disk's last program ended, while a process that the test has started
///   on no disk is running. What `s.write` and its like have changed does not count. But the disk cannot
///   tell that process's writes from those of `std::fs` or of another command, so make those before you start it.
/// - A symbolic link leads out of the folder to data that a program has not synced.
/// - A mapped file was synced again after a failed sync, with the same bytes. They are safe only if the
///   program has stored them again, which cannot be seen.
///
/// After a blind spot or a limit, a power cut still kills the programs, but then fails.
///
/// # Limits
///
/// The harness lists the folder whenever the first program starts and the last one ends, and reads a
/// file only where it is overwritten, truncated or mapped for writing. It keeps those old bytes in a
/// temporary file until they are synced. The limits are:
///
/// - 500,000 files, and 200,000 unsynced changes of names;
/// - 1 GiB of old bytes, and 500,000 separate unsynced parts of one file;
/// - for a file that is moved in, 64 MiB of old bytes of all files outside the folder.
///
/// A removed file takes its space on the real disk until its removal is synced. Once 64 are kept so, a
/// further one that has synced data keeps a hard link outside the folder, which a program that still has
/// it open can see in its count of links. One that has none can only come back empty.
///
/// # Evidence
///
/// The stable entry has the `folder`, the `faults`, and as `steps` each power cut and each capacity.
/// A program that was running has the step `power cut` too. The full entry adds what the latest
/// cuts have `lost`. The timeline has each cut, which `assert_order` calls `disk.cut`.
#[derive(Clone)]
pub struct Disk {
    log: Arc<DiskLog>,
    slot: Slot,
}

/// The real paths of a test's disks that are not finished.
#[derive(Default)]
struct Folders(Mutex<Vec<PathBuf>>);

pub fn disk(scenario: &Scenario, folder: &Path, caller: Caller) -> Result<Disk, Error> {
    let context = format!("cannot make {folder:?} a disk");
    let refuse = |why: String| Error::refused(format!("{context}: {why}")).at(caller);
    let given = literal::path(scenario, folder).map_err(|why| why.context(&context).at(caller))?;
    let path = scenario.dir().join(given);
    let real = scenario.make_own_folder(&path).map_err(|error| refuse(error.to_string()))?;
    let folders = &mut *lock(&scenario.extension::<Folders>().0);
    if let Some(other) = folders.iter().find(|it| it.starts_with(&real) || real.starts_with(it)) {
        return Err(refuse(format!("it overlaps the disk {}", other.display())));
    }
    let log = Arc::new(DiskLog::begin(scenario, real.clone(), caller)?);
    folders.push(real);
    scenario.describe_lane("disk", log.number, &log.shown_folder());
    let disk = Disk { slot: scenario.adopt(log.clone(), caller), log };
    lock(scenario.extension::<Mutex<Vec<Disk>>>()).push(disk.clone());
    Ok(disk)
}

pub fn disk_of(scenario: &Scenario, process: &Process) -> Option<Disk> {
    let number = process.disk_number()?;
    let disks = lock(scenario.extension::<Mutex<Vec<Disk>>>());
    disks.iter().find(|disk| disk.log.number == number).cloned()
}

impl Disk {
    /// The folder's full path.
    pub fn path(&self) -> &Path {
        &self.log.folder
    }

    /// Kills the disk's programs at one instant, and then drops all that they had not synced.
    ///
    /// Their whole trees die by SIGKILL, paused ones too. None sees another die, and none writes or
    /// sends anything after that instant. These deaths fail no test, and
    /// [`restart`](../struct.Process.html#method.restart) brings a program back, with any signal.
    /// A `run` that is cut short returns an error. A start on the disk waits until the cut is over.
    ///
    /// What counts as synced is the same as in a crash test, which
    /// [`power_loss`](../crash/struct.CrashTest.html#method.power_loss) spells out. Besides:
    ///
    /// - A sync covers only what was complete when it began, and only once it has returned.
    /// - The bytes whose sync was made to fail are lost even if a later sync succeeds, unless the
    ///   program writes to their page of 4 KiB again.
    /// - Only the folder loses anything. A file whose move into it is lost is gone, and one whose move
    ///   out of it is lost comes back as a copy. A file with something unsynced and a hard link outside the
    ///   folder stays as it is there, and the folder gets a copy.
    ///
    /// It works with no program running too, and any number of times. It fails if the disk has met a
    /// [blind spot or a limit](Self#the-verdict).
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let disk = s.disk("data")?;
    /// s.write("data/log", "old\n")?;
    /// s.command("sh").args(["-c", "echo new >> data/log"]).on_disk(&disk).run().await?;
    ///
    /// let losses = disk.power_cut().await?;
    /// assert_eq!(s.read("data/log")?, "old\n");
    /// assert_eq!(losses.lines(), ["unsynced writes to [dir]/data/log, which has 4 bytes in place of 8"]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn power_cut(&self) -> PowerCut {
        PowerCut::new(self.log.clone(), caller())
    }

    /// Gives the disk room for so many bytes, at once and for running programs too. `u64::MAX` lifts
    /// the limit, and 0 fills the disk, whatever it holds: no write can then make a file longer.
    ///
    /// Space is counted in blocks of 4 KiB. A file takes those in which it has data, and a folder
    /// below the disk's takes one. Removing, truncating and punching holes free them at once, even if
    /// the file is still open. Overwriting and holes need none.
    ///
    /// A write that does not fit writes the part that does, and then fails with ENOSPC. `fallocate`
    /// fails as a whole. With no block free, so does creating a file, a folder or a link. `statvfs` and
    /// `df` tell of this capacity. A store to a memory map is no call, so it takes no space and cannot
    /// fail. The test itself may write there what it likes.
    ///
    /// A program may well stay within its capacity, so one that is never reached fails no test. But a
    /// capacity of 0 can only be meant as a fault, and is an `unfired-fault` if no call meets it.
    ///
    /// ```rust,exact
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let disk = s.disk("data")?;
    /// disk.capacity(8192);
    /// let fill = s.command("sh").args(["-c", "yes > data/big; mkdir data/more"]);
    /// assert!(fill.on_disk(&disk).fails(1).await?.stderr().contains("No space left"));
    /// assert_eq!(s.read("data/big")?.len(), 8192);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn capacity(&self, bytes: u64) {
        self.log.set_capacity(bytes, caller());
    }

    /// Ends the disk, its capacity and its faults, and hands the report to the test to judge.
    ///
    /// The folder stays as it is, and programs that are running go on as on any other.
    pub fn finish(&self) -> impl Future<Output = Report> + Send + use<> {
        runtime::boxed(self.slot.clone().finish())
    }
}

impl OnDisk for Disk {
    fn take(&self, mut command: Command) -> Command {
        let refusal = self.log.reporter.is_closed().then_some("that has been finished");
        self.log.faults.apply_to(&mut command.watch);
        command.on_disk_number(self.log.number, refusal)
    }
}

debug!(Disk, |it| [("folder", it.log.folder)]);
