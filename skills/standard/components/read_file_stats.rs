//! The `read_file_stats` component.

skillcell_sdk::skill!(skillcell_standard_guests::read_file_stats::run);
