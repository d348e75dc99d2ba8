//! The manual's examples.

use std::path::Path;

use iosor::config::Settings;
use tempfile::TempDir;

#[test]
fn every_settings_example_in_the_manual_is_valid() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain([root.join("README.md")]);
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("admin-token"), "a-token\n").unwrap();
    let (mut examples, mut mistakes) = (0, Vec::new());
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        for rest in std::fs::read_to_string(&page).unwrap().split("```toml\n").skip(1) {
            let (example, _) = rest.split_once("```").unwrap();
            let parsed = Settings::parse(example, [], &folder.path().join("iosor.toml"));
            mistakes.extend(parsed.err().map(|found| (page.clone(), found)));
            examples += 1;
        }
    }
    assert!(examples >= 10 && mistakes.is_empty(), "{examples} examples: {mistakes:#?}");
}
