//! The comparison as a picture.

use crate::report::Timing;

const ROW: usize = 18;
/// Where a ratio of 1 lies, and the distance for each doubling.
const PARITY: f64 = 330.0;
const DOUBLING: f64 = 48.0;

/// A bar for each case that has a peer: its lead over the best one, on a scale of logarithms.
pub fn svg(timings: &[Timing]) -> String {
    let mut leads: Vec<_> =
        timings.iter().filter_map(|timing| Some((timing.lead()?, &timing.id))).collect();
    leads.sort_by(|a, b| b.0.total_cmp(&a.0));
    let bar = |(row, &(lead, id)): (usize, &(f64, &String))| {
        let (y, end) = (ROW * (row + 2), (PARITY + DOUBLING * lead.log2()).clamp(160.0, 640.0));
        let (left, right) = (end.min(PARITY), end.max(PARITY));
        let colour = if lead < 1.0 { "#c4554d" } else { "#337ea9" };
        let id = id.escape_debug().to_string().replace('&', "&amp;").replace('<', "&lt;");
        format!(
            "<text x='8' y='{y}'>{id}</text><text x='{:.0}' y='{y}'>{lead:.2}</text>\
             <rect x='{left:.0}' y='{}' width='{:.0}' height='13' fill='{colour}'/>\n",
            right + 5.0,
            y - 11,
            (right - left).max(1.0),
        )
    };
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='{}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='8' y='16' font-weight='bold'>Time of the best peer over cubefold's (log scale)</text>\n{}</svg>\n",
        ROW * (leads.len() + 2),
        leads.iter().enumerate().map(bar).collect::<String>(),
    )
}
