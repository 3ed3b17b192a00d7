// Package schema derives the JSON Schema of what encoding/json reads into, or writes from, a type.
package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"time"
)

// Direction matters because Go writes a nil slice or map as null, and nobody should send one.
type Direction int

// A schema describes what a skill reads or what it writes.
const (
	Input Direction = iota
	Output
)

// Schema is a JSON Schema object.
type Schema map[string]any

type deriver struct {
	direction Direction
	// open holds the types being derived. To meet one again is to recurse.
	open map[reflect.Type]bool
	// recursive holds each recursive type's name in definitions.
	recursive   map[reflect.Type]string
	definitions Schema
}

// Of returns the schema of t.
func Of(t reflect.Type, direction Direction) (Schema, error) {
	d := deriver{direction, map[reflect.Type]bool{}, map[reflect.Type]string{}, Schema{}}
	// Models want a plain object at the top, neither nullable nor a reference.
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	root, err := d.shape(t)
	if err == nil && len(d.definitions) > 0 {
		root["$defs"] = d.definitions
	}
	return root, err
}

// value is the schema of an item, with null allowed where Go has it.
func (d *deriver) value(t reflect.Type) (Schema, error) {
	schema, err := d.reference(t)
	if err == nil && (t.Kind() == reflect.Pointer || d.writesNull(t)) {
		schema = nullable(schema)
	}
	return schema, err
}

func (d *deriver) writesNull(t reflect.Type) bool {
	kind := t.Kind()
	return d.direction == Output && (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map)
}

// reference is the shape of t, or a $ref to it if t contains itself.
func (d *deriver) reference(t reflect.Type) (Schema, error) {
	if d.open[t] && t.Name() != "" && d.recursive[t] == "" {
		// Numbered, since the names of generic types are not fit for a $ref.
		d.recursive[t] = "type" + strconv.Itoa(len(d.recursive)+1)
	}
	if d.recursive[t] == "" {
		d.open[t] = true
		schema, err := d.shape(t)
		delete(d.open, t)
		if err != nil || d.recursive[t] == "" {
			return schema, err
		}
		d.definitions[d.recursive[t]] = schema
	}
	return Schema{"$ref": "#/$defs/" + d.recursive[t]}, nil
}

func (d *deriver) shape(t reflect.Type) (Schema, error) {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return Schema{"type": "string", "format": "date-time"}, nil
	case t == reflect.TypeFor[json.Number]():
		return Schema{"type": "number"}, nil
	case implements[json.Unmarshaler, json.Marshaler](t, d.direction):
		return Schema{}, nil
	case d.isText(t):
		return Schema{"type": "string"}, nil
	case reflect.Zero(t).CanInt() || reflect.Zero(t).CanUint():
		return integer(t), nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return Schema{"type": "boolean"}, nil
	case reflect.String:
		return Schema{"type": "string"}, nil
	case reflect.Float32, reflect.Float64:
		return Schema{"type": "number"}, nil
	case reflect.Interface:
		return Schema{}, nil
	case reflect.Pointer:
		return d.reference(t.Elem())
	case reflect.Struct:
		return d.object(t)
	case reflect.Slice, reflect.Array:
		return d.list(t)
	case reflect.Map:
		if key := reflect.Zero(t.Key()); key.Kind() == reflect.String || key.CanInt() || key.CanUint() || d.isText(t.Key()) {
			values, err := d.value(t.Elem())
			return Schema{"type": "object", "additionalProperties": values}, err
		}
	}
	return nil, fmt.Errorf("JSON can't hold a %s", t)
}

func (d *deriver) list(t reflect.Type) (Schema, error) {
	if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !d.isText(t.Elem()) {
		return Schema{"type": "string", "contentEncoding": "base64"}, nil
	}
	items, err := d.value(t.Elem())
	schema := Schema{"type": "array", "items": items}
	if t.Kind() == reflect.Array {
		schema["minItems"], schema["maxItems"] = t.Len(), t.Len()
	}
	return schema, err
}

func (d *deriver) isText(t reflect.Type) bool {
	return implements[encoding.TextUnmarshaler, encoding.TextMarshaler](t, d.direction)
}

func implements[Reader, Writer any](t reflect.Type, direction Direction) bool {
	if direction == Input {
		return reflect.PointerTo(t).Implements(reflect.TypeFor[Reader]())
	}
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Writer]())
}

// integer leaves out the bounds of 64 bits, which would only be noise to a model.
func integer(t reflect.Type) Schema {
	schema, bits := Schema{"type": "integer"}, t.Bits()
	switch unsigned := reflect.Zero(t).CanUint(); {
	case unsigned && bits < 64:
		schema["minimum"], schema["maximum"] = 0, int64(1)<<bits-1
	case unsigned:
		schema["minimum"] = 0
	case bits < 64:
		schema["minimum"], schema["maximum"] = int64(-1)<<(bits-1), int64(1)<<(bits-1)-1
	}
	return schema
}

func nullable(schema Schema) Schema {
	if choices, limited := schema["enum"].([]any); limited {
		schema["enum"] = append(choices, nil)
	}
	if name, typed := schema["type"].(string); typed {
		schema["type"] = []string{name, "null"}
	} else if target, refers := schema["$ref"]; refers {
		delete(schema, "$ref")
		schema["anyOf"] = []Schema{{"$ref": target}, {"type": "null"}}
	}
	return schema
}
