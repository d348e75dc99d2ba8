use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, bail};

/// Creates the folder for this user alone, and keeps other processes out while the file is open.
pub fn own(data_dir: &Path) -> anyhow::Result<File> {
    let cannot = || format!("cannot use {} (data_dir)", data_dir.display());
    DirBuilder::new().recursive(true).mode(0o700).create(data_dir).with_context(cannot)?;
    let lock = File::create(data_dir.join("lock")).with_context(cannot)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
        Err(TryLockError::WouldBlock) => bail!(
            "another iosor is using {}: each process needs a data_dir of its own, and to split \
             the roles they must share a queue.url and a ledger.url",
            data_dir.display()
        ),
    }
}
