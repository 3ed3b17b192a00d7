package skillcell

import (
	"encoding/json"
	"fmt"

	"skillcell/internal/host"
)

// Progress tells the caller how far the call has come. A total of 0 means that it is not known.
func Progress(done, total float64, message string) {
	host.Progress(done, total, message)
}

// Call runs a skill named in permissions.skills. If that skill fails, the error is a [*Failure].
func Call[Out any](skill string, input any) (Out, error) {
	var out Out
	text, err := encode(input)
	if err != nil {
		return out, fmt.Errorf("the input for %s: %w", skill, err)
	}
	output, failed := host.Call(skill, text)
	if failed != nil {
		failure := &Failure{Code: failed.Code, Message: failed.Message}
		if failed.Details != "" {
			failure.Details = json.RawMessage(failed.Details)
		}
		return out, failure
	}
	if err := decode(output, &out); err != nil {
		return out, fmt.Errorf("the output of %s: %w", skill, err)
	}
	return out, nil
}

// Checkpoint saves state for a later attempt at this call.
func Checkpoint(state any) error {
	text, err := encode(state)
	if err == nil {
		host.Checkpoint(text)
	}
	return err
}

// Restore reads what an earlier attempt saved into the pointer state, and reports whether there was any.
func Restore(state any) (bool, error) {
	text, found := host.Restore()
	if !found {
		return false, nil
	}
	return true, decode(text, state)
}
