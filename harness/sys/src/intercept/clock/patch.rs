//! What we add to a program's vDSO, through which every language reads the time.
//!
//! The patch takes the last bytes of the vDSO's last page, and the symbols are pointed at its three
//! functions. Each calls the real one, and adds an offset from the patch's own data. Only the tracer
//! writes there, and a forked child has its own copy.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use libc::{
    Elf64_Ehdr as Header, Elf64_Phdr as Segment, Elf64_Shdr as Section, Elf64_Sym as Symbol,
};

use super::code;
use super::layout::*;

const OURS: &[u8; 8] = b"harness\0";
const SECTION: u64 = size_of::<Section>() as u64;
/// `SHT_DYNSYM`.
const DYNAMIC_SYMBOLS: u64 = 11;
/// Far more than any vDSO has.
const MAX_IMAGE: u64 = 1 << 20;

/// A copy of a vDSO.
pub(super) struct Image {
    pub(super) start: u64,
    bytes: Vec<u8>,
}

impl Image {
    pub(super) fn read(memory: &File, start: u64) -> io::Result<Self> {
        let mut image = Self { start, bytes: vec![0; size_of::<Header>()] };
        memory.read_exact_at(&mut image.bytes, start)?;
        // SAFETY: `sysconf` takes no pointers.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let end = image.sections().map_or(0, |(first, count)| first + count * SECTION);
        image.bytes = vec![0; end.min(MAX_IMAGE).next_multiple_of(page).max(page) as usize];
        memory.read_exact_at(&mut image.bytes, start)?;
        Ok(image)
    }

    /// Where in the image the patch belongs.
    pub(super) fn place(&self) -> u64 {
        self.bytes.len() as u64 - SIZE
    }

    pub(super) fn is_patched(&self) -> bool {
        self.bytes[(self.place() + SIGNATURE) as usize..].starts_with(OURS)
    }

    pub(super) fn write(&self, memory: &File) -> io::Result<()> {
        memory.write_all_at(&self.bytes, self.start)
    }

    /// `None` if there is no room, or the image is not as the kernel has always made it.
    pub(super) fn patch(&mut self) -> Option<()> {
        let (place, size) = (self.place(), self.bytes.len() as u64);
        let segment = self.loaded_segment()?;
        if self.get(segment, offset_of!(Segment, p_filesz), 8)? > place {
            return None;
        }
        let (mut clock_gettime, mut gettimeofday) = (None, None);
        for (symbol, name) in self.symbols()? {
            let old = self.start + self.get(symbol, offset_of!(Symbol, st_value), 8)?;
            let name = name.trim_start_matches("__vdso_").trim_start_matches("__kernel_");
            let (entry, real) = match name {
                "clock_gettime" => (CLOCK_GETTIME, &mut clock_gettime),
                "gettimeofday" => (GETTIMEOFDAY, &mut gettimeofday),
                "time" => (TIME, &mut None),
                _ => continue,
            };
            *real = Some(old);
            self.put(symbol, offset_of!(Symbol, st_value), &(place + entry).to_ne_bytes());
        }
        // rustix insists that a symbol lies within the segment.
        self.put(segment, offset_of!(Segment, p_filesz), &size.to_ne_bytes());
        self.put(segment, offset_of!(Segment, p_memsz), &size.to_ne_bytes());
        let (first, count) = self.sections()?;
        if first + count * SECTION > place {
            // Their table, which no loader reads, makes way. It still tells the size of the image.
            self.put(0, offset_of!(Header, e_shoff), &size.to_ne_bytes());
            self.put(0, offset_of!(Header, e_shnum), &[0; 2]);
            self.put(0, offset_of!(Header, e_shstrndx), &[0; 2]);
        }
        let code = code::patch as *const u8;
        // SAFETY: the function's last directive pads it to this size, and code is readable.
        self.put(place, 0, unsafe { std::slice::from_raw_parts(code, SIZE as usize) });
        self.put(place, REAL_CLOCK_GETTIME as usize, &clock_gettime?.to_ne_bytes());
        self.put(place, REAL_GETTIMEOFDAY as usize, &gettimeofday?.to_ne_bytes());
        self.put(place, NEVER as usize, &i64::MAX.to_ne_bytes());
        self.put(place, SIGNATURE as usize, OURS);
        Some(())
    }

    /// A little-endian field, of the entry that begins at `entry`.
    fn get(&self, entry: u64, field: usize, size: usize) -> Option<u64> {
        let (at, mut value) = (entry as usize + field, [0; 8]);
        value[..size].copy_from_slice(self.bytes.get(at..at + size)?);
        Some(u64::from_le_bytes(value))
    }

    fn put(&mut self, entry: u64, field: usize, bytes: &[u8]) {
        self.bytes[entry as usize + field..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Where their table begins, and how many there are.
    fn sections(&self) -> Option<(u64, u64)> {
        self.get(0, offset_of!(Header, e_shoff), 8).zip(self.get(0, offset_of!(Header, e_shnum), 2))
    }

    /// The entry of the one segment, in which addresses are offsets into the image.
    fn loaded_segment(&self) -> Option<u64> {
        let first = self.get(0, offset_of!(Header, e_phoff), 8)?;
        let is_loaded = self.get(first, offset_of!(Segment, p_type), 4)? == libc::PT_LOAD.into();
        (is_loaded && self.get(first, offset_of!(Segment, p_vaddr), 8)? == 0).then_some(first)
    }

    /// The entry and the name of each.
    fn symbols(&self) -> Option<Vec<(u64, String)>> {
        let (first, count) = self.sections()?;
        let has_symbols =
            |it: &u64| self.get(*it, offset_of!(Section, sh_type), 4) == Some(DYNAMIC_SYMBOLS);
        let table = (0..count).map(|index| first + index * SECTION).find(has_symbols)?;
        let names = first + self.get(table, offset_of!(Section, sh_link), 4)? * SECTION;
        let names = self.get(names, offset_of!(Section, sh_offset), 8)?;
        let start = self.get(table, offset_of!(Section, sh_offset), 8)?;
        let end = start + self.get(table, offset_of!(Section, sh_size), 8)?;
        let mut symbols = Vec::new();
        for symbol in (start..end).step_by(size_of::<Symbol>()) {
            let name = names + self.get(symbol, offset_of!(Symbol, st_name), 4)?;
            let name = std::ffi::CStr::from_bytes_until_nul(self.bytes.get(name as usize..)?);
            symbols.push((symbol, name.ok()?.to_str().ok()?.into()));
        }
        Some(symbols)
    }
}
