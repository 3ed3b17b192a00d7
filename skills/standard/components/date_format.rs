//! The `date_format` component.

skillcell_sdk::skill!(skillcell_standard_guests::date_format::run);
