package schema

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

type tree struct {
	Children []tree `json:"children,omitempty"`
	Next     *tree  `json:"next"`
}

type left struct {
	Shadowed, Rival, Own string
	Tagged               string `json:"Won"`
}

type right struct {
	Rival, Won, Other bool
}

func check[T any](t *testing.T, direction Direction, want string) {
	t.Helper()
	schema, err := Of(reflect.TypeFor[T](), direction)
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(schema)
	if want = strings.Join(strings.Fields(want), ""); string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestOptionalFieldsAndTags(t *testing.T) {
	check[struct {
		Name    string   `json:"name" description:"Who" schema:"pattern=^a{1,3}$;sensitive"`
		Order   string   `json:"order" schema:"enum=1|b;default=b"`
		Limit   *int     `json:"limit" schema:"minimum=1"`
		Tags    []string `json:"tags,omitempty"`
		ID      int64    `json:"id,string"`
		Skipped int      `json:"-"`
		private int
	}](t, Input, `{"additionalProperties": false, "properties": {
		"name": {"description": "Who", "pattern": "^a{1,3}$", "sensitive": true, "type": "string"},
		"order": {"default": "b", "enum": ["1", "b"], "type": "string"},
		"limit": {"minimum": 1, "type": "integer"},
		"tags": {"items": {"type": "string"}, "type": "array"},
		"id": {"type": "string"}}, "required": ["name", "id"], "type": "object"}`)
}

func TestOutputAllowsTheNullsThatGoWrites(t *testing.T) {
	check[struct {
		List []bool
		Kept []bool  `json:",omitempty"`
		Size *string `schema:"enum=s"`
	}](t, Output, `{"properties": {
		"List": {"items": {"type": "boolean"}, "type": ["array", "null"]},
		"Kept": {"items": {"type": "boolean"}, "type": "array"},
		"Size": {"enum": ["s", null], "type": ["string", "null"]}}, "required": ["List"], "type": "object"}`)
}

func TestTypesWithTheirOwnForm(t *testing.T) {
	check[time.Time](t, Input, `{"format": "date-time", "type": "string"}`)
	check[netip.Addr](t, Input, `{"type": "string"}`)
	check[[]byte](t, Input, `{"contentEncoding": "base64", "type": "string"}`)
	check[json.RawMessage](t, Output, `{}`)
	check[map[int]any](t, Input, `{"additionalProperties": {}, "type": "object"}`)
	check[[2]int8](t, Input, `{"items": {"maximum": 127, "minimum": -128, "type": "integer"},
		"maxItems": 2, "minItems": 2, "type": "array"}`)
}

func TestRecursion(t *testing.T) {
	const members = `"properties": {"children": {"items": {"$ref": "#/$defs/type1"}, "type": "array"},
		"next": {"anyOf": [{"$ref": "#/$defs/type1"}, {"type": "null"}]}}, "type": "object"`
	check[*tree](t, Output, `{"$defs": {"type1": {`+members+`}}, `+members+`}`)
}

func TestEmbedding(t *testing.T) {
	check[struct {
		left
		*right
		Shadowed float64
	}](t, Output, `{"properties": {"Own": {"type": "string"}, "Won": {"type": "string"}, "Other": {"type": "boolean"},
		"Shadowed": {"type": "number"}}, "required": ["Own", "Won", "Shadowed"], "type": "object"}`)
}

func TestErrorsNameTheField(t *testing.T) {
	for _, bad := range []any{
		struct{ Bad chan int }{},
		struct{ Bad map[bool]int }{},
		struct {
			Bad int `schema:"min=1"`
		}{},
		struct {
			Bad int `schema:"minimum=1,maximum=2"`
		}{},
	} {
		if _, err := Of(reflect.TypeOf(bad), Input); err == nil || !strings.HasPrefix(err.Error(), "field Bad: ") {
			t.Errorf("%T: got %v", bad, err)
		}
	}
}
