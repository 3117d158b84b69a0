//! Where the results go.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, absolute};

use anyhow::{Context, Result, ensure};
use same_file::Handle;

use crate::args::Replay;
use crate::report::{self, Report};

type Render = fn(&Report) -> Result<String>;

pub struct Outputs<'a> {
    wanted: Vec<(&'a Path, Render)>,
}

/// Whether `path` stands for standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

impl<'a> Outputs<'a> {
    /// Finds, before a long replay, the mistakes that would lose its results or the trace.
    pub fn new(args: &'a Replay, trace: Option<&Handle>) -> Result<Self> {
        let all: [(_, Render); 3] = [
            (&args.csv, report::csv),
            (&args.json, report::json),
            (&args.svg, report::svg),
        ];
        let mut wanted: Vec<(&Path, Render)> = Vec::new();
        for (path, render) in all {
            let Some(path) = path else { continue };
            let name = path.display();
            let full = absolute(path)?;
            ensure!(
                wanted
                    .iter()
                    .all(|(other, _)| absolute(other).is_ok_and(|other| other != full)),
                "two outputs would be written to {name}"
            );
            if !is_standard(path) {
                ensure!(!path.is_dir(), "cannot write {name}: it is a folder");
                ensure!(
                    full.parent().is_some_and(Path::is_dir),
                    "cannot write {name}: its folder does not exist"
                );
                ensure!(
                    !(path.is_file()
                        && trace.is_some()
                        && Handle::from_path(path).ok().as_ref() == trace),
                    "cannot write {name}: it is the trace"
                );
            }
            wanted.push((path, render));
        }
        if !wanted.iter().any(|(path, _)| is_standard(path)) {
            wanted.insert(0, (Path::new("-"), report::table));
        }
        Ok(Self { wanted })
    }

    /// Writes every output, even if one fails.
    pub fn write(&self, report: &Report) -> Result<()> {
        let (mut files, mut standard) = (Ok(()), Ok(()));
        for (path, render) in &self.wanted {
            let text = render(report)?;
            if is_standard(path) {
                standard = io::stdout().write_all(text.as_bytes());
            } else {
                let written = fs::write(path, text);
                files =
                    files.and(written.with_context(|| format!("cannot write {}", path.display())));
            }
        }
        files.and(standard.map_err(Into::into))
    }
}
