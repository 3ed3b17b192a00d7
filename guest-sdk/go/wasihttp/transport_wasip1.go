package wasihttp

import (
	"context"
	"net/http"
	"runtime"
	"time"
	"unsafe"

	"skillcell/internal/abi"
)

func init() { http.DefaultTransport = transport{} }

type transport struct{}

func (transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	ctx := request.Context()
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	future, err := send(request)
	if err != nil {
		return nil, err
	}
	defer dropFuture(future)
	if err := await(ctx, ctx.Done() != nil, subscribeToFuture(future)); err != nil {
		return nil, err
	}
	// option<result<result<incoming-response, error-code>>>, whose outer two are settled by now.
	result := abi.Receive(func(result unsafe.Pointer) { futureResponse(future, result) })
	if result[16] != 0 {
		return nil, transportError(result, 24)
	}
	return receive(request, result.Word(24)), nil
}

const longestPause = 8 * time.Millisecond

// await waits for a pollable and drops it. Blocking in the host stops every goroutine and timer,
// so if there are other goroutines, or ctx can end by itself, it polls and sleeps in Go's scheduler.
func await(ctx context.Context, interruptible bool, pollable uint32) error {
	defer dropPollable(pollable)
	if !interruptible && runtime.NumGoroutine() == 1 {
		block(pollable)
		return nil
	}
	for pause := longestPause / 64; !ready(pollable); pause = min(2*pause, longestPause) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
	return nil
}
