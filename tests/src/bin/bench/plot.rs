//! Time against pods, for the serial cases.

use std::path::Path;

use anyhow::{Result, ensure};
use plotters::prelude::*;

use crate::report::Row;

const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(120, 120, 120), RGBColor(213, 94, 0), RGBColor(204, 121, 167)];

pub fn draw(rows: &[Row], file: &Path) -> Result<()> {
    let rows: Vec<_> = rows.iter().filter(|row| row.case.starts_with("serial")).collect();
    ensure!(!rows.is_empty(), "--plot needs a serial case");
    let times = || rows.iter().map(|row| row.figures.seconds);
    let seconds = times().fold(f64::MAX, f64::min) / 1.5..times().fold(0.0, f64::max) * 1.5;
    let pods = 0.0..rows.iter().map(|row| row.pods as f64 * 1.05).fold(0.0, f64::max);

    let canvas = SVGBackend::new(file, (720, 420)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(56)
        .build_cartesian_2d(pods, seconds.log_scale())?;
    (chart.configure_mesh().max_light_lines(0).label_style(("sans-serif", 16)))
        .x_label_formatter(&f64::to_string)
        .y_label_formatter(&f64::to_string)
        .x_desc("Pods, one at a time, with instant work")
        .y_desc("Seconds (logarithmic)")
        .draw()?;
    let operators = rows.iter().filter(|row| row.case == rows[0].case).map(|row| &row.operator);
    for (operator, colour) in operators.zip(COLOURS.into_iter().cycle()) {
        let own = rows.iter().filter(|row| row.operator == *operator);
        let (points, style) =
            (own.map(|row| (row.pods as f64, row.figures.seconds)), colour.filled());
        let line = LineSeries::new(points, style.stroke_width(2)).point_size(3);
        let sample = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style.stroke_width(2));
        chart.draw_series(line)?.label(operator).legend(sample);
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::LowerRight).background_style(WHITE);
    legend.label_font(("sans-serif", 16)).draw()?;
    Ok(canvas.present()?)
}
