package wasihttp

import (
	"context"
	"net/http"
	"sync"
	"unsafe"

	"skillcell/internal/abi"
)

// bodyReader streams an incoming-body.
type bodyReader struct {
	// Close cancels ctx to wake a Read, and takes the lock so that the stream outlives its pollable.
	ctx    context.Context
	cancel context.CancelCauseFunc
	lock   sync.Mutex
	// interruptible is whether the request's own context can end.
	interruptible bool
	body, stream  uint32
	// err is why no more can be read. Once it is set, the handles are gone.
	err error
}

func newBodyReader(request context.Context, body uint32) *bodyReader {
	ctx, cancel := context.WithCancelCause(request)
	return &bodyReader{ctx: ctx, cancel: cancel, interruptible: request.Done() != nil, body: body, stream: child(incomingStream, body)}
}

func (r *bodyReader) Read(buffer []byte) (int, error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for r.err == nil && len(buffer) > 0 {
		result := abi.Receive(func(result unsafe.Pointer) {
			abi.Offer(buffer)
			read(r.stream, uint64(len(buffer)), result)
			abi.Offer(nil)
		})
		if result[0] != 0 {
			r.end(streamError(result))
		} else if data := result.Bytes(4); len(data) > 0 {
			return len(data), nil
		} else if err := await(r.ctx, r.interruptible, subscribeToStream(r.stream)); err != nil {
			r.end(err)
		}
	}
	return 0, r.err
}

func (r *bodyReader) Close() error {
	r.cancel(http.ErrBodyReadAfterClose)
	r.lock.Lock()
	defer r.lock.Unlock()
	r.end(http.ErrBodyReadAfterClose)
	return nil
}

func (r *bodyReader) end(reason error) {
	if r.err == nil {
		r.err = reason
		dropInputStream(r.stream)
		dropIncomingBody(r.body)
	}
}
