package skillcell

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"strings"

	"skillcell/internal/host"
)

// logWriter takes the log package's lines, at info level.
type logWriter struct{ write func(host.Level, string) }

func (w logWriter) Write(line []byte) (int, error) {
	if isFatal() {
		// When a skill exits, its caller is told the end of stderr.
		return os.Stderr.Write(line)
	}
	w.write(host.Info, strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}

// isFatal reports whether the line being written comes from log.Fatal, Fatalf or Fatalln.
func isFatal() bool {
	var callers [3]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasPrefix(frame.Function, "log.Fatal") {
			return true
		}
	}
	return false
}

// logHandler writes `message key=value ...` lines. The host records the level itself.
type logHandler struct {
	write  func(host.Level, string)
	attrs  string
	prefix string
}

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	record.Attrs(func(attr slog.Attr) bool {
		h.attrs += formatAttr(h.prefix, attr)
		return true
	})
	// slog's levels are -4, 0, 4 and 8.
	level := min(max(record.Level-slog.LevelDebug, 0)/4, slog.Level(host.Error))
	h.write(host.Level(level), record.Message+h.attrs)
	return nil
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h.attrs += formatAttr(h.prefix, attr)
	}
	return h
}

func (h logHandler) WithGroup(name string) slog.Handler {
	h.prefix += name + "."
	return h
}

func formatAttr(prefix string, attr slog.Attr) string {
	if attr.Equal(slog.Attr{}) {
		return ""
	}
	value := attr.Value.Resolve()
	if value.Kind() != slog.KindGroup {
		return " " + prefix + attr.Key + "=" + value.String()
	}
	if attr.Key != "" {
		prefix += attr.Key + "."
	}
	var text strings.Builder
	for _, member := range value.Group() {
		text.WriteString(formatAttr(prefix, member))
	}
	return text.String()
}
