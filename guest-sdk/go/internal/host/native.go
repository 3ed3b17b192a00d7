//go:build !wasip1

package host

// Outside a cell, as under go test, a skill runs as a first attempt that nobody is watching.

// Progress has nobody to tell.
func Progress(done, total float64, message string) {}

// Call fails, because other skills exist only in a host.
func Call(skill, input string) ([]byte, *Failure) {
	return nil, &Failure{Code: "SKILL_NOT_FOUND", Message: skill + " can be called only from a cell; use `skillcell test`"}
}

// Checkpoint has no later attempt to save for.
func Checkpoint(state string) {}

// Restore finds nothing.
func Restore() ([]byte, bool) { return nil, false }
