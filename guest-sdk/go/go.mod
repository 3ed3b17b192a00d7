module skillcell

go 1.24
