//! Keeps GDAL quiet and off the network on this thread, and turns its complaints into errors.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_int};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use datumsync_connector::{Error, Result};

use super::api::{Gdal, Handle, Text};
use super::string;

const WARNING: c_int = 2;

/// GDAL only warns when it replaces a value by zero or NULL. These words mark such a warning.
const LOSSY_WARNINGS: [&str; 6] =
    ["parsed incompletely", "Invalid value", "verflow", "couldn't be converted", "Cannot parse", "Invalid content"];

const OFFLINE: &CStr = c"the file refers to a network address, and nothing is fetched";

thread_local! {
    /// The first complaint since the last check.
    static PROBLEM: Cell<Option<String>> = const { Cell::new(None) };
}

pub struct Scope {
    gdal: &'static Gdal,
    /// Settings to put back.
    replaced: Vec<(&'static CStr, Option<CString>)>,
    same_thread: PhantomData<Handle>,
}

impl Scope {
    pub fn enter(gdal: &'static Gdal) -> Scope {
        // SAFETY: the functions live forever, and `drop` pops them on this thread.
        unsafe {
            (gdal.CPLPushErrorHandler)(record);
            (gdal.CPLHTTPPushFetchCallback)(refuse_fetch, null_mut());
        }
        let mut scope = Scope { gdal, replaced: Vec::new(), same_thread: PhantomData };
        // Network file systems bypass the fetch callback, so they are given filters that nothing passes.
        scope.set(c"CPL_VSIL_CURL_ALLOWED_FILENAME", c"-");
        scope.set(c"CPL_VSIL_CURL_ALLOWED_EXTENSIONS", c".no-network");
        scope.forgive();
        scope
    }

    /// Sets a configuration option until the scope ends.
    pub fn set(&mut self, name: &'static CStr, value: &CStr) {
        // SAFETY: the old value is copied before it is replaced; GDAL copies the new one.
        unsafe {
            let old = (self.gdal.CPLGetThreadLocalConfigOption)(name.as_ptr(), null());
            self.replaced.push((name, (!old.is_null()).then(|| CStr::from_ptr(old).to_owned())));
            (self.gdal.CPLSetThreadLocalConfigOption)(name.as_ptr(), value.as_ptr());
        }
    }

    /// Fails if GDAL has complained since the last check.
    #[inline]
    pub fn check(&self) -> Result<()> {
        PROBLEM.take().map_or(Ok(()), |problem| {
            Err(Error::data(format!("GDAL cannot read it: {}", without_values(&problem)))
                .with_cure("mend the file, or export it again"))
        })
    }

    /// The first complaint since the last check.
    pub fn complaint(&self) -> Option<String> {
        PROBLEM.take().map(|problem| without_values(&problem))
    }

    /// Forgets complaints, after calls whose failure is only an answer.
    pub fn forgive(&self) {
        PROBLEM.take();
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // SAFETY: undoes `enter` and `set`, on their thread.
        unsafe {
            for (name, old) in self.replaced.iter().rev() {
                (self.gdal.CPLSetThreadLocalConfigOption)(name.as_ptr(), old.as_deref().map_or(null(), CStr::as_ptr));
            }
            (self.gdal.CPLHTTPPopFetchCallback)();
            (self.gdal.CPLPopErrorHandler)();
        }
    }
}

fn note(problem: String) {
    // The thread may be ending, and a callback must not panic.
    let _ = PROBLEM.try_with(|first| first.set(first.take().or(Some(problem))));
}

pub(super) unsafe extern "C" fn record(class: c_int, number: c_int, message: Text) {
    // SAFETY: GDAL passes a C string.
    let text = unsafe { string(message) };
    if class > WARNING || (class == WARNING && LOSSY_WARNINGS.iter().any(|words| text.contains(words))) {
        note(text);
    }
    if let Some(gdal) = Gdal::loaded().filter(|_| std::env::var_os("CPL_DEBUG").is_some()) {
        // SAFETY: GDAL's own arguments, passed on.
        unsafe { (gdal.CPLDefaultErrorHandler)(class, number, message) }
    }
}

/// The start of `CPLHTTPResult`.
#[repr(C)]
struct FetchResult {
    status: c_int,
    content_type: Text,
    error: Text,
}

unsafe extern "C" fn refuse_fetch(
    _url: Text,
    _options: *const Text,
    _progress: Handle,
    _progress_data: Handle,
    _write: Handle,
    _write_data: Handle,
    _data: Handle,
) -> Handle {
    let Some(gdal) = Gdal::loaded() else { return null_mut() };
    // SAFETY: GDAL frees the result with its own allocator. The zeroed block is larger than the whole structure.
    unsafe {
        let result = (gdal.VSICalloc)(1, 256);
        if let Some(result) = result.cast::<FetchResult>().as_mut() {
            result.status = 1;
            result.error = (gdal.VSIStrdup)(OFFLINE.as_ptr());
        }
        result
    }
}

/// GDAL's messages may quote the file. This keeps the first line, less quoted values and what may be a coordinate.
fn without_values(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    let line = match line.strip_prefix("Value '").and_then(|rest| rest.rsplit_once("' of field")) {
        Some((_, rest)) => format!("a value of field{}", rest.split(" to ").next().unwrap_or(rest)),
        None => line.to_owned(),
    };
    let in_number = |letter: char| letter.is_ascii_digit() || letter == '.';
    let words = line.split_inclusive(|letter| !in_number(letter)).flat_map(|word| {
        let (number, rest) = word.split_at(word.find(|letter| !in_number(letter)).unwrap_or(word.len()));
        let digits = number.trim_matches('.');
        [if digits.contains('.') || digits.len() > 4 { "…" } else { number }, rest]
    });
    words.collect()
}

#[cfg(test)]
mod tests {
    use super::without_values;

    #[test]
    fn messages_lose_coordinates_and_cells() {
        assert_eq!(
            without_values("Bad point 40120.5 2801100 in a2.shp, line 7\n1 2"),
            "Bad point … … in a2.shp, line 7"
        );
        assert_eq!(
            without_values("Value '12x' of field a.b parsed incompletely to real 12."),
            "a value of field a.b parsed incompletely"
        );
    }
}
