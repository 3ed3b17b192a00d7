module skill

go 1.24

require skillcell v0.0.0

replace skillcell => ./.skillcell/sdk
