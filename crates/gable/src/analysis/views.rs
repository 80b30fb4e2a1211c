//! An analysis as documents, pictures, CSV and JSON.

pub use gable_report::analysis::{
    Display, TimeUnit, annotated, block_list, explanation, kernel_list, metric_list,
    pc_sample_table, saved_tables, statistics, summary, tables, times_list, times_summary,
    write_cells, write_json, write_times_cells, write_times_json,
};
pub use gable_report::roofline::{Scene, add_plot, plot_pdf};
