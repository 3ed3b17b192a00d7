package skillcell

import (
	"cmp"
	"errors"
	"fmt"

	"skillcell/internal/host"
)

const defaultCode = "SKILL_FAILED"

// Failure is an error with a code. It keeps the code when it is wrapped with %w.
type Failure struct {
	// Code is one that skill.yaml declares under error_codes. Empty means SKILL_FAILED.
	Code string
	// Message says what went wrong, for a person or a model to read.
	Message string
	// Details is nil, or anything that encoding/json can write.
	Details any
}

func (f *Failure) Error() string { return f.Message }

// Fail returns a [Failure] with a formatted message.
func Fail(code, format string, args ...any) error {
	return &Failure{Code: code, Message: fmt.Sprintf(format, args...)}
}

func fromError(err error) *host.Failure {
	var coded *Failure
	if !errors.As(err, &coded) {
		return &host.Failure{Code: defaultCode, Message: err.Error()}
	}
	failure := &host.Failure{Code: cmp.Or(coded.Code, defaultCode), Message: err.Error()}
	if coded.Details != nil {
		if failure.Details, err = encode(coded.Details); err != nil {
			failure.Message += " (its details are not JSON: " + err.Error() + ")"
		}
	}
	return failure
}

func fromPanic(thrown any, stack []byte) *host.Failure {
	err, isError := thrown.(error)
	if !isError {
		err = errors.New(fmt.Sprint(thrown))
	}
	failure := fromError(err)
	if failure.Details == "" {
		// Strings always encode.
		failure.Details, _ = encode(map[string]string{"traceback": string(stack)})
	}
	return failure
}
