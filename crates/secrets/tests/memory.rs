//! Looks at this process's own memory, as an ordinary user who may lock only a little of it.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::unwrap_used, reason = "the test asks the system, and a panic is how it fails")]

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use datumsync_secrets::{Asker, Provider, WipingAllocator, confine};

#[global_allocator]
static ALLOCATOR: WipingAllocator = WipingAllocator;

/// The secret is this text backwards, so that the test holds no copy of its own.
const BACKWARDS: &str = "9274650183.7766554433221100";

struct Region {
    addresses: Range<u64>,
    is_locked: bool,
}

fn writable_regions() -> Vec<Region> {
    let (mut regions, mut addresses) = (Vec::new(), 0..0);
    for line in fs::read_to_string("/proc/self/smaps").unwrap().lines() {
        let address = |text| u64::from_str_radix(text, 16).unwrap();
        if let Some((start, end)) = line.split(' ').next().unwrap().split_once('-') {
            addresses = address(start)..address(end);
        } else if line.starts_with("VmFlags:") && line.contains(" wr") {
            regions.push(Region { addresses: addresses.clone(), is_locked: line.contains(" lo") });
        }
    }
    regions
}

/// For each copy of the secret, whether it is locked against swap.
fn copies(memory: &File) -> Vec<bool> {
    let mut found = Vec::new();
    for Region { addresses, is_locked } in writable_regions() {
        let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
        // The allocator may have given a region back since the list was read.
        let length = memory.read_at(&mut bytes, addresses.start).unwrap_or(0);
        let own = bytes.as_ptr_range();
        let is_own = |offset: usize| (own.start as u64..own.end as u64).contains(&(addresses.start + offset as u64));
        let windows = bytes[..length].windows(BACKWARDS.len()).enumerate();
        let matches = windows.filter(|(at, window)| window.iter().copied().eq(BACKWARDS.bytes().rev()) && !is_own(*at));
        found.extend(matches.map(|_| is_locked));
    }
    found
}

#[test]
fn a_secret_and_what_is_derived_from_it_are_locked_and_then_wiped() {
    let memory = File::open("/proc/self/mem").unwrap();
    // SAFETY: the calls touch no memory.
    unsafe {
        if libc::getuid() == 0 {
            assert_eq!(libc::setuid(65534), 0);
        }
        assert_eq!(libc::prctl(libc::PR_SET_DUMPABLE, 1 as libc::c_ulong), 0);
    }
    let script =
        format!(r#"printf '{{"name": "past the part of a freed block that is reused %s"}}' $(echo {BACKWARDS} | rev)"#);
    let table = serde_json::json!({ "command": ["sh", "-c", script], "directory": "/" });
    let release = serde_json::from_value::<Provider>(table).unwrap().fetch(&Asker::default()).unwrap();
    // SAFETY: as above.
    assert_eq!(unsafe { libc::prctl(libc::PR_GET_DUMPABLE) }, 0);
    let limits = fs::read_to_string("/proc/self/limits").unwrap();
    let core = limits.lines().find(|line| line.contains("core")).unwrap();
    assert_eq!(core.split_whitespace().collect::<Vec<_>>()[4..6], ["0", "0"]);

    let derived = confine(|| {
        let mut grown = release.bytes().to_vec();
        grown.resize(20_000, 0);
        let mut on_stack = [0; 200];
        on_stack.copy_from_slice(&grown[..200]);
        std::hint::black_box(&on_stack);
        (serde_json::from_slice::<serde_json::Value>(release.bytes()).unwrap(), grown)
    });
    let held = copies(&memory);
    assert!(held.len() >= 3 && !held.contains(&false), "{held:?}");
    drop((release, derived));
    assert_eq!(copies(&memory), [false; 0]);
}
