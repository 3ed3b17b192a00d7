// Package wasihttp sends the requests of net/http's default transport through the host:
//
//	import _ "skillcell/wasihttp"
//
// It is a package of its own because net/http adds megabytes to a skill. Outside a cell it does nothing.
package wasihttp
