package wasihttp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"unsafe"

	"skillcell/internal/abi"
)

// The cases of wasi:http's variants, in order. The case after the last is other(string).
var (
	methods = []string{"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}
	schemes = []string{"http", "https"}
)

const (
	forbiddenHeader = 1
	// The most that blocking-write-and-flush takes.
	writeSize = 4096
)

// send returns a future-incoming-response.
func send(request *http.Request) (uint32, error) {
	outgoing, err := head(request)
	if err != nil {
		return 0, err
	}
	body := child(requestBody, outgoing)
	// The host reads the body only once it has the request.
	result := abi.Receive(func(result unsafe.Pointer) { handle(outgoing, false, 0, result) })
	if result[0] != 0 {
		dropOutgoingBody(body)
		return 0, transportError(result, 8)
	}
	future := result.Word(8)
	if err := writeBody(body, request.Body); err != nil {
		dropFuture(future)
		return 0, err
	}
	return future, nil
}

// head returns an outgoing-request.
func head(request *http.Request) (uint32, error) {
	url, method := request.URL, cmp.Or(request.Method, http.MethodGet)
	if !slices.Contains(schemes, url.Scheme) {
		return 0, fmt.Errorf("unsupported protocol scheme %q", url.Scheme)
	}
	fields, err := toFields(request.Header)
	if err != nil {
		return 0, err
	}
	outgoing := newRequest(fields)
	if setMethod(outgoing, caseOf(methods, method), abi.Text(method)) ||
		setScheme(outgoing, true, caseOf(schemes, url.Scheme), "") ||
		setAuthority(outgoing, true, abi.Text(url.Host)) ||
		setPath(outgoing, true, abi.Text(url.RequestURI())) {
		dropRequest(outgoing)
		return 0, errors.New("invalid method or URL")
	}
	return outgoing, nil
}

func caseOf(cases []string, name string) uint32 {
	if index := slices.Index(cases, name); index >= 0 {
		return uint32(index)
	}
	return uint32(len(cases))
}

// toFields skips the headers that only the host may set, such as Connection.
func toFields(header http.Header) (uint32, error) {
	fields := newFields()
	for name, values := range header {
		for _, value := range values {
			result := abi.Receive(func(result unsafe.Pointer) { appendField(fields, abi.Text(name), value, result) })
			if result[0] != 0 && result[1] != forbiddenHeader {
				dropFields(fields)
				return 0, fmt.Errorf("invalid header %q", name)
			}
		}
	}
	return fields, nil
}

// writeBody consumes an outgoing-body. One that is dropped unfinished is never sent.
func writeBody(body uint32, source io.Reader) error {
	if source != nil {
		stream := child(outgoingStream, body)
		_, err := io.Copy(bodyWriter(stream), source)
		dropOutputStream(stream)
		if err != nil {
			dropOutgoingBody(body)
			if err == errHostStoppedReading {
				return nil // The response says why.
			}
			return err
		}
	}
	result := abi.Receive(func(result unsafe.Pointer) { finishOutgoingBody(body, false, 0, result) })
	if result[0] != 0 {
		return transportError(result, 8)
	}
	return nil
}

type bodyWriter uint32

func (stream bodyWriter) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, writeSize) {
		result := abi.Receive(func(result unsafe.Pointer) { write(uint32(stream), &chunk[0], uint32(len(chunk)), result) })
		if result[0] != 0 {
			if err = streamError(result); err == io.EOF {
				err = errHostStoppedReading
			}
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}
