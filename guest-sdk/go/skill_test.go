package skillcell

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"skillcell/internal/host"
)

func TestUntypedValuesStayExact(t *testing.T) {
	const input = `[18446744073709551615,"<技😀>"]`
	output, failure := serve(func() { Register(func(in any) (any, error) { return in, nil }) }, []byte(input))
	if output != input {
		t.Errorf("got %s, %v", output, failure)
	}
}

func TestErrorsBecomeFailures(t *testing.T) {
	refused := &Failure{Code: "BUSI_NO", Message: "no", Details: []int{1}}
	for err, want := range map[error]host.Failure{
		errors.New("plain"):                {Code: "SKILL_FAILED", Message: "plain"},
		fmt.Errorf("wrapped: %w", refused): {Code: "BUSI_NO", Message: "wrapped: no", Details: "[1]"},
	} {
		_, failure := serve(func() { Register(func(any) (any, error) { return nil, err }) }, []byte("{}"))
		if *failure != want {
			t.Errorf("got %v, want %v", failure, want)
		}
	}
}

func TestAPanicHasItsStack(t *testing.T) {
	_, failure := serve(func() { Register(func(in []int) (int, error) { return in[0], nil }) }, []byte("[]"))
	if !strings.Contains(failure.Message, "out of range") || !strings.Contains(failure.Details, "TestAPanicHasItsStack") {
		t.Errorf("got %v", failure)
	}
}

func TestLogLines(t *testing.T) {
	var lines []string
	logger := slog.New(logHandler{write: func(level host.Level, line string) { lines = append(lines, fmt.Sprint(level, " ", line)) }})
	logger.With("a", 1).WithGroup("g").Warn("slow", "b", 2, slog.Group("h", "c", 3))
	logger.Debug("fine")
	logger.Log(t.Context(), slog.LevelError+8, "worst")
	if want := []string{"2 slow a=1 g.b=2 g.h.c=3", "0 fine", "3 worst"}; !slices.Equal(lines, want) {
		t.Errorf("got %q", lines)
	}
}
