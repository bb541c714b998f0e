//! Files as GDAL sees them, which may be inside an archive.

use std::io;

use super::api::{Gdal, Handle};
use super::c_string;

const FROM_START: i32 = 0;
const FROM_END: i32 = 2;

pub struct File {
    gdal: &'static Gdal,
    handle: Handle,
}

impl File {
    pub fn open(gdal: &'static Gdal, name: &str) -> Option<File> {
        let name = c_string(name).ok()?;
        // SAFETY: both strings outlive the call.
        let handle = unsafe { (gdal.VSIFOpenL)(name.as_ptr(), c"rb".as_ptr()) };
        (!handle.is_null()).then(|| File { gdal, handle })
    }

    /// Also goes back to the start.
    pub fn length(&mut self) -> u64 {
        // SAFETY: the file is open.
        unsafe {
            (self.gdal.VSIFSeekL)(self.handle, 0, FROM_END);
            let length = (self.gdal.VSIFTellL)(self.handle);
            (self.gdal.VSIFSeekL)(self.handle, 0, FROM_START);
            length
        }
    }
}

impl io::Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: GDAL writes at most the buffer's length.
        Ok(unsafe { (self.gdal.VSIFReadL)(buffer.as_mut_ptr(), 1, buffer.len(), self.handle) })
    }
}

impl io::Seek for File {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let position = match to {
            io::SeekFrom::Start(position) => position,
            // SAFETY: the file is open.
            io::SeekFrom::Current(step) => unsafe { (self.gdal.VSIFTellL)(self.handle) }.saturating_add_signed(step),
            io::SeekFrom::End(step) => self.length().saturating_add_signed(step),
        };
        // SAFETY: the file is open.
        let status = unsafe { (self.gdal.VSIFSeekL)(self.handle, position, FROM_START) };
        if status == 0 { Ok(position) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the file is ours.
        unsafe { (self.gdal.VSIFCloseL)(self.handle) };
    }
}
