// Package abi moves strings and lists across the component model's canonical ABI.
package abi
