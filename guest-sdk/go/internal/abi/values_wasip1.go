package abi

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// Result is an import's result as the canonical ABI lays it out. Its methods take byte offsets.
type Result [56]byte

// area is not on a stack, because a stack can move while the host is calling realloc.
var area struct {
	_ [0]uint64
	Result
}

// Receive calls an import that returns its result through a pointer.
func Receive(call func(result unsafe.Pointer)) Result {
	call(unsafe.Pointer(&area))
	return area.Result
}

// Word reads a handle, an address or a length.
func (r Result) Word(at int) uint32 { return binary.LittleEndian.Uint32(r[at:]) }

// Bytes claims a string or a list of bytes.
func (r Result) Bytes(at int) []byte { return Take(r.Word(at), r.Word(at+4)) }

// Text makes a string fit to send. The host traps on one that is not UTF-8.
func Text(text string) string {
	if utf8.ValidString(text) {
		return text // Several times faster than ToValidUTF8's own scan.
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

var kept []string

// Keep writes a string's address and length to words, and holds it until the instance ends.
func Keep(words []uint32, text string) {
	text = Text(text)
	kept = append(kept, text)
	words[0], words[1] = addressOf(unsafe.StringData(text)), uint32(len(text))
}
