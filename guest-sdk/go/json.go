package skillcell

import (
	"bytes"
	"encoding/json"
	"strings"
)

// decode gives an untyped number as a json.Number, since a float64 would round a large integer.
func decode(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// encode leaves <, > and & as they are: escaped, each would take six bytes of the output limit.
func encode(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}
