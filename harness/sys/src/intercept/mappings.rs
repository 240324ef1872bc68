//! The files that a process can read or change with no call that stops.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use super::{Tracee, locate};
use crate::platform::{descriptors, live_thread, look_into};
use crate::{Call, Mapping, Pid, Place};

/// A line of `/proc/<pid>/maps` that has a file. procfs fails on paths that are not UTF-8.
struct Region<'a> {
    addresses: Range<u64>,
    permissions: &'a [u8],
    offset: u64,
    inode: u64,
    path: &'a [u8],
}

impl<'a> Region<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let (fields, path) = line.split_at(crate::find(line, b"/")?);
        let fields = Vec::from_iter(str::from_utf8(fields).ok()?.split([' ', '-']));
        let hex = |field: &str| u64::from_str_radix(field, 16).ok();
        let [start, end, ..] = fields[..] else { return None };
        let rest = &line[start.len() + end.len() + 2..];
        let mut after = str::from_utf8(rest.get(5..rest.len() - path.len())?).ok()?.split(' ');
        let (offset, inode) = (hex(after.next()?)?, after.nth(1)?.parse().ok()?);
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            permissions: &rest[..4],
            offset,
            inode,
            path,
        })
    }

    fn is_shared(&self) -> bool {
        self.permissions[3] == b's'
    }

    fn place(&self) -> io::Result<Place> {
        match self.path.strip_suffix(b" (deleted)") {
            Some(path) => Ok(Place {
                path: OsStr::from_bytes(path).into(),
                is_unnamed: true,
                ..Place::default()
            }),
            None => locate(OsStr::from_bytes(self.path).as_ref(), false),
        }
    }
}

fn regions(maps: &[u8]) -> impl Iterator<Item = Region<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(Region::parse)
}

impl Tracee {
    fn maps(&self) -> io::Result<Vec<u8>> {
        look_into(self.thread, || fs::read(self.entry("maps")))
    }

    /// The first file that is mapped shared at these addresses.
    pub fn mapping(&self, addresses: &Range<u64>) -> io::Result<Option<Mapping>> {
        let (maps, mut found) = (self.maps()?, None::<Mapping>);
        for region in regions(&maps).filter(Region::is_shared) {
            let (start, end) = (
                addresses.start.max(region.addresses.start),
                addresses.end.min(region.addresses.end),
            );
            let in_file = |address| address - region.addresses.start + region.offset;
            match &mut found {
                _ if start >= end => {}
                Some(first) if first.inode == region.inode => first.bytes.end = in_file(end),
                Some(_) => break,
                None => {
                    let (inode, bytes) = (region.inode, in_file(start)..in_file(end));
                    found = Some(Mapping { place: region.place()?, inode, bytes });
                }
            }
        }
        Ok(found)
    }
}

/// The files that `process` can change by a store to its memory.
pub fn writable_maps(process: Pid) -> io::Result<Vec<Place>> {
    let (maps, mut places) = (Tracee::of(process).maps()?, Vec::new());
    for region in regions(&maps) {
        if region.is_shared() && region.permissions[1] == b'w' {
            places.push(Place { handle: None, ..region.place()? });
        }
    }
    Ok(places)
}

/// The files that `process` can read by a load from its memory.
pub fn mapped_files(process: Pid) -> io::Result<Vec<Place>> {
    let mut places = Vec::new();
    for region in regions(&Tracee::of(live_thread(process)).maps()?) {
        places.push(Place { handle: None, ..region.place()? });
    }
    Ok(places)
}

/// The files that `process` has open or mapped for writing.
pub fn writable_files(process: Pid) -> io::Result<Vec<Place>> {
    let thread = live_thread(process);
    let (tracee, mut places) = (Tracee::of(thread), writable_maps(thread)?);
    for (fd, _) in look_into(thread, || descriptors(thread))? {
        if tracee.state_of(fd).is_ok_and(|(_, flags)| flags & libc::O_ACCMODE != libc::O_RDONLY) {
            places.extend(tracee.descriptor(fd).map(|place| Place { handle: None, ..place }));
        }
    }
    Ok(places)
}

/// The calls by which `process` would get what it has now: files to read, and mappings to write to.
pub fn held_files(process: Pid) -> io::Result<Vec<Call>> {
    let thread = live_thread(process);
    let (tracee, mut calls) = (Tracee::of(thread), Vec::new());
    let reading = |place| Call::Open { place, reads: true, writes: false, truncates: false };
    for (fd, _) in look_into(thread, || descriptors(thread))? {
        let (Ok(place), Ok((_, flags))) = (tracee.descriptor(fd), tracee.state_of(fd)) else {
            continue;
        };
        if flags & libc::O_ACCMODE != libc::O_WRONLY && flags & libc::O_PATH == 0 {
            calls.push(reading(Place { handle: None, ..place }));
        }
    }
    calls.extend(mapped_files(process)?.into_iter().map(reading));
    let maps = writable_maps(process)?.into_iter();
    calls.extend(maps.map(|place| Call::Map { place, is_writable: true }));
    Ok(calls)
}
