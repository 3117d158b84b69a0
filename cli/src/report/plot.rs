//! Hit ratio against memory, as SVG.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::Report;
use super::advice::advise;
use crate::cache::Outcome;
use crate::text::{counted, printable, shortened};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const SIZE: (u32, u32) = (860, 480);
const TITLE_HEIGHT: u32 = 44;
const LEGEND_WIDTH: u32 = 190;
const FONT: (&str, u32) = ("sans-serif", 17);

/// Labels on the memory axis are at least this part of its length apart.
const LABEL_GAP: f64 = 0.085;

/// One for each policy. The first seven are Okabe and Ito's, which colour-blind readers can tell
/// apart, save that a grey stands for their yellow.
const COLOURS: [RGBColor; 12] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(130, 130, 130),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(51, 34, 136),
    RGBColor(153, 153, 51),
    RGBColor(136, 34, 85),
    RGBColor(102, 51, 0),
    RGBColor(0, 0, 0),
];

fn colour(policy: usize) -> RGBColor {
    COLOURS[policy % COLOURS.len()]
}

fn label(across: HPos, down: VPos) -> TextStyle<'static> {
    TextStyle::from(FONT).pos(Pos::new(across, down))
}

pub fn svg(report: &Report) -> Result<String> {
    let mut out = String::new();
    {
        let root = SVGBackend::with_string(&mut out, SIZE).into_drawing_area();
        root.fill(&WHITE)?;
        // The back end escapes markup; `printable` sees to what XML cannot hold at all.
        let name = shortened(&printable(&report.name), 48);
        let title = format!("{name}: {}", counted(report.totals.reads, "read"));
        root.draw(&Text::new(title, (72, 16), (FONT.0, 22)))?;
        let (_, body) = root.split_vertically(TITLE_HEIGHT);
        let (left, right) = body.split_horizontally(SIZE.0 - LEGEND_WIDTH);
        curves(report, &root, &left)?;
        legend(report, &right)?;
        root.present()?;
    }
    Ok(out)
}

fn curves(report: &Report, root: &Area<'_>, area: &Area<'_>) -> Result<()> {
    let x = |outcome: &Outcome| (outcome.spec.limit.0 as f64).log2();
    let point = |outcome: &Outcome| (x(outcome), report.hit_ratio(outcome));
    let (first, last) = (
        x(&report.outcomes[0]),
        x(&report.outcomes[report.outcomes.len() - 1]),
    );
    let margin = ((last - first) * 0.03).max(0.01);
    let highest = report
        .outcomes
        .iter()
        .map(|outcome| point(outcome).1)
        .fold(0.0, f64::max);
    let top = ((highest / 10.0).floor() * 10.0 + 10.0).min(100.0);
    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .x_label_area_size(52)
        .y_label_area_size(60)
        .build_cartesian_2d(first - margin..last + margin, 0.0..top)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .x_labels(0)
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.12))
        .label_style(FONT)
        .y_label_formatter(&|ratio| format!("{ratio:.0}%"))
        .x_desc("maxmemory (log scale)")
        .y_desc("hit ratio")
        .draw()?;

    // The axis is labelled with the limits themselves, which no even spacing would hit.
    let mut labelled = f64::NEG_INFINITY;
    for outcome in report.rows().map(|row| &row[0]) {
        let (across, down) = chart.backend_coord(&(x(outcome), 0.0));
        root.draw(&PathElement::new(
            [(across, down), (across, down + 5)],
            BLACK,
        ))?;
        if x(outcome) - labelled >= (last - first) * LABEL_GAP {
            labelled = x(outcome);
            let text = outcome.spec.limit.to_string();
            root.draw(&Text::new(
                text,
                (across, down + 11),
                label(HPos::Center, VPos::Top),
            ))?;
        }
    }
    for policy in 0..report.policies.len() {
        let points = || report.rows().map(|row| point(&row[policy]));
        chart.draw_series(LineSeries::new(points(), colour(policy).stroke_width(2)))?;
        chart.draw_series(points().map(|at| Circle::new(at, 3, colour(policy).filled())))?;
    }
    chart.draw_series(
        advise(report)
            .choice
            .map(|choice| Circle::new(point(choice), 8, BLACK)),
    )?;
    Ok(())
}

/// Policies from best to worst, which is how their curves lie.
fn legend(report: &Report, area: &Area<'_>) -> Result<()> {
    let mut order: Vec<_> = (0..report.policies.len()).collect();
    order.sort_by(|a, b| {
        report
            .mean_hit_ratio(*b)
            .total_cmp(&report.mean_hit_ratio(*a))
    });
    let style = label(HPos::Left, VPos::Center);
    let mut down = 24;
    for policy in order {
        area.draw(&PathElement::new(
            [(8, down), (32, down)],
            colour(policy).stroke_width(3),
        ))?;
        area.draw(&Text::new(
            report.policies[policy].to_string(),
            (40, down),
            &style,
        ))?;
        down += 24;
    }
    if advise(report).choice.is_some() {
        area.draw(&Circle::new((20, down + 8), 8, BLACK))?;
        area.draw(&Text::new("recommended", (40, down + 8), &style))?;
    }
    Ok(())
}
