//! The `csv_summary` component.

skillcell_sdk::skill!(skillcell_standard_guests::csv_summary::run);
