package wasihttp

import (
	"errors"
	"fmt"
	"io"
	"unsafe"

	"skillcell/internal/abi"
)

// The cases of wasi:http's error-code that the host uses.
const (
	requestDenied   = 15
	requestBodySize = 17
	uriInvalid      = 19
	internalError   = 38
)

var errHostStoppedReading = errors.New("the host stopped reading the request")

// transportError reads the error-code at an offset.
func transportError(result abi.Result, at int) error {
	switch code := result[at]; {
	case code == requestDenied:
		return errors.New("the request was denied (HTTP-request-denied)")
	case code == requestBodySize:
		return errors.New("the body's size differs from Content-Length")
	case code == uriInvalid:
		return errors.New("the host takes no such method or URL")
	case code == internalError && result[at+8] == 1:
		return errors.New(string(result.Bytes(at + 12)))
	default:
		return fmt.Errorf("the request failed with wasi:http error-code %d", code)
	}
}

// streamError reads the error of a result<_, stream-error>. A closed stream is io.EOF.
func streamError(result abi.Result) error {
	if result[4] != 0 {
		return io.EOF
	}
	ioError := result.Word(8)
	defer dropError(ioError)
	code := abi.Receive(func(result unsafe.Pointer) { errorCode(ioError, result) })
	if code[0] == 0 {
		return io.ErrUnexpectedEOF
	}
	return transportError(code, 8)
}
