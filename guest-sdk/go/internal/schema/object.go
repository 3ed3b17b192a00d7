package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
)

type property struct {
	name   string
	schema Schema
}

// properties is written in the author's order, which a map would lose.
type properties []property

func (all properties) MarshalJSON() ([]byte, error) {
	text := []byte{'{'}
	for index, each := range all {
		member, err := json.Marshal(map[string]Schema{each.name: each.schema})
		if err != nil {
			return nil, err
		}
		if index > 0 {
			text = append(text, ',')
		}
		text = append(text, member[1:len(member)-1]...)
	}
	return append(text, '}'), nil
}

func (d *deriver) object(t reflect.Type) (Schema, error) {
	var all properties
	var required []string
	for _, field := range fieldsOf(t) {
		schema, err := d.property(field)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", field.Name, err)
		}
		all = append(all, property{field.key, schema})
		_, hasDefault := schema["default"]
		if !hasDefault && !field.omitted() && !field.behindPointer && field.Type.Kind() != reflect.Pointer {
			required = append(required, field.key)
		}
	}
	schema := Schema{"type": "object", "properties": all}
	if required != nil {
		schema["required"] = required
	}
	if d.direction == Input {
		// Go matches keys in any case, so "USER_ID" would otherwise set user_id without being checked.
		schema["additionalProperties"] = false
	}
	return schema, nil
}

func (d *deriver) property(field field) (Schema, error) {
	schema, err := d.reference(field.Type)
	if err != nil {
		return nil, err
	}
	if kind := schema["type"]; field.has("string") && (kind == "integer" || kind == "number" || kind == "boolean") {
		schema = Schema{"type": "string"}
	}
	if err := applyTags(schema, field.Tag); err != nil {
		return nil, err
	}
	if d.writesNull(field.Type) && !field.omitted() {
		schema = nullable(schema)
	}
	return schema, nil
}
