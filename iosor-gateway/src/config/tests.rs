use super::*;

fn parse(text: &str, variables: &[(&str, &str)]) -> Result<Settings, Vec<String>> {
    let variables = variables.iter().map(|(name, value)| ((*name).into(), (*value).into()));
    Settings::parse(text, variables, Path::new("/etc/iosor/iosor.toml"))
}

#[test]
fn an_empty_file_is_valid_and_its_data_lies_beside_it() {
    let settings = parse("", &[]).unwrap();
    assert_eq!(settings.data_dir, Path::new("/etc/iosor/data"));
    assert!(settings.queue.url.is_none() && settings.sources.is_empty());
}

#[test]
fn every_mistake_is_reported_together() {
    let text = "colour = 1\n[queue]\nurl = 'http://x'\n[listen]\nwebhook = ''\n\
                [limits]\nshed_bulk_at = 2\n[sources.a]\nprovider = 'twilio'";
    let mistakes = parse(text, &[]).err().unwrap().join("\n");
    for named in [
        "line 1: colour",
        "line 3: [queue] url",
        "line 5: listen.webhook",
        "shed_bulk_at",
        "sources.a",
    ] {
        assert!(mistakes.contains(named), "{named} in {mistakes}");
    }
}

#[test]
fn the_environment_overrides_the_file() {
    let variables = [
        ("IOSOR_DATA_DIR", "/var/lib/iosor"),
        ("IOSOR_ADMIN__TOKEN", "000123"),
        ("IOSOR_QUEUE__MAX_BACKLOG", "7"),
        ("IOSOR_LIMITS__SHED_BULK_AT", "0.25"),
        ("IOSOR_LISTEN__ADMIN", "[::1]:9000"),
        ("IOSOR_LISTEN__TRUSTED_PROXIES", r#"["192.0.2.0/24"]"#),
        ("IOSOR_SERVICE_HOST", "not ours"),
    ];
    let settings = parse("[queue]\nmax_backlog = 1\nprefix = 'p'", &variables).unwrap();
    assert_eq!(settings.data_dir, Path::new("/var/lib/iosor"));
    assert_eq!(settings.admin.token.unwrap().expose(), "000123");
    assert_eq!((settings.queue.max_backlog, &*settings.queue.prefix), (7, "p"));
    assert_eq!(settings.limits.gateway.shed_bulk_at, 0.25);
    assert_eq!(settings.listen.admin.port(), 9000);
    assert_eq!(settings.listen.trusted_proxies, ["192.0.2.0/24".parse().unwrap()]);
}

#[test]
fn a_secret_can_come_from_a_file_as_an_editor_saves_it() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("token"), "\u{feff}s3cret\r\n").unwrap();
    let text = "\u{feff}[admin]\r\ntoken_file = 'token'\r\n";
    let settings = Settings::parse(text, [], &folder.path().join("iosor.toml")).unwrap();
    assert_eq!(settings.admin.token.unwrap().expose(), "s3cret");
}

#[test]
fn a_syntax_error_names_its_line_and_not_the_secret_on_it() {
    let mistakes = parse("[admin]\ntoken = s3cret", &[]).err().unwrap().join("\n");
    assert!(mistakes.contains("line 2") && !mistakes.contains("s3cret"), "{mistakes}");
}

#[test]
fn pasted_settings_are_read_or_their_unseen_fault_is_named() {
    let settings = parse("sources.a = { provider = 'Generic', open = true }", &[]).unwrap();
    assert_eq!(settings.sources[0].provider(), "generic");
    let mistakes = parse("threads = 1\ndata_dir =\u{a0}'x'", &[]).err().unwrap().join("\n");
    assert!(mistakes.starts_with("line 2") && mistakes.contains("no-break space"), "{mistakes}");
}
