//! The `write_file` component.

skillcell_sdk::skill!(skillcell_standard_guests::write_file::run);
