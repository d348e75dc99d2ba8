//! Lays out the package's files, and has dpkg-deb pack them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{SCRIPTS, source};
use crate::host;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MANUAL: &str = "usr/share/man/man1";
const DOCS: &str = "usr/share/doc/iosor";

/// From `packaging/`, and the folder that each goes to.
const COPIED: &[(&str, &str)] = &[
    ("iosor.toml", "etc/iosor"),
    ("systemd/iosor.service", "usr/lib/systemd/system"),
    ("systemd/iosor.socket", "usr/lib/systemd/system"),
    ("monitoring/alerts.yml", "usr/share/iosor"),
    ("monitoring/dashboard.json", "usr/share/iosor"),
    ("debian/conffiles", "DEBIAN"),
];
/// Each shell, and where it looks for them.
const COMPLETIONS: &[(&str, &str)] = &[
    ("bash", "usr/share/bash-completion/completions/iosor"),
    ("fish", "usr/share/fish/vendor_completions.d/iosor.fish"),
    ("zsh", "usr/share/zsh/vendor-completions/_iosor"),
];

struct Tree(PathBuf);

impl Tree {
    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let file = self.0.join(name);
        fs::create_dir_all(file.parent().context("a file has a folder")?)?;
        Ok(fs::write(file, content)?)
    }

    fn copy(&self, file: &Path, folder: &str) -> Result<()> {
        let name = file.file_name().context("a file has a name")?.display();
        let content = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        self.write(&format!("{folder}/{name}"), content)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0);
        command
    }
}

/// Returns the package's file.
pub fn build(binary: &Path) -> Result<PathBuf> {
    let work = host::fresh_folder("dist/staging")?;
    let tree = Tree(work.join("debian/iosor"));
    tree.write("usr/bin/iosor", fs::read(binary)?)?;
    host::run(tree.command("strip").args(["--remove-section=.comment", "usr/bin/iosor"]))?;
    for (file, folder) in COPIED {
        tree.copy(&source(file), folder)?;
    }
    for script in SCRIPTS {
        tree.copy(&source("debian").join(script), "DEBIAN")?;
    }
    tree.write("usr/share/lintian/overrides/iosor", fs::read(source("debian/lintian-overrides"))?)?;
    for (shell, file) in COMPLETIONS {
        tree.write(file, host::output(Command::new(binary).args(["completions", shell]))? + "\n")?;
    }
    fs::create_dir_all(tree.0.join(MANUAL))?;
    host::run(Command::new(binary).arg("man").arg(tree.0.join(MANUAL)))?;
    let maintainer = last_commit("%cn <%ce>")?;
    add_documents(&tree, &maintainer)?;
    let architecture = host::output(Command::new("dpkg").arg("--print-architecture"))?;
    add_control(&tree, &work, &architecture, &maintainer)?;

    // Whatever the builder's umask.
    host::run(tree.command("chmod").args(["-R", "u=rwX,go=rX", "."]))?;
    let scripts = SCRIPTS.map(|script| format!("DEBIAN/{script}"));
    host::run(tree.command("chmod").args(["755", "usr/bin/iosor"]).args(scripts))?;
    let package = work.with_file_name(format!("iosor_{VERSION}_{architecture}.deb"));
    let mut pack = tree.command("dpkg-deb");
    pack.env("SOURCE_DATE_EPOCH", last_commit("%ct")?);
    host::output(pack.args(["--root-owner-group", "-Zgzip", "-z6", "--build", "."]).arg(&package))?;
    Ok(package)
}

fn last_commit(format: &str) -> Result<String> {
    let mut git = Command::new("git");
    host::output(git.current_dir(host::workspace()).args([
        "log",
        "-1",
        &format!("--format={format}"),
    ]))
}

fn add_documents(tree: &Tree, maintainer: &str) -> Result<()> {
    for page in fs::read_dir(host::workspace().join("docs"))? {
        let page = page?.path();
        if page.extension().is_some_and(|extension| extension == "md") {
            tree.copy(&page, DOCS)?;
        }
    }
    let licence = fs::read_to_string(host::workspace().join("LICENSE-MIT"))?;
    let copyright = fs::read_to_string(source("debian/copyright"))? + &licence;
    tree.write(&format!("{DOCS}/copyright"), copyright)?;
    let (changelog, date) = (format!("{DOCS}/changelog"), last_commit("%cD")?);
    let entry = format!(
        "iosor ({VERSION}) unstable; urgency=medium\n\n  * Built from commit {}.\n\n -- {maintainer}  {date}\n",
        last_commit("%h")?
    );
    tree.write(&changelog, entry)?;
    host::run(tree.command("gzip").args(["-9nr", MANUAL, &changelog]))
}

fn add_control(tree: &Tree, work: &Path, architecture: &str, maintainer: &str) -> Result<()> {
    // dpkg-shlibdeps insists on one, and needs nothing from it.
    fs::write(work.join("debian/control"), "")?;
    let mut shlibdeps = Command::new("dpkg-shlibdeps");
    let libraries =
        host::output(shlibdeps.current_dir(work).arg("-O").arg(tree.0.join("usr/bin/iosor")))?;
    let size = host::output(tree.command("du").args(["-sk", "--apparent-size", "."]))?;
    let control = fs::read_to_string(source("debian/control"))?
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", architecture)
        .replace("@MAINTAINER@", maintainer)
        .replace("@KIBIBYTES@", size.trim_end_matches(['.', '\t']))
        .replace("@LIBRARIES@", libraries.trim_start_matches("shlibs:Depends="));
    tree.write("DEBIAN/control", control)?;
    let sums = ["usr", "-type", "f", "-exec", "md5sum", "{}", "+"];
    tree.write("DEBIAN/md5sums", host::output(tree.command("find").args(sums))? + "\n")
}
