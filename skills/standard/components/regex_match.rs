//! The `regex_match` component.

skillcell_sdk::skill!(skillcell_standard_guests::regex_match::run);
