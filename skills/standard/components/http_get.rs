//! The `http_get` component.

skillcell_sdk::skill!(skillcell_standard_guests::http_get::run);
