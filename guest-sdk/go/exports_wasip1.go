package skillcell

import (
	"fmt"
	"log"
	"log/slog"
	"os"
	"unsafe"

	"skillcell/internal/abi"
	"skillcell/internal/host"
)

func init() {
	slog.SetDefault(slog.New(logHandler{write: host.Log}))
	log.SetOutput(logWriter{write: host.Log})
}

// Go runs no main in a library, so the exports do.
//
//go:linkname authorMain main.main
func authorMain()

// The host reads a result after the export has returned.
var result [8]uint32

//go:wasmexport run
func run(address, length uint32) unsafe.Pointer {
	output, failure := serve(authorMain, abi.Take(address, length))
	if failure == nil {
		abi.Keep(result[1:], output)
		return unsafe.Pointer(&result)
	}
	result[0] = 1
	abi.Keep(result[1:], failure.Code)
	abi.Keep(result[3:], failure.Message)
	if failure.Details != "" {
		result[5] = 1
		abi.Keep(result[6:], failure.Details)
	}
	return unsafe.Pointer(&result)
}

//go:wasmexport schemas
func schemas() unsafe.Pointer {
	text, err := describe(authorMain)
	if err != nil {
		// This export has no error case. The build shows what a component said before it exited.
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	abi.Keep(result[:], text)
	return unsafe.Pointer(&result)
}
