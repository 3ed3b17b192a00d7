// Package host binds the skillcell:skill/host interface.
package host

// Failure says why a call failed. Details is JSON, or empty.
type Failure struct{ Code, Message, Details string }

// Level is a log line's importance.
type Level uint32

// The levels, in the interface's order.
const (
	Debug Level = iota
	Info
	Warn
	Error
)
