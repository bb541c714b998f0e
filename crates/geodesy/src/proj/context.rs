//! PROJ contexts: silent and offline, whatever the environment says.

use std::ffi::{CStr, CString, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::{LazyLock, Mutex, PoisonError};

use zeroize::Zeroizing;

use super::ffi;
use super::object::Object;

pub(crate) struct Context(pub(super) *mut ffi::Context);

// SAFETY: a context may move between threads; it is not `Sync`, so only one uses it at a time.
unsafe impl Send for Context {}

/// Runs `work` on the one context that has the EPSG database open and its lookups cached. Not re-entrant.
pub(crate) fn with_database<T>(work: impl FnOnce(&Context) -> T) -> T {
    static SHARED: LazyLock<Mutex<Context>> = LazyLock::new(|| Mutex::new(Context::new()));
    work(&SHARED.lock().unwrap_or_else(PoisonError::into_inner))
}

/// PROJ's messages quote definitions and coordinates, which may be secret.
extern "C" fn discard_message(_: *mut c_void, _: c_int, _: ffi::Text) {}

impl Context {
    pub(super) fn new() -> Context {
        let context = ffi::proj_context_create();
        // SAFETY: the context is fresh, and the callback touches none of its arguments.
        unsafe {
            ffi::proj_log_func(context, null_mut(), discard_message);
            ffi::proj_log_level(context, ffi::LOG_NONE);
            ffi::proj_context_set_enable_network(context, 0);
        }
        Context(context)
    }

    pub(crate) fn create(&self, definition: &str) -> Option<Object<'_>> {
        Object::own(self, self.create_raw(definition))
    }

    /// Null if PROJ refuses the definition.
    pub(super) fn create_raw(&self, definition: &str) -> *mut ffi::Object {
        let Ok(definition) = CString::new(definition).map(Zeroizing::new) else { return null_mut() };
        // SAFETY: the context is live and the text ends in NUL.
        unsafe { ffi::proj_create(self.0, definition.as_ptr()) }
    }

    /// The folder that holds `proj.db`, if PROJ finds one.
    pub(crate) fn data_folder(&self) -> Option<PathBuf> {
        // SAFETY: the context is live and owns the text, which is copied at once.
        let database = unsafe { copy_text(ffi::proj_context_get_database_path(self.0)) }?;
        Path::new(&database).parent().map(Path::to_owned)
    }

    /// Where PROJ finds a grid of its database, which may be installed under an older name.
    pub(crate) fn grid_path(&self, name: &str) -> Option<PathBuf> {
        let (name, mut path, mut available) = (CString::new(name).ok()?, std::ptr::null(), 0);
        // SAFETY: as above; PROJ skips the outputs that are null.
        unsafe {
            let (text, flag) = (null_mut(), null_mut());
            ffi::proj_grid_get_info_from_database(
                self.0,
                name.as_ptr(),
                &mut path,
                text,
                text,
                flag,
                flag,
                &mut available,
            );
            copy_text(path).filter(|_| available != 0).map(PathBuf::from)
        }
    }

    /// The folder where `projsync` puts grids.
    pub(crate) fn user_folder(&self) -> Option<PathBuf> {
        // SAFETY: as above.
        unsafe { copy_text(ffi::proj_context_get_user_writable_directory(self.0, 0)) }.map(PathBuf::from)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every object of this context borrowed it, so none is left.
        unsafe { ffi::proj_context_destroy(self.0) };
    }
}

/// # Safety
/// `text` is null or a live string that ends in NUL.
pub(super) unsafe fn copy_text(text: ffi::Text) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
