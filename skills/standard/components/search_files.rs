//! The `search_files` component.

skillcell_sdk::skill!(skillcell_standard_guests::search_files::run);
