//! Settings as start-up text, by name, and as an imported `redis.conf` with its includes.
//! Whatever is accepted reads back in a form that is accepted again, with the same meaning.
#![no_main]

use std::fs;

use wane::{Builder, Db, Import};
use wane_fuzz::{builder, files, without};

/// Comes last and so overrides the input: the engine opens no file and starts no thread.
const HARMLESS: &str = "dbfilename ''\nsave ''\nappendonly no\nbackground-threads no";

fn open(builder: Builder) -> wane::Result<Db> {
    builder.config(HARMLESS).open()
}

fn as_text(text: &str) {
    let Ok(db) = open(builder().config(text)) else {
        return;
    };
    let names = text.lines().filter_map(|l| l.split_whitespace().next());
    let known = names.filter_map(|name| Some((name, db.config_get(name).ok()?)));
    let known = Vec::from_iter(known);
    let set = |builder: Builder, (name, value): &(&str, String)| builder.setting(name, value);
    let copy = open(known.iter().fold(builder(), set)).unwrap();
    for (name, value) in known {
        assert_eq!(copy.config_get(name).unwrap(), value);
    }
}

fn by_name(text: &str) {
    let db = open(builder()).unwrap();
    for (name, value) in text.lines().filter_map(|line| line.split_once(' ')) {
        let before = db.config_get(name).ok();
        if db.config_set(name, value).is_err() {
            assert_eq!(db.config_get(name).ok(), before);
        } else {
            // The engine must work with the value. It may refuse the write.
            _ = db.set_ex(name, value, std::time::Duration::from_secs(1));
            db.get(name);
            db.tick(std::time::Duration::ZERO).unwrap();
        }
    }
}

fn as_import(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in ["a", "b", "c"].into_iter().zip(files::<3>(input)) {
        // With no slash, dot or escape, neither `dir` nor `include` can leave the folder.
        fs::write(folder.path().join(name), without(b"/.\\", text)).unwrap();
    }
    let root = folder.path().join(".root");
    fs::write(&root, format!("dir {:?}\ninclude a", folder.path())).unwrap();
    if let Ok(import) = Import::read(root) {
        assert!(import.to_string().starts_with("Taken: "));
        let db = open(builder().import(&import)).unwrap();
        for (name, value) in import.taken() {
            assert_eq!(db.config_get(name).unwrap(), value);
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    as_text(&text);
    by_name(&text);
    as_import(input);
});
