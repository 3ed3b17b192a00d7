//! The `list_files` component.

skillcell_sdk::skill!(skillcell_standard_guests::list_files::run);
