package host

import (
	"unsafe"

	"skillcell/internal/abi"
)

//go:wasmimport skillcell:skill/host@0.1.0 log
func log(level Level, message string)

//go:wasmimport skillcell:skill/host@0.1.0 progress
func progress(done float64, hasTotal bool, total float64, message string)

//go:wasmimport skillcell:skill/host@0.1.0 call
func call(skill, input string, result unsafe.Pointer)

//go:wasmimport skillcell:skill/host@0.1.0 checkpoint
func checkpoint(state string)

//go:wasmimport skillcell:skill/host@0.1.0 restore
func restore(result unsafe.Pointer)

// Log adds a line to the call's logs.
func Log(level Level, message string) { log(level, abi.Text(message)) }

// Progress reports progress. A total of 0 is sent as none.
func Progress(done, total float64, message string) {
	progress(done, total != 0, total, abi.Text(message))
}

// Call runs another skill, with JSON in and out.
func Call(skill, input string) ([]byte, *Failure) {
	result := abi.Receive(func(result unsafe.Pointer) { call(abi.Text(skill), abi.Text(input), result) })
	if result[0] == 0 {
		return result.Bytes(4), nil
	}
	failure := &Failure{Code: string(result.Bytes(4)), Message: string(result.Bytes(12))}
	if result[20] == 1 {
		failure.Details = string(result.Bytes(24))
	}
	return nil, failure
}

// Checkpoint saves JSON for a later attempt.
func Checkpoint(state string) { checkpoint(abi.Text(state)) }

// Restore returns the JSON that an earlier attempt saved.
func Restore() ([]byte, bool) {
	result := abi.Receive(restore)
	if result[0] == 0 {
		return nil, false
	}
	return result.Bytes(4), true
}
