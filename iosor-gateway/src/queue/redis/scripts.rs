use std::sync::LazyLock;

use redis::{Pipeline, Script};

pub struct Scripts {
    pub claim: Script,
    pub commit: Script,
    pub take: Script,
    pub release: Script,
    pub restore: Script,
    pub tidy: Script,
    pub log: Script,
}

pub static SCRIPTS: LazyLock<Scripts> = LazyLock::new(|| Scripts {
    claim: Script::new(include_str!("scripts/claim.lua")),
    commit: Script::new(include_str!("scripts/commit.lua")),
    take: Script::new(include_str!("scripts/take.lua")),
    release: Script::new(include_str!("scripts/release.lua")),
    restore: Script::new(include_str!("scripts/restore.lua")),
    tidy: Script::new(include_str!("scripts/tidy.lua")),
    log: Script::new(include_str!("scripts/log.lua")),
});

impl Scripts {
    pub fn all(&self) -> [&Script; 7] {
        [&self.claim, &self.commit, &self.take, &self.release, &self.restore, &self.tidy, &self.log]
    }
}

/// The caller adds the arguments. Every key that a script uses shares `key`'s hash tag.
pub fn call(script: &Script, key: &str) -> Pipeline {
    let mut commands = redis::pipe();
    commands.cmd("EVALSHA").arg(script.get_hash()).arg(1).arg(key);
    commands
}
