//! The `read_file` component.

skillcell_sdk::skill!(skillcell_standard_guests::read_file::run);
