//! `throughput.svg`, each peer against the baseline, and `scaling.svg`, rates by threads.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Results, Row};
use crate::peers::Peer;
use crate::report;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const COLUMNS: usize = 3;
const PANEL: (u32, u32) = (320, 220);
const HEADER: u32 = 64;
const FONT: &str = "sans-serif";

/// The peers that are drawn, in Okabe and Ito's colours, which colour-blind readers tell apart.
const DRAWN: [(Peer, RGBColor); 7] = [
    (Peer::Wane, RGBColor(213, 94, 0)),
    (Peer::WaneC, RGBColor(230, 159, 0)),
    (Peer::Dashmap, RGBColor(0, 114, 178)),
    (Peer::Papaya, RGBColor(86, 180, 233)),
    (Peer::Scc, RGBColor(0, 158, 115)),
    (Peer::QuickCache, RGBColor(204, 121, 167)),
    (Peer::Moka, RGBColor(90, 90, 90)),
];

pub fn draw(results: &Results, rows: &[Row], thread_counts: &[usize], folder: &Path) -> Result<()> {
    let title = "Throughput as a multiple of a peer's (longer is better)";
    sheet(
        &folder.join("throughput.svg"),
        title,
        results,
        rows,
        |area, row| {
            let usual = Some(row.target_threads()).filter(|usual| thread_counts.contains(usual));
            ratios(area, results, row, usual.unwrap_or(thread_counts[0]))
        },
    )?;
    let title = "Millions of requests a second, by threads (higher is better)";
    sheet(
        &folder.join("scaling.svg"),
        title,
        results,
        rows,
        |area, row| scaling(area, results, row, thread_counts),
    )
}

fn label(size: u32, across: HPos) -> TextStyle<'static> {
    TextStyle::from((FONT, size).into_font()).pos(Pos::new(across, VPos::Center))
}

/// A title, a legend, and a panel for each row.
fn sheet(
    path: &Path,
    title: &str,
    results: &Results,
    rows: &[Row],
    panel: impl Fn(&Area<'_>, Row) -> Result<()>,
) -> Result<()> {
    let lines = rows.len().div_ceil(COLUMNS);
    let size = (PANEL.0 * COLUMNS as u32, HEADER + PANEL.1 * lines as u32);
    let root = SVGBackend::new(path, size).into_drawing_area();
    root.fill(&WHITE)?;
    let (header, body) = root.split_vertically(HEADER);
    header.draw_text(title, &label(22, HPos::Left), (12, 18))?;
    let present = DRAWN
        .iter()
        .filter(|(peer, _)| results.peers().contains(peer));
    for (x, (peer, colour)) in (12..).step_by(125).zip(present) {
        header.draw(&Rectangle::new([(x, 40), (x + 12, 52)], colour.filled()))?;
        header.draw_text(&peer.to_string(), &label(15, HPos::Left), (x + 18, 46))?;
    }
    for (area, &row) in body.split_evenly((lines, COLUMNS)).iter().zip(rows) {
        panel(area, row)?;
    }
    Ok(root.present()?)
}

fn ratios(area: &Area<'_>, results: &Results, row: Row, threads: usize) -> Result<()> {
    const LEFT: i32 = 96;
    const LONGEST: f64 = 175.0;
    let ratio = |peer| Some(results.ratio(row, threads, peer, row.baseline())?.median());
    let bars: Vec<_> = DRAWN
        .iter()
        .filter_map(|&(peer, colour)| {
            Some((peer, colour, ratio(peer).filter(|ratio| ratio.is_finite())?))
        })
        .collect();
    let most = bars.iter().map(|bar| bar.2).fold(1.0, f64::max);
    let title = format!("{}, {}", row.title(), report::threads(threads));
    area.draw_text(&title, &label(17, HPos::Left), (12, 18))?;
    for (y, (peer, colour, ratio)) in (46..).step_by(24).zip(bars) {
        let end = LEFT + (LONGEST * ratio / most).round() as i32;
        area.draw_text(&peer.to_string(), &label(14, HPos::Right), (LEFT - 6, y))?;
        area.draw(&Rectangle::new(
            [(LEFT, y - 9), (end, y + 9)],
            colour.filled(),
        ))?;
        area.draw_text(&format!("{ratio:.2}"), &label(14, HPos::Left), (end + 5, y))?;
    }
    Ok(())
}

/// The thread counts are evenly spaced, since they grow by factors.
fn scaling(area: &Area<'_>, results: &Results, row: Row, thread_counts: &[usize]) -> Result<()> {
    let points = |peer| -> Vec<(usize, f64)> {
        let rates = thread_counts
            .iter()
            .map(|&threads| results.rate(row, threads, peer));
        rates
            .enumerate()
            .filter_map(|(x, rate)| Some((x, rate?.median())))
            .collect()
    };
    let all = DRAWN.iter().flat_map(|&(peer, _)| points(peer));
    let most = all.map(|point| point.1).fold(0.1, f64::max);
    let mut chart = ChartBuilder::on(area)
        .caption(row.title(), (FONT, 17))
        .margin(12)
        .x_label_area_size(22)
        .y_label_area_size(38)
        .build_cartesian_2d(0..(thread_counts.len() - 1).max(1), 0.0..most * 1.08)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(RGBColor(228, 228, 228))
        .label_style((FONT, 14))
        .y_labels(6)
        .x_label_formatter(&|&x| thread_counts.get(x).map_or(String::new(), usize::to_string))
        .y_label_formatter(&|&y| ((y * 1000.0).round() / 1000.0).to_string())
        .draw()?;
    // Backwards, so that wane's line lies on top.
    for &(peer, colour) in DRAWN.iter().rev() {
        chart.draw_series(
            LineSeries::new(points(peer), colour.filled().stroke_width(2)).point_size(3),
        )?;
    }
    Ok(())
}
