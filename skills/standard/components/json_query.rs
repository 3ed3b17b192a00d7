//! The `json_query` component.

skillcell_sdk::skill!(skillcell_standard_guests::json_query::run);
