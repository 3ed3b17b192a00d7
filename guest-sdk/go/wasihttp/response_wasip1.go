package wasihttp

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"unsafe"

	"skillcell/internal/abi"
)

// receive consumes an incoming-response.
func receive(request *http.Request, incoming uint32) *http.Response {
	defer dropResponse(incoming)
	status := int(responseStatus(incoming))
	header := fromFields(responseFields(incoming))
	length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
	if err != nil {
		length = -1
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", status, http.StatusText(status)),
		StatusCode:    status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        header,
		ContentLength: length,
		Body:          newBodyReader(request.Context(), child(responseBody, incoming)),
		Request:       request,
	}
}

func fromFields(fields uint32) http.Header {
	defer dropFields(fields)
	const entrySize = 16
	list := abi.Receive(func(result unsafe.Pointer) { fieldEntries(fields, result) })
	header := http.Header{}
	for raw := range slices.Chunk(abi.Take(list.Word(0), list.Word(4)*entrySize), entrySize) {
		var entry abi.Result
		copy(entry[:], raw)
		header.Add(string(entry.Bytes(0)), string(entry.Bytes(8)))
	}
	return header
}
