package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// applyTags adds `description:"..."` and `schema:"keyword=value;flag"` to a field's schema.
func applyTags(schema Schema, tag reflect.StructTag) error {
	if description := tag.Get("description"); description != "" {
		schema["description"] = description
	}
	for entry := range strings.SplitSeq(tag.Get("schema"), ";") {
		keyword, text, _ := strings.Cut(strings.TrimSpace(entry), "=")
		if keyword == "" {
			continue
		}
		value, err := keywordValue(keyword, text, schema["type"] == "string")
		if err != nil {
			return fmt.Errorf("schema tag `%s`: %w", entry, err)
		}
		schema[keyword] = value
	}
	return nil
}

func keywordValue(keyword, text string, ofString bool) (any, error) {
	switch keyword {
	case "sensitive", "injected", "uniqueItems", "deprecated":
		if text == "" {
			return true, nil
		}
		return literal(text, false)
	case "format", "pattern", "title":
		return text, nil
	case "default", "const":
		return literal(text, ofString)
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
		"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
		return literal(text, false)
	case "enum":
		var choices []any
		for each := range strings.SplitSeq(text, "|") {
			choice, err := literal(each, ofString)
			if err != nil {
				return nil, err
			}
			choices = append(choices, choice)
		}
		return choices, nil
	}
	return nil, fmt.Errorf("`%s` is not a keyword that a tag can set", keyword)
}

// literal reads JSON, except that a string field's values need no quotes.
func literal(text string, ofString bool) (any, error) {
	if ofString {
		return text, nil
	}
	if !json.Valid([]byte(text)) {
		return nil, fmt.Errorf("`%s` is not a JSON value; keywords are separated by `;`", text)
	}
	return json.RawMessage(text), nil
}
