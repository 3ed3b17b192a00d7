// Package skillcell makes a Go function a Skillcell skill.
//
//	func main() { skillcell.Register(greet) }
//
// The log, log/slog, os and time packages work as usual. So does net/http, once
// skillcell/wasihttp is imported. A skill also compiles natively, for editors and go test.
package skillcell

import (
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"

	"skillcell/internal/host"
	"skillcell/internal/schema"
)

var registered struct {
	run           func(input []byte) (string, error)
	input, output reflect.Type
}

var errUnregistered = errors.New("main must call skillcell.Register")

// Register names the function that serves each call. Its schemas come from In and Out.
//
// A field is required unless it is a pointer, has a default, or is omitempty or omitzero.
// Two tags beside json add to a field's schema:
//
//	Order string `json:"order" description:"How to sort" schema:"enum=name|size;default=name"`
func Register[In, Out any](skill func(In) (Out, error)) {
	registered.input, registered.output = reflect.TypeFor[In](), reflect.TypeFor[Out]()
	registered.run = func(input []byte) (string, error) {
		var in In
		if err := decode(input, &in); err != nil {
			return "", Fail("SKILL_INVALID_INPUT", "%v", err)
		}
		out, err := skill(in)
		if err != nil {
			return "", err
		}
		// Through a pointer, so that marshalers with pointer receivers are used.
		return encode(&out)
	}
}

// serve runs one call, with everything of the author's under its recover.
func serve(main func(), input []byte) (output string, failure *host.Failure) {
	defer func() {
		if thrown := recover(); thrown != nil {
			failure = fromPanic(thrown, debug.Stack())
		}
	}()
	main()
	if registered.run == nil {
		return "", fromError(errUnregistered)
	}
	output, err := registered.run(input)
	if err != nil {
		return "", fromError(err)
	}
	return output, nil
}

func describe(main func()) (string, error) {
	main()
	if registered.run == nil {
		return "", errUnregistered
	}
	input, err := schema.Of(registered.input, schema.Input)
	if err != nil {
		return "", fmt.Errorf("the input has no schema: %w", err)
	}
	output, err := schema.Of(registered.output, schema.Output)
	if err != nil {
		return "", fmt.Errorf("the output has no schema: %w", err)
	}
	return encode(map[string]any{"input": input, "output": output})
}
