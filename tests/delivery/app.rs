//! The consumer that every Rust route builds.

fn main() -> wane::Result<()> {
    let db = wane::Db::builder().open()?;
    db.set("key", "value")?;
    assert_eq!(db.get("key").as_deref(), Some(&b"value"[..]));
    Ok(())
}
